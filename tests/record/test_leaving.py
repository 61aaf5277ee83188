"""Stopping while another process holds the database's write lock."""

import signal
import sqlite3
import threading

import pytest

from tapbench.store import write_lock
from tapbench.store.database import opened, writing
from tests.support.product import Process, Proxy, rows, wait_until
from tests.support.stand_ins import CHATS, greeting, listing

WAITING = r"waiting for another process, which holds the write lock on \S+tap.db\."


def test_serve_and_launch_say_what_they_wait_for_and_leave_a_journal_that_the_next_start_stores(db, database, upstream):
    upstream.answer, upstream.probes = greeting, listing("qwen")
    db.execute("begin immediate")
    with Proxy(database, upstream.url) as proxy:
        proxy.chat("served")
        proxy.process.send_signal(signal.SIGINT)
        proxy.wait_for(f"{WAITING} Ctrl-C leaves now")
        assert proxy.stop(signal.SIGINT) == 1
    with Process("launch", "--upstream", upstream.url, "--db", database, "--no-ui", "--", *CHATS) as launch:
        launch.wait_for(f"{WAITING} Ctrl-C leaves now")
        assert launch.stop(signal.SIGINT) == 0  # the agent's
    kept = f"some traffic is not stored yet. It is safe in {database}.journal until the next start.\n"
    assert [each.output.endswith(kept) and "locked" not in each.output for each in (proxy, launch)] == [True, True]
    db.rollback()
    with Proxy(database, upstream.url):
        pass
    assert rows(database, "select content from exchanges") == [("Hello to you",)] * 2


def test_a_run_leaves_at_the_second_ctrl_c_too(db, database, upstream):
    locked = threading.Event()
    upstream.answer = lambda seen: locked.wait(60) and greeting(seen)
    with Process("ask", "hi", "--to", upstream.url, "--db", database) as run:
        wait_until(lambda: upstream.seen)
        db.execute("begin immediate")
        run.process.send_signal(signal.SIGINT)
        run.wait_for(WAITING)
        assert run.stop(signal.SIGINT) == 1
    locked.set()
    assert run.output.splitlines()[-1].startswith("Error: run 1 was interrupted. Go on with: tapbench ask --resume 1")


def test_any_other_writer_says_what_it_waits_for_and_keeps_its_timeout(db, database, monkeypatch, capfd):
    monkeypatch.setattr(write_lock, "_SILENT_S", 0)
    monkeypatch.setattr(write_lock, "_SLICE_MS", 5)
    with writing(db), opened(database) as other:
        other.execute("pragma busy_timeout = 40")
        with pytest.raises(sqlite3.OperationalError, match="locked"), writing(other):
            pass
        assert other.execute("pragma busy_timeout").fetchone()[0] == 40
    said = f"tapbench: waiting for another process, which holds the write lock on {database}.\n"
    assert capfd.readouterr().err == said
