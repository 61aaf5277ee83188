"""Reads an interaction of a cassette. vcrpy, Ruby VCR and go-vcr share a layout, and name a few fields differently."""

import base64
import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from tapbench.transfer.readers.call import Call, header_pairs
from tapbench.wire import jsontext
from tapbench.wire.exchange import HeaderPairs
from tapbench.wire.model import Json

_GO_UNIT_MS = {"ns": 1e-6, "us": 1e-3, "µs": 1e-3, "ms": 1, "s": 1e3, "m": 6e4, "h": 36e5}
_GO_DURATION = re.compile(rf"(\d{{1,12}}(?:\.\d+)?)({'|'.join(_GO_UNIT_MS)})")
_Code = Annotated[int, Meta(ge=0, le=999)]


class _Recorded(Struct, kw_only=True):
    headers: dict[str, Any] | None = None
    body: Any = None
    content: Any = None
    """The body, in vcrpy's older cassettes of httpx."""
    parsed_body: Any = None
    """The body as data, where a serializer has made the cassette readable. The exact bytes are gone."""

    def pairs(self) -> HeaderPairs:
        listed = ((name, given if isinstance(given, list) else [given]) for name, given in (self.headers or {}).items())
        return header_pairs((name, v if isinstance(v, bytes) else str(v)) for name, values in listed for v in values)

    def data(self) -> bytes:
        body = self.content if self.body is None else self.body
        if self.parsed_body is not None:
            return _as_json(self.parsed_body)
        if isinstance(body, dict) and "base64_string" in body:
            return base64.b64decode(str(body["base64_string"]))
        if isinstance(body, dict) and "string" in body:
            body = body["string"]
        if isinstance(body, str):
            return body.encode(errors="surrogatepass")
        return body if isinstance(body, bytes) else _as_json(body) if body else b""


class _RecordedRequest(_Recorded):
    method: str
    uri: str | None = None
    url: str | None = None


class _Status(Struct):
    code: _Code


class _RecordedResponse(_Recorded):
    status: _Status | _Code | str | None = None
    code: _Code | None = None
    status_code: _Code | None = None
    duration: str | int | None = None


class _Interaction(Struct):
    request: _RecordedRequest
    response: _RecordedResponse | None = None
    recorded_at: str | None = None


def read(given: Json) -> Call:
    interaction = msgspec.convert(given, _Interaction, strict=False)
    request, response = interaction.request, interaction.response or _RecordedResponse()
    if not (url := request.uri or request.url):
        raise ValueError('the request has no "uri" or "url"')
    status = response.status.code if isinstance(response.status, _Status) else response.status
    latency_ms = sum(float(count) * _GO_UNIT_MS[unit] for count, unit in _GO_DURATION.findall(str(response.duration)))
    return Call(
        request.method,
        url,
        request.pairs(),
        request.data(),
        response.code or response.status_code or (status if isinstance(status, int) else None) or None,
        response.pairs(),
        response.data(),
        latency_ms=round(latency_ms, 3) or None,
        recorded_at=interaction.recorded_at,
    )


def _as_json(value: Json) -> bytes:
    return jsontext.dumps(msgspec.to_builtins(value, str_keys=True)).encode()
