"""Sends tapbench's own requests, through the same journal as proxied ones, with bounded retries."""

import asyncio
import contextlib
import email.utils
import math
import re
import time
from dataclasses import dataclass

import httpx

from tapbench.config import Target
from tapbench.record.journal import Journal, Source
from tapbench.record.key_echoes import masked_reply
from tapbench.transport import Transport, explain
from tapbench.wire import limits
from tapbench.wire.dialects import DIALECTS
from tapbench.wire.exchange import HeaderPairs, Received, header
from tapbench.wire.model import Dialect, Outcome, Reply

_RETRY_PAUSES_S = (0.5, 1, 2)
_BUSY_STATUSES = (429, 503, 529)  # 529 is Anthropic's "overloaded"
_MAX_RETRY_AFTER_S = 120
_LEAST_SILENCE_S = 120
_SLOWEST_READING_BYTES_PER_S = 40  # about 10 tokens a second
_UNSTREAMED_WRITING_S = 180


@dataclass(frozen=True, slots=True)
class Answer:
    """What came back on the last try of a request."""

    received: Received
    reply: Reply | None
    timed_out: bool = False
    silent_s: float | None = None
    """If it timed out with nothing coming, for how long nothing had come."""

    @property
    def failure(self) -> str | None:
        """Return the error text, or None if the model answered. An error inside an HTTP 200 counts too."""
        status, reply = self.received.status, self.reply
        if reply is None or status is None:
            return self.received.error or "no reply"
        if status // 100 != 2:
            plain = f"HTTP {status}"  # which is also the message of an empty body
            return f"{plain}: {reply.error.message}" if reply.error and reply.error.message != plain else plain
        if reply.error or reply.stop == "error":
            return reply.error.message if reply.error else reply.content or "the reply's finish reason is an error"
        if not reply.finished:
            return self.received.error or reply.unreadable or "the reply ended early"
        return None if reply.content or reply.reasoning or reply.calls or reply.stop else reply.unreadable

    @property
    def busy(self) -> bool:
        return self.received.status in _BUSY_STATUSES


class Sender:
    def __init__(self, journal: Journal, transport: Transport, timeout_s: float | None) -> None:
        self._journal = journal
        self._transport = transport
        self._timeout_s = timeout_s
        self.tries = 0
        self.max_tries = math.inf
        """No request is retried once `tries` has reached this."""

    async def send(
        self, target: Target, source: Source, dialect: Dialect, body: bytes, headers: HeaderPairs = ()
    ) -> Answer:
        """Send a request, and record each try. An agent that dropped it gets no retry, since it may have acted."""
        for pause in _RETRY_PAUSES_S:
            answer = await self._try(target, source, dialect, body, headers)
            dropped = answer.received.status is None and answer.received.outcome == "upstream-cut"
            if not (answer.busy or answer.received.outcome == "unreachable" or (dropped and not target.client)):
                return answer
            asked = _retry_after_s(answer.received.headers)
            if self.tries >= self.max_tries or (asked is not None and asked > _MAX_RETRY_AFTER_S):
                return answer
            await asyncio.sleep(pause if asked is None else asked)
        return await self._try(target, source, dialect, body, headers)

    async def _try(self, target: Target, source: Source, dialect: Dialect, body: bytes, extra: HeaderPairs) -> Answer:
        headers = _headers(target, dialect, body, extra)
        if key := target.api_key():
            self._journal.keys.add(key)
        entry = self._journal.begin(source, "POST", DIALECTS[dialect].path, "", headers, body)
        status: int | None = None
        reply_headers: HeaderPairs = ()
        chunks, chunk_ms, size = list[bytes](), list[float](), 0
        self.tries += 1
        outcome: Outcome = "interrupted"
        error, timed_out, silent_s = None, False, None
        silence_s = None if self._timeout_s else silence_limit_s(body)
        try:
            async with asyncio.timeout(self._timeout_s or silence_s) as limit:
                path = target.endpoint.path_for(DIALECTS[dialect].path)
                response = await self._transport.send(target.endpoint, "POST", path, headers, body)
                async with contextlib.aclosing(response):
                    status, reply_headers = response.status_code, response.headers.multi_items()
                    entry.reply(status, response.headers.raw)
                    async for chunk in response.aiter_raw():
                        entry.chunk(chunk)
                        chunks.append(chunk)
                        chunk_ms.append(entry.elapsed_ms())
                        if silence_s:
                            limit.reschedule(asyncio.get_running_loop().time() + silence_s)
                        limits.check_size(size := size + len(chunk))
                        limits.check(len(chunks), limits.KEPT_CHUNKS, "pieces")
            outcome = "complete"
        except TimeoutError:
            outcome, timed_out, silent_s = "client-left", True, silence_s or (None if chunks else self._timeout_s)
            error = (
                f"nothing came for {silence_s:.0f} s; --timeout allows longer"
                if silence_s
                else f"no whole reply within {self._timeout_s:g} s"
            )
        except limits.PastLimit as failure:
            outcome, error = "client-left", f"the reply was not read to its end: {failure}"
        except httpx.TransportError as failure:
            outcome = "unreachable" if isinstance(failure, httpx.ConnectError) else "upstream-cut"
            error = explain(target.endpoint, failure)
        finally:
            entry.end(outcome, error)
        received = Received(outcome, status, reply_headers, chunks, chunk_ms, entry.elapsed_ms(), error)
        received = masked_reply(received, key)
        return Answer(received, received.parse(dialect), timed_out, silent_s)


def silence_limit_s(body: bytes) -> float:
    """Return how long a server may send nothing: enough for a slow machine to load the model and read this request."""
    streams = re.search(rb'"stream"\s*:\s*true', body)
    return _LEAST_SILENCE_S + len(body) / _SLOWEST_READING_BYTES_PER_S + (0 if streams else _UNSTREAMED_WRITING_S)


def key_headers(target: Target) -> list[tuple[bytes, bytes]]:
    key = target.api_key()
    return [(b"authorization", f"Bearer {key}".encode())] if key else []


def _headers(target: Target, dialect: Dialect, body: bytes, extra: HeaderPairs) -> list[tuple[bytes, bytes]]:
    headers = {"content-type": "application/json", "user-agent": "tapbench"}
    headers |= DIALECTS[dialect].required_headers(target.api_key())
    headers |= {pair[0]: pair[1] for pair in extra} | {"content-length": str(len(body))}
    return [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers.items()] + key_headers(target)


def _retry_after_s(headers: HeaderPairs) -> float | None:
    """Read retry-after-ms, which is the more exact, or else Retry-After: a number of seconds or an HTTP date."""
    with contextlib.suppress(ValueError):
        if (ms := float(header(headers, "retry-after-ms") or "")) >= 0:
            return ms / 1000
    value = header(headers, "retry-after") or ""
    with contextlib.suppress(ValueError, OverflowError):
        date = email.utils.parsedate_tz(value)
        return max(0.0, email.utils.mktime_tz(date) - time.time() if date else float(value))
    return None
