"""Looks for a text in the journal's files, where a reply lies in many frames, mixed with those of other exchanges."""

import contextlib
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import orjson

from tapbench.record import segments
from tapbench.record.segments import CHECKSUM, HEAD, HEADER_SIZE, FrameKind
from tapbench.retention.text_search import TextSearch, body_text

_MAYBE_A_FRAME = re.compile(rb"(?s).{8}[\x01-\x08].{24}")


@dataclass(slots=True)
class JournalMatches:
    files: list[Path] = field(default_factory=list)
    """The files that hold the text, or a running reply that has begun to spell it."""
    uids: set[str] = field(default_factory=set)
    """The exchanges that hold all of it."""


def search_journal(database: Path, suffix: str, search: TextSearch) -> JournalMatches:
    found = JournalMatches()
    for path in sorted(segments.folder_of(database).glob(f"*{suffix}")):
        with contextlib.suppress(FileNotFoundError):
            data, uids, is_coming = path.read_bytes(), set(), False
            for uid, frames in (exchanges := _frames_by_exchange(data)).items():
                request, reply = _texts(frames)
                if search.in_bodies(request, reply):
                    uids.add(uid.hex())
                elif suffix == segments.SUFFIX and FrameKind.END not in frames:
                    is_coming = is_coming or search.begins_at_end_of(reply)
            # A file with no frames holds the bodies of an exchange that the database refused.
            if uids or is_coming or search.in_bodies("", data.decode(errors="replace"), join=not exchanges):
                found.files.append(path)
                found.uids |= uids
    return found


def _texts(frames: dict[int, list[bytes]]) -> tuple[str, str]:
    """Return an exchange's request and reply. Damage may have taken the frames that say how they are compressed."""
    metadata, _, body = b"".join(frames.get(FrameKind.REQUEST, ())).partition(b"\n")
    body += b"".join(frames.get(FrameKind.REQUEST_PIECE, ()))
    request_headers, reply_headers = [], []
    with contextlib.suppress(LookupError, TypeError, ValueError):
        request_headers = orjson.loads(metadata)["headers"]
    with contextlib.suppress(LookupError, TypeError, ValueError):
        reply_headers = orjson.loads(frames[FrameKind.REPLY][0])[1]
    return body_text(request_headers, body), body_text(reply_headers, b"".join(frames.get(FrameKind.CHUNK, ())))


def _frames_by_exchange(data: bytes) -> dict[bytes, dict[int, list[bytes]]]:
    exchanges: dict[bytes, dict[int, list[bytes]]] = defaultdict(dict)
    for uid, kind, payload in _whole_frames(data):
        exchanges[uid].setdefault(kind, []).append(payload)
    return exchanges


def _whole_frames(data: bytes) -> Iterator[tuple[bytes, int, bytes]]:
    """Yield the uid, kind and payload of each frame. Unlike the recorder's reader, go on past damage."""
    at, view = 0, memoryview(data)
    while found := _MAYBE_A_FRAME.search(data, at):
        start = found.start()
        length, kind, uid, _ = HEAD.unpack_from(data, start + CHECKSUM.size)
        end, at = start + HEADER_SIZE + length, start + 1
        if end <= len(data) and zlib.crc32(view[start + CHECKSUM.size : end]) == CHECKSUM.unpack_from(data, start)[0]:
            yield uid, kind, data[start + HEADER_SIZE : end]
            at = end
