"""Sends requests over kept-alive connections, and decides when a request may be sent again."""

import errno
import functools
import os
import re
import socket
import ssl
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Sequence
from typing import Self, TypeAlias

import anyio.abc
import httpcore2
import httpx

from tapbench.endpoint import Endpoint
from tapbench.files import reason
from tapbench.transport.sockets import Socket, connect

Headers: TypeAlias = Sequence[tuple[bytes, bytes]]

_IDLE_S = 4  # llama-server closes an idle connection after 5 s
_MAX_IDLE = 64
_STALE_WITHIN_S = 2  # a stale connection fails at once; a later failure is a server that crashed on the request
_FAILURES = (httpcore2.NetworkError, httpcore2.ProtocolError)

_Connection: TypeAlias = tuple[httpcore2.AsyncHTTP11Connection, Socket]


class Transport(anyio.abc.AsyncResource):
    def __init__(self) -> None:
        self._idle: dict[Endpoint, deque[_Connection]] = defaultdict(deque)
        """Oldest first. httpcore's own pool scans every connection twice for each request."""

    async def __aenter__(self) -> Self:
        # httpcore's locks are anyio's, whose backend is imported at its first use. That must not count as latency.
        await anyio.sleep(0)
        return self

    async def first_listening(self, endpoints: Sequence[Endpoint]) -> tuple[int, _Connection | None]:
        """Return the position of the first endpoint that does not refuse a connection, or 0 if all do.

        If a connection had to be opened to find that out, it is returned too, and must be passed to `send`.
        """
        for position, endpoint in enumerate(endpoints):
            if (idle := self._idle[endpoint]) and not idle[-1][0].has_expired():
                return position, None
            try:
                return position, await self._connect(_origin(endpoint))
            except httpcore2.ConnectError as error:
                if not isinstance(error.__cause__, ConnectionRefusedError):
                    return position, None
        return 0, None

    async def send(
        self,
        endpoint: Endpoint,
        method: str,
        target: str,
        headers: Headers,
        body: bytes = b"",
        opened: _Connection | None = None,
    ) -> httpx.Response:
        """Send these headers and Host, and return once the reply's head has come. The caller closes the response."""
        origin = _origin(endpoint)
        url = httpcore2.URL(scheme=origin.scheme, host=origin.host, port=origin.port, target=target.encode("latin-1"))
        request = httpcore2.Request(
            method, url, headers=[(b"host", endpoint.authority.encode()), *headers], content=body
        )
        idle = self._idle[endpoint]
        try:
            if opened:
                return await _send_on(request, opened, idle)
            return await _send_on_idle(request, idle) or await _send_on(request, await self._connect(origin), idle)
        except _FAILURES as error:
            raise _as_httpx_error(error) from error

    async def aclose(self) -> None:
        for idle in list(self._idle.values()):
            while idle:
                await idle.pop()[0].aclose()

    async def _connect(self, origin: httpcore2.Origin) -> _Connection:
        socket = await connect(origin, self._tls if origin.scheme == b"https" else None)
        return httpcore2.AsyncHTTP11Connection(origin, socket, keepalive_expiry=_IDLE_S), socket

    @functools.cached_property
    def _tls(self) -> ssl.SSLContext:
        context = httpx.create_ssl_context()
        context.set_alpn_protocols(["http/1.1"])
        return context


async def _send_on_idle(request: httpcore2.Request, idle: deque[_Connection]) -> httpx.Response | None:
    """Send on an idle connection. Return None if there is none or it was stale: only then is resending safe."""
    while idle and (len(idle) > _MAX_IDLE or idle[0][0].has_expired()):
        await idle.popleft()[0].aclose()
    if not idle:
        return None
    _, socket = connection = idle.pop()
    socket.answered, started = False, time.monotonic()
    try:
        return await _send_on(request, connection, idle)
    except httpcore2.ConnectionNotAvailable:  # it was found closed, and nothing was sent
        return None
    except (httpcore2.NetworkError, httpcore2.RemoteProtocolError):
        if socket.answered or time.monotonic() - started > _STALE_WITHIN_S:
            raise
        return None


async def _send_on(request: httpcore2.Request, connection: _Connection, idle: deque[_Connection]) -> httpx.Response:
    response = await connection[0].handle_async_request(request)
    # Some servers answer HEAD with a body, which would be read as the start of the next reply.
    body = _Body(response, connection, None if request.method == b"HEAD" else idle)
    return httpx.Response(response.status, headers=response.headers, stream=body)


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: httpcore2.Response, connection: _Connection, idle: deque[_Connection] | None) -> None:
        self._response = response
        self._connection = connection
        self._idle = idle

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for data in self._response.stream:  # type: ignore[union-attr]
                yield data
        except _FAILURES as error:
            raise _as_httpx_error(error) from error

    async def aclose(self) -> None:
        await self._response.aclose()
        if self._idle is not None and self._connection[0].is_idle():
            self._idle.append(self._connection)
        else:
            await self._connection[0].aclose()


@functools.cache
def _origin(endpoint: Endpoint) -> httpcore2.Origin:
    url = httpx.URL(f"{endpoint.scheme}://{endpoint.authority}")
    return httpcore2.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=b"/").origin


def _as_httpx_error(error: Exception) -> httpx.TransportError:
    """Convert an error to httpx's, with a plain cause. h11's own message quotes the traffic, and so perhaps a key."""
    if isinstance(error, httpcore2.ConnectError):
        return httpx.ConnectError(_cause(error))
    if isinstance(error, httpcore2.LocalProtocolError):
        return httpx.LocalProtocolError("the request cannot be written as HTTP/1.1")
    if isinstance(error, httpcore2.RemoteProtocolError):
        closed = re.search("disconnected|closed", str(error))
        return httpx.RemoteProtocolError("it closed the connection" if closed else "its reply is not valid HTTP")
    return httpx.ReadError(_cause(error))


def _cause(error: BaseException) -> str:
    inner = error.args[0] if error.args else None
    if isinstance(inner, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({inner.verify_message})"
    if isinstance(inner, ssl.SSLError):
        return f"TLS failed ({inner.reason})"
    if isinstance(inner, socket.gaierror):
        return "the host name is not known"
    if isinstance(inner, TimeoutError):
        return "the connection timed out"
    if isinstance(inner, OSError):
        # For a name with several addresses, asyncio joins the errors into one text and drops the number.
        code = inner.errno or (errno.ECONNREFUSED if f"Errno {errno.ECONNREFUSED}]" in str(inner) else None)
        return os.strerror(code).lower() if code else reason(inner)
    return "the connection broke"


def explain(endpoint: Endpoint, error: httpx.TransportError) -> str:
    if isinstance(error, httpx.ConnectError):
        advice = "Set SSL_CERT_FILE to its CA." if "certificate" in str(error) else "Is the server running?"
        return f"cannot reach {endpoint.root}: {error}. {advice}"
    return f"{endpoint.root} did not finish its reply: {error}."
