"""Splits a reply's bytes into events: server-sent events, or one JSON value a line.

The whole body is framed at once, so the way in which the network split it can make no difference. Each event says
where it ends, which tells the chunk that completed it.
"""

import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from tapbench.wire import limits
from tapbench.wire.jsontext import loads_or_none
from tapbench.wire.model import Json

BOM = b"\xef\xbb\xbf"
_BARE_CR = re.compile(rb"\r(?!\n)")
_SSE_START = re.compile(rb"(?:\xef\xbb\xbf)?+\s*+(?:data|event|id|retry|error)?:")
_PLAIN_EVENT = re.compile(rb"(?:event: ([!-~]+)\n)?data: ([!-~][^\r\n]*+)\n\n")  # as nearly every server writes one
_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?+\s*+[{\[]")


class Event(NamedTuple):
    name: bytes
    data: bytes
    value: Json
    """The data as JSON; None if it is not."""
    last_byte: int
    """The offset of the byte that completed it."""


def looks_like_json(body: bytes) -> bool:
    return _JSON_START.match(body) is not None


def looks_like_sse(body: bytes) -> bool:
    return _SSE_START.match(body) is not None or b"\ndata:" in body


def json_lines(body: bytes) -> Iterator[Event]:
    for line, last_byte in _lines(body):
        if line.strip():
            yield Event(b"", line, loads_or_none(line), last_byte)


def server_sent_events(body: bytes) -> Iterator[Event]:
    """Yield events by the WHATWG rules, but keep one that lacks its closing blank line."""
    at = 0
    if body.count(b"\n") < limits.LINES:
        while plain := _PLAIN_EVENT.match(body, at):
            at = plain.end()
            yield Event(plain[1] or b"", plain[2], loads_or_none(plain[2]), at - 1)
    yield from _events_line_by_line(body, at)


def _events_line_by_line(body: bytes, start: int) -> Iterator[Event]:
    name = b""
    data: list[tuple[bytes, int]] = []
    for line, last_byte in _lines(body, start):
        field, _, value = line.partition(b":")
        if field == b"data":
            data.append((value.removeprefix(b" "), last_byte))
            continue
        if data and (not line or line.startswith((b"{", b"error:"))):
            yield from _dispatch(name, data, last_byte)
            data = []
        if not line:
            name = b""
        elif field == b"event":
            name = value.strip()
        elif field == b"error":  # llama-server's older builds
            yield Event(field, value.strip(), loads_or_none(value), last_byte)
        elif line.startswith(b"{"):  # a server that fails in mid-stream may write its usual JSON error
            yield Event(b"", line, loads_or_none(line), last_byte)
    if data:
        yield from _dispatch(name, data, len(body) - 1)


def _dispatch(name: bytes, lines: list[tuple[bytes, int]], last_byte: int) -> Iterator[Event]:
    data = lines[0][0] if len(lines) == 1 else b"\n".join(line for line, _ in lines)
    value = loads_or_none(data)
    if value is None and len(lines) > 1 and loads_or_none(lines[0][0]) is not None:
        # The server left out the blank lines between its events.
        yield from (Event(name, line, loads_or_none(line), end) for line, end in lines)
    elif data.strip():
        yield Event(name, data, value, last_byte)


def _lines(body: bytes, start: int = 0) -> Iterator[tuple[bytes, int]]:
    """Yield each line without its ending, and the offset of that ending. Raise PastLimit after too many."""
    source = io.BytesIO(_BARE_CR.sub(b"\n", body, limits.LINES + 1) if b"\r" in body else body)
    offset = source.seek(len(BOM) if body.startswith(BOM) else start)
    last = len(body) - 1
    for raw in islice(source, limits.LINES):
        line = raw.rstrip(b"\r\n")
        end = offset + len(line)
        yield line, end if end < last else last
        offset += len(raw)
    limits.check(limits.LINES + len(source.read(1)), limits.LINES, "lines")
