"""The recorder beside a database that refuses an exchange, or that is taken away."""

import contextlib
import json
import sqlite3

import pytest

from tapbench.errors import TapbenchError
from tapbench.record import segments
from tapbench.record.journal import Journal, Source
from tapbench.record.recorder import Recorder
from tapbench.store.database import opened
from tests.support.captures import capture
from tests.support.product import rows

TITLES = "select title from conversations order by id"


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def record(database, warnings):
    """Journals each text as a request, and stores all that waits."""
    journal = Journal(database, warnings.append)

    def record(*texts):
        for text in texts:
            body = json.dumps({"messages": [{"role": "user", "content": text}]}).encode()
            journal.begin(Source(text, "up", ""), "POST", "/v1/chat/completions", "", [], body).end("unreachable")
        journal.close()
        while not recorder.step():
            pass

    with contextlib.ExitStack() as stack:
        recorder = Recorder(database, stack, warnings.append)
        yield record


def test_an_exchange_whose_parsed_form_makes_sqlite_raise_is_stored_as_bytes(database, record):
    rows(database, "create trigger t after insert on messages when new.text = 'bad' begin select json(new.text); end")
    record("bad", "after")
    assert rows(database, "select client, outcome, parse_error from exchanges order by id") == [
        ("bad", "unreachable", "tapbench failed on this exchange: OperationalError: malformed JSON"),
        ("after", "unreachable", None),
    ]


def test_an_exchange_that_is_refused_even_as_bytes_is_set_aside_and_counted(database, record, warnings):
    refuse = "select raise(abort, 'no') where new.client = 'bad'"
    rows(database, f"create trigger t before insert on exchanges begin {refuse}; end")
    record("bad", "after")
    [kept] = database.parent.rglob("*.damaged")
    assert kept.read_bytes() == b'{"messages": [{"role": "user", "content": "bad"}]}\n'
    assert warnings == [f"the database refuses an exchange (no); its bodies are kept in {kept}"]
    assert (rows(database, TITLES), rows(database, "select exchanges from gaps")) == ([("after",)], [(1,)])


def test_traffic_waits_while_a_table_is_missing(database, record):
    rows(database, "alter table responses rename to away")
    with pytest.raises(sqlite3.OperationalError, match="no such table"):
        record("waiting")
    rows(database, "alter table away rename to responses")
    record()
    assert rows(database, "select outcome, parse_error from exchanges") == [("unreachable", None)]


def test_a_deleted_database_is_made_again(database, record, warnings):
    record("before")
    database.unlink()
    record("after")
    assert rows(database, TITLES) == [("after",)]
    assert warnings == ["the database was deleted or replaced. Recording goes on in the new file; restart to see it."]


def test_when_a_backup_takes_the_databases_place_both_stay_whole(database, record, tmp_path):
    with opened(tmp_path / "backup.db", create=True) as backup:
        capture(backup, {"messages": [{"role": "user", "content": "backed up"}]})
    record("before")
    moved = database.rename(tmp_path / "moved.db")
    (tmp_path / "backup.db").rename(database)
    record()
    record("after")
    assert (rows(moved, TITLES), rows(database, TITLES)) == ([("before",)], [("backed up",), ("after",)])
    assert [rows(each, "pragma integrity_check") for each in (moved, database)] == [[("ok",)]] * 2


def test_recording_comes_back_once_a_file_that_is_no_database_has_gone(database, record, tmp_path):
    database.rename(tmp_path / "moved.db")
    database.write_text("some notes " * 50)
    with pytest.raises(TapbenchError, match="not a database"):
        record("waiting")
    database.unlink()
    record()
    assert rows(database, TITLES) == [("waiting",)]


def test_a_database_that_takes_nothing_can_be_moved_away(database, record, tmp_path):
    rows(database, "drop table responses")
    with pytest.raises(sqlite3.OperationalError, match="no such table"):
        record("waiting")
    database.rename(tmp_path / "broken.db")
    record()
    assert rows(database, TITLES) == [("waiting",)]


def test_a_newer_releases_journal_is_named_once(database, record, warnings):
    (segments.folder_of(database) / "0-a.seg").write_bytes(b"tapbench journal 2\n")
    record("one")
    record("two")
    assert warnings == [
        f"a newer tapbench wrote part of {segments.folder_of(database)}. That part waits there: upgrade to store it."
    ]
