"""Locks between the processes that share a database. The OS frees each when its holder dies."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from tapbench.files import open_private
from tapbench.record import segments

if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int, shared: bool) -> None:
        """Lock a byte far past any data, since Windows locks keep readers out. They cannot be shared."""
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
    """Try to take the named lock without waiting, and yield whether that worked."""
    path = _path(database, name)
    for folder in (path.parent.parent, path.parent):
        folder.mkdir(mode=0o700, exist_ok=True)
    descriptor = open_private(path, os.O_RDWR)
    try:
        while not (taken := try_lock(descriptor)) and not is_held(database, name):
            time.sleep(0.001)  # another process was only in `is_held`
        yield taken
    finally:
        os.close(descriptor)


def is_held(database: Path, name: str) -> bool:
    """Check whether a process holds the lock. The check takes it shared, so that it is not taken for a holder."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError), _path(database, name).open("rb") as file:
        return not try_lock(file.fileno(), shared=True)
    return False


def of_run(run_id: int | Literal["*"]) -> str:
    """Name the lock that a run's process holds. A run that is `running` without it was killed."""
    return f"run-{run_id}"


def delete_files_of_killed_runs(database: Path) -> None:
    """Delete the working files, which hold tasks' text, of runs that are gone. Each is named after its run's lock."""
    for path in segments.folder_of(database).glob(of_run("*")):
        if not is_held(database, path.stem):
            path.unlink(missing_ok=True)


def _path(database: Path, name: str) -> Path:
    """Return the lock's file. Each run leaves one, so they stay out of the journal's often-listed folder."""
    return segments.folder_of(database) / "locks" / name
