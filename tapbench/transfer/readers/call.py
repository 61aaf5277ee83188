"""One HTTP request as another tool recorded it, and how it becomes an exchange."""

import contextlib
import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC
from email.utils import parsedate_to_datetime
from urllib.parse import quote

from tapbench.proxy.route import route
from tapbench.record import redact
from tapbench.store.database import timestamp
from tapbench.wire.encoding import decode
from tapbench.wire.exchange import UNDATED, HeaderPairs, Received, Sent, header
from tapbench.wire.limits import PastLimit

# A recorder's filter may have put a placeholder in the server's place, as in <API_BASE>/chat/completions.
_URL = re.compile(r"(?:(https?://[^/?#]*)|[^/?#]*(?://[^/?#]*)?)([^?#]*)\??([^#]*).*", re.IGNORECASE | re.DOTALL)
_ABOUT_TRANSPORT = ("content-length", "transfer-encoding")
_PRINTABLE = "".join(map(chr, range(32, 127)))


@dataclass(frozen=True, slots=True)
class Call:
    method: str
    url: str
    request_headers: HeaderPairs
    request_body: bytes
    status: int | None = None
    """None if the file holds no reply."""
    response_headers: HeaderPairs = ()
    response_body: bytes = b""
    started_at: str | None = None
    latency_ms: float | None = None
    recorded_at: str | None = None
    """An HTTP date near the call, for a format that does not note when it started."""


def header_pairs(pairs: Iterable[tuple[str, str | bytes]]) -> HeaderPairs:
    """Write headers as HTTP/1.1 carries them, without the pseudo-headers of HTTP/2."""
    return [(quote(name.lower()), quote(value, _PRINTABLE)) for name, value in pairs if not name.startswith(":")]


def as_exchange(call: Call, repeats: Counter[str]) -> tuple[Sent, Received] | None:
    """Build the exchange, with its keys masked. Return None if it is not a call to a model, or its body was not saved.

    The uid comes from the content, so a file under another name adds nothing. `repeats` tells equal calls in it apart.
    """
    parts = _URL.fullmatch(call.url.strip())
    assert parts
    server, headers = redact.server_url(parts[1] or ""), _true_of(call.request_headers, call.request_body)
    routed = route(quote(parts[2], _PRINTABLE).encode(), [(name.encode(), value.encode()) for name, value in headers])
    sent = Sent(
        uid="",
        started_at=call.started_at or _approximate_start(call),
        writer="import" if call.started_at else UNDATED,
        client=routed.client,
        upstream=server.partition("//")[2] or "unknown",
        upstream_url=server,
        origin="proxy",
        trial_id=None,
        method=call.method.strip().upper(),
        path=routed.path,
        query=quote(parts[3], _PRINTABLE),
        headers=headers,
        body=call.request_body,
    )
    if not (sent.dialect and sent.body):
        return None
    date = call.started_at or call.recorded_at or header(call.response_headers, "date")
    digest = hashlib.sha256(f"{server} {sent.path} {date} {call.status} ".encode() + sent.body + call.response_body)
    repeats[content := digest.hexdigest()[:32]] += 1
    digest.update(b" %d" % repeats[content])
    return redact.sent(replace(sent, uid=digest.hexdigest()[:32])), redact.received(_received(call))


def _received(call: Call) -> Received:
    if call.status is None:
        return Received("complete", error="the imported file holds no reply")
    chunks = [call.response_body] if call.response_body else []
    headers = _true_of(call.response_headers, call.response_body)
    return Received("complete", call.status, headers, chunks, [None] * len(chunks), call.latency_ms)


def _true_of(headers: HeaderPairs, body: bytes) -> HeaderPairs:
    """Drop the headers that may not describe the saved body: recorders decompress and filter it, and keep them."""
    stale: tuple[str, ...] = _ABOUT_TRANSPORT
    try:
        decode(body, header(headers, "content-encoding"))
    except PastLimit:
        pass  # it is compressed, and its row will say why it is not parsed
    except ValueError:
        stale += ("content-encoding",)
    return [pair for pair in headers if pair[0] not in stale]


def _approximate_start(call: Call) -> str:
    """Return the nearest time that is known, which is now if the file has none. Every exchange must have one."""
    for date in (call.recorded_at, *(value for name, value in call.response_headers if name == "date")):
        with contextlib.suppress(ValueError, OverflowError):  # filters replace dates too
            moment = parsedate_to_datetime(date or "")
            return timestamp(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    return timestamp()
