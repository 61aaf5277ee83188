"""Named locks between the processes that share a database. The OS frees each when its holder dies."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from tapbench.files import open_private
from tapbench.record import segments


@contextlib.contextmanager
def holding(database: Path, name: str) -> Iterator[bool]:
    """Try to take the lock, without waiting, and say whether that worked."""
    folder = segments.folder_of(database)
    folder.mkdir(mode=0o700, exist_ok=True)
    descriptor = open_private(folder / f"{name}.lock", os.O_RDWR)
    try:
        yield segments.try_lock(descriptor)
    finally:
        os.close(descriptor)


def is_held(database: Path, name: str) -> bool:
    if not (segments.folder_of(database) / f"{name}.lock").exists():
        return False
    with holding(database, name) as taken:
        return not taken
