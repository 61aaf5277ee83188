"""Writes a request as HTTP/1.1, and refuses one that a server could read as something else."""

import re
from collections.abc import Sequence
from typing import TypeAlias

import httpx

Headers: TypeAlias = Sequence[tuple[bytes, bytes]]

LAST_CHUNK = b"0\r\n\r\n"
_TOKEN = rb"[-!#$%&'*+.^_`|~0-9A-Za-z]+"
_HEAD = re.compile(rb"%s [!-~]+ HTTP/1\.1\r\n(?:%s: [^\0\r\n]*\r\n)+\r\n" % (_TOKEN, _TOKEN))


def head(method: str, target: str, host: str, headers: Headers) -> bytes:
    """Write the request line, Host and these headers. If the first of them is a Host, it replaces `host`."""
    if headers and headers[0][0] == b"host":
        host, headers = headers[0][1].decode("latin-1"), headers[1:]
    lines = [f"{method} {target} HTTP/1.1\r\nhost: {host}".encode(), *map(b": ".join, headers), b"\r\n"]
    written = b"\r\n".join(lines)
    if written.count(b"\n") != len(headers) + 3 or not _HEAD.fullmatch(written):
        raise unwritable()
    return written


def declared_length(headers: Headers) -> int | None:
    """Return the length of the body that the headers announce, or None if it goes in chunks."""
    framing = {name.lower(): value for name, value in headers}
    return None if b"transfer-encoding" in framing else int(framing.get(b"content-length", 0))


def as_chunk(data: bytes) -> list[bytes]:
    """Frame data as one chunk. An empty chunk would end the body, so empty data gives none."""
    return [b"%x\r\n" % len(data), data, b"\r\n"] if data else []


def unwritable() -> httpx.LocalProtocolError:
    """Return the error for a malformed request. It quotes nothing, since a header may hold a key."""
    return httpx.LocalProtocolError("the request cannot be written as HTTP/1.1")
