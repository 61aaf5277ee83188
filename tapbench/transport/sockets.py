"""Sockets for httpcore, straight on asyncio.

httpcore's own backend goes through anyio, which costs several event-loop turns for each streamed token, and it cannot
say whether a failed request had begun to be answered. HTTP itself stays with httpcore and h11.
"""

import asyncio
import ssl
from collections import deque
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, cast

import httpcore2

_READ_AHEAD = 256 * 1024


@dataclass(slots=True)
class Attempt:
    """What the sockets saw of one try at sending a request."""

    fresh_connection: bool = False
    answer_began: bool = False


attempt: ContextVar[Attempt] = ContextVar("attempt")


class _Stream(asyncio.Protocol, httpcore2.AsyncNetworkStream):
    """Unlike asyncio's StreamReader, it hands over all that came before a reset, and only then the error."""

    _transport: asyncio.Transport

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._chunks: deque[bytes] = deque()
        self._buffered = 0
        self._ended = False
        self._error: Exception | None = None
        self._waiter: asyncio.Future[None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._chunks.append(data)
        self._buffered += len(data)
        if self._buffered > _READ_AHEAD:
            self._transport.pause_reading()
        self._wake()

    def eof_received(self) -> None:
        self.connection_lost(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._ended, self._error = True, self._error or exc
        self._wake()

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        while not self._chunks:
            if self._error is not None:
                raise httpcore2.ReadError(self._error)
            if self._ended:
                return b""
            self._waiter = self._loop.create_future()
            await self._waiter
        data = self._chunks.popleft()
        if len(data) > max_bytes:
            self._chunks.appendleft(data[max_bytes:])
            data = data[:max_bytes]
        if self._buffered > _READ_AHEAD >= self._buffered - len(data) and not self._ended:
            self._transport.resume_reading()
        self._buffered -= len(data)
        attempt.get().answer_began = True
        return data

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        """The whole body is in memory already, so nothing is gained by waiting for it to drain."""
        if self._ended or self._transport.is_closing():
            raise httpcore2.WriteError
        if buffer:
            self._transport.write(buffer)

    async def aclose(self) -> None:
        self._transport.abort()

    async def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> "_Stream":
        try:
            secured = await self._loop.start_tls(
                self._transport, self, ssl_context, server_hostname=server_hostname, ssl_handshake_timeout=timeout
            )
        except OSError as error:
            raise httpcore2.ConnectError(error) from error
        self._transport = cast(asyncio.Transport, secured)
        return self

    def get_extra_info(self, info: str) -> Any:
        if info == "is_readable":
            return self._ended or bool(self._chunks)
        return self._transport.get_extra_info(info)


class Sockets(httpcore2.AsyncNetworkBackend):
    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> httpcore2.AsyncNetworkStream:
        attempt.get().fresh_connection = True
        try:
            async with asyncio.timeout(timeout):
                _, stream = await asyncio.get_running_loop().create_connection(_Stream, host, port)
        except OSError as error:
            raise httpcore2.ConnectError(error) from error
        return stream
