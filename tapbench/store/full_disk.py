"""Recognises a full disk behind SQLite's errors, and says how to get room."""

import contextlib
import shutil
import sqlite3
from pathlib import Path

from tapbench.errors import TapbenchError
from tapbench.output.text import size

_SCRAP_BYTES = 64 * 1024  # merely opening a database takes 32 KiB, for its -shm file
_LEAST_ADVISED_BYTES = 2**20


class DiskFull(TapbenchError):
    def __init__(self, database: Path) -> None:
        database = database.resolve()
        needed = max(_LEAST_ADVISED_BYTES, 2 * database.stat().st_size if database.exists() else 0)
        super().__init__(
            f"the disk that holds {database} is full. Even `prune` needs room, up to {size(needed)}: free that much. "
            f"Or stop tapbench, move {database.name}* to another disk, and name it there with --db."
        )


def raise_if_disk_full(database: Path, error: sqlite3.Error) -> None:
    """Raise DiskFull if that is the error's cause. SQLite often calls it only a "disk I/O error"."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code == sqlite3.SQLITE_FULL or (code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN) and is_full(database)):
        raise DiskFull(database) from None


def is_full(database: Path) -> bool:
    with contextlib.suppress(OSError):
        return shutil.disk_usage(database.resolve().parent).free < _SCRAP_BYTES
    return False
