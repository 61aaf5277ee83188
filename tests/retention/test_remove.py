import contextlib
import gzip
import json
import os
import threading

import pytest
from click.testing import CliRunner

from tapbench.cli import main
from tapbench.errors import TapbenchError, UsageError
from tapbench.record import locks
from tapbench.record.journal import Journal, Source
from tapbench.retention import remove
from tapbench.servers.base import Snapshot
from tapbench.store import bodies, removal, snapshots
from tapbench.store.database import opened
from tapbench.store.runs import Task
from tapbench.store.selection import Selection
from tapbench.store.snapshots import Probed
from tests.support.captures import capture
from tests.support.product import Proxy, rows, tapbench, wait_until
from tests.support.recordings import ask, converse, fill, gzipped, run_with, score, streamed, traces, user, vote
from tests.support.upstream import Scripted, call, chat_reply, tool

SECRET = "Zq7xwombat9k4"
OLD = "2020-01-01T00:00:00.000Z"


@pytest.fixture
def writing(database):
    """Reading a database's file drops the process's SQLite locks, so no connection is open when traces are sought."""
    return lambda: opened(database, create=True)


@pytest.fixture
def forget(database):
    def forget(containing=None, **filters):
        return remove.forget(database, Selection(**filters), containing, lambda plan: None, print)

    return forget


def assert_whole(database):
    assert rows(database, "pragma foreign_key_check") == []
    assert rows(database, "pragma integrity_check") == [("ok",)]
    with opened(database) as db:
        for (each,) in db.execute("select id from exchanges").fetchall():
            bodies.load_sent(db, each)
        for index in removal.SEARCH_INDEXES:
            db.execute(f"insert into {index} ({index}, rank) values ('integrity-check', 1)")


def test_forget_leaves_no_trace_of_a_text_wherever_it_went_and_the_rest_as_it_was(database, writing, exported):
    with writing() as db:
        fill(db)
        before = exported()
        pasted, _ = converse(db, f"my key is {SECRET}, " + "and so on " * 20, "thanks")
        snapshots.save(db, pasted, Probed(Snapshot(f"{SECRET}.gguf")))
        score(db, 1, f"leaked {SECRET}", exchange_id=pasted)
        task = Task(f"exchange-{pasted}", "u", SECRET, (), pasted)
        vote(db, run_with(db, "replay", task, {"a": SECRET, "b": "no"}, detail={"x": SECRET}), "a", note=SECRET)
        ask(db, SECRET, a="x", b="y")
        capture(db, {"messages": [user("a")], "tools": [tool(SECRET)]})
        capture(db, {"messages": [user("b")], "tools": [tool("x")]}, chat_reply(calls=[call(SECRET, {"k": SECRET})]))
        capture(db, {"messages": [user("c")]}, streamed(SECRET[:5], SECRET[5:]))
        capture(db, b"", gzipped(chat_reply(SECRET)), method="GET", path="/x")
        capture(db, gzip.compress(SECRET.encode()), headers=[("content-encoding", "gzip")])
        db.execute("update votes set note = ? where id = 1", (SECRET,))
    assert {"tap.db", "pieces", "responses", "requests", "search_messages_data"} <= set(traces(database, SECRET[2:]))
    said = tapbench("forget", "--containing", "-", "--yes", "--db", database, input=SECRET + "\n").stdout
    assert "Removed 11 exchanges, 2 runs, 2 tasks, 4 trials, 2 ratings, 1 note" in said
    assert traces(database, SECRET[2:]) == []
    assert exported() == [row | {"note": None} if row["type"] == "vote" else row for row in before]
    assert_whole(database)


def events(*values):
    return Scripted([f"data: {json.dumps(value)}\n\n".encode() for value in values])


@pytest.mark.parametrize(
    ("body", "reply", "path"),
    [
        (b"{}", events({"content": "a+é"}, {"content": "&z9"}), "/completion"),
        (b"{}", Scripted([b'{"response": "a+"}\n', '{"response": "é&z9"}\n'.encode()]), "/api/generate"),
        (
            b'{"n": 2}',
            events(*({"choices": [{"index": 1, "delta": {"content": piece}}]} for piece in ("a+", "é&z9"))),
            "/v1/chat/completions",
        ),
        (rb'{"input": "a\u002B\u00E9\u0026z9"}', None, "/v1/embeddings"),
        ('{"tools": [{"name": "f", "description": "a+é\\u0026z9"}]}'.encode(), None, "/v1/chat/completions"),
    ],
    ids=["split by llama-server", "split by Ollama", "in a second choice", "escaped by .NET", "escaped by Go"],
)
def test_a_text_is_found_where_no_column_holds_it(database, writing, forget, body, reply, path):
    with writing() as db:
        capture(db, body, reply, path=path)
        capture(db, b"{}", events({"content": "a+é"}, {"other": "&z9"}), path="/completion")
    forget("a+é&z9")
    assert rows(database, "select id from exchanges") == [(2,)]


