"""uvicorn's connection to a client, made to write the same bytes with less work."""

import asyncio
import weakref
from typing import Any, cast

import h11
from starlette.types import Scope
from uvicorn.protocols.http.h11_impl import H11Protocol

from tapbench.transport.request_bytes import as_chunk

_LONGEST_HEAD = 2**20
_IN_STATE = "tapbench.client"


class ClientConnection(H11Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.conn = self._framing = _QuickChunks(h11.SERVER, _LONGEST_HEAD)
        self.app_state = {**self.app_state, _IN_STATE: weakref.ref(self)}  # the proxy seldom collects cycles
        super().connection_made(cast(asyncio.Transport, _HeadWithBody(transport)))

    @staticmethod
    def of(scope: Scope) -> "ClientConnection | None":
        """Return the connection on which a request came, if it is still there."""
        found = scope.get("state", {}).get(_IN_STATE)
        return cast("ClientConnection | None", found and found())

    def can_take_chunk(self) -> bool:
        """Check that the reply goes in chunks, and that the client is there and keeps up."""
        return self._framing.is_chunked and not (self.flow.write_paused or self.transport.is_closing())

    def write_chunk(self, data: bytes) -> None:
        self.transport.write(b"%x\r\n%b\r\n" % (len(data), data))


class _QuickChunks(h11.Connection):
    """Frames the chunks of a reply itself. They change none of h11's states, which take a quarter of a token's time."""

    is_chunked = False

    def send(self, event: h11.Event) -> Any:
        if self.is_chunked and type(event) is h11.Data:
            return b"".join(as_chunk(event.data))
        written = super().send(event)
        is_head = type(event) is h11.Response and written is not None
        self.is_chunked = is_head and b"\r\ntransfer-encoding: chunked\r\n" in cast(bytes, written).lower()
        return written


class _HeadWithBody:
    """A transport that sends a reply's head in one write with any body that follows at once.

    Each write wakes the client, which often takes the processor from the proxy. A head waits no longer than until the
    event loop's next turn.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self.is_closing = transport.is_closing  # asked for each token, so it skips `__getattr__`
        self._head = b""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._head:
            data, self._head = self._head + data, b""
        elif data.startswith(b"HTTP/1.1 "):
            self._head = data
            asyncio.get_running_loop().call_soon(self._write_head)
            return
        self._transport.write(data)

    def close(self) -> None:
        self._write_head()
        self._transport.close()

    def _write_head(self) -> None:
        if self._head and not self._transport.is_closing():
            self.write(b"")
