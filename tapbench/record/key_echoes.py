"""Masks a key from `api_key_env` where a server or an agent repeats it.

The mask is as long as what it covers, so lengths and the edges of chunks stay true, and JSON stays valid.
"""

import contextlib
import dataclasses
import functools
import itertools
import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import orjson

from tapbench.record.redact import MASK
from tapbench.record.segments import FrameKind
from tapbench.wire.encoding import decode_chunks
from tapbench.wire.exchange import HeaderPairs, Received, header
from tapbench.wire.json_strings import delta_groups

SHORTEST_KEY = 12
"""A shorter one is likely a placeholder such as `ollama`, which bodies hold for other reasons."""
Frame: TypeAlias = tuple[FrameKind, float, bytes]

_ESCAPE = re.compile(r"\\+u00([2-7][0-9a-fA-F])|\\+(?:u[0-9a-fA-F]{0,3}\Z)?")
_ESCAPED_LETTER = re.compile(rb"\\u00(?:3[0-9]|[4-7])")
_CARRIED_BYTES = 4096  # more than a key takes
_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos"}


def key_among(keys: Iterable[str], headers: Iterable[tuple[bytes, bytes]]) -> str | None:
    """Return the longest of the keys that these headers send, if it is long enough to mask."""
    sent = (
        key for key in keys if len(key) >= SHORTEST_KEY and any(key.encode("latin-1") in value for _, value in headers)
    )
    return max(sent, key=len, default=None)


def masked_text(text: str, key: str | None) -> str:
    if key is None or len(key) < SHORTEST_KEY:
        return text
    return _spellings(key).sub(lambda found: MASK.ljust(len(found[0]), "*"), text)


def masked_body(body: bytes, key: str) -> bytes:
    """Mask the key in a plain body, also where a stream spells it over several deltas."""
    text = _masked_where_whole(body, key).decode("latin-1")  # a character for each byte
    masked = bytearray(text, "latin-1")
    for deltas in delta_groups(text) if "\n" in text else ():
        starts = list(itertools.accumulate((len(delta["text"]) for delta in deltas), initial=0))
        for found in _spellings(key).finditer("".join(delta["text"] for delta in deltas)):
            for at, letter in enumerate(MASK.ljust(len(found[0]), "*").encode(), found.start()):
                index = bisect_right(starts, at) - 1
                masked[deltas[index].start("text") + at - starts[index]] = letter
    return bytes(masked)


def masked_reply(reply: Received, key: str | None) -> Received:
    if key is None or len(key) < SHORTEST_KEY:
        return reply
    headers, chunks = _masked_message(reply.headers, reply.chunks, key)
    headers = [(name, masked_text(value, key)) for name, value in headers]
    return dataclasses.replace(reply, headers=headers, chunks=chunks)


