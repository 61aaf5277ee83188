"""Waits at the end for the journal to be stored: says what holds that up, and lets a further Ctrl-C cut it short."""

import time
from collections.abc import Callable
from pathlib import Path

from tapbench.record import locks
from tapbench.store import write_lock
from tapbench.store.write_lock import second_ctrl_c

AWAITING_WRITE_LOCK = "awaiting-write-lock"
"""The lock that the recorder holds while another process keeps it from writing."""

_POLL_S = 0.1
_USUAL_S = 1
_LONG_S = 10


def wait_until_stored(database: Path, ended_within: Callable[[float], bool], say: Callable[[str], None]) -> bool:
    """Wait until the recorder has ended. Return False if `second_ctrl_c` is set, and the usual time has passed."""
    started, said = time.monotonic(), set[str]()
    while not ended_within(_POLL_S):
        waited = time.monotonic() - started
        if waited < _USUAL_S:
            continue
        if second_ctrl_c.is_set():
            return False
        if locks.is_held(database, AWAITING_WRITE_LOCK):
            awaited = write_lock.awaited(database)
        elif waited > _LONG_S and not said:
            awaited = "the recorder, which is still storing the journal"
        else:
            continue
        if awaited not in said:
            said.add(awaited)
            say(f"waiting for {awaited}. Ctrl-C leaves now: the journal is kept, and the next start stores it.")
    return True
