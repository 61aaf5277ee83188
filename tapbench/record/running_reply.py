"""Reads the part of a reply that has arrived from the journal. It takes no lock, so no writer ever waits for it."""

import contextlib
import mmap
import zlib
from collections.abc import Iterator
from pathlib import Path

import orjson

from tapbench.output.text import size
from tapbench.record import segments
from tapbench.record.segments import CHECKSUM, HEAD, HEADER_SIZE, FrameKind
from tapbench.wire import limits
from tapbench.wire.exchange import BodyNotKept, Received

_UID_OFFSET = CHECKSUM.size + 5  # after the length and the kind


def received_so_far(database: Path, writer: str, uid: str) -> Received:
    """Return what the journal has of an exchange's reply. That is nothing if its segment is gone."""
    folder = segments.folder_of(database)
    for name, length in reversed(segments.sizes(folder).items()):
        if not (length and name.endswith(f"-{writer}{segments.SUFFIX}")):
            continue
        with (
            contextlib.suppress(FileNotFoundError),
            (folder / name).open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as segment,
        ):
            if received := _reply_in(_frames_of(segment, bytes.fromhex(uid))):
                return received
    return Received("running")


def _reply_in(frames: Iterator[tuple[int, bytes]]) -> Received | None:
    """Collect a reply's start. Return None if there is no frame at all."""
    kind, status, headers, chunks, total, not_kept = None, None, (), [], 0, None
    for kind, payload in frames:
        if kind == FrameKind.REPLY:
            status, headers, *_ = orjson.loads(payload)
        elif kind == FrameKind.CHUNK:
            chunks.append(payload)
            if (total := total + len(payload)) > limits.PARSED_START_BYTES:
                not_kept = BodyNotKept(total, None, f"it is over {size(limits.PARSED_START_BYTES)} and still running")
                break
    return None if kind is None else Received("running", status, headers, chunks, not_kept=not_kept)


def _frames_of(segment: mmap.mmap, uid: bytes) -> Iterator[tuple[int, bytes]]:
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
