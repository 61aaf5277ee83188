"""Reads from a request's path and headers which client sent it and which upstream it is for."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from tapbench.transport import Headers

# A target may be a whole URL (RFC 9112, section 3.2.2). Its host is dropped as the Host header is, password and all.
_PREFIX = re.compile(r"(?:[A-Za-z][\w+.-]*://[^/]*)?(?:/t/([^/]+))?(?:/u/([^/]+))?(/.*)?", re.DOTALL)
_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer "
    b"transfer-encoding upgrade host".split()
)


@dataclass(frozen=True, slots=True)
class Route:
    client: str
    upstream: str | None
    path: str


def route(raw_path: bytes, headers: Headers) -> Route:
    """Take /t/CLIENT and /u/UPSTREAM off the path. With no label, the client is named after its User-Agent."""
    text = raw_path.decode("latin-1")
    match = _PREFIX.fullmatch(text)
    client, upstream, path = match.groups() if match else (None, None, text.rpartition("@")[2])  # as for CONNECT
    return Route(unquote(client) if client else _guess_client(headers), upstream and unquote(upstream), path or "/")


def _guess_client(headers: Headers) -> str:
    agent = next((value for name, value in headers if name == b"user-agent"), b"").decode("latin-1")
    words = re.match(r"[A-Za-z][\w.-]{0,40}(/[A-Za-z]{2,12}\b)?", agent, re.ASCII)
    return words[0].lower().removeprefix("async").replace("/", "-") or "unknown" if words else "unknown"


def end_to_end(headers: Headers) -> list[tuple[bytes, bytes]]:
    """Remove the hop-by-hop headers, which belong to one connection (RFC 9110, section 7.6.1)."""
    dropped = _HOP_BY_HOP
    for name, value in headers:
        if name.lower() == b"connection":
            dropped |= {token.strip().lower() for token in value.split(b",")} - {b"content-length"}
        elif name.lower() == b"transfer-encoding":
            dropped |= {b"content-length"}
    return [(name, value) for name, value in headers if name.lower() not in dropped]
