"""The journal's format on disk.

The journal is a folder of segment files beside the database. A segment is MAGIC and then frames:

    crc32 of the rest | payload length | kind | uid | milliseconds since the request | payload

All frames of an exchange are in the segment in which it began. A writer holds an OS lock on a segment while it may
still append to it, so a segment whose lock is free is final, whether its writer moved on or died.

This is a stored format: every later release must read it. A reader passes over a kind of frame, a field or a further
list item that it does not know, so adding one needs no new version. It leaves a segment of a later version alone.
"""

import contextlib
import enum
import os
import re
import struct
import zlib
from pathlib import Path

VERSION = 1
MAGIC = b"tapbench journal %d\n" % VERSION
SUFFIX = ".seg"
DAMAGED = ".damaged"
CHECKSUM = struct.Struct("<I")
HEAD = struct.Struct("<IB16sd")
HEADER_SIZE = CHECKSUM.size + HEAD.size


class FrameKind(enum.IntEnum):
    REQUEST = 1  # a line of JSON, then the body
    REPLY = 2  # JSON: the status and the headers
    CHUNK = 3
    END = 4  # JSON: the outcome, the error and, if the reply was not kept, its size, its hash and the reason
    GAP = 5  # JSON: when, how many exchanges went unrecorded, and why. Only 0.1.0 writes it
    REQUEST_PIECE = 6  # more of the body, after a REQUEST that says "in_pieces"
    REQUEST_END = 7  # JSON: null or, if that body was not kept, its size, its hash and the reason


def frame(kind: FrameKind, uid: bytes, ms: float, payload: bytes) -> bytes:
    head = HEAD.pack(len(payload), kind, uid, ms)
    return b"".join((CHECKSUM.pack(zlib.crc32(payload, zlib.crc32(head))), head, payload))


def is_newer(first_line: bytes) -> bool:
    found = re.fullmatch(rb"tapbench journal (\d+)\n", first_line)
    return found is not None and int(found[1]) > VERSION


def folder_of(database: Path) -> Path:
    """Return the journal's folder. Links are resolved, so that two paths to one database share one journal."""
    database = database.resolve()
    return database.with_name(database.name + ".journal")


def sizes(folder: Path) -> dict[str, int]:
    """Return each segment's size by its name, oldest first.

    The newest is measured first. So whatever was written before a frame that these sizes cover is covered too.
    """
    found = {}
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        for name in sorted((name for name in os.listdir(folder) if name.endswith(SUFFIX)), reverse=True):  # noqa: PTH208
            with contextlib.suppress(FileNotFoundError):
                found[name] = (folder / name).stat().st_size
    return dict(reversed(found.items()))
