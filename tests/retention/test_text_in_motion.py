"""`forget --containing` while the text is resent, or is in a reply that has not reached the database."""

import contextlib
import gzip
import json

import pytest

from tapbench.record import segments
from tapbench.record.journal import Journal, Source
from tapbench.retention import journal_copies, remove
from tapbench.store import removal
from tapbench.store.database import insert, opened
from tapbench.store.selection import Selection
from tests.support.captures import capture
from tests.support.product import rows
from tests.support.recordings import ask, converse, streamed, traces, user

SECRET = "Zq7xwombat9k4"
TOKENS = ("It is ", "Zq", "7xwom", "bat9", "k4")
SSE = [(b"content-type", b"text/event-stream")]


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(journal_copies, "_DRAIN_TIMEOUT_S", 0.05)
    monkeypatch.setattr(journal_copies, "_POLL_S", 0.01)


@pytest.fixture
def journal(database):
    with opened(database, create=True):
        pass
    with contextlib.closing(Journal(database, print)) as journal:
        yield journal


def forget(database, meanwhile=lambda: None, **filters):
    return remove.forget(database, Selection(**filters), SECRET, lambda plan: meanwhile(), print)


def begin(journal, text="hello", *, client="c", headers=SSE, chunks=()):
    body = json.dumps({"messages": [user(text)]}).encode()
    entry = journal.begin(Source(client, "u", "http://127.0.0.1:9"), "POST", "/v1/chat/completions", "", [], body)
    entry.reply(200, headers)
    for chunk in chunks:
        entry.chunk(chunk)
    return entry


def stored(database, add):
    with opened(database, create=True) as db:
        add(db)


def test_what_is_resent_while_the_question_waits_goes_too(database, journal):
    def meanwhile():
        stored(database, lambda db: (converse(db, f"again {SECRET}"), converse(db, "kept"), ask(db, SECRET, a="x")))
        begin(journal, f"and again {SECRET}").end("complete")
        begin(journal, chunks=streamed(*TOKENS).chunks).end("complete")
        journal.tend()

    stored(database, lambda db: converse(db, SECRET))
    removed = forget(database, meanwhile)
    assert (removed.rows, removed.problems) == ({"exchange": 5, "run": 1, "task": 1, "trial": 1}, [])
    assert (rows(database, "select title from sessions"), traces(database, SECRET)) == ([("kept",)], [])


def test_a_reply_that_gains_the_text_and_ends_while_the_question_waits_goes_too(database, journal):
    def meanwhile():
        for chunk in streamed(*TOKENS).chunks:
            entry.chunk(chunk)
        entry.end("complete")
        journal.tend()

    stored(database, lambda db: converse(db, SECRET))
    entry = begin(journal)
    removed = forget(database, meanwhile)
    assert (removed.rows, removed.problems, traces(database, SECRET)) == ({"exchange": 2}, [], [])


@pytest.mark.parametrize(("filters", "left"), [({"clients": ("test",)}, ["other"]), ({"limit": 1}, ["test", "other"])])
def test_a_filter_also_holds_for_what_is_resent(database, filters, left):
    def meanwhile():
        stored(database, lambda db: (converse(db, SECRET), converse(db, SECRET, client="other")))

    stored(database, lambda db: converse(db, SECRET))
    assert forget(database, meanwhile, **filters).problems == []
    assert [client for (client,) in rows(database, "select client from exchanges order by id")] == left


@pytest.mark.parametrize("reaches", ["the database", "the journal"])
def test_what_is_resent_while_the_file_is_rewritten_is_reported(database, journal, monkeypatch, reaches):
    def resend(db):
        converse(db, SECRET) if reaches == "the database" else begin(journal, SECRET).end("complete")

    stored(database, lambda db: converse(db, SECRET))
    monkeypatch.setattr(removal, "compact", resend)
    [problem] = forget(database).problems
    assert ("came again" if reaches == "the database" else "still being recorded") in problem


def _in_a_call(*pieces):
    calls = ([{"index": 0, "function": {"arguments": piece}}] for piece in pieces)
    return [f"data: {json.dumps({'choices': [{'delta': {'tool_calls': each}}]})}\n\n".encode() for each in calls]


@pytest.mark.parametrize("filters", [{}, {"clients": ("c",)}], ids=["everywhere", "of one client"])
@pytest.mark.parametrize(
    ("headers", "chunks"),
    [
        (SSE, streamed(*TOKENS).chunks[:-1]),
        (SSE, [bytes([byte]) for byte in streamed(SECRET).chunks[0]]),
        (SSE, _in_a_call('{"a": "\\u00', "5aq7x", "wombat9k4")),
        ([*SSE, (b"content-encoding", b"gzip")], [gzip.compress(b"".join(streamed(*TOKENS).chunks))[:-8]]),
    ],
    ids=["over tokens", "over network chunks", "escaped in a call", "compressed"],
)
def test_a_text_that_is_split_in_a_running_reply_is_reported_and_then_removed(
    database, journal, headers, chunks, filters
):
    entry, other = begin(journal, headers=headers), begin(journal, "kept")
    for chunk in chunks:
        entry.chunk(chunk)
        other.chunk(b": ping\n\n")
    [problem] = forget(database, **filters).problems
    assert problem.startswith("1 exchange cannot be removed yet")
    entry.end("complete")
    other.end("complete")
    journal.tend()
    assert forget(database, **filters).problems == []
    assert rows(database, "select title from conversations") == [("kept",)]


@pytest.mark.parametrize(("tokens", "problems"), [(TOKENS[:3], 1), (("It is ", "Zq7x", "!"), 0)])
def test_a_running_reply_is_reported_if_it_is_in_the_middle_of_the_text(database, journal, tokens, problems):
    entry = begin(journal, chunks=streamed(*tokens).chunks[:-1])
    assert len(forget(database).problems) == problems
    entry.end("complete")


def test_a_text_that_is_split_behind_the_damage_in_a_segment_is_found(database, journal):
    begin(journal, chunks=streamed(*TOKENS).chunks).end("complete")
    journal.close()
    [segment] = journal.folder.glob("*.seg")
    segment.write_bytes(segment.read_bytes().replace(b"hello", b"jello"))
    assert [each.split(" is ")[0] for each in forget(database).problems] == [str(segment.with_suffix(segments.DAMAGED))]


def test_a_split_text_is_found_in_a_reply_that_was_not_parsed(database):
    with opened(database, create=True) as db:
        capture(db, {"messages": [user("hi")]}, streamed(*TOKENS))
        db.execute("update exchanges set content = null, parse_error = 'reply: too long'")
    assert forget(database).rows == {"exchange": 1}


def test_a_far_finding_that_quotes_the_text_is_made_again_and_what_cannot_be_is_named(database):
    with opened(database, create=True) as db:
        converse(db, SECRET)
        [far] = converse(db, "unrelated", client="other")
        db.execute("insert into findings values (null, ?, 1, 'cache-bust', 'note', '', 0, ?, '')", (far, SECRET))
        insert(db, "gaps", {"uid": "ab", "noted_at": "2026-01-01", "exchanges": 1, "reason": f"no {SECRET}"})
    assert forget(database).problems == ["the text is still in tapbench's own words, in the table gaps."]
    assert rows(database, "select (select count(*) from exchanges), count(*) from findings") == [(1, 0)]
