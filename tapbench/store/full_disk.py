"""Recognises a full disk behind SQLite's errors, and says how to get room."""

import contextlib
import shutil
import sqlite3
from pathlib import Path

from tapbench.errors import TapbenchError
from tapbench.output.text import size

_SCRAP_BYTES = 64 * 1024  # merely opening a database takes 32 KiB, for its -shm file
_SPARE_BYTES = 2**20


class DiskFull(TapbenchError):
    def __init__(self, database: Path) -> None:
        super().__init__(
            f"the disk that holds {database.resolve()} is full. Free up to {size(_room_needed(database))} on it, which "
            f"`prune` needs too. Or stop tapbench, move {database.resolve().name}* to another disk, and use --db."
        )


def raise_if_disk_full(database: Path, error: sqlite3.Error) -> None:
    """Raise DiskFull if that is the error's cause. SQLite may call it a "disk I/O error", or mean another disk."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code == sqlite3.SQLITE_FULL and is_full(database, _room_needed(database)):
        raise DiskFull(database) from None
    if code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN) and is_full(database):
        raise DiskFull(database) from None


def is_full(database: Path, needed: int = _SCRAP_BYTES) -> bool:
    with contextlib.suppress(OSError):
        return shutil.disk_usage(database.resolve().parent).free < needed
    return False


def _room_needed(database: Path) -> int:
    """Return what rewriting the file takes at most: new search indexes, a copy to build, and one in the log."""
    return _SPARE_BYTES + (3 * database.stat().st_size if database.exists() else 0)
