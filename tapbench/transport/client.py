"""Pooled connections, and the rule for when a request may be sent again."""

import errno
import functools
import os
import re
import socket
import ssl
import time
from collections.abc import AsyncIterator, Sequence
from typing import Self, TypeAlias

import anyio
import httpcore2
import httpx

from tapbench.endpoint import Endpoint
from tapbench.files import reason
from tapbench.transport.sockets import Attempt, Sockets, attempt

Headers: TypeAlias = Sequence[tuple[bytes, bytes]]

_CONNECT_TIMEOUT_S = 30
_IDLE_S = 4  # llama-server closes an idle connection after 5 s
_STALE_WITHIN_S = 2  # a stale connection fails at once; a later failure is a server that died at work
_FAILURES = (httpcore2.NetworkError, httpcore2.ProtocolError)


class Transport(httpx.AsyncBaseTransport):
    def __init__(self) -> None:
        self._pools: dict[tuple[bytes, bool], httpcore2.AsyncConnectionPool] = {}

    async def __aenter__(self) -> Self:
        # httpcore's locks are anyio's, whose backend is imported at its first use. That must not count as latency.
        await anyio.sleep(0)
        return self

    async def send(
        self, endpoint: Endpoint, method: str, target: str, headers: Headers, body: bytes = b""
    ) -> httpx.Response:
        """Send these headers and Host, and return once the reply's head has come. The caller closes the response."""
        request = httpx.Request(
            method,
            _origin(endpoint),
            headers=[(b"host", endpoint.authority.encode()), *headers],
            stream=httpx.ByteStream(body),
            extensions={"target": target.encode("latin-1")},
        )
        request.method = method  # httpx puts it in upper case
        return await self.handle_async_request(request)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url = request.url
        outgoing = httpcore2.Request(
            request.method,
            httpcore2.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path),
            headers=request.headers.raw,
            content=await request.aread(),
            extensions={**request.extensions, "timeout": {"connect": _CONNECT_TIMEOUT_S}},
        )
        try:
            response = await self._try_twice(outgoing)
        except _FAILURES as error:
            raise _translated(error) from error
        return httpx.Response(response.status, headers=response.headers, stream=_Body(response))

    async def _try_twice(self, request: httpcore2.Request) -> httpcore2.Response:
        """Send again, once and on a new connection, only if a reused one died before a single byte came back."""
        attempt.set(first := Attempt())
        started = time.monotonic()
        try:
            return await self._pool(request.url.scheme, reuse=True).handle_async_request(request)
        except (httpcore2.NetworkError, httpcore2.RemoteProtocolError):
            if first.fresh_connection or first.answer_began or time.monotonic() - started > _STALE_WITHIN_S:
                raise
        return await self._pool(request.url.scheme, reuse=False).handle_async_request(request)

    def _pool(self, scheme: bytes, *, reuse: bool) -> httpcore2.AsyncConnectionPool:
        if (scheme, reuse) not in self._pools:
            self._pools[scheme, reuse] = httpcore2.AsyncConnectionPool(
                ssl_context=httpx.create_ssl_context() if scheme == b"https" else None,
                max_connections=None,
                max_keepalive_connections=64 if reuse else 0,
                keepalive_expiry=_IDLE_S,
                network_backend=Sockets(),
            )
        return self._pools[scheme, reuse]

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: httpcore2.Response) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._response.stream:  # type: ignore[union-attr]
                yield chunk
        except _FAILURES as error:
            raise _translated(error) from error

    async def aclose(self) -> None:
        await self._response.aclose()


@functools.cache
def _origin(endpoint: Endpoint) -> httpx.URL:
    return httpx.URL(f"{endpoint.scheme}://{endpoint.authority}")


def _translated(error: Exception) -> httpx.TransportError:
    """The httpx error, with a cause in plain words. h11's messages quote the wire, which may hold a key."""
    if isinstance(error, httpcore2.ConnectError):
        return httpx.ConnectError(_cause(error))
    if isinstance(error, httpcore2.LocalProtocolError):
        return httpx.LocalProtocolError("the request cannot be written as HTTP/1.1")
    if isinstance(error, httpcore2.RemoteProtocolError):
        closed = re.search("disconnected|closed", str(error))
        return httpx.RemoteProtocolError("it closed the connection" if closed else "its reply is not valid HTTP")
    return httpx.ReadError(_cause(error))


def _cause(error: BaseException) -> str:
    below = error.args[0] if error.args else None
    if isinstance(below, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({below.verify_message})"
    if isinstance(below, ssl.SSLError):
        return f"TLS failed ({below.reason})"
    if isinstance(below, socket.gaierror):
        return "the host name is not known"
    if isinstance(below, TimeoutError):
        return "the connection timed out"
    if isinstance(below, OSError):
        # For a name with several addresses, asyncio joins the errors into one text and drops the number.
        code = below.errno or (errno.ECONNREFUSED if f"Errno {errno.ECONNREFUSED}]" in str(below) else None)
        return os.strerror(code).lower() if code else reason(below)
    return "the connection broke"


def explain(endpoint: Endpoint, error: httpx.TransportError) -> str:
    if isinstance(error, httpx.ConnectError):
        advice = "Set SSL_CERT_FILE to its CA." if "certificate" in str(error) else "Is the server running?"
        return f"cannot reach {endpoint.root}: {error}. {advice}"
    return f"{endpoint.root} did not finish its reply: {error}."
