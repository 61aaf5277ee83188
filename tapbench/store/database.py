"""Opening the database, and writing to it."""

import contextlib
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeAlias

import orjson

from tapbench.errors import TapbenchError
from tapbench.files import is_missing, open_private, reason
from tapbench.output.commands import pasteable
from tapbench.store import migrating, write_lock
from tapbench.store.full_disk import DiskFull, raise_if_disk_full

Db: TypeAlias = sqlite3.Connection

_BUSY_S = 30
_OLDEST_SQLITE = (3, 35)  # for RETURNING and MATERIALIZED
_STATEMENT_ERRORS = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_TOOBIG, sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_MISMATCH)


def timestamp(seconds: float | None = None) -> str:
    """Format a time, by default now, as UTC in ISO 8601. The width is fixed, so text order is time order."""
    moment = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def connect(path: Path, *, create: bool = False, in_a_hurry: bool = False, alone: bool = False) -> Db:
    """Open the database in autocommit mode, and migrate it to this version's schema. The caller closes it.

    With `in_a_hurry` a long migration is left to another process, so the schema may be any release's.
    With `alone` no other connection can open it meanwhile.
    """
    _require_recent_sqlite()
    if create:
        _create_privately(path)
    elif is_missing(path) or not path.is_file():
        advice = f"Record some traffic with `{pasteable('launch')} -- AGENT` or `serve`, or give --db."
        raise TapbenchError(f"there is no database at {path}. {advice}")
    try:
        with contextlib.ExitStack() as on_failure:
            db = sqlite3.connect(path, timeout=_BUSY_S, isolation_level=None)
            on_failure.callback(db.close)
            db.row_factory = sqlite3.Row
            if alone:
                db.execute("pragma locking_mode = exclusive")
            if not (in_a_hurry and migrating.would_take_long(db, path)):
                migrating.migrate(db, path)
            if create:
                migrating.use_wal(db)  # a backup by VACUUM INTO lacks it, and a reader would hold up the recorder
            db.execute("pragma synchronous = normal")
            db.execute("pragma journal_size_limit = 16777216")
            on_failure.pop_all()
    except sqlite3.Error as error:
        raise_if_disk_full(path, error)
        raise TapbenchError(f"cannot open the database {path}: {error}.") from None
    return db


def _require_recent_sqlite() -> None:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        found, needed = (".".join(map(str, each)) for each in (sqlite3.sqlite_version_info, _OLDEST_SQLITE))
        raise TapbenchError(
            f"this Python has SQLite {found}, and tapbench needs {needed} or later. "
            "Install tapbench with a Python that brings its own SQLite, such as uv's or conda's."
        )


def opened(path: Path, *, create: bool = False, in_a_hurry: bool = False) -> contextlib.AbstractContextManager[Db]:
    return _closing_and_naming_a_full_disk(connect(path, create=create, in_a_hurry=in_a_hurry), path)


@contextlib.contextmanager
def _closing_and_naming_a_full_disk(db: Db, path: Path) -> Iterator[Db]:
    with contextlib.closing(db):
        try:
            yield db
        except sqlite3.Error as error:
            raise_if_disk_full(path, error)
            raise


def opened_even_if_full(path: Path) -> contextlib.closing[Db]:
    """Open the database for a brief look. With no room for its -shm file, no other process has it open either."""
    try:
        return contextlib.closing(connect(path))
    except DiskFull:
        return contextlib.closing(connect(path, alone=True))


def awaits_migration(path: Path) -> bool:
    """Return whether a long migration has yet to end. A short one is run here."""
    with opened(path, create=True, in_a_hurry=True) as db:
        return bool(migrating.due(db, path))


def path_of(db: Db) -> Path:
    return Path(db.execute("pragma database_list").fetchone()["file"])


def is_storage_error(error: Exception) -> bool:
    """Return whether the file is at fault (locked, full, corrupt), and not the statement or its values."""
    code: int | None = getattr(error, "sqlite_errorcode", None)
    return code is not None and code & 0xFF not in _STATEMENT_ERRORS


