"""Reads an entry of an HTTP Archive, as browsers, Polly.js and mitmproxy write it."""

import base64
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field

from tapbench.transfer.format import utc_time
from tapbench.transfer.readers.call import Call, header_pairs
from tapbench.wire.model import Json


class _Header(Struct):
    name: str
    value: str | int | list[str] | None = None


class _Content(Struct):
    text: str | None = None
    encoding: str | None = None
    is_hex: bool = field(default=False, name="_isBinary")

    def body(self) -> bytes:
        text = self.text or ""
        if self.encoding != "base64" and not self.is_hex:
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


def read(given: Json) -> Call:
    entry = msgspec.convert(given, _HarEntry, strict=False)
    request, response = entry.request, entry.response or _HarResponse()
    body, status = response.content.body() if response.content else b"", response.status or 0
    # A browser gives a failed request the status 0, and often saves no body of a stream. Neither is an empty reply.
    has_reply = status >= 300 or (status >= 200 and bool(body))
    return Call(
        request.method,
        request.url,
        header_pairs(_pairs(request.headers)),
        request.post_data.body() if request.post_data else b"",
        status if has_reply else None,
        header_pairs(_pairs(response.headers)),
        body,
        started_at=utc_time(entry.started_date_time) if entry.started_date_time else None,
        latency_ms=entry.time if entry.time and entry.time > 0 else None,
    )


def _pairs(headers: list[_Header] | None) -> list[tuple[str, str]]:
    listed = ((each.name, each.value) for each in headers or () if each.value is not None)
    return [(name, str(value)) for name, given in listed for value in (given if isinstance(given, list) else [given])]
