"""Sends requests over kept-alive connections, and decides when a request may be sent again."""

import errno
import functools
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Self, TypeAlias

import httpx

from tapbench.certificates import tls_context
from tapbench.endpoint import Endpoint
from tapbench.transport import request_bytes
from tapbench.transport.connection import Connection, connect
from tapbench.transport.request_bytes import Headers

_IDLE_S = 4  # llama-server closes an idle connection after 5 s
_MAX_IDLE = 64
_STALE_WITHIN_S = 2  # a stale connection fails at once; a later failure is a server that crashed on the request

_IdleConnections: TypeAlias = deque[tuple[float, Connection]]
"""Each with the time at which it fell idle, oldest first."""


class OpenReply(httpx.AsyncByteStream):
    """A reply whose head has come. Closing it before its end closes the connection."""

    def __init__(self, connection: Connection, idle: _IdleConnections) -> None:
        assert connection.reply.status
        self.status = connection.reply.status
        self.headers = connection.reply.headers
        self.read = connection.read
        self._connection: Connection | None = connection
        self._idle = idle

    def offer_body_to(self, take: Callable[[bytes], bool]) -> None:
        """While `read` waits, hand each piece to `take` without waking the reader. It returns False to decline one."""
        assert self._connection
        self._connection.shortcut = take

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection and connection.reusable:
            connection.shortcut = None
            self._idle.append((time.monotonic(), connection))
        elif connection:
            connection.close()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while data := await self.read():
            yield data

    async def aclose(self) -> None:
        self.close()


class Transport:
    def __init__(self) -> None:
        self._idle: dict[Endpoint, _IdleConnections] = defaultdict(deque)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        for idle in self._idle.values():
            while idle:
                idle.pop()[1].close()

    async def first_listening(self, endpoints: Sequence[Endpoint]) -> int:
        """Return the position of the first endpoint that does not refuse a connection, or 0 if all do.

        The connection that shows this is kept for the next request, so asking adds no round trip to it.
        """
        for position, endpoint in enumerate(endpoints):
            idle = self._idle[endpoint]
            try:
                connection = _take_newest(idle) or await self._connect(endpoint)
            except httpx.ConnectError as error:
                if isinstance(error.__cause__, ConnectionRefusedError):
                    continue
            else:
                idle.append((time.monotonic(), connection))
            return position
        return 0

    async def send(
        self, endpoint: Endpoint, method: str, target: str, headers: Headers, body: bytes = b""
    ) -> httpx.Response:
        """Send a request as `open` does, and return the reply behind httpx's interface."""
        reply = await self.open(endpoint, method, target, headers, body)
        return httpx.Response(reply.status, headers=reply.headers, stream=reply)

    async def open(
        self, endpoint: Endpoint, method: str, target: str, headers: Headers, body: bytes | AsyncIterator[bytes]
    ) -> OpenReply:
        """Send these headers and Host, and return once the reply's head has come. The caller closes the reply.

        A body that comes in pieces cannot be sent twice, so it gets a new connection, which cannot be stale.
        """
        head = request_bytes.head(method, target, endpoint.authority, headers)
        length, idle = request_bytes.declared_length(headers), self._idle[endpoint]
        if isinstance(body, bytes) and (connection := _take_newest(idle)):
            reused, started = connection.used, time.monotonic()
            try:
                return await _send_on(connection, head, body, length, idle)
            except (httpx.NetworkError, httpx.RemoteProtocolError):
                if not reused or connection.answered or time.monotonic() - started > _STALE_WITHIN_S:
                    raise
        return await _send_on(await self._connect(endpoint), head, body, length, idle)

    async def _connect(self, endpoint: Endpoint) -> Connection:
        return await connect(*_address(endpoint), tls_context() if endpoint.scheme == "https" else None)


def _take_newest(idle: _IdleConnections) -> Connection | None:
    while idle and (len(idle) > _MAX_IDLE or time.monotonic() - idle[0][0] > _IDLE_S):
        idle.popleft()[1].close()
    while idle:
        if (connection := idle.pop()[1]).reusable:
            return connection
        connection.close()
    return None


async def _send_on(
    connection: Connection, head: bytes, body: bytes | AsyncIterator[bytes], length: int | None, idle: _IdleConnections
) -> OpenReply:
    try:
        await connection.request(head, body, length)
    except BaseException:
        connection.close()
        raise
    return OpenReply(connection, idle)


@functools.cache
def _address(endpoint: Endpoint) -> tuple[str, int]:
    url = httpx.URL(f"{endpoint.scheme}://{endpoint.authority}")
    return url.raw_host.decode(), url.port or (443 if endpoint.scheme == "https" else 80)


def is_out_of_descriptors(error: httpx.TransportError) -> bool:
    return isinstance(error.__cause__, OSError) and error.__cause__.errno in (errno.EMFILE, errno.ENFILE)


def explain(endpoint: Endpoint, error: httpx.TransportError) -> str:
    if is_out_of_descriptors(error):
        return f"cannot connect to {endpoint.root}: {error}. Send less at once, or raise the limit (`ulimit -Hn`)."
    if isinstance(error, httpx.ConnectError):
        advice = "Set SSL_CERT_FILE to its CA." if "certificate" in str(error) else "Is the server running?"
        return f"cannot reach {endpoint.root}: {error}. {advice}"
    return f"{endpoint.root} did not finish its reply: {error}."
