import pytest

from tapbench.errors import UsageError
from tapbench.store.replay import first_requests
from tapbench.store.selection import Selection, parse_time, selected_ids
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
    assert parse_time("2026-06-10T12:00+02:00") == "2026-06-10T10:00:00.000Z"
    assert parse_time("1w") < parse_time("2d") < parse_time("90m") < parse_time("0s")
    with pytest.raises(UsageError, match="'last week' is not a time"):
        parse_time("last week")


def test_times_select_rightly_when_ids_are_not_in_their_order(db):
    for day in (5, 1, 9, 3, 7):
        capture(db, b"", method="GET", path="/v1/models", started_at=f"2026-06-0{day}T00:00:00.000Z")
    assert selected_ids(db, Selection(since="2026-06-04")) == [1, 3, 5]
    assert selected_ids(db, Selection(until="2026-06-04")) == [2, 4]
    assert selected_ids(db, Selection(since="2026-06-02", until="2026-06-08", limit=2)) == [4, 5]
    assert selected_ids(db, Selection(since="2026-07-01")) == []


def test_a_sample_of_many_is_spread_over_them_all(db):
    db.execute(
        """with recursive n (i) as (select 1 union all select i + 1 from n where i < 40000)
           insert into exchanges (uid, started_at, client, upstream, origin, method, path, outcome, request_bytes,
                                  upstream_url, query, writer)
           select printf('%032x', i), '', '', '', '', '', '', '', 0, '', '', ''
           from n"""
    )
    one, other = (selected_ids(db, Selection(sample=200, seed=seed)) for seed in (1, 2))
    assert len(set(one)) == 200
    assert {(exchange_id - 1) // 4000 for exchange_id in one} == set(range(10))
    assert len(set(one) & set(other)) < 40


@pytest.mark.parametrize(
    ("selection", "index"),
    [
        (Selection(failed=True), "INDEX exchanges_failed"),
        (Selection(models=("m",), origins=("proxy",)), "COVERING INDEX exchanges_in_brief"),
        (Selection(clients=("c",), until="2026"), "COVERING INDEX exchanges_by_client"),
    ],
)
def test_common_filters_need_not_read_every_row(db, selection, index):
    asked = []
    db.set_trace_callback(asked.append)
    selected_ids(db, selection)
    assert index in db.execute(f"explain query plan {asked[0]}").fetchone()["detail"]


def test_the_newest_openings_are_by_when_a_conversation_began(db):
    def say(*texts):
        roles = ("user", "assistant", "user")
        capture(db, {"messages": [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]})

    for texts in (["a"], ["b"], ["c"], ["b", "hello", "more"], ["a", "hello", "more"]):
        say(*texts)
    everything = Selection(generation=True)
    assert [first_requests(db, everything, most) for most in (1, 2, None)] == [[3], [2, 3], [1, 2, 3]]
    assert first_requests(db, Selection(ids=(5,), generation=True), 2) == [1]
