"""Locks between the processes that share a database. The OS frees each when its holder dies."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from tapbench.files import open_private
from tapbench.record import segments

if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int, shared: bool) -> None:
        """These locks cannot be shared. They keep readers out, so lock a byte far past any data."""
        os.lseek(descriptor, 2**31 - 2, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _lock(descriptor: int, shared: bool) -> None:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """Take the file's lock, until the descriptor is closed or the process ends."""
    try:
        _lock(descriptor, shared)
    except (BlockingIOError, PermissionError):
        return False
    return True


@contextlib.contextmanager
def holding(database: Path, name: str) -> Iterator[bool]:
    """Try to take the named lock, without waiting for its holder, and say whether that worked."""
    path = _path(database, name)
    for folder in (path.parent.parent, path.parent):
        folder.mkdir(mode=0o700, exist_ok=True)
    descriptor = open_private(path, os.O_RDWR)
    try:
        while not (taken := try_lock(descriptor)) and not is_held(database, name):
            time.sleep(0.001)  # another process was only asking
        yield taken
    finally:
        os.close(descriptor)


def is_held(database: Path, name: str) -> bool:
    """Asking takes the lock for a moment. It is taken shared, which tells one who asks from one who holds."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError), _path(database, name).open("rb") as file:
        return not try_lock(file.fileno(), shared=True)
    return False


def of_run(run_id: int) -> str:
    """The name of the lock that a run's process holds. A run that is `running` without it was killed."""
    return f"run-{run_id}"


def _path(database: Path, name: str) -> Path:
    """Each run leaves a file, so they are kept out of the journal's own folder, which is listed ten times a second."""
    return segments.folder_of(database) / "locks" / name
