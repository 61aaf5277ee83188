"""Reads a request's body, and answers with an error of the proxy's own."""

import orjson
from starlette.types import Receive, Send

from tapbench.output.text import size
from tapbench.record.journal import Entry
from tapbench.transport import Headers
from tapbench.wire.model import PROXY_ERROR, Outcome

DEFAULT_MAX_BODY = 128 * 2**20
NO_WEBSOCKET = "a WebSocket cannot be recorded, so it is not passed on. Send the request over HTTP."
"""The reason that goes with a 426. On that status Codex uses HTTP at once, and on any other it tries again."""


class TooLarge(Exception):
    def __init__(self, limit: int) -> None:
        super().__init__(f"the request's body is over the limit of {size(limit)}. Raise it with --max-body.")


async def read_body(headers: Headers, receive: Receive, limit: int) -> tuple[bytes, bool]:
    """Return the body and whether it is complete. Raise TooLarge as soon as it is known to exceed the limit."""
    if any(name == b"content-length" and int(value) > limit for name, value in headers):
        raise TooLarge(limit)
    parts, length = [], 0
    while (message := await receive())["type"] == "http.request":
        parts.append(message["body"])
        if (length := length + len(parts[-1])) > limit:
            raise TooLarge(limit)
        if not message.get("more_body"):
            return b"".join(parts), True
    return b"".join(parts), False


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
    entry.reply(status, headers)
    entry.chunk(body)
    entry.end(outcome, message)
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
