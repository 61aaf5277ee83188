"""Agent-sized traffic, and a client that adds almost nothing to what it times.

A request's last message names a mode, which tells the stand-in upstream how to answer, and a serial number, which makes
the request and its streamed reply unlike any other.
"""

import asyncio
import contextlib
import functools
import itertools
import json
import random
import secrets
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

KEY = "sk-" + secrets.token_hex(32)  # LiteLLM insists on one
FIRST_SERIAL = 10**8  # all have nine digits, so a request's length never changes
_REPLY_LIMIT_S = 120
_serials = itertools.count(FIRST_SERIAL)
_words = random.Random(0)
_VOCABULARY = ["".join(_words.choices("etaoinshrdlu", k=_words.randint(2, 9))) for _ in range(3000)]


class Invalid(Exception):
    """The run does not count."""


def prose(chars: int) -> str:
    return " ".join(_words.choices(_VOCABULARY, k=chars // 4))[:chars]


def _tool(number: int) -> dict[str, Any]:
    properties = {f"p{at}": {"type": "string", "description": prose(60)} for at in range(4)}
    parameters = {"type": "object", "properties": properties}
    function = {"name": f"tool_{number}", "description": prose(600), "parameters": parameters}
    return {"type": "function", "function": function}


TOOLS = [_tool(number) for number in range(20)]
SYSTEM = {"role": "system", "content": prose(26_477)}
_HISTORY = [SYSTEM, *({"role": ("user", "assistant")[turn % 2], "content": prose(1100)} for turn in range(10))]


def whole_reply(message: dict[str, Any]) -> bytes:
    choice = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in message else "stop", "message": message}
    usage = {"prompt_tokens": 15000, "completion_tokens": 200, "total_tokens": 15200}
    envelope = {"id": "c1", "object": "chat.completion", "created": 1, "model": "m"}
    return json.dumps(envelope | {"choices": [choice], "usage": usage}).encode()


_ANSWER = prose(700)
TURN_REPLY = whole_reply({"role": "assistant", "content": _ANSWER})


@dataclass(frozen=True, slots=True)
class Stream:
    tokens: int
    gap_s: float
    words_a_token: int = 1


STREAMS = {
    "first": Stream(1, 0.01),
    "stream": Stream(300, 0.01),
    "held": Stream(50, 0.2),
    "flood": Stream(3000, 0, words_a_token=2000),
}
"""Every mode but "turn", which is answered whole."""


def _event(serial: int, delta: dict[str, str], finish: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    data = {"id": f"c{serial}", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}
    return f"data: {json.dumps(data)}\n\n".encode()


@functools.cache
def _events(mode: str) -> list[bytes]:
    stream = STREAMS[mode]
    texts = (f" {word}" * stream.words_a_token for word in _VOCABULARY[: stream.tokens])
    tokens = [_event(FIRST_SERIAL, {"content": text}) for text in texts]
    return [*tokens, _event(FIRST_SERIAL, {}, "stop") + b"data: [DONE]\n\n"]


def events(mode: str, serial: int) -> Iterator[bytes]:
    """Each token of a streamed reply, and then its end."""
    return (event.replace(b"%d" % FIRST_SERIAL, b"%d" % serial, 1) for event in _events(mode))


@functools.cache
def _request(mode: str) -> Sequence[bytes]:
    """What comes before and after the serial number."""
    question = {"role": "user", "content": f"mode={mode} question {FIRST_SERIAL}"}
    body = json.dumps({"model": "m", "stream": mode != "turn", "tools": TOOLS, "messages": [*_HISTORY, question]})
    head = "POST /v1/chat/completions HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
    text = f"{head}Authorization: Bearer {KEY}\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    return text.encode().rsplit(b"%d" % FIRST_SERIAL, 1)


async def read_message(reader: asyncio.StreamReader) -> tuple[bytes, bytes, float]:
    """An HTTP message's head in lower case, its body, and when the first of that came."""
    return await read_after_head(reader, (await reader.readuntil(b"\r\n\r\n")).lower())


async def read_after_head(reader: asyncio.StreamReader, head: bytes) -> tuple[bytes, bytes, float]:
    if b"transfer-encoding: chunked" not in head:
        length = int(head.split(b"content-length:")[1].split(b"\r\n")[0]) if b"content-length:" in head else 0
        return head, await reader.readexactly(length), time.perf_counter()
    parts, first = [], 0.0
    while size := int(await reader.readline(), 16):
        parts.append((await reader.readexactly(size + 2))[:-2])
        first = first or time.perf_counter()
    await reader.readline()
    return head, b"".join(parts), first


@dataclass(frozen=True, slots=True)
class Answer:
    serial: int
    body: bytes
    sent_at: float
    began_at: float
    ended_at: float

    @property
    def wait_ms(self) -> float:
        """Until the first token of a stream, or the whole of any other reply."""
        return (self.began_at - self.sent_at) * 1000


class Server:
    """A port to send to, and a count of its answers."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.answered = 0

    @contextlib.asynccontextmanager
    async def connection(self) -> AsyncIterator["Connection"]:
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        with contextlib.closing(writer):
            yield Connection(self, reader, writer)

    async def ask(self, mode: str) -> Answer:
        async with self.connection() as connection:
            return await connection.ask(mode)

    async def waits_ms(self, mode: str, count: int, pause_s: float = 0, until: float = float("inf")) -> list[float]:
        """Send requests one after another on one connection, and stop early once `perf_counter` passes `until`."""
        waits: list[float] = []
        async with self.connection() as connection:
            while len(waits) < count and time.perf_counter() < until:
                waits.append((await connection.ask(mode)).wait_ms)
                await asyncio.sleep(pause_s)
        return waits


@dataclass(frozen=True, slots=True)
class Connection:
    server: Server
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def ask(self, mode: str, read_when: asyncio.Event | None = None) -> Answer:
        serial = next(_serials)
        request = (b"%d" % serial).join(_request(mode))
        async with asyncio.timeout(_REPLY_LIMIT_S):
            sent_at = time.perf_counter()
            self.writer.write(request)
            if read_when:
                await read_when.wait()
            try:
                head, body, began_at = await read_message(self.reader)
            except (asyncio.IncompleteReadError, ConnectionError):
                raise Invalid(f"the server on port {self.server.port} hung up; it may have crashed") from None
        if not head.startswith(b"http/1.1 200") or (_ANSWER.encode() if mode == "turn" else b"[DONE]") not in body:
            raise Invalid(f"a bad reply in the mode {mode}: {head[:40]!r} {body[:200]!r}")
        self.server.answered += 1
        return Answer(serial, body, sent_at, began_at, time.perf_counter())


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[int(share * (len(values) - 1))]
