"""Takes the database's write lock. SQLite's own wait for it is silent, and deaf to Ctrl-C, so this waits in slices."""

import contextlib
import sqlite3
import threading
import time
from collections.abc import Callable
from typing import TypeAlias

from tapbench.output.warning import warn

WhileWaiting: TypeAlias = Callable[[], contextlib.AbstractContextManager[object]]
second_ctrl_c = threading.Event()
"""Set once the user will wait no longer. Every later wait, for this lock or for the recorder, is then cut short."""

_SLICE_MS = 250
_SILENT_S = 2


def awaited(database: object) -> str:
    return f"another process, which holds the write lock on {database}"


def begin(db: sqlite3.Connection, while_waiting: WhileWaiting | None) -> None:
    """Begin a transaction, within the connection's timeout. A wait is inside `while_waiting`, or else is announced."""
    [(timeout_ms,)] = db.execute("pragma busy_timeout")
    started, silent = time.monotonic(), while_waiting is None
    db.execute(f"pragma busy_timeout = {min(timeout_ms, _SLICE_MS)}")
    try:
        if _try_to_begin(db, last_try=timeout_ms <= _SLICE_MS):
            return
        with (while_waiting or contextlib.nullcontext)():
            while not second_ctrl_c.is_set():
                waited = time.monotonic() - started
                if silent and waited > _SILENT_S:
                    silent = False
                    warn(f"waiting for {awaited(db.execute('pragma database_list').fetchone()[2])}.")
                if _try_to_begin(db, last_try=waited * 1000 > timeout_ms):
                    return
        raise KeyboardInterrupt
    except KeyboardInterrupt:
        if time.monotonic() - started > _SILENT_S:
            second_ctrl_c.set()
        db.rollback()  # it may have come just as the lock did
        raise
    finally:
        db.execute(f"pragma busy_timeout = {timeout_ms}")


def _try_to_begin(db: sqlite3.Connection, *, last_try: bool) -> bool:
    try:
        db.execute("begin immediate")
    except sqlite3.OperationalError as error:
        if last_try or error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
            raise
        return False
    return True