class MaskedFrames:
    """Masks one exchange's frames on their way to the journal. Each keeps the time at which it came.

    A frame waits while it may hold the start of the key. A compressed reply waits whole, with its headers.
    """

    def __init__(self, key: str) -> None:
        self._key = key
        self._headers: HeaderPairs = ()
        self._head: tuple[float, list[object]] | None = None
        self._times: list[float] = []
        self._chunks: list[bytes] = []
        self._bytes_to_come: int | None = None
        self._end_of_piece = b""

    def passing(self, kind: FrameKind, ms: float, payload: bytes) -> list[Frame]:
        """Take a frame, and return those that can be written now."""
        if kind == FrameKind.REPLY:
            self._head = ms, (head := orjson.loads(_masked_where_whole(payload, self._key)))
            self._headers = head[1]
            with contextlib.suppress(ValueError):
                self._bytes_to_come = int(header(self._headers, "content-length") or "")
            return [] if header(self._headers, "content-encoding") else self._released()
        if kind == FrameKind.CHUNK:
            self._times.append(ms)
            self._chunks.append(payload)
            if self._bytes_to_come is not None:
                self._bytes_to_come -= len(payload)
            return self._released() if self._bytes_to_come == 0 or self._ends_clear_of_key() else []
        if kind == FrameKind.REQUEST_PIECE:
            data = _masked_where_whole(self._end_of_piece + payload, self._key)
            self._end_of_piece = data[-_CARRIED_BYTES:]
            return [(kind, ms, data[:-_CARRIED_BYTES])]
        waiting = self._released() if kind == FrameKind.END else []
        if kind == FrameKind.REQUEST_END:
            waiting = [(FrameKind.REQUEST_PIECE, ms, self._end_of_piece)]
        return [*waiting, (kind, ms, _masked_where_whole(payload, self._key))]

    def _ends_clear_of_key(self) -> bool:
        """Check that the waiting chunks end a line, and that no text in them ends with the start of the key."""
        count = len(self._chunks)  # only at each doubling, so that a long wait takes linear time
        if self._head or count & (count - 1) or not self._chunks[-1].endswith(b"\n"):
            return False
        groups, key = delta_groups(b"".join(self._chunks).decode("latin-1")), self._key.replace("\\", "")
        for raw in ("".join(delta["text"] for delta in deltas) for deltas in groups):
            tail = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else "", raw)[-len(key) :]
            starts = (at for at, letter in enumerate(tail) if letter == key[0])
            if "\\" in raw[-5:] or any(key.startswith(tail[at:]) for at in starts):
                return False
        return True

    def _released(self) -> list[Frame]:
        headers, chunks = _masked_message(self._headers, self._chunks, self._key)
        frames: list[Frame] = [(FrameKind.CHUNK, ms, data) for ms, data in zip(self._times, chunks, strict=True)]
        if self._head:
            ms, (status, _, *others) = self._head
            frames.insert(0, (FrameKind.REPLY, ms, orjson.dumps((status, headers, *others))))
        self._head, self._times, self._chunks = None, [], []
        return frames


def _masked_where_whole(data: bytes, key: str) -> bytes:
    if _longest_word(key) not in data and not _ESCAPED_LETTER.search(data):  # many times quicker than the pattern
        return data
    return masked_text(data.decode("latin-1"), key).encode("latin-1")


@functools.lru_cache(maxsize=16)
def _longest_word(key: str) -> bytes:
    return max(re.split(b"[^0-9A-Za-z]", key.encode("latin-1")), key=len)


def _masked_message(headers: HeaderPairs, chunks: Sequence[bytes], key: str) -> tuple[HeaderPairs, Sequence[bytes]]:
    """Mask a body, and keep its number of chunks. A compressed one that holds the key is returned decompressed."""
    if encoding := header(headers, "content-encoding"):
        plain = decode_chunks(chunks, encoding).chunks
        if (masked := _masked_chunks(plain, key)) != list(plain):
            length, kept = str(sum(map(len, masked))), (pair for pair in headers if pair[0] != "content-encoding")
            headers = [(name, length if name == "content-length" else value) for name, value in kept]
            return headers, masked + [b""] * (len(chunks) - len(masked))
    return headers, _masked_chunks(chunks, key)  # one that says it is compressed may not be


def _masked_chunks(chunks: Sequence[bytes], key: str) -> list[bytes]:
    body, edges = masked_body(b"".join(chunks), key), itertools.accumulate(map(len, chunks), initial=0)
    return [body[start:end] for start, end in itertools.pairwise(edges)]


@functools.lru_cache(maxsize=16)
def _spellings(key: str) -> re.Pattern[str]:
    """Match the key with any of its characters escaped: for JSON, to any usual depth, or for a URL or HTML."""

    def ways(letter: str) -> str:
        plain, code = re.escape(letter), f"(?i:{ord(letter):02x})"
        if letter.isalnum():
            return rf"(?:{plain}|\\{{1,8}}u00{code})"
        entity = f"&(?:#0*{ord(letter)}|#[xX]0*{code}|{_ENTITIES.get(letter, '#')});"
        return rf"(?:{entity}|%{code}|\\{{1,8}}u00{code}|\\{{0,8}}{plain})"

    return re.compile("".join(map(ways, key)))
