"""Migrating what 0.1.0 wrote: what it says, what waits for it, and what a kill leaves."""

import contextlib
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tapbench.store import migrating
from tapbench.store.database import connect, opened
from tests.support.product import Process, Proxy, rows, tapbench, wait_until

FIRST_RELEASE = Path(__file__).with_name("0.1.0") / "tapbench.db"
LATER = [file.stem for file in sorted(migrating._MIGRATIONS.glob("*.sql"))[6:]]
# With a cache of one page, the unfinished transaction is in the files when the kill comes.
KILL_AT_EACH = """
import os, signal, sys
from pathlib import Path
import sqlite_utils
from tapbench.store import database, fault_states, migrating

def run_then_die(db, file, run=migrating._run_script):
    db.execute("pragma cache_size = 1")
    run(db, file)
    if file.stem == name:
        os.kill(os.getpid(), signal.SIGKILL)

migrating._run_script = run_then_die
for name in sys.argv[1:]:
    if not os.fork():
        database.connect(Path(name + ".db"))
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.fixture
def old(database):
    return shutil.copy(FIRST_RELEASE, database)


@contextlib.contextmanager
def write_locked(database):
    with contextlib.closing(sqlite3.connect(database, isolation_level=None)) as db:
        db.execute("pragma journal_mode = wal")
        db.execute("begin immediate")
        yield


def contents(database, leave_out=()):
    """The schema and the rows of every table. The full-text indexes are read through their own tables."""
    tables = rows(database, "select name from sqlite_master where type = 'table' and sql not like '%VIRTUAL%'")
    found = {name: rows(database, f"select * from {name}") for (name,) in tables if name not in leave_out}
    return found, rows(database, "select name, sql from sqlite_master"), rows(database, "pragma user_version")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
def test_a_kill_at_any_migration_leaves_the_old_database_and_the_next_start_ends_the_work(old):
    copies = [shutil.copy(old, Path(f"{name}.db")) for name in LATER]
    before = contents(old)
    connect(old).close()
    after = contents(old, ["_sqlite_migrations"])
    killed = subprocess.run([sys.executable, "-c", KILL_AT_EACH, *LATER], capture_output=True, text=True, check=True)
    assert killed.stdout.split() == [str(-signal.SIGKILL)] * len(LATER)
    assert Path(f"{copies[-1]}-wal").stat().st_size > 0
    for copy in copies:
        assert contents(copy) == before, copy
        with opened(copy):
            assert contents(copy, ["_sqlite_migrations"]) == after, copy
        assert rows(copy, "pragma integrity_check") == [("ok",)]


def test_a_migration_says_which_step_it_is_at_and_the_next_opening_is_silent(old, monkeypatch, capsys):
    said, run = [], migrating._run_script

    def run_until_reported(db, file):
        run(db, file)
        if file.stem == "008_sessions":
            wait_until(lambda: any(f"step 2 of {len(LATER) + 1}, " in line for line in said))

    with monkeypatch.context() as patch:
        patch.setattr(migrating, "_LINE_EVERY_S", 0.01)
        patch.setattr(migrating, "_run_script", run_until_reported)
        patch.setattr(migrating, "warn", said.append)
        with opened(old):
            assert said[0] == f"upgrading {old} for this release. It is done once, and stopping it loses nothing."
            assert said[-1].startswith("upgraded the database in ")
    with opened(old), opened(Path("new.db"), create=True):
        assert capsys.readouterr() == ("", "")


def test_the_migration_indexes_the_texts_that_recording_would(old):
    with opened(old):
        indexed = set(rows(old, "select * from search_uses"))
    assert indexed and indexed == set(rows(old, "select * from search_new_texts"))


def test_a_second_process_says_what_it_waits_for_and_then_goes_on(old):
    with contextlib.ExitStack() as stack:
        with write_locked(old):
            second = stack.enter_context(Process("log", "--id", 1, "--db", old))
            second.wait_for("tapbench: waiting for another process, which is upgrading .*tap.db or writing to it")
        assert second.process.wait(60) == 0
        assert "get_weather" in second.output


def test_serve_relays_during_a_long_migration_and_stores_it_all_afterwards(old, upstream):
    with contextlib.closing(sqlite3.connect(old)) as db, db:
        db.execute(
            """with recursive n (i) as (select 1 union all select i + 1 from n limit 10000)
               insert into exchanges (uid, started_at, client, upstream, origin, method, path, outcome, request_bytes,
                                      upstream_url, query, writer, end_order)
               select i, '2020-01-01T00:00:00.000Z', 'c', 'u', 'proxy', 'GET', '/', 'complete', 0, '', '', '', -i
               from n"""
        )
    with contextlib.ExitStack() as stack:
        with write_locked(old):  # so the migration cannot end
            proxy = stack.enter_context(Proxy(old, upstream.url, ui=True))
            assert proxy.chat("Are you there?", "early").status_code == 200
            proxy.wait_for("traffic flows already")
        proxy.wait_for("upgraded the database in")
        proxy.wait_for("#\\d+ .*early")
        assert httpx.get(f"{proxy.ui_url}/-/sessions", trust_env=False, timeout=60).status_code == 200
    assert rows(old, "select outcome from exchanges where client = 'early'") == [("complete",)]
    assert proxy.output.count("for this release") == 1


def test_launch_migrates_before_the_agent_has_the_terminal(old, upstream):
    agent = (sys.executable, "-c", "import sys; print('the agent runs', file=sys.stderr)")
    flags = ("--upstream", upstream.url, "--model", "m", "--context", 4096, "--no-ui", "--db", old)
    said = tapbench("launch", *flags, "--", *agent).stderr
    assert said.index("upgraded the database in") < said.index("the agent runs")
