import json

import pytest

from replay import baseline
from tapbench.config import Config, Target
from tapbench.errors import UsageError
from tapbench.store import bodies
from tapbench.store.database import opened
from tapbench.transfer.importing import import_file
from tests.support.recordings import converse


@pytest.fixture
def imported(db, exported, tmp_path):
    def imported(change):
        converse(db, "one")
        lines = exported()
        change(lines[1])
        (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, lines)))
        import_file(tmp_path / "other.db", tmp_path / "in.jsonl")
        return tmp_path / "other.db"

    return imported


def test_keys_in_an_export_are_masked_on_the_way_in(imported, exported):
    def add_keys(row):
        row["request"]["headers"] = [["Authorization", "Bearer s3cret"], ["x-claude-code-session-id", "REDACTED"]]
        row["response"]["headers"].append(["Set-Cookie", "id=s3cret"])
        row["path"] += "?key=s3cret"
        row |= {"query": "api_key=s3cret&beta=true", "upstream": "me:s3cret@box:1"}
        row["upstream_url"] = "http://me:s3cret@box:1/llm?token=s3cret"

    other = imported(add_keys)
    with opened(other) as db:
        sent = bodies.load_sent(db, 1)
    assert sent.headers == [["authorization", "REDACTED"], ["x-claude-code-session-id", "REDACTED"]]
    assert (sent.upstream, sent.upstream_url) == ("box:1", "http://box:1/llm")
    assert sent.query == "key=REDACTED&api_key=REDACTED&beta=true"
    assert "s3cret" not in json.dumps(exported(source=other))


def test_a_baseline_goes_to_an_imported_address_only_if_it_is_a_target(imported, upstream):
    with opened(imported(lambda row: row.update(upstream_url=upstream.url))) as db:
        with pytest.raises(UsageError, match="an address that came from a file"):
            baseline.joined(db, Config(), [1], [])
        [contender] = baseline.joined(db, Config(targets={"mine": Target("mine", upstream.url)}), [1], [])
    assert contender.target.url == upstream.url
