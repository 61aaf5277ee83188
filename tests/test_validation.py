import math

import pytest

from tapbench.config import Target, load_config
from tapbench.errors import UsageError
from tapbench.transfer.format import checked

GAP = {"uid": "a1", "noted_at": "2026-06-10T09:30:00.000Z", "exchanges": 1, "reason": "full"}


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("gap", GAP | {"uid": "a\n"}, 'the gap\'s "uid" must be a uid.'),
        ("gap", GAP | {"reason": None}, 'the gap\'s "reason" must be a string.'),
        ("gap", GAP | {"exchanges": 2**63}, 'the gap\'s "exchanges" must be a whole number, zero or more.'),
        ("gap", GAP | {"noted_at": "2026-13-10T09:30:00Z"}, "must be a time such as 2026-06-10T09:30:00.000Z."),
        ("gap", {}, 'the gap\'s "uid" is missing: give a uid.'),
        ("target", {"usd_per_hour": math.nan}, 'the target\'s "usd_per_hour" must be a number.'),
        ("snapshot", {"supports_tools": 2}, 'the snapshot\'s "supports_tools" must be true or false.'),
        ("vote", {"choice": "\ud800"}, 'the vote\'s "choice" must be "a" or "b" or "tie" or "both-bad".'),
    ],
)
def test_a_wrong_field_of_an_import_is_named_with_what_was_wanted(name, given, message):
    with pytest.raises(UsageError) as caught:
        checked(given, name)
    assert str(caught.value).endswith(message)


@pytest.mark.parametrize("flag", [True, 0, 1, 1.0, None])
def test_an_import_takes_a_flag_as_a_number_and_ignores_unknown_fields(flag):
    row = checked({"supports_tools": flag, "added_later": 1}, "snapshot")
    assert (row["supports_tools"], row["build"], "added_later" in row) == (flag, None, False)


def test_a_whole_price_stays_whole_so_that_a_contender_keeps_its_fingerprint(tmp_path):
    path = tmp_path / "tapbench.toml"
    path.write_text("[targets.a]\nurl = 'http://127.0.0.1:1'\nusd_per_hour = 1")
    assert repr(load_config(path).targets["a"].usd_per_hour) == "1"


@pytest.mark.parametrize(("key", "problem"), [(" ", "is not set"), ("clé", "a character that a header cannot carry")])
def test_an_unset_key_is_told_apart_from_an_unusable_one(monkeypatch, key, problem):
    monkeypatch.setenv("QWEN_KEY", key)
    with pytest.raises(UsageError, match=problem):
        Target("qwen", api_key_env="QWEN_KEY").api_key()