class ReopeningConnection:
    """A long-lived connection to whichever file is at the path. SQLite itself would go on writing to a deleted one."""

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self._open()

    def reopen_if_replaced(self) -> bool:
        if self._file is not None and _inode(self._path) == self._file:
            return False
        if self._file is not None:
            self._close_old_file()
        self._open()
        return True

    def close(self) -> None:
        self.db.close()

    def _open(self) -> None:
        self.db = connect(self._path, create=True)
        self.db.execute("pragma temp_store = memory")  # or each savepoint copies the pages that it changes to a file
        self.db.execute("pragma cache_size = -8192")  # KiB; an exchange touches about forty tables and indexes
        self.db.execute("pragma wal_autocheckpoint = 4000")  # pages; each checkpoint waits for the disk twice
        self._file = _inode(self._path)
        self._side_files = {side: _inode(side) for side in (Path(f"{self._path}-{end}") for end in ("wal", "shm"))}

    def _close_old_file(self) -> None:
        """Close the old file and delete its -wal and -shm files, which would corrupt a new one under its name."""
        self.db.execute("pragma wal_checkpoint(truncate)")
        self.db.close()
        self._file = None
        for side, inode in self._side_files.items():
            if _inode(side) == inode:
                side.unlink(missing_ok=True)


def _inode(path: Path) -> tuple[int, int] | None:
    try:
        found = path.stat()
    except FileNotFoundError:
        return None
    return found.st_dev, found.st_ino


@contextlib.contextmanager
def writing(db: Db, while_waiting: write_lock.WhileWaiting | None = None) -> Iterator[None]:
    """Run a transaction, or a savepoint inside one. It locks first, since a deferred one fails on meeting a writer."""
    if nested := db.in_transaction:
        db.execute("savepoint inner")
    else:
        write_lock.begin(db, while_waiting)
    try:
        yield
        db.execute("release inner" if nested else "commit")
    except BaseException:
        if db.in_transaction:  # SQLite has rolled back by itself after some errors, such as a full disk
            db.execute("rollback to inner" if nested else "rollback")
            if nested:
                db.execute("release inner")
        raise


@contextlib.contextmanager
def reading(db: Db) -> Iterator[None]:
    """Read from one consistent snapshot, without making any writer wait."""
    db.execute("begin")
    try:
        yield
    finally:
        db.commit()


def forbid_writing(db: Db) -> None:
    db.execute("pragma query_only = on")


def json_list(values: Iterable[int | str]) -> str:
    """Encode any number of values as one SQL parameter, for `json_each(?)`."""
    return orjson.dumps(list(values)).decode()


def insert(db: Db, table: str, row: Mapping[str, Any]) -> int:
    sql = f"insert into {table} ({', '.join(row)}) values ({', '.join('?' * len(row))})"
    cursor = db.execute(sql, (*row.values(),))
    assert cursor.lastrowid is not None
    return cursor.lastrowid


def update(db: Db, table: str, row_id: int, changes: Mapping[str, Any]) -> None:
    assignments = ", ".join(f"{column} = ?" for column in changes)
    db.execute(f"update {table} set {assignments} where rowid = ?", (*changes.values(), row_id))


def _create_privately(path: Path) -> None:
    """Create the file so that only its owner can read it. SQLite gives the -wal and -shm files the same mode."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.is_file() or not path.stat().st_size:
            os.close(open_private(path, os.O_RDWR))
            path.chmod(0o600)
        elif not os.access(path, os.W_OK):  # closing a descriptor would drop this process's SQLite locks
            raise PermissionError("permission denied")
    except OSError as error:
        cause = f"{error.filename} is not a folder" if isinstance(error, FileExistsError) else reason(error)
        raise TapbenchError(f"cannot write the database {path}: {cause}. Give another with --db.") from None
