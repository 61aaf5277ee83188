import pytest

from tapbench.errors import UsageError
from tapbench.store.selection import Selection, moment, selected_ids
from tests.support.captures import capture
from tests.support.upstream import chat_reply, json_reply


@pytest.fixture
def filled(db):
    def ask(text, model):
        return {"model": model, "messages": [{"role": "user", "content": text}]}

    capture(db, ask("a", "local"), chat_reply("x", model="qwen"), client="one", started_at="2026-06-01T00:00:00.000Z")
    capture(
        db, ask("b", "other"), json_reply({"error": "no"}, 500), client="two", started_at="2026-06-02T00:00:00.000Z"
    )
    capture(db, b"", method="GET", path="/v1/models", client="one", started_at="2026-06-03T00:00:00.000Z")
    capture(db, ask("c", "local"), origin="replay", trial_id=2, started_at="2026-06-04T00:00:00.000Z")
    db.execute(
        "insert into scores (exchange_id, dimension, score, rater, blind, rated_at) values (1, 'overall', 4, '', 0, '')"
    )
    db.execute("insert into votes (trial_a, trial_b, choice, rater, blind, rated_at) values (1, 2, 'b', 'r', 1, '')")
    return db


@pytest.mark.parametrize(
    ("selection", "ids"),
    [
        (Selection(), [1, 2, 3, 4]),
        (Selection(ids=(4, 2, 99)), [2, 4]),
        (Selection(clients=("one",), generation=True), [1]),
        (Selection(models=("qwen", "other")), [1, 2]),
        (Selection(conversations=(2,)), [2]),
        (Selection(origins=("replay",)), [4]),
        (Selection(findings=("upstream-error",)), [2]),
        (Selection(since="2026-06-02T00:00:00.000Z", until="2026-06-04T00:00:00.000Z"), [2, 3]),
        (Selection(failed=True), [2]),
        (Selection(rating="4+"), [1]),
        (Selection(rating="1-3"), []),
        (Selection(rating="won"), [4]),
        (Selection(rating="lost"), []),
        (Selection(rating="unrated"), [2, 3]),
        (Selection(clients=("two",), where="status = 500 or id = 1 -- a comment"), [2]),
        (Selection(limit=2), [3, 4]),
    ],
)
def test_each_filter_chooses_its_exchanges(filled, selection, ids):
    assert selected_ids(filled, selection) == ids


def test_a_seed_fixes_the_sample(filled):
    samples = [tuple(selected_ids(filled, Selection(sample=2, seed=seed))) for seed in (*range(20), 0)]
    assert samples[0] == samples[-1]
    assert {len(sample) for sample in samples} == {2}
    assert len(set(samples)) > 1


@pytest.mark.parametrize("where", ["no_such = 1", "1); delete from exchanges; --", "id = ?"])
def test_a_bad_condition_is_a_usage_error(filled, where):
    with pytest.raises(UsageError, match="bad --where"):
        selected_ids(filled, Selection(where=where))
    assert len(selected_ids(filled, Selection())) == 4


def test_times_are_ages_or_dates():
    assert moment("2026-06-10T12:00+02:00") == "2026-06-10T10:00:00.000Z"
    assert moment("1w") < moment("2d") < moment("90m") < moment("0s")
    with pytest.raises(UsageError, match="'last week' is not a time"):
        moment("last week")
