"""Copies bytes between a client and an upstream, journals them first, and parses nothing.

It is a plain ASGI callable, because Starlette's router redirects slashes and its responses add a charset.
"""

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Callable, Iterator, Mapping

import httpx
from starlette.types import Receive, Scope, Send

from tapbench.endpoint import Endpoint
from tapbench.proxy import accepting
from tapbench.proxy.asgi import NO_WEBSOCKET, RequestBody, TooLarge, refuse, wants_websocket
from tapbench.proxy.client_connection import ClientConnection
from tapbench.proxy.page_host import PageHost
from tapbench.proxy.route import end_to_end, route
from tapbench.proxy.upload import LEFT_EARLY, Upload
from tapbench.record.journal import Entry, Journal, Source
from tapbench.transport import OpenReply, Transport, explain, is_out_of_descriptors

_POLLED_PATHS = frozenset({"/health", "/v1/health", "/metrics", "/slots"})
_CHUNKED = (b"transfer-encoding", b"chunked")
_LARGEST_HELD = 2**20
"""A body up to this size is read whole, so that it can go on a kept connection and be sent again if that is stale."""


class Relay:
    def __init__(
        self,
        upstreams: Mapping[str, Endpoint],
        journal: Journal,
        transport: Transport,
        max_body: int | None,
        record_all: bool,
        falls_back: bool = False,
        on_unreachable: Callable[[], None] | None = None,
        listening_on: str = "127.0.0.1",
    ) -> None:
        """A request that names no upstream goes to the first or, with `falls_back`, to the first that listens."""
        self._upstreams = upstreams
        self._names, self._endpoints = tuple(upstreams), tuple(upstreams.values())
        self._falls_back = falls_back
        self._on_unreachable = on_unreachable
        self._journal = journal
        self._transport = transport
        self._max_body = max_body
        self._record_all = record_all
        self._places_left = accepting.most_requests()
        self._page_host = PageHost(listening_on)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        method, headers, query = scope["method"], scope["headers"], scope["query_string"].decode("latin-1")
        routed = route(scope["raw_path"], headers)
        name = routed.upstream or self._names[0]

        def begin(body: bytes, to_come: int | None = None) -> Entry:
            endpoint = self._upstreams.get(name)
            path = endpoint.under_root(routed.path) if endpoint else routed.path
            source = Source(routed.client, name, endpoint.root if endpoint else "")
            quiet = method == "GET" and routed.path in _POLLED_PATHS and not self._record_all
            # Written while the server works on it, and at the latest before any of its reply is passed on.
            asyncio.get_running_loop().call_soon(self._journal.flush)
            return self._journal.begin(
                source, method, path, query, headers, body, quiet=quiet, hold=True, to_come=to_come
            )

        body = RequestBody(method, routed.path, headers, receive, self._max_body)
        try:
            held = await body.hold(_LARGEST_HELD)
        except TooLarge as error:
            await refuse(send, begin(b""), 413, "too-large", str(error))
            return
        left = held and not body.whole
        if self._falls_back and not left and not routed.upstream and not wants_websocket(method, headers):
            name = self._names[await self._transport.first_listening(self._endpoints)]
        entry, endpoint = begin(body.held) if held else begin(b"", body.declared), self._upstreams.get(name)
        upload = None if held else Upload(headers, body, entry, receive)
        if left:
            entry.end("client-left", LEFT_EARLY)
        elif endpoint is None:
            message = f"there is no upstream named {name!r}. Choose from: {', '.join(self._upstreams)}."
            if upload:
                await upload.record_rest()
            await refuse(send, entry, 404, "unreachable", message)
        elif wants_websocket(method, headers):
            await refuse(send, entry, 426, "complete", NO_WEBSOCKET)
        elif not self._places_left:
            if upload:
                await upload.record_rest()
            await refuse(send, entry, 503, "unreachable", accepting.too_many_requests())
        else:
            target = endpoint.path_for(routed.path) + (f"?{query}" if query else "")
            chunked = [_CHUNKED] if any(name == b"transfer-encoding" for name, _ in headers) else []
            content = upload.pieces() if upload else body.held
            host = self._page_host.to_pass_on(headers, scope["server"][1])
            request = self._transport.open(endpoint, method, target, host + end_to_end(headers) + chunked, content)
            self._places_left -= 1
            try:
                with _cancelled_if_client_leaves(entry, upload.client_left if upload else receive) as watcher:
                    client = ClientConnection.of(scope)
                    await _forward(endpoint, request, upload, entry, watcher, send, client, self._on_unreachable)
            finally:
                self._places_left += 1


@contextlib.contextmanager
def _cancelled_if_client_leaves(entry: Entry, left: Callable[[], Awaitable[object]]) -> Iterator[asyncio.Task[None]]:
    """Cancel the block when the client leaves. ASGI servers do not, and the model would keep generating."""
    handler = asyncio.current_task()
    assert handler

    async def cancel_when_left() -> None:
        await left()
        entry.end("client-left")
        handler.cancel()

    watcher = asyncio.create_task(cancel_when_left())
    try:
        yield watcher
    except asyncio.CancelledError:
        if not watcher.done():
            raise
    finally:
        watcher.cancel()
        entry.end("interrupted", "tapbench stopped before the reply ended")


async def _forward(
    endpoint: Endpoint,
    request: Awaitable[OpenReply],
    upload: Upload | None,
    entry: Entry,
    watcher: asyncio.Task[None],
    send: Send,
    client: ClientConnection | None,
    on_unreachable: Callable[[], None] | None,
) -> None:
    try:
        reply = await request
    except TooLarge as error:
        await refuse(send, entry, 413, "too-large", str(error))
        return
    except httpx.TransportError as error:
        connected = not isinstance(error, httpx.ConnectError)
        status = 503 if is_out_of_descriptors(error) else 502
        if on_unreachable and not connected and status == 502:
            on_unreachable()
        if upload:
            await upload.record_rest()
        await refuse(send, entry, status, "upstream-cut" if connected else "unreachable", explain(endpoint, error))
        return
    try:
        entry.reply(reply.status, reply.headers)
        headers = end_to_end(reply.headers) + upload.own_headers() if upload else end_to_end(reply.headers)
        await send({"type": "http.response.start", "status": reply.status, "headers": headers})
        if client:
            reply.offer_body_to(functools.partial(_pass_on_at_once, entry, client))
        while chunk := await reply.read():
            entry.chunk(chunk)
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
        if upload:
            if reply.status < 300:
                await upload.wait_until_sent()
            reply.close()
            await upload.record_rest()
        entry.end("complete")
        watcher.cancel()
        await send({"type": "http.response.body", "body": b""})
    except httpx.TransportError as error:
        # Returning with the response unfinished makes the server drop the connection, so the client sees the cut.
        entry.end("upstream-cut", explain(endpoint, error))
    except TooLarge as error:
        entry.end("too-large", str(error))
    finally:
        reply.close()


def _pass_on_at_once(entry: Entry, client: ClientConnection, chunk: bytes) -> bool:
    """Journal a chunk and write it to a client that keeps up, which costs less than waking the handler for it."""
    if ready := client.can_take_chunk():
        entry.chunk(chunk)
        client.write_chunk(chunk)
    return ready
