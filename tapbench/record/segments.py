"""The journal's format on disk.

The journal is a folder of segment files beside the database. A segment is MAGIC and then frames:

    crc32 of the rest | payload length | kind | uid | milliseconds since the request | payload

All frames of an exchange are in the segment in which it began. A writer holds an OS lock on a segment while it may
still append to it, so a segment whose lock is free is final, whether its writer moved on or died.
"""

import contextlib
import enum
import os
import struct
import sys
import zlib
from pathlib import Path

MAGIC = b"tapbench journal 1\n"
SUFFIX = ".seg"
CHECKSUM = struct.Struct("<I")
HEAD = struct.Struct("<IB16sd")
HEADER_SIZE = CHECKSUM.size + HEAD.size


class Kind(enum.IntEnum):
    REQUEST = 1  # a line of JSON, then the body
    REPLY = 2  # JSON: the status and the headers
    CHUNK = 3
    END = 4  # JSON: the outcome and the error
    GAP = 5  # JSON: when, how many exchanges went unrecorded, and why


def frame(kind: Kind, uid: bytes, ms: float, payload: bytes) -> bytes:
    head = HEAD.pack(len(payload), kind, uid, ms)
    return b"".join((CHECKSUM.pack(zlib.crc32(payload, zlib.crc32(head))), head, payload))


def folder_of(database: Path) -> Path:
    """Resolved, so that two paths to one database share one journal and one recorder."""
    database = database.resolve()
    return database.with_name(database.name + ".journal")


def sizes(folder: Path) -> dict[str, int]:
    """Each segment's size by its name, oldest first.

    The newest is measured first. So whatever was written before a frame that these sizes cover is covered too.
    """
    found = {}
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        for name in sorted((name for name in os.listdir(folder) if name.endswith(SUFFIX)), reverse=True):  # noqa: PTH208
            with contextlib.suppress(FileNotFoundError):
                found[name] = (folder / name).stat().st_size
    return dict(reversed(found.items()))


if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int) -> None:
        """Windows locks keep readers out, so lock a byte far past any data."""
        os.lseek(descriptor, 2**31 - 2, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def try_lock(descriptor: int) -> bool:
    """Take the file's lock, until the descriptor is closed or the process ends."""
    try:
        _lock(descriptor)
    except (BlockingIOError, PermissionError):
        return False
    return True
