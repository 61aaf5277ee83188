"""The parts into which time is split, and how one request divides into them."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

from tapbench.diagnose.cache_miss import CacheMiss
from tapbench.store.timings import TimedRequest

Part: TypeAlias = Literal[
    "waiting",
    "reading",
    "rereading",
    "thinking",
    "answering",
    "side-calls",
    "tools",
    "person",
    "before-first-token",
    "unsplit",
    "filtered-out",
]

LABELS: dict[Part, str] = {
    "waiting": "waiting (queue, model load)",
    "reading": "reading new prompt",
    "rereading": "reading the prompt again",
    "thinking": "thinking",
    "answering": "answering",
    "side-calls": "side calls",
    "tools": "tools and framework",
    "person": "waiting for the person",
    "before-first-token": "before the first token, not split",
    "unsplit": "at the server, not split",
    "filtered-out": "outside the filter, not split",
}
NOT_SPLIT: tuple[Part, ...] = ("before-first-token", "unsplit", "filtered-out")
_FASTEST_TOKENS_PER_MS = 5
"""A reply that seems to be written faster than this was held back, and sent in one piece."""


class Stretch(NamedTuple):
    """A span of time that went to one part. Between requests, `request_id` is the request that ends it."""

    part: Part
    start_ms: float
    end_ms: float
    request_id: int
    estimated: bool = False

    @property
    def ms(self) -> float:
        return self.end_ms - self.start_ms


_Piece: TypeAlias = tuple[Part, float, bool]


def stretches_of(request: TimedRequest, miss: CacheMiss | None = None) -> list[Stretch]:
    """Divide a request into stretches that follow one another and fill it."""
    pieces: list[_Piece] = (
        [("side-calls", request.latency_ms, False)] if request.is_side_call else list(_pieces(request, miss))
    )
    stretches, at = [], request.start_ms
    for part, ms, estimated in pieces:
        if (end := min(at + ms, request.end_ms)) > at:
            stretches.append(Stretch(part, at, end, request.id, estimated))
            at = end
    if stretches:  # rounding must leave no hole
        stretches[-1] = stretches[-1]._replace(end_ms=request.end_ms)
    return stretches


def writing_ms(request: TimedRequest) -> float | None:
    """Return how long the reply took to write: by the server's clock, or else from its first token on."""
    if request.generation_ms is not None:
        return min(request.generation_ms, request.latency_ms)
    if request.ttft_ms is None:
        return None
    ms = max(0, request.latency_ms - request.ttft_ms)
    return ms if ms * _FASTEST_TOKENS_PER_MS >= (request.completion_tokens or 0) else None


def reading_ms(request: TimedRequest) -> float | None:
    """Return how long the prompt took to read. Without the server's own figure, any wait is included."""
    if request.prompt_ms is not None:
        return min(request.prompt_ms, request.latency_ms)
    writing = writing_ms(request)
    return None if writing is None else request.latency_ms - writing


def _pieces(request: TimedRequest, miss: CacheMiss | None) -> Iterator[_Piece]:
    writing = writing_ms(request)
    before = request.latency_ms - (writing or 0)
    reading = None if request.prompt_ms is None else min(request.prompt_ms, before)
    again = min((miss and miss.lost_ms) or 0, before if reading is None else reading)
    rest = before - (again if reading is None else reading)
    if reading is not None and writing is not None:
        yield "waiting", rest, False
    yield "rereading", again, True  # a share of the reading, by tokens
    if reading is not None:
        yield "reading", reading - again, again > 0
    if writing is None:
        gave_nothing = request.stream and request.failed and request.ttft_ms is None
        yield "before-first-token" if gave_nothing else "unsplit", rest, again > 0 and reading is None
        return
    if reading is None:
        yield "before-first-token", rest, again > 0
    thinking, estimated = _thinking_ms(request, writing)
    yield "thinking", thinking, estimated
    yield "answering", writing - thinking, estimated


def _thinking_ms(request: TimedRequest, writing: float) -> tuple[float, bool]:
    """Return the thinking's share of the writing, and whether it is estimated from the lengths of the texts."""
    if not request.reasoning_chars:
        return 0, False
    if not request.answer_chars:
        return writing, False
    if request.thinking_ms:
        return min(request.thinking_ms, writing), False
    return writing * request.reasoning_chars / (request.reasoning_chars + request.answer_chars), True
