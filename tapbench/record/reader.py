"""Reads the journal as a series of events, and deletes each segment once the caller has stored all of it."""

import contextlib
import os
import re
import secrets
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, BinaryIO, TypeAlias

import msgspec
import orjson

from tapbench.record import locks, segments
from tapbench.record.segments import CHECKSUM, HEAD, HEADER_SIZE, MAGIC, FrameKind
from tapbench.store.database import timestamp
from tapbench.wire.exchange import BodyNotKept, HeaderPairs, Received, Sent
from tapbench.wire.model import Json, Outcome

_BATCH_BYTES = 2 * 2**20
_ABANDONED_S = 60
_SENT_FIELDS = [each.name for each in fields(Sent) if each.name not in ("uid", "started_at", "body", "not_kept")]
_Seconds = Annotated[float, msgspec.Meta(ge=0, lt=2**35)]
_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**40)]
_NONSENSE = (LookupError, TypeError, ValueError, msgspec.ValidationError)
_Headers = list[tuple[str, str]]


@dataclass(frozen=True, slots=True)
class Began:
    sent: Sent


@dataclass(frozen=True, slots=True)
class Ended:
    sent: Sent
    received: Received
    may_probe: bool = False


@dataclass(frozen=True, slots=True)
class Gap:
    uid: str
    noted_at: str
    exchanges: int
    reason: str


Event: TypeAlias = Began | Ended | Gap


class _CheckedFields(msgspec.Struct):
    """The fields of a request that are used even where the exchange cannot be parsed or stored."""

    at: _Seconds
    client: str
    upstream: str
    upstream_url: str
    method: str
    path: str
    headers: _Headers


@dataclass(slots=True)
class _OpenExchange:
    sent: Sent
    quiet: bool
    may_probe: bool
    pieces: list[bytes] | None
    """The request's body so far, while it comes in pieces."""
    status: int | None = None
    headers: HeaderPairs = ()
    chunks: list[bytes] = field(default_factory=list)
    chunk_ms: list[float] = field(default_factory=list)

    def end_request(self, not_kept: BodyNotKept | None) -> None:
        body = b"" if not_kept and not_kept.sha256 else b"".join(self.pieces or ())
        self.sent, self.pieces = replace(self.sent, body=body, not_kept=not_kept), None

    def ended(
        self, outcome: Outcome, ms: float | None, error: str | None, not_kept: BodyNotKept | None = None
    ) -> Iterator[Event]:
        if self.pieces is not None:
            self.end_request(BodyNotKept(sum(map(len, self.pieces)), None, "the recording ends before it does"))
        if not_kept and not_kept.sha256:  # the hash stands for all of it
            self.chunks, self.chunk_ms = [], []
        if not (self.quiet and outcome in ("complete", "interrupted") and (self.status or 0) < 400):
            if outcome == "complete" and self.chunk_ms and not not_kept:
                ms = self.chunk_ms[-1]
            received = Received(outcome, self.status, self.headers, self.chunks, self.chunk_ms, ms, error, not_kept)
            yield Ended(self.sent, received, self.may_probe)


@dataclass(slots=True)
class _Cursor:
    offset: int = 0
    open: dict[bytes, _OpenExchange] = field(default_factory=dict)
    fully_read: bool = False
    """The segment is final and has been read to its end."""
    damaged: bool = False


