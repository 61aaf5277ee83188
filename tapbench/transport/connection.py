"""One connection to a server, which carries one request and its reply at a time."""

import asyncio
import contextlib
import errno
import os
import re
import socket
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from typing import cast

import httpx

from tapbench.files import reason
from tapbench.transport import request_bytes
from tapbench.transport.reply_parser import InvalidReply, ReplyParser

_CONNECT_TIMEOUT_S = 30
_READ_AHEAD = 256 * 1024
_EXPECTS_CONTINUE = re.compile(rb"\r\nexpect: *100-continue", re.IGNORECASE)
_CONTINUE_WITHIN_S = 1  # some servers never send a 100; this is how long curl waits for one


class Connection(asyncio.Protocol):
    """Unlike asyncio's StreamReader, it returns all data from before a reset, and only then raises."""

    _transport: asyncio.Transport
    reply: ReplyParser

    def __init__(self) -> None:
        self.used = False
        self.answered = False
        """A byte has come since the request was sent."""
        self._loop = asyncio.get_running_loop()
        self.reply = ReplyParser(head_only=False)
        self._unread = 0
        self._failure: BaseException | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._writable = asyncio.Event()
        self._writable.set()
        self._upload: asyncio.Task[None] | None = None
        self._continued: asyncio.Event | None = None
        self._spare_socket: socket.socket | None = None
        self.shortcut: Callable[[bytes], bool] | None = None
        """It is offered the body that comes while `read` waits. What it takes, by returning True, is not read."""

    @property
    def reusable(self) -> bool:
        """Whether it is new or its last exchange ended cleanly on both sides, and nothing has come since."""
        sent = self._upload is None or self._upload.done()
        clean = self.reply.complete and self.reply.keeps_alive and sent if self.used else not self.answered
        return clean and self._failure is None

    async def request(self, head: bytes, body: bytes | AsyncIterator[bytes], length: int | None) -> None:
        """Send a request whose body has this length, or goes in chunks, and wait for the reply's head."""
        self.reply, self._upload = ReplyParser(head_only=head.startswith(b"HEAD ")), None
        self.used, self.answered = True, False
        if not isinstance(body, bytes):
            self._write([head])
            self._continued = asyncio.Event() if _EXPECTS_CONTINUE.search(head) else None
            if not self._transport.get_extra_info("sslcontext") and not self._transport.is_closing():
                with contextlib.suppress(OSError):
                    self._spare_socket = self._transport.get_extra_info("socket").dup()
            self._upload = asyncio.create_task(self._send_pieces(body, length))
        elif length is None:
            self._write([head, *request_bytes.as_chunk(body), request_bytes.LAST_CHUNK])
        elif length == len(body):
            self._write([head, body])
        else:
            raise request_bytes.unwritable()
        while self.reply.status is None:
            await self._more()

    async def read(self) -> bytes:
        """Return the body that has come, and wait if none has. Return nothing once it has ended."""
        reply = self.reply
        while not (reply.body or reply.complete):
            await self._more()
        data = b"".join(reply.body)
        reply.body.clear()
        self._mark_read()
        return data

    def close(self) -> None:
        if self._upload:
            self._upload.cancel()
        self._transport.abort()

    async def _send_pieces(self, pieces: AsyncIterator[bytes], length: int | None) -> None:
        """Send a body as fast as the server takes it. This runs beside the reply, which may begin before it ends."""
        sent = 0
        try:
            if self._continued:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._continued.wait(), _CONTINUE_WITHIN_S)
            async for piece in pieces:
                sent += len(piece)
                if length is not None and sent > length:
                    break
                self._write(request_bytes.as_chunk(piece) if length is None else [piece])
                await self._writable.wait()
            if length is None:
                self._write([request_bytes.LAST_CHUNK])
            elif sent != length:
                raise request_bytes.unwritable()
        except Exception as error:  # noqa: BLE001  the caller that waits for the reply gets it
            self._fail(error)
        finally:
            if isinstance(pieces, AsyncGenerator):
                await pieces.aclose()

    def _write(self, pieces: list[bytes]) -> None:
        if not self._transport.is_closing():
            self._transport.writelines(pieces)

    def _more(self) -> asyncio.Future[None]:
        if self._failure:
            raise self._failure
        self._mark_read()
        self._waiter = self._loop.create_future()
        return self._waiter

    def _mark_read(self) -> None:
        if self._unread > _READ_AHEAD and not self._transport.is_closing():
            self._transport.resume_reading()
        self._unread = 0

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        self.close()
        self._wake()

    def _read_what_is_left(self, spare: socket.socket) -> None:
        """Read the reply of a server that refused a body and hung up. A failed write makes asyncio drop it unread."""
        with contextlib.suppress(OSError):
            spare.setblocking(False)
            while self._failure is None and (data := spare.recv(_READ_AHEAD)):
                self.data_received(data)

    # asyncio calls the methods below.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.answered = True
        try:
            self.reply.feed(data)
        except InvalidReply:
            self._fail(httpx.RemoteProtocolError("its reply is not valid HTTP"))
            return
        body, is_awaited = self.reply.body, self._waiter is not None and not self._waiter.done()
        if self.shortcut and is_awaited and body and not self.reply.complete and self.shortcut(b"".join(body)):
            body.clear()
            return
        self._unread += len(data)
        if self._unread > _READ_AHEAD and not self._transport.is_closing():
            self._transport.pause_reading()
        if self._continued and self.reply.continued:
            self._continued.set()
        self._wake()

    def eof_received(self) -> None:
        self.connection_lost(None)

    def connection_lost(self, exc: Exception | None) -> None:
        if spare := self._spare_socket:
            self._spare_socket = None
            if exc:
                self._read_what_is_left(spare)
            spare.close()
        if exc is None and self._failure is None and self.reply.ends_at_close:
            self.reply.complete = True
        self._fail(httpx.ReadError(_cause(exc)) if exc else httpx.RemoteProtocolError("it closed the connection"))

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()


async def connect(host: str, port: int, tls: ssl.SSLContext | None) -> Connection:
    try:
        async with asyncio.timeout(_CONNECT_TIMEOUT_S):
            _, connection = await asyncio.get_running_loop().create_connection(Connection, host, port, ssl=tls)
    except OSError as error:
        raise httpx.ConnectError(_cause(error)) from error
    return connection


def _cause(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message})"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({error.reason})"
    if isinstance(error, socket.gaierror):
        return "the host name is not known"
    if isinstance(error, TimeoutError):
        return "the connection timed out"
    if isinstance(error, OSError):
        # For a name with several addresses, asyncio joins the errors into one text and drops the number.
        code = error.errno or (errno.ECONNREFUSED if f"Errno {errno.ECONNREFUSED}]" in str(error) else None)
        return os.strerror(code).lower() if code else reason(error)
    return "the connection broke"
