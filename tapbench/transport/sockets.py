"""Sockets for httpcore, built directly on asyncio.

httpcore's own backend goes through anyio, which costs several event-loop turns for each streamed token, and it cannot
say whether a failed request had begun to be answered. HTTP itself stays with httpcore and h11.
"""

import asyncio
import ssl
from collections import deque
from typing import Any, cast

import httpcore2

_CONNECT_TIMEOUT_S = 30
_READ_AHEAD = 256 * 1024


class Socket(asyncio.Protocol, httpcore2.AsyncNetworkStream):
    """A connection that, unlike asyncio's StreamReader, returns all data from before a reset, and then raises."""

    _transport: asyncio.Transport

    def __init__(self) -> None:
        self.answered = False
        self._loop = asyncio.get_running_loop()
        self._chunks: deque[bytes] = deque()
        self._buffered = 0
        self._unsent: list[bytes] = []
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

    @property
    def _nothing_to_read(self) -> bool:
        return not (self._chunks or self._ended)

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        if self._unsent and not self._transport.is_closing():
            self._transport.writelines(self._unsent)
        self._unsent = []
        if self._nothing_to_read:
            self._waiter = self._loop.create_future()
            await self._waiter
        if not self._chunks:
            if self._error is not None:
                raise httpcore2.ReadError(self._error)
            return b""
        data = self._chunks.popleft()
        if len(data) > max_bytes:
            self._chunks.appendleft(data[max_bytes:])
            data = data[:max_bytes]
        if self._buffered > _READ_AHEAD >= self._buffered - len(data) and not self._ended:
            self._transport.resume_reading()
        self._buffered -= len(data)
        self.answered = True
        return data

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        """Buffer the data until `read`, so that a request's head and body go out in one system call."""
        if buffer:
            self._unsent.append(buffer)

    async def aclose(self) -> None:
        self._transport.abort()

    def get_extra_info(self, info: str) -> Any:
        return not self._nothing_to_read if info == "is_readable" else self._transport.get_extra_info(info)


async def connect(origin: httpcore2.Origin, tls: ssl.SSLContext | None) -> Socket:
    try:
        async with asyncio.timeout(_CONNECT_TIMEOUT_S):
            loop = asyncio.get_running_loop()
            _, socket = await loop.create_connection(Socket, origin.host.decode(), origin.port, ssl=tls)
    except OSError as error:
        raise httpcore2.ConnectError(error) from error
    return socket
