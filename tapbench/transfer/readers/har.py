"""Reads an entry of an HTTP Archive, as browsers, Polly.js and mitmproxy write it."""

import base64
import contextlib
from datetime import datetime
from email.utils import format_datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field

from tapbench.transfer.format import utc_time
from tapbench.transfer.readers.call import Call, header_pairs
from tapbench.wire.model import Json

# Windows-1252 has other characters than Latin-1 for some of the bytes from 128 to 159.
_TO_LATIN_1 = {ord(shown): byte for byte in range(128, 160) if (shown := bytes([byte]).decode("cp1252", "ignore"))}


class BodyElsewhere(Exception):
    """The archive names another file in the place of a body."""


class _Header(Struct):
    name: str
    value: str | int | list[str] | None = None


class _Content(Struct, rename="camel"):
    mime_type: str | None = None
    text: str | None = None
    encoding: str | None = None
    is_hex: bool = field(default=False, name="_isBinary")
    request_encoding: str | None = field(default=None, name="_encoding")
    charset: str | None = field(default=None, name="_charset")
    file: str | None = field(default=None, name="_file")

    @property
    def is_text(self) -> bool:
        return "base64" not in (self.encoding, self.request_encoding) and not self.is_hex

    def body(self) -> bytes:
        text = self.text or ""
        if self.file and not text:
            raise BodyElsewhere
        if self.is_text:
            return text.encode(errors="surrogatepass")
        chunks = msgspec.json.decode(text, type=list[str]) if text.startswith("[") else [text]  # Polly.js lists them
        return b"".join(bytes.fromhex(chunk) if self.is_hex else base64.b64decode(chunk) for chunk in chunks)


class _HarRequest(Struct, rename="camel"):
    method: str
    url: str
    headers: list[_Header] | None = None
    post_data: _Content | None = None


class _HarResponse(Struct):
    status: Annotated[int, Meta(le=999)] | None = None
    headers: list[_Header] | None = None
    content: _Content | None = None


class _HarEntry(Struct, rename="camel"):
    request: _HarRequest
    response: _HarResponse | None = None
    started_date_time: str | None = None
    time: Annotated[float, Meta(le=1e12)] | None = None
    undated: bool = field(default=False, name="_undated")


def read(given: Json) -> Call:
    entry = msgspec.convert(given, _HarEntry, strict=False)
    request, response = entry.request, entry.response or _HarResponse()
    body, status = _reply_body(response.content) if response.content else b"", response.status or 0
    # A browser gives a failed request the status 0, and often saves no body of a stream. Neither is an empty reply.
    has_reply = status >= 300 or (status >= 200 and bool(body))
    start = utc_time(entry.started_date_time) if entry.started_date_time else None
    return Call(
        request.method,
        request.url,
        header_pairs(_pairs(request.headers)),
        _request_body(request),
        status if has_reply else None,
        header_pairs(_pairs(response.headers)),
        body,
        started_at=None if entry.undated else start,
        latency_ms=round(entry.time, 3) if entry.time and entry.time > 0 else None,
        recorded_at=format_datetime(datetime.fromisoformat(start)) if start and entry.undated else None,
    )


def _request_body(request: _HarRequest) -> bytes:
    """Return a request's body. Chromium saves a compressed one as text, which destroys it, so that counts as none."""
    content = request.post_data or _Content()
    is_compressed = any(each.name.lower() == "content-encoding" for each in request.headers or ())
    is_destroyed = is_compressed and content.is_text and "\ufffd" in (content.text or "")[:8]
    return b"" if is_destroyed else content.body()


def _reply_body(content: _Content) -> bytes:
    """Return a reply's body as the server sent it.

    An event stream is UTF-8 by its standard, but unless the header says so Chromium reads it as Windows-1252, and
    mitmproxy as Latin-1. That reading is undone where the result is UTF-8, which it all but never is by chance.
    """
    named = (content.mime_type or "").lower()
    if content.is_text and content.text and named.startswith("text/") and not ("charset" in named or content.charset):
        with contextlib.suppress(UnicodeError):
            return content.text.translate(_TO_LATIN_1).encode("latin-1").decode().encode()
    return content.body()


def _pairs(headers: list[_Header] | None) -> list[tuple[str, str]]:
    listed = ((each.name, each.value) for each in headers or () if each.value is not None)
    return [(name, str(value)) for name, given in listed for value in (given if isinstance(given, list) else [given])]
