"""Answers from the recording, as an ASGI app: the recorded status, headers and chunks, and no network.

Whoever can reach the port learns only the reply to a request that they already hold. So an error says nothing of
what is recorded; the nearest capture is printed only in the terminal.
"""

import asyncio
import hashlib
import sqlite3
import time
from collections.abc import Callable, Collection
from pathlib import Path

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from tapbench.errors import TapbenchError
from tapbench.output.text import counted, one_line, safe
from tapbench.proxy.asgi import NO_WEBSOCKET, RequestBody, TooLarge, wants_websocket
from tapbench.proxy.known_hosts import is_known_host
from tapbench.proxy.playback_recording import Leniency, Matched, Recording, Unmatched
from tapbench.proxy.route import end_to_end, route
from tapbench.record.redact import is_hidden
from tapbench.store.playback import bare_path
from tapbench.store.selection import Selection
from tapbench.wire import limits
from tapbench.wire.exchange import Received, hash_as_body, header

_DIFFERENCES_SHOWN = 8
_EVERYTHING = Selection()
_AGENTS_OWN = Leniency()


class Playback:
    def __init__(
        self,
        database: Path,
        selection: Selection = _EVERYTHING,
        *,
        paced: bool = False,
        hosts: Collection[str] = (),
        max_body: int | None = None,
        log: Callable[[str], None] = lambda text: None,
        log_matches: bool = True,
        leniency: Leniency = _AGENTS_OWN,
    ) -> None:
        """Open the recording. `paced` keeps each chunk's timing, and `hosts` are more Host names to accept."""
        self._recording = Recording(database, selection, leniency)
        self._paced = paced
        self._hosts = hosts
        self._max_body = max_body
        self._log = log
        self._log_matches = log_matches

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.monotonic()
        answer = await self._answer(scope, receive)
        if isinstance(answer, Received):
            await _play(answer, started if self._paced else None, send)
        elif answer:
            await answer(scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive) -> Received | ASGIApp | None:
        headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in scope["headers"]]
        method, routed, host = scope["method"], route(scope["raw_path"], scope["headers"]), header(headers, "host")
        label = safe(one_line(f"{routed.client} {method} {routed.path}", 200))
        if not is_known_host(host, (*self._hosts, scope["server"][0])):
            self._log(f"refused  {label}: unknown Host {safe(one_line(host or ''))}")
            return _error(
                403, "unknown_host", "playback answers only to localhost, its own address and the name given as --host."
            )
        if wants_websocket(method, scope["headers"]):
            return _error(426, "upgrade_required", NO_WEBSOCKET)
        if method == "GET" and bare_path(routed.path) == "/health":  # the proxy records only the checks that fail
            return JSONResponse({"status": "ok"})
        try:
            forms = await _as_recorded(RequestBody(method, routed.path, scope["headers"], receive, self._max_body))
            if not forms:
                return None
            query = scope["query_string"].decode("latin-1")
            for body in forms:
                found = await asyncio.to_thread(self._recording.answer, routed, method, query, headers, body)
                if isinstance(found, Matched):
                    break
        except TooLarge as error:
            return _error(413, "too_large", str(error))
        except (TapbenchError, sqlite3.Error) as error:
            self._log(f"failed  {label}: {safe(str(error))}")
            return _error(500, "recording_unreadable", "the recording cannot be read. Playback's terminal says why.")
        if isinstance(found, Matched) and found.received.not_kept:
            self._log(f"miss  {label}: of the reply of #{found.exchange_id}, {safe(str(found.received.not_kept))}")
            return _error(404, "not_recorded", "the reply to this request was too large to be recorded whole.")
        if isinstance(found, Matched):
            if self._log_matches:
                self._log(f"#{found.exchange_id}  {label}  HTTP {found.received.status}")
            return found.received
        self._log(f"miss  {label}: {_explain_miss(found)}")
        return _error(404, "not_recorded", "no recorded request matches. Playback's terminal shows the nearest one.")


async def _as_recorded(body: RequestBody) -> list[bytes]:
    """Read a body, and return the forms in which it may be recorded: its hash, its bytes, or both.

    Return none if the client left.
    """
    if await body.hold(limits.LARGE_BODY_BYTES):
        return [body.held] if body.whole else []
    digest, pieces = hashlib.sha256(), []
    while (piece := await body.next_piece()) is not None:
        digest.update(piece)
        pieces.append(piece)
        if max(body.size, body.declared) > limits.KEPT_GENERATION_REQUEST_BYTES:
            pieces.clear()
    return [hash_as_body(digest.hexdigest()), *([b"".join(pieces)] if pieces else [])] if body.whole else []


async def _play(received: Received, started: float | None, send: Send) -> None:
    async def wait_until(milliseconds: float | None) -> None:
        await asyncio.sleep(0 if started is None else started + (milliseconds or 0) / 1000 - time.monotonic())

    kept = [(name.encode("latin-1"), text.encode("latin-1")) for name, text in received.headers if not is_hidden(text)]
    await wait_until(received.chunk_ms[0] if received.chunks else received.latency_ms or 0)
    await send({"type": "http.response.start", "status": received.status, "headers": end_to_end(kept)})
    for chunk, milliseconds in zip(received.chunks, received.chunk_ms, strict=True):
        await wait_until(milliseconds)
        await send({"type": "http.response.body", "body": chunk, "more_body": True})
    # Returning with the response unfinished makes the server drop the connection, so the client sees the cut.
    if received.outcome == "complete" or header(received.headers, "content-length") == str(len(received.body)):
        await send({"type": "http.response.body", "body": b""})


def _error(status: int, code: str, message: str) -> JSONResponse:
    """Build an error reply. It tells the OpenAI and Anthropic SDKs not to retry, which would change nothing."""
    error = {"message": f"tapbench: {message}", "type": "playback_error", "param": None, "code": code}
    return JSONResponse({"error": error}, status, {"x-should-retry": "false"})


def _explain_miss(miss: Unmatched) -> str:
    if miss.nearest_id is None:
        return "nothing like it is recorded"
    if not miss.differences:
        return f"#{miss.nearest_id} is the same request, but it got no reply or went to another upstream"
    lines = [safe(" ".join(str(difference).splitlines())) for difference in miss.differences[:_DIFFERENCES_SHOWN]]
    if more := len(miss.differences) - len(lines):
        lines.append(f"and {counted(more, 'more difference')}")
    return "\n  ".join((f"the nearest capture is #{miss.nearest_id} (recorded → asked)", *lines))
