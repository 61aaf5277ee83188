"""Writes the journal. This is on the traffic's path, so it never raises, never syncs and never waits for the recorder.

What cannot be written is reported through `warn`, and counted by `losses.py`.
"""

import contextlib
import functools
import os
import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import orjson

from tapbench.errors import TapbenchError
from tapbench.files import open_private, reason
from tapbench.output.text import size
from tapbench.record import locks, redact, segments
from tapbench.record.body_meter import BodyMeter
from tapbench.record.key_echoes import MaskedFrames, key_among
from tapbench.record.losses import Losses
from tapbench.record.segments import FrameKind
from tapbench.wire import limits
from tapbench.wire.model import Outcome
from tapbench.wire.parse import is_generation

RawHeaders = Iterable[tuple[bytes, bytes]]

DEFAULT_LIMIT = 2**30
_SEGMENT_BYTES = 8 * 2**20
_MAX_WAITING = 32


@dataclass(frozen=True)
class Source:
    """Who sent a request, and to whom."""

    client: str
    upstream: str
    upstream_url: str
    origin: str = "proxy"
    trial_id: int | None = None


class _Segment:
    def __init__(self, path: Path) -> None:
        self.descriptor: int | None = open_private(path, os.O_WRONLY | os.O_APPEND | os.O_EXCL)
        self.size = 0
        self.users = 1  # the journal itself, and each open entry
        try:
            locks.try_lock(self.descriptor)  # the recorder leaves an empty segment alone, so the lock is free
            self.write(segments.MAGIC)
        except OSError:
            self.close()
            with contextlib.suppress(OSError):
                path.unlink()
            raise

    def write(self, data: bytes) -> None:
        """Append the data. A failed write may leave half a frame, so it closes the segment."""
        if self.descriptor is None:
            raise OSError("an earlier write failed")
        try:
            written = os.write(self.descriptor, data)
            while written < len(data):
                written += os.write(self.descriptor, data[written:])
        except OSError:
            self.close()
            raise
        self.size += written

    def release(self) -> None:
        self.users -= 1
        if not self.users:
            self.close()

    def close(self) -> None:
        if self.descriptor is not None:
            with contextlib.suppress(OSError):
                os.close(self.descriptor)
            self.descriptor = None


class Entry:
    """Writes one exchange to the journal. A call returns once the OS has the bytes, unless they may start a key."""

    def __init__(self, journal: "Journal", generation: bool) -> None:
        self._journal = journal
        self._segment: _Segment | None = None
        self._uid = time.time_ns().to_bytes(8) + secrets.token_bytes(8)  # ascending, for fast index inserts
        self.uid = self._uid.hex()
        self._started = time.perf_counter()
        self.is_generation = generation
        self._request: BodyMeter | None = None
        """Set while a body that comes in pieces has not ended."""
        self._reply: BodyMeter | None = None
        """A generation gets one only once its reply could pass a limit, so that a token costs no more than a sum."""
        self._reply_bytes = self._reply_pieces = 0
        self._on_accepted: Callable[[], None] | None = None
        self._masked: MaskedFrames | None = None

    def elapsed_ms(self) -> float:
        return round((time.perf_counter() - self._started) * 100_000) / 100  # rounding to digits goes through text

    def request_piece(self, data: bytes) -> None:
        """Add to the body of a request that began with `to_come`."""
        if self._request and self._request.admit(data, self._journal._used > self._journal._crowded_at):
            self._write(FrameKind.REQUEST_PIECE, data)

    def end_request(self, *, whole: bool = True) -> None:
        if meter := self._request:
            self._request, not_kept = None, meter.not_kept() if whole else meter.cut_short()
            self._write(FrameKind.REQUEST_END, orjson.dumps(not_kept and astuple(not_kept)))

    def reply(self, status: int, headers: Sequence[tuple[bytes, bytes]]) -> None:
        if not self.is_generation:
            lengths = (int(value) for name, value in headers if name.lower() == b"content-length" and value.isdigit())
            self._reply = BodyMeter(limits.KEPT_BODY_BYTES, hashed=True, declared=next(lengths, 0))
        if self._on_accepted and status not in (401, 403):
            self._on_accepted()
        self._write(FrameKind.REPLY, orjson.dumps((status, redact.headers(headers))))

    def chunk(self, data: bytes) -> None:
        if self._reply is None:
            if (total := self._reply_bytes + len(data)) <= self._journal._unmetered_bytes:
                self._reply_bytes, self._reply_pieces = total, self._reply_pieces + 1
                self._write(FrameKind.CHUNK, data)
                return
            passed = self._reply_bytes, self._reply_pieces
            self._reply = BodyMeter(limits.KEPT_GENERATION_REPLY_BYTES, hashed=False, passed=passed)
        if self._reply.admit(data, self._journal._used > self._journal._crowded_at):
            self._write(FrameKind.CHUNK, data)

    def end(self, outcome: Outcome, error: str | None = None) -> None:
        """Write how the exchange ended. Later calls do nothing."""
        if self._request:
            self.end_request(whole=False)
        not_kept = self._reply.not_kept() if self._reply else None
        self._write(FrameKind.END, orjson.dumps((outcome, error, astuple(not_kept)) if not_kept else (outcome, error)))
        if self._segment is not None:
            self._segment.release()
            self._segment = None

    def _write(self, kind: FrameKind, payload: bytes) -> None:
        self._journal.flush()
        if self._masked is None:
            self._append(kind, self.elapsed_ms(), payload)
        elif self._segment is not None:
            for frame in self._masked.passing(kind, self.elapsed_ms(), payload):
                self._append(*frame)

    def _append(self, kind: FrameKind, ms: float, payload: bytes) -> None:
        if self._segment is None:
            return
        try:
            self._segment.write(segments.frame(kind, self._uid, ms, payload))
        except OSError as error:
            self._segment = None
            self._journal.losses.count(f"the journal cannot be written: {reason(error)}")
        else:
            self._journal._used += len(payload)


