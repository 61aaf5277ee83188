"""Reads a request's body, and answers with an error of the proxy's own."""

import orjson
from starlette.types import Receive, Send

from tapbench.output.text import size
from tapbench.record.journal import Entry
from tapbench.transport import Headers
from tapbench.wire.model import PROXY_ERROR, Outcome

DEFAULT_MAX_BODY = 128 * 2**20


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


async def refuse(send: Send, entry: Entry, status: int, outcome: Outcome, message: str) -> None:
    """Answer with an error in the shape that OpenAI clients show to their users."""
    error = {"message": f"tapbench: {message}", "type": PROXY_ERROR, "param": None, "code": outcome.replace("-", "_")}
    body = orjson.dumps({"error": error})
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    entry.reply(status, headers)
    entry.chunk(body)
    entry.end(outcome, message)
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
