"""Sessions on disk, and under everything that rewrites the database: migration, recheck, export, import and removal."""

import contextlib
import json
import sqlite3

import httpx
import pytest

from tapbench.store import migrating
from tapbench.store.database import opened
from tests.support.captures import capture
from tests.support.histories import (
    ASKED,
    RULES,
    TASK,
    WHOLE_SESSION,
    codes,
    looked,
    looks,
    places,
    send,
    system,
    titles,
    user,
    whole_session,
)
from tests.support.product import Proxy, rows, tapbench

SESSION_FIELDS = ("session", "parent", "kind", "compaction")
MARKS = {"x-claude-code-session-id": "5b1f0c1e"}


def imported(database, tmp_path, *filters, without=()):
    exported = map(json.loads, tapbench("export", *filters, "--db", database).stdout.splitlines())
    lines = (json.dumps({name: value for name, value in row.items() if name not in without}) for row in exported)
    (tmp_path / "export.jsonl").write_text("\n".join(lines) + "\n")
    tapbench("import", tmp_path / "export.jsonl", "--db", tmp_path / "other.db")
    return opened(tmp_path / "other.db")


def test_an_agents_id_reaches_the_server_and_never_the_disk(database, upstream):
    def files_with_the_id():
        return [file.name for file in database.parent.rglob("*") if file.is_file() and b"5b1f0c1e" in file.read_bytes()]

    def answer(seen):
        while_running.extend(files_with_the_id())
        return looks(1)

    while_running, upstream.answer = [], answer
    with Proxy(database, upstream.url) as proxy:
        for text in "ab":
            httpx.post(f"{proxy.url}/v1/chat/completions", json={"messages": [user(text)]}, headers=MARKS)
    assert [seen.header("x-claude-code-session-id") for seen in upstream.seen if seen.method == "POST"][:1] == [
        "5b1f0c1e"
    ]
    assert rows(database, "select distinct session_id from conversations") == [(1,)]
    assert (while_running, "5b1f0c1e" in tapbench("export", "--db", database).stdout) == ([], False)
    assert "session-id:" not in tapbench("show", 1, "--curl", "--db", database).stdout


@pytest.mark.parametrize(
    "typed",
    [
        [f"<system-reminder>\na\n</system-reminder>\n\n<system-reminder>b</system-reminder>\n{TASK}\n", "Thanks."],
        [
            "# AGENTS.md instructions\n<INSTRUCTIONS>a</INSTRUCTIONS>",
            "<environment_context></environment_context>",
            TASK,
        ],
    ],
)
def test_a_migrated_session_is_titled_with_what_the_user_typed(db, migrate, typed):
    send(db, [user("<b> is bold")])
    send(db, [RULES, *map(user, typed)])
    db.execute("update conversations set title = ? where id = 2", (typed[0][:30],))
    with opened(migrate()) as migrated:
        assert (places(migrated), titles(migrated)) == (["1.1", "2.2"], ["<b> is bold", TASK])


def test_a_migration_that_is_interrupted_leaves_the_database_as_it_was(db, migrate, monkeypatch):
    whole_session(db)
    path, run_script = migrate(), migrating._run_script

    def interrupted(connection, file):
        run_script(connection, file)
        if file.stem.endswith("sessions"):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(migrating, "_run_script", interrupted)
        opened(path)
    with contextlib.closing(sqlite3.connect(path)) as old:
        assert old.execute("select count(*) from sqlite_master where name = 'sessions'").fetchone() == (0,)
    with opened(path) as migrated:
        assert places(migrated) == ["1.1", "2.2", "3.3", "2.2", "2.2", "2.2"]


def test_a_recheck_groups_migrated_conversations_and_keeps_their_ids(db, migrate):
    whole_session(db)
    path = migrate()
    for _ in range(2):
        tapbench("findings", "--recheck", "--db", path)
        with opened(path) as migrated:
            assert places(migrated) == [f"2{place[1:]}" for place in WHOLE_SESSION]
            assert (titles(migrated), codes(migrated)) == ([TASK], [])


def test_a_recheck_groups_migrated_conversations_by_the_id_in_their_bodies(db, migrate):
    for session, text in (("a", "one"), ("b", "two"), ("a", "three")):
        body = {"messages": [user(text)], "metadata": {"user_id": json.dumps({"session_id": session})}}
        capture(db, body, client=text, headers=[("user-agent", "claude-cli/2")])
    db.executescript("update exchanges set client = 'claude'; update conversations set client = 'claude'")
    tapbench("findings", "--recheck", "--db", path := migrate())
    with opened(path) as migrated:
        assert (places(migrated), titles(migrated)) == (["1.1", "2.2", "1.3"], ["one", "two"])


def test_a_recheck_changes_no_session_that_was_recorded_as_one(db, database):
    whole_session(db)
    whole_session(db)
    before = places(db)
    tapbench("findings", "--recheck", "--db", database)
    assert (places(db), titles(db), codes(db)) == (before, [TASK, TASK], [])


@pytest.mark.parametrize("without", [(), SESSION_FIELDS], ids=["today", "from before sessions"])
def test_an_export_is_imported_as_the_same_session(db, database, tmp_path, without):
    whole_session(db)
    with imported(database, tmp_path, without=without) as other:
        assert (places(other), titles(other), codes(other)) == (WHOLE_SESSION, [TASK], [])


def test_parts_of_a_session_that_are_imported_apart_come_together(db, database, tmp_path):
    whole_session(db)
    for filters in (("--id", "3"), ("--session", "1")):
        with imported(database, tmp_path, *filters) as other:
            found = other.execute("select session_id, kind, parent_id from conversations order by id").fetchall()
            assert len(titles(other)) == 1
    assert list(map(tuple, found)) == [(1, "subagent", 3), (1, "side", 3), (1, "main", None)]


def test_forgetting_a_session_removes_it_and_no_other(db, database):
    whole_session(db)
    send(db, [user("Water the ferns")])
    tapbench("forget", "--session", "1", "--yes", "--db", database)
    assert (places(db), titles(db)) == (["2.4"], ["Water the ferns"])


def test_a_forgotten_text_does_not_stay_as_a_title(db, database):
    whole_session(db)
    tapbench("forget", "--containing", TASK, "--yes", "--db", database)
    assert places(db) == ["1.3 subagent of 2", "1.2 resumed"]
    assert not any(
        TASK.encode() in file.read_bytes() for file in database.parent.glob(f"{database.name}*") if file.is_file()
    )


def test_a_pruned_session_starts_with_what_is_left_and_goes_on(db, database):
    send(db, ASKED, looks(1), marks=MARKS, started_at="2020-01-01T00:00:00.000Z")
    helper = MARKS | {"x-claude-code-agent-id": "helper"}
    send(db, [system("You find."), user("Begin.")], marks=helper, started_at="2999-01-01T00:00:00.000Z")
    tapbench("prune", "--older-than", "1d", "--yes", "--db", database)
    assert list(map(tuple, db.execute("select started_at, title from sessions"))) == [
        ("2999-01-01T00:00:00.000Z", "Begin.")
    ]
    assert (places(db), db.execute("pragma foreign_key_check").fetchall()) == (["1.2 subagent"], [])
    send(db, [*ASKED, *looked(1)], marks=MARKS)
    assert (places(db), titles(db)) == (["1.2 subagent of 3", "1.3"], [TASK])
