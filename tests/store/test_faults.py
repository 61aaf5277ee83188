import io

import pytest

from tapbench.describe.faults import progress
from tapbench.record.recheck import recheck
from tapbench.retention.remove import forget, prune
from tapbench.store import fault_states, faults
from tapbench.store.database import opened, timestamp
from tapbench.store.selection import Selection
from tapbench.transfer.exporting import export
from tapbench.transfer.importing import import_file
from tests.support.captures import capture
from tests.support.faulty import LEFT_AS_TEXT, asking, parsed, states, unparsed
from tests.support.upstream import call, chat_reply, json_reply, tool

OPEN, GONE = [("unparsed-tool-call", "open")], [("unparsed-tool-call", "gone")]
OLD = "2020-01-01T00:00:00.000Z"


def test_a_fault_is_one_code_and_cause_of_one_client_and_upstream_outside_runs(db):
    unparsed(db, 2)
    unparsed(db, client="other")
    unparsed(db, upstream="far")
    unparsed(db, origin="replay")
    listed = db.execute("select client, upstream, first_exchange_id, last_exchange_id, count from faults")
    assert sorted(map(tuple, listed)) == [
        ("other", "local", 3, 3, 1),
        ("test", "far", 4, 4, 1),
        ("test", "local", 1, 2, 2),
    ]


def test_three_calls_end_a_parsers_fault_and_a_new_finding_opens_it_again(db):
    unparsed(db, 2)
    parsed(db, 2, model="newer")
    said = "not seen in 2 requests since (3 make it gone); the server changed: model scripted -> newer"
    assert (states(db), progress(db, faults.get(db, 1))) == (OPEN, said)
    parsed(db)
    assert states(db) == GONE
    unparsed(db)
    assert (states(db), faults.get(db, 1).clean) == (OPEN, 0)


def test_traffic_that_could_not_have_shown_a_fault_does_not_count(db):
    unparsed(db)
    for n in range(3):
        capture(db, asking(f"No tools {n}", tools=[]))
        capture(db, asking(f"No call {n}"))
    parsed(db, 3, client="other")
    parsed(db, 3, upstream="far")
    parsed(db, 3, origin="replay")
    parsed(db, 3, started_at=OLD)
    assert (states(db), faults.get(db, 1).clean) == (OPEN, 0)


def test_only_requests_as_large_end_an_overflow(db):
    refusal = json_reply({"error": {"message": "the request exceeds the available context size"}}, 400)
    capture(db, asking("long " * 500), refusal)
    parsed(db, 3)
    assert states(db) == [("context-overflow", "open")]
    for word in ("wide", "tall", "deep"):
        capture(db, asking(f"{word} " * 500))
    assert states(db) == [("context-overflow", "gone")]


def test_only_calls_to_the_same_tool_end_its_bad_arguments(db):
    tools = [tool("search"), tool("read")]
    capture(db, asking(tools=tools), chat_reply(calls=[call("read", "{oops")]))
    for name, state in (("search", "open"), ("read", "gone")):
        for n in range(3):
            capture(db, asking(f"{name} {n}", tools=tools), chat_reply(calls=[call(name)]))
        assert states(db) == [("bad-arguments", state)]


@pytest.mark.parametrize(("between", "needed"), [(0, 3), (2, 5), (18, 20)])
def test_a_rarer_fault_takes_more_clean_requests(db, between, needed):
    unparsed(db)
    parsed(db, between)
    unparsed(db)
    parsed(db, needed - 1)
    assert states(db) == OPEN
    parsed(db)
    assert states(db) == GONE


def test_a_dismissed_fault_stays_dismissed(db):
    unparsed(db)
    faults.dismiss(db, 1)
    unparsed(db)
    assert (states(db), faults.get(db, 1).count) == ([("unparsed-tool-call", "dismissed")], 2)


def test_a_fixed_fault_is_opened_only_by_a_later_finding(db):
    unparsed(db)
    faults.mark_fixed(db, 1, timestamp())
    unparsed(db, started_at=OLD)
    assert states(db) == [("unparsed-tool-call", "fixed")]
    unparsed(db, started_at="2999-01-01T00:00:00.000Z")
    assert states(db) == OPEN


@pytest.fixture
def each_state(db):
    for client in ("open", "gone", "fixed", "dismissed"):
        unparsed(db, client=client, started_at=OLD)
        unparsed(db, client=client)
    parsed(db, 2, client="open")
    parsed(db, 3, client="gone")
    faults.mark_fixed(db, 3, timestamp())
    faults.dismiss(db, 4)


def in_the_state_of_their_name(db):
    return db.execute("select count(*) from faults where client = state").fetchone()[0]


def test_states_survive_recheck_and_prune(db, database, each_state):
    recheck(db, Selection(), lambda *_: None)
    assert (in_the_state_of_their_name(db), faults.get(db, 1).clean) == (4, 2)
    prune(database, "2021-01-01T00:00:00.000Z", lambda _: None, print)
    assert in_the_state_of_their_name(db) == 4
    assert [(each.count, each.first_exchange_id) for each in faults.listed(db)] == [(1, 2), (1, 4), (1, 6), (1, 8)]


@pytest.mark.parametrize("selection", [Selection(), Selection(findings=("unparsed-tool-call",))])
def test_states_survive_export_and_import(database, each_state, tmp_path, selection):
    export(database, selection, out := io.BytesIO(), "jsonl")
    (tmp_path / "out.jsonl").write_bytes(out.getvalue())
    import_file(tmp_path / "new.db", tmp_path / "out.jsonl")
    with opened(tmp_path / "new.db") as new:
        assert in_the_state_of_their_name(new) == 4


def test_prune_keeps_a_dismissal_and_forget_reaches_its_cause(db, database):
    capture(db, asking(), chat_reply(calls=[call("secret_name")]), started_at=OLD)
    faults.dismiss(db, 1)
    prune(database, timestamp(), lambda _: None, print)
    assert states(db) == [("unknown-tool", "dismissed")]
    capture(db, asking(), chat_reply(calls=[call("secret_other")]))
    forget(database, Selection(), "secret_", lambda _: None, print)
    assert (states(db), b"secret_" in database.read_bytes()) == ([], False)


def test_forgetting_a_faults_last_exchange_leaves_the_turn_after_it(db, database):
    unparsed(db)
    last = capture(db, first := asking("Again"), chat_reply(LEFT_AS_TEXT))
    turns = [{"role": "assistant", "content": LEFT_AS_TEXT}, {"role": "user", "content": "Go on"}]
    capture(db, asking(messages=first["messages"] + turns), chat_reply(calls=[call("search")]))
    forget(database, Selection(ids=(last,)), None, lambda _: None, print)
    assert [(each.state, each.count, each.last_exchange_id, each.clean) for each in faults.listed(db)] == [
        ("open", 1, 1, 1)
    ]


def test_the_faults_of_an_older_database_are_counted_from_its_columns(db):
    for client, later in (("open", 2), ("gone", 3)):
        unparsed(db, client=client)
        parsed(db, later, client=client)
        capture(db, asking("No call"), client=client)
    db.execute("delete from clean_chances")  # as the migration leaves them
    db.execute("update faults set state = 'open', clean = 0, features = null, last_exchange_id = null, stale = 1")
    fault_states.recount(db)
    assert in_the_state_of_their_name(db) == 2