class JournalReader:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._cursors: dict[str, _Cursor] = {}
        self._bytes_left = 0
        self.caught_up = False
        self.newer: set[str] = set()
        """The segments that a later release wrote, which are left for it."""

    def read(self) -> list[Event]:
        """Return the next batch, in the order written, and set `caught_up` if nothing is left."""
        events: list[Event] = []
        self._bytes_left = _BATCH_BYTES
        for name, size in segments.sizes(self._folder).items():
            cursor = self._cursors.setdefault(name, _Cursor())
            if self._bytes_left > 0 and not cursor.fully_read and name not in self.newer:
                try:
                    with contextlib.suppress(FileNotFoundError), (self._folder / name).open("rb") as file:
                        events += self._read_segment(file, size, cursor)
                except OSError:
                    self._cursors.clear()  # they are past events that the caller will not get
                    raise
        self.caught_up = self._bytes_left > 0
        return events

    def release(self) -> None:
        """Delete the segments that were read to the end, once they are stored. Rename a damaged one instead."""
        for name, cursor in list(self._cursors.items()):
            if cursor.fully_read:
                path = self._folder / name
                with contextlib.suppress(PermissionError):  # on Windows, while another process has it open
                    if cursor.damaged and path.exists():
                        path.rename(path.with_suffix(segments.DAMAGED))
                    path.unlink(missing_ok=True)
                    del self._cursors[name]

    def open_uids(self) -> set[str]:
        return {uid.hex() for cursor in self._cursors.values() for uid in cursor.open}

    def _read_segment(self, file: BinaryIO, size: int, cursor: _Cursor) -> Iterator[Event]:
        if not size:  # its writer has yet to lock it, or died just then
            cursor.fully_read = time.time() - os.fstat(file.fileno()).st_mtime > _ABANDONED_S
            return
        final = locks.try_lock(file.fileno(), shared=True) and os.fstat(file.fileno()).st_size == size
        file.seek(cursor.offset)
        if not cursor.offset and size >= len(MAGIC):
            first_line = file.readline(2 * len(MAGIC))
            if segments.is_newer(first_line):
                self.newer.add(Path(file.name).name)
                return
            cursor.damaged, cursor.offset = first_line != MAGIC, len(MAGIC)
        try:
            yield from self._read_frames(file, size, cursor, final)
        except _NONSENSE:  # in a frame that passes its checksum
            cursor.damaged = True
        if final and (cursor.damaged or self._bytes_left > 0):
            yield from _finish_segment(cursor, Path(file.name))

    def _read_frames(self, file: BinaryIO, size: int, cursor: _Cursor, final: bool) -> Iterator[Event]:
        while self._bytes_left > 0 and not cursor.damaged and cursor.offset + HEADER_SIZE <= size:
            header = file.read(HEADER_SIZE)
            length, kind, uid, ms = HEAD.unpack_from(header, CHECKSUM.size)
            if cursor.offset + HEADER_SIZE + length > size:
                # It is still being written, or was torn by the writer's death, unless its length is what is damaged.
                cursor.damaged = final and _holds_a_frame(file.read(), uid)
                break
            payload = file.read(length)
            if zlib.crc32(payload, zlib.crc32(header[CHECKSUM.size :])) != CHECKSUM.unpack_from(header)[0]:
                cursor.damaged = True
                break
            self._bytes_left -= HEADER_SIZE + length
            if kind == FrameKind.CHUNK:
                cursor.open[uid].chunks.append(payload)
                cursor.open[uid].chunk_ms.append(ms)
            else:
                if kind == FrameKind.END:  # a few bytes that bring the whole exchange into the batch again
                    self._bytes_left -= len(cursor.open[uid].sent.body) + sum(map(len, cursor.open[uid].chunks))
                yield from _events(cursor, kind, uid, ms, payload)
            cursor.offset += HEADER_SIZE + length


def _holds_a_frame(data: bytes, near_uid: bytes) -> bool:
    """Search the data for a valid frame. A uid starts with the time, so nearby frames share its first byte."""
    for found in re.finditer(rb"(?s)(?=.{8}[\x01-\x04\x06\x07]" + re.escape(near_uid[:1]) + rb".{23})", data):
        start = found.start()
        end = start + HEADER_SIZE + HEAD.unpack_from(data, start + CHECKSUM.size)[0]
        if end <= len(data) and zlib.crc32(data[start + CHECKSUM.size : end]) == CHECKSUM.unpack_from(data, start)[0]:
            return True
    return False


def _events(cursor: _Cursor, kind: int, uid: bytes, ms: float, payload: bytes) -> Iterator[Event]:
    if kind == FrameKind.REQUEST:
        line, _, body = payload.partition(b"\n")
        metadata = orjson.loads(line)
        at = timestamp(msgspec.convert(metadata, _CheckedFields).at)
        sent = Sent(uid.hex(), at, body=body, **{name: metadata[name] for name in _SENT_FIELDS})
        in_pieces = metadata.get("in_pieces")
        cursor.open[uid] = _OpenExchange(sent, metadata["quiet"], metadata["probe"], [] if in_pieces else None)
        if not (metadata["quiet"] or in_pieces):
            yield Began(sent)
    elif kind == FrameKind.REQUEST_PIECE:
        if (pieces := cursor.open[uid].pieces) is not None:
            pieces.append(payload)
    elif kind == FrameKind.REQUEST_END:
        cursor.open[uid].end_request(_not_kept(orjson.loads(payload)))
        if not cursor.open[uid].quiet:
            yield Began(cursor.open[uid].sent)
    elif kind == FrameKind.REPLY:
        status, headers, *_ = orjson.loads(payload)
        msgspec.convert((status, headers), tuple[_Count, _Headers])
        cursor.open[uid].status, cursor.open[uid].headers = status, headers
    elif kind == FrameKind.END:
        outcome, error, *more = orjson.loads(payload)
        yield from cursor.open.pop(uid).ended(outcome, ms, error, _not_kept(more[0]) if more else None)
    elif kind == FrameKind.GAP:
        yield Gap(uid.hex(), *msgspec.convert(orjson.loads(payload)[:3], tuple[str, _Count, str]))


def _not_kept(item: Json) -> BodyNotKept | None:
    return BodyNotKept(int(item[0]), item[1] and str(item[1]), str(item[2])) if isinstance(item, list) else None


def _finish_segment(cursor: _Cursor, path: Path) -> Iterator[Event]:
    for exchange in cursor.open.values():
        why = "the recording ends here: tapbench was stopped or could not write"
        yield from exchange.ended("interrupted", None, why)
    cursor.open.clear()
    cursor.fully_read = True
    if cursor.damaged:
        kept = path.with_suffix(segments.DAMAGED)
        why = f"a journal segment is damaged from byte {cursor.offset:,}; it is kept as {kept}"
        yield Gap(secrets.token_hex(16), timestamp(), 0, why)