def test_a_text_is_found_in_a_servers_name_and_in_its_model_file(database, writing, forget):
    with writing() as db:
        converse(db, "one", upstream=SECRET)
        snapshots.save(db, *converse(db, "two"), Probed(Snapshot(f"/home/{SECRET}/m.gguf")))
        converse(db, "three")
    assert (forget(SECRET).rows, traces(database, SECRET)) == ({"exchange": 2}, [])


def test_what_a_killed_run_left_beside_the_journal_goes_and_a_live_runs_file_stays(database, writing, forget):
    with writing():
        folder = Journal(database, print).folder
    (folder / "run-1.tools").write_text(SECRET)
    (folder / "run-2.tools").write_text("in use")
    with locks.holding(database, locks.of_run(2)):
        forget(SECRET)
    assert [file.name for file in folder.glob("run-*")] == ["run-2.tools"]


def test_what_stays_of_a_conversation_is_mended_and_can_go_on(database, writing, forget):
    with writing() as db:
        converse(db, "one", "two", "three", "four", "five")
    removed = forget(ids=(1, 3, 5))
    assert (removed.rows, removed.also_in_exchanges) == ({"exchange": 3}, [2, 4])
    assert rows(database, "select id, previous_id from exchanges") == [(2, None), (4, 2)]
    assert rows(database, "select exchanges_count, latest_exchange_id from conversations") == [(2, 4)]
    firsts = rows(database, "select text, first_exchange_id from messages where role = 'user'")
    assert firsts == [("one", 2), ("two", 2), ("three", 4), ("four", 4)]
    assert_whole(database)
    with writing() as db:
        request = bodies.load_sent(db, 4).body
        messages = [*json.loads(request)["messages"], {"role": "assistant", "content": "re 4"}, user("again")]
        capture(db, json.loads(request) | {"messages": messages})
    assert rows(database, "select id, conversation_id, previous_id from exchanges where id > 4") == [(6, 1, 4)]


def test_a_title_and_a_later_exchanges_finding_do_not_keep_quoting_what_went(database, writing, forget):
    with writing() as db:
        messages = [user(SECRET), {"role": "assistant", "content": "hello"}, user("go on")]
        capture(db, {"messages": [{"role": "system", "content": f"Key {SECRET}"}, messages[0]]})
        capture(db, {"messages": [{"role": "system", "content": "Key gone"}, user("summary"), *messages[1:]]})
        db.execute("update exchanges set conversation_id = 1, previous_id = 1 where id = 2")
        db.execute("insert into findings values (null, 2, 1, 'cache-bust', 'note', '', 0, ?, '')", (SECRET,))
    forget(ids=(1,))
    assert rows(database, "select title from conversations where id = 1") == [("summary",)]
    assert traces(database, SECRET) == []


def test_replays_go_with_their_source_and_other_contenders_trials_stay(database, writing, forget):
    with writing() as db:
        fill(db)
    assert forget(ids=(2,)).rows == {"exchange": 4, "run": 3, "task": 3, "trial": 3, "rating": 1}
    removed = forget(models=("llama",))
    assert (removed.rows, removed.also_in_runs) == ({"exchange": 1, "trial": 1, "rating": 1}, [1])
    assert rows(database, "select answer from trials") == [("Lima",)]
    assert_whole(database)


def test_forget_refuses_an_empty_selection_and_a_run_that_is_under_way(database, writing, forget):
    with writing() as db:
        ask(db, "?", a="x")
    for empty in ({}, {"seed": 3}, {"where": ""}, {"containing": " "}):
        with pytest.raises(UsageError):
            forget(**empty)
    with locks.holding(database, "run-1"), pytest.raises(TapbenchError, match="run 1 is under way"):
        forget(ids=(1,))
    assert rows(database, "select count(*) from exchanges") == [(1,)]


@pytest.mark.parametrize("flag", ["--since", "--older-than", "--where", "--rating"])
def test_an_empty_filter_does_not_widen_a_removal(database, db, flag):
    converse(db, "kept")
    done = CliRunner().invoke(main, ["forget", "--client", "test", flag, "", "--yes", "--db", str(database)])
    assert (done.exit_code, done.stderr.splitlines()[-1]) == (2, f"Error: {flag} is empty.")


