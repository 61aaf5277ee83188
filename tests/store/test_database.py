import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from tapbench.errors import TapbenchError
from tapbench.store import migrating
from tapbench.store.database import connect, opened, writing
from tests.support.captures import capture
from tests.support.product import rows


@pytest.mark.parametrize(
    "change",
    [
        "pragma user_version = 999",
        "insert into _sqlite_migrations (migration_set, name) values ('tapbench', '999_later')",
    ],
)
def test_a_newer_database_is_refused(db, database, change):
    db.execute(change)
    with pytest.raises(TapbenchError, match="written by a newer tapbench"):
        connect(database, create=True)


def test_another_programs_database_is_left_as_it_was(database):
    rows(database, "create table notes (text)")
    before = database.read_bytes()
    with pytest.raises(TapbenchError, match="not a tapbench database"):
        connect(database, create=True)
    assert database.read_bytes() == before


def test_a_file_that_is_no_database_is_named(database):
    database.write_text("some notes " * 50)
    with pytest.raises(TapbenchError, match="file is not a database"):
        connect(database)


def test_reading_does_not_create_a_database(database):
    with pytest.raises(TapbenchError, match="there is no database at"):
        connect(database)
    assert not database.exists()


@pytest.fixture
def later_migration(tmp_path, monkeypatch):
    def add(sql):
        folder = shutil.copytree(migrating._MIGRATIONS, tmp_path / "migrations")
        (folder / "900_later.sql").write_text(sql)
        monkeypatch.setattr(migrating, "_MIGRATIONS", folder)

    return add


@pytest.mark.parametrize("ending", [";\n", "", ";\n-- the end\n"])
def test_an_older_database_is_migrated_with_its_rows(db, database, later_migration, ending):
    capture(db, {"messages": []})
    later_migration("alter table exchanges add column later integer default 7" + ending)
    connect(database).close()
    assert rows(database, "select content, later from exchanges") == [("hello", 7)]


def test_a_migration_that_fails_changes_nothing(db, database, later_migration):
    later_migration("create table half (x);\nnot sql;\n")
    with pytest.raises(TapbenchError, match="syntax error"):
        connect(database)
    assert rows(database, "select name from sqlite_master where name = 'half'") == []


def test_several_openers_can_create_one_database_at_once(database):
    def count(_):
        with opened(database, create=True) as db:
            return db.execute("select count(*) from exchanges").fetchone()[0]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(count, range(6))) == [0] * 6


def test_an_inner_failure_undoes_only_the_inner_writes(db):
    with writing(db):
        db.execute("insert into counters values ('outer', 1)")
        with pytest.raises(sqlite3.IntegrityError), writing(db):
            db.execute("insert into counters values ('inner', 1)")
            db.execute("insert into counters values ('inner', 2)")
    assert [row[0] for row in db.execute("select name from counters where name like '%er'  and value = 1")] == ["outer"]


def test_a_restored_backup_does_not_let_a_reader_hold_up_the_recorder(db, tmp_path):
    db.execute("vacuum into ?", (str(backup := tmp_path / "backup.db"),))
    connect(backup, create=True).close()
    assert rows(backup, "pragma journal_mode") == [("wal",)]


def test_an_sqlite_that_is_too_old_is_named_before_a_database_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(TapbenchError, match=r"has SQLite 3\.34\.1, and tapbench needs 3\.35 or later"):
        connect(tmp_path / "new.db", create=True)
    assert not (tmp_path / "new.db").exists()
