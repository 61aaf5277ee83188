"""Writes exchanges as an HTTP Archive (HAR 1.2), which a browser's network panel opens."""

import base64
import dataclasses
from collections.abc import Iterator, Sequence
from http.client import responses
from importlib.metadata import version
from urllib.parse import parse_qsl

from tapbench.record import redact
from tapbench.store import bodies, choosing, transfer
from tapbench.store.database import Db
from tapbench.store.selection import Selection
from tapbench.transfer import scrub
from tapbench.transfer.omissions import Omissions
from tapbench.wire import jsontext
from tapbench.wire.encoding import decode_chunks
from tapbench.wire.exchange import UNDATED, HeaderPairs, Received, Sent, header
from tapbench.wire.shapes import Object
from tapbench.wire.write import present


def har_pieces(db: Db, selection: Selection, omissions: Omissions, *, scrubbed: bool) -> Iterator[tuple[str, str]]:
    """Yield the file's text, an entry at a time, each piece with what it counts as."""
    choosing.choose(db, selection)
    creator = jsontext.dumps({"name": "tapbench", "version": version("tapbench-proxy")})
    yield "header", f'{{"log":{{"version":"1.2","creator":{creator},"entries":['
    separator = "\n"
    for chosen in transfer.chosen_exchanges(db):
        if chosen["outcome"] == "running":
            omissions.left_out["still running"] += 1
            continue
        try:
            sent, received = bodies.load_sent(db, chosen["id"]), bodies.load_received(db, chosen["id"])
        except bodies.DamagedBody as damage:
            omissions.skip(damage)
            continue
        sent, received = redact.sent(sent), redact.received(received)  # an import by 0.1.0 stored keys
        if scrubbed:
            sent, received = scrub.whole_request(sent), scrub.received(received)
            texts = scrub.value({"headers": received.headers, "error": received.error})
            received = dataclasses.replace(received, **texts)
        yield "exchange", separator + jsontext.dumps(_entry(sent, received))
        separator = ",\n"
    damaged = ", ".join(f"#{each}" for each in sorted(omissions.damaged))
    comment = f',"comment":"Left out, since a stored body is damaged: {damaged}."' if damaged else ""
    yield "end", f"\n]{comment}}}}}\n"


def _entry(sent: Sent, received: Received) -> Object:
    total = received.latency_ms or 0  # the format has no way to say that these times are unknown
    wait = min(total, next(iter(received.chunk_ms), None) or total)
    return present(
        startedDateTime=sent.started_at,
        time=total,
        request=_request(sent),
        response=_response(received),
        cache={},
        timings={"send": 0, "wait": wait, "receive": round(total - wait, 3)},
        comment=" ".join(_remarks(sent, received)) or None,
        _undated=sent.writer == UNDATED or None,
    )


def _remarks(sent: Sent, received: Received) -> Iterator[str]:
    """Say what the format's own fields cannot."""
    if received.outcome != "complete" or received.error:
        yield f"{(received.error or received.outcome).rstrip('.')}."
    for side, not_kept in (("request", sent.not_kept), ("response", received.not_kept)):
        if not_kept:
            yield f"The {side} is not recorded whole: {not_kept}."
    if sent.writer == UNDATED:
        yield "The start is unknown: startedDateTime is a stand-in."
    if received.latency_ms is None:
        yield "The duration is unknown."


def _request(sent: Sent) -> Object:
    body, headers = _decoded([sent.body], sent.headers), sent.headers
    if body != sent.body:  # a reader takes a request's text as it stands
        headers = [pair for pair in headers if pair[0] not in ("content-encoding", "content-length")]
    return _shared_fields(headers, sent.size) | present(
        method=sent.method,
        url=(sent.upstream_url or "http://localhost") + sent.path + (f"?{sent.query}" if sent.query else ""),
        queryString=_named(parse_qsl(sent.query, keep_blank_values=True)),
        postData=_content(body, headers, encoding_field="_encoding") if body else None,
    )


def _response(received: Received) -> Object:
    body = _decoded(received.chunks, received.headers)
    return _shared_fields(received.headers, received.size) | {
        "status": received.status or 0,
        "statusText": responses.get(received.status or 0, ""),
        "content": {"size": len(body), "_charset": "utf-8"}
        | _content(body, received.headers, encoding_field="encoding"),
        "redirectURL": header(received.headers, "location") or "",
    }


def _shared_fields(headers: HeaderPairs, size: int) -> Object:
    return {"httpVersion": "HTTP/1.1", "cookies": [], "headers": _named(headers), "headersSize": -1, "bodySize": size}


def _named(pairs: HeaderPairs) -> list[Object]:
    return [{"name": name, "value": value} for name, value in pairs]


def _decoded(chunks: Sequence[bytes], headers: HeaderPairs) -> bytes:
    """Decompress a body. One that cannot be decompressed stays as it is."""
    decoded = decode_chunks(chunks, header(headers, "content-encoding"))
    return b"".join(chunks if decoded.problem else decoded.chunks)


def _content(body: bytes, headers: HeaderPairs, *, encoding_field: str) -> Object:
    """Describe a body. The format gives a request no field for Base64, so it takes a custom one."""
    described = {"mimeType": header(headers, "content-type") or ""}
    try:
        return described | {"text": body.decode()}
    except UnicodeDecodeError:
        return described | {"text": base64.b64encode(body).decode(), encoding_field: "base64"}
