"""Reads the part of a reply that has arrived from the journal. It takes no lock, so no writer ever waits for it."""

import contextlib
import zlib
from collections.abc import Iterator
from pathlib import Path

import orjson

from tapbench.record import segments
from tapbench.record.segments import CHECKSUM, HEAD, HEADER_SIZE, FrameKind
from tapbench.wire.exchange import Received

_UID_OFFSET = CHECKSUM.size + 5  # after the length and the kind


def received_so_far(database: Path, writer: str, uid: str) -> Received:
    """Return what the journal has of an exchange's reply. That is nothing if its segment is gone."""
    folder = segments.folder_of(database)
    for name in reversed(segments.sizes(folder)):
        if not name.endswith(f"-{writer}{segments.SUFFIX}"):
            continue
        with contextlib.suppress(FileNotFoundError):
            if frames := list(_frames_of((folder / name).read_bytes(), bytes.fromhex(uid))):
                head = next((payload for kind, payload in frames if kind == FrameKind.REPLY), None)
                status, headers, *_ = orjson.loads(head) if head else (None, ())
                return Received("running", status, headers, [data for kind, data in frames if kind == FrameKind.CHUNK])
    return Received("running")


def _frames_of(segment: bytes, uid: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the kind and payload of an exchange's whole frames. Searching for the uid skips all other traffic."""
    end = 0
    while (found := segment.find(uid, end + _UID_OFFSET)) >= 0:
        start = found - _UID_OFFSET
        if start + HEADER_SIZE > len(segment):
            return
        length, kind, _, _ = HEAD.unpack_from(segment, start + CHECKSUM.size)
        end = start + HEADER_SIZE + length
        if zlib.crc32(segment[start + CHECKSUM.size : end]) != CHECKSUM.unpack_from(segment, start)[0]:
            return  # it is still being written
        yield kind, segment[start + HEADER_SIZE : end]
