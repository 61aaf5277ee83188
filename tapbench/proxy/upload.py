"""A request's body that is too large to hold, and so goes upstream piece by piece, as fast as the server takes it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from starlette.types import Receive

from tapbench.proxy.asgi import RequestBody, TooLarge
from tapbench.record.journal import Entry
from tapbench.transport import Headers

LEFT_EARLY = "the client left before it had sent the whole request"
_PAUSE_S = 2
"""A client that has its answer, and sends nothing for this long, is taken to have given up on the rest."""


class Upload:
    def __init__(self, headers: Headers, body: RequestBody, entry: Entry, receive: Receive) -> None:
        self._awaits_continue = any(name == b"expect" for name, _ in headers)
        self._body = body
        self._entry = entry
        self._receive = receive
        self._over = asyncio.Event()
        """The last piece has been sent on, or the client has left."""
        self._stopped = asyncio.Event()
        """No more will be sent on, also because the server hung up."""

    async def pieces(self) -> AsyncIterator[bytes]:
        """Yield each piece once it is journalled. Raise TooLarge if the body passes the limit."""
        try:
            while (piece := await self._next()) is not None:
                yield piece
        finally:
            self._stopped.set()
        self._over.set()
        if not self._body.whole:
            # Ending here would tell the server that a chunked body is whole. The relay closes the connection.
            await asyncio.Future()

    async def client_left(self) -> None:
        """Return when the client has left. While the body comes, only `pieces` may listen to the client."""
        await self._over.wait()
        if self._body.whole:
            await self._receive()
        else:
            self._entry.end("client-left", LEFT_EARLY)

    def own_headers(self) -> list[tuple[bytes, bytes]]:
        """Close the connection after a reply that came in place of a 100, since the body may never be sent."""
        return [(b"connection", b"close")] if self._was_not_asked_for() else []

    async def wait_until_sent(self) -> None:
        """Wait for the rest of the body to reach a server that accepted it before it had all come."""
        size = -1
        while size != self._body.size and not (self._stopped.is_set() or self._was_not_asked_for()):
            size = self._body.size
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._stopped.wait(), _PAUSE_S)

    async def record_rest(self) -> None:
        """Read what is left of a generation that the server will not get, so that it can be shown and replayed."""
        if self._entry.is_generation and not self._was_not_asked_for():
            with contextlib.suppress(TimeoutError, TooLarge):
                while await asyncio.wait_for(self._next(), _PAUSE_S) is not None:
                    pass

    def _was_not_asked_for(self) -> bool:
        return self._awaits_continue and not self._body.size

    async def _next(self) -> bytes | None:
        if piece := await self._body.next_piece():
            self._entry.request_piece(piece)
        if self._body.whole:
            self._entry.end_request()
        return piece
