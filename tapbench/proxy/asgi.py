"""Reads a request's body, and answers with an error of the proxy's own."""

import math

import orjson
from starlette.types import Message, Receive, Send

from tapbench.output.text import size
from tapbench.record.journal import Entry
from tapbench.transport import Headers
from tapbench.wire.model import PROXY_ERROR, Outcome
from tapbench.wire.parse import is_generation

DEFAULT_MAX_BODY = 128 * 2**20
"""The limit on a generation's request where --max-body is not given. It is low enough for each to be kept exactly."""
NO_WEBSOCKET = "a WebSocket cannot be recorded, so it is not passed on. Send the request over HTTP."
"""The reason that goes with a 426. On that status Codex uses HTTP at once, and on any other it tries again."""


class TooLarge(Exception):
    def __init__(self, limit: int) -> None:
        super().__init__(f"the request's body is over the limit of {size(limit)}. Raise it with --max-body.")


class RequestBody:
    """Reads a request's body from the client. Reading raises TooLarge as soon as it is known to exceed the limit."""

    __slots__ = ("_left", "_limit", "_receive", "declared", "held", "size", "whole")

    def __init__(self, method: str, path: str, headers: Headers, receive: Receive, max_body: int | None) -> None:
        """With no `max_body`, only a generation has a limit."""
        self._receive = receive
        self._limit = max_body or (DEFAULT_MAX_BODY if is_generation(method, path) else math.inf)
        self._left = False
        self.declared = int(dict(headers).get(b"content-length", 0))
        self.held = b""
        self.size = 0
        self.whole = False

    async def hold(self, most: int) -> bool:
        """Read the body into `held`, until it ends or the client leaves. Stop and return False if it is over `most`."""
        if self.declared > self._limit:
            raise TooLarge(int(self._limit))
        if self.declared > most:
            return False
        parts = []
        while not (self.whole or self._left) and self.size <= most:
            parts.append(self._take(await self._receive()))
        self.held = b"".join(parts)
        return self.size <= most or self._left

    async def next_piece(self) -> bytes | None:
        """Return what is held, and then each piece as it comes. Return None at the end, or if the client left."""
        if self.held:
            piece, self.held = self.held, b""
            return piece
        return None if self.whole or self._left else self._take(await self._receive())

    def _take(self, message: Message) -> bytes:
        piece: bytes = message.get("body", b"")
        self.size += len(piece)
        if self.size > self._limit:
            raise TooLarge(int(self._limit))
        self._left = message["type"] != "http.request"
        self.whole = not (self._left or message.get("more_body"))
        return piece


def wants_websocket(method: str, headers: Headers) -> bool:
    """Check whether a request opens a WebSocket. Any other upgrade, such as h2c, is an offer that may be ignored."""
    return method == "GET" and any(name == b"upgrade" and b"websocket" in value.lower() for name, value in headers)


async def refuse(send: Send, entry: Entry, status: int, outcome: Outcome, message: str) -> None:
    """Answer with an error in the shape that OpenAI clients show to their users."""
    code = "upgrade_required" if status == 426 else outcome.replace("-", "_")
    body = orjson.dumps(
        {"error": {"message": f"tapbench: {message}", "type": PROXY_ERROR, "param": None, "code": code}}
    )
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    if status == 426:  # RFC 9110 has it name the protocol to use
        headers += [(b"upgrade", b"HTTP/1.1"), (b"connection", b"upgrade")]
    if status == 503:  # closing frees a descriptor for a client that waits
        headers += [(b"retry-after", b"1"), (b"connection", b"close")]
    entry.reply(status, headers)
    entry.chunk(body)
    entry.end(outcome, message)
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