def test_a_journal_left_by_a_crash_is_stored_first_and_then_forgotten(database, writing, forget):
    with writing():
        journal = Journal(database, print)
    for text in (SECRET, "harmless"):
        body = json.dumps({"messages": [user(text)]}).encode()
        journal.begin(Source("c", "u", "http://127.0.0.1:9"), "POST", "/v1/chat/completions", "", [], body).end(
            "complete"
        )
    journal.close()
    assert forget(SECRET).problems == []
    assert rows(database, "select title from conversations") == [("harmless",)]
    assert traces(database, SECRET) == []


def test_a_reply_that_is_still_coming_with_the_text_is_reported(database, writing, forget):
    with writing(), contextlib.closing(Journal(database, print)) as journal:
        entry = journal.begin(Source("c", "u", "http://127.0.0.1:9"), "GET", "/x", "", [], b"")
        entry.reply(200, [])
        entry.chunk(SECRET.encode())
        assert "1 exchange cannot be removed yet" in forget(SECRET).problems[0]
        entry.end("complete")
    assert (forget(SECRET).problems, traces(database, SECRET)) == ([], [])


def test_a_damaged_segment_that_holds_the_text_is_named(database, writing, forget):
    with writing():
        damaged = Journal(database, print).folder / "1.damaged"
    damaged.write_text(SECRET)
    assert [problem.split(" is ")[0] for problem in forget(SECRET).problems] == [str(damaged)]


def test_beside_a_running_serve_it_says_what_must_wait_and_then_leaves_no_trace(database, upstream):
    release = threading.Event()
    upstream.answer = lambda seen: (SECRET.encode() in seen.body and release.wait(60), chat_reply("ok"))[1]
    with Proxy(database, upstream.url) as proxy:
        waiting = threading.Thread(target=proxy.chat, args=(SECRET,))
        waiting.start()
        wait_until(lambda: rows(database, "select 1 from exchanges"))
        refused = tapbench("forget", "--containing", SECRET, "-y", "--db", database, status=1).stderr
        assert refused.endswith(f"Once that has ended, run: tapbench forget --id 1 --db {database}\n")
        release.set()
        waiting.join()
        tapbench("forget", "--id", 1, "-y", "--db", database)
        assert traces(database, SECRET) == []
        proxy.chat("later")
    assert rows(database, "select id, content from exchanges") == [(2, "ok")]


def test_a_reader_that_holds_old_pages_is_reported_and_a_second_call_finishes(database, writing):
    with writing() as db:
        converse(db, SECRET)
        with contextlib.closing(db.execute("select * from messages")):
            assert "may still hold a trace" in tapbench("forget", "--id", 1, "-y", "--db", database, status=1).stderr
        assert tapbench("forget", "--id", 1, "--db", database).stdout == "Removed nothing.\n"
        assert traces(database, SECRET) == []


def test_prune_keeps_what_is_new_rated_or_used_by_a_run_and_gives_the_space_back(database, writing):
    with writing() as db:
        fill(db)
        score(db, 4, exchange_id=4)
        converse(db, os.urandom(400_000).hex())
        db.execute("update exchanges set started_at = ? where id != 5", (OLD,))
    size = database.stat().st_size
    said = tapbench("prune", "--older-than", "30d", "--yes", "--db", database).stdout
    assert "This removes 3 exchanges. It keeps 8 old exchanges: rated, or used by a run." in said
    assert [each for (each,) in rows(database, "select id from exchanges order by id")] == [1, 2, 4, 5, 7, 8, 9, 10, 11]
    assert database.stat().st_size < size - 1_000_000
    assert_whole(database)


@pytest.mark.parametrize(("typed", "status", "left"), [(None, 2, 1), (b"n\n", 1, 1), (b"y\n", 0, 0)])
@pytest.mark.parametrize("command", [("prune", "--older-than", "30d"), ("forget", "--id", 1)])
def test_it_shows_and_asks_and_does_not_guess_without_a_terminal(database, db, command, typed, status, left):
    converse(db, "old", started_at=OLD)
    keyboard, terminal = os.openpty()
    os.write(keyboard, typed or b"")
    given = {"stdin": terminal} if typed else {"input": "y\n"}
    said = tapbench(*command, "--db", database, status=status, **given).stdout
    os.close(keyboard)
    os.close(terminal)
    assert "This removes 1 exchange." in said
    assert rows(database, "select count(*) from exchanges") == [(left,)]


def test_prune_spares_what_is_rated_or_imported_while_its_question_waits(database, db):
    for text in ("one", "two"):
        converse(db, text, started_at=OLD)

    def meanwhile(plan):
        assert plan.rows == {"exchange": 2}
        score(db, 4, exchange_id=1)
        converse(db, "three", started_at=OLD)

    assert remove.prune(database, "2999", meanwhile, print).rows == {"exchange": 1}
    assert rows(database, "select id from exchanges order by id") == [(1,), (3,)]