class Journal:
    """One process's part of the journal. Use it from one thread, and call `tend` about once a second."""

    def __init__(self, database: Path, warn: Callable[[str], None], limit: int = DEFAULT_LIMIT) -> None:
        self.folder = segments.folder_of(database)
        self.writer = secrets.token_hex(4)
        self.losses = Losses(self.folder, warn)
        self._limit = limit
        self._crowded_at = limit * 3 // 4
        self._unmetered_bytes = min(limits.KEPT_CHUNKS, limits.LARGE_BODY_BYTES)  # no piece is under a byte
        self._used = sum(segments.sizes(self.folder).values())
        self._current: _Segment | None = None
        self._serial = 0
        self.pass_key: Callable[[str, RawHeaders], None] | None = None
        """Set it to let the recorder probe the upstreams. It gets the URL and headers of each accepted POST."""
        self.keys: set[str] = set()
        """The keys from `api_key_env`. One that a request sends is masked wherever it comes in that exchange."""
        self._held: Callable[[], None] | None = None
        try:
            self.folder.mkdir(mode=0o700, exist_ok=True)
            if not os.access(self.folder, os.W_OK):
                raise PermissionError("permission denied")
        except OSError as error:
            raise TapbenchError(f"cannot write the journal {self.folder}: {reason(error)}.") from None

    def begin(
        self,
        source: Source,
        method: str,
        path: str,
        query: str,
        headers: RawHeaders,
        body: bytes,
        *,
        quiet: bool = False,
        hold: bool = False,
        to_come: int | None = None,
    ) -> Entry:
        """Start an exchange. A `quiet` one is stored only if it fails; `hold` defers it until the next write.

        If the body follows in pieces, `to_come` is its announced length, or 0 if it has none.
        """
        entry, at = Entry(self, is_generation(method, path)), time.time()
        if to_come is not None:
            kept = limits.KEPT_GENERATION_REQUEST_BYTES if entry.is_generation else limits.KEPT_BODY_BYTES
            entry._request = BodyMeter(kept, hashed=True, declared=to_come)
        if self.keys and (key := key_among(self.keys, headers)):
            entry._masked = MaskedFrames(key)
        if self.pass_key and method == "POST":
            entry._on_accepted = functools.partial(self.pass_key, source.upstream_url, headers)

        def write() -> None:
            metadata = {
                "at": at,
                "writer": self.writer,
                **vars(source),
                "method": method,
                "path": path,
                "query": query and redact.query(query),
                "headers": redact.headers(headers),
                "quiet": quiet,
                "probe": self.pass_key is not None,
            }
            if to_come is not None:
                metadata["in_pieces"] = True
            entry._segment = self._segment_for_entry()
            entry._write(FrameKind.REQUEST, orjson.dumps(metadata, option=orjson.OPT_APPEND_NEWLINE) + body)

        self.flush()
        self._held = write
        if not hold:
            self.flush()
        return entry

    def flush(self) -> None:
        """Write the request that is held, if one is."""
        if write := self._held:
            self._held = None
            write()

    def tend(self) -> None:
        """Measure the journal, and release the segment so that the recorder can delete it once it is stored."""
        with contextlib.suppress(OSError):
            waiting = segments.sizes(self.folder)
            self._used = sum(waiting.values())
            self.losses.save()
            if self._used < self._limit:
                self.losses.end_if_room(self._open_segment)
            if len(waiting) < _MAX_WAITING or self._used >= self._limit:  # few files if the recorder has stalled
                self._release_segment()

    def close(self) -> None:
        self.flush()
        self.losses.save()
        self._release_segment()

    def _segment_for_entry(self) -> _Segment | None:
        if self._used >= self._limit:
            self.losses.count(f"the journal is at its limit of {size(self._limit)}")
            return None
        try:
            segment = self._open_segment()
        except OSError as error:
            self.losses.count(f"the journal cannot be written: {reason(error)}")
            return None
        segment.users += 1
        return segment

    def _open_segment(self) -> _Segment:
        if self._current is None or self._current.descriptor is None or self._current.size > _SEGMENT_BYTES:
            self._release_segment()
            self._serial = max(self._serial + 1, time.time_ns())
            with contextlib.suppress(FileExistsError):  # the folder may have been deleted
                self.folder.mkdir(mode=0o700)
            self._current = _Segment(self.folder / f"{self._serial:020}-{self.writer}{segments.SUFFIX}")
        return self._current

    def _release_segment(self) -> None:
        if self._current is not None:
            self._current.release()
            self._current = None
