"""Asks a server about prompts, once for each shape of request and each state of the server.

A template treats requests of one shape alike, so what was proved of one is carried over to the next. The server is
asked again when the reply's count does not fit that, or when the context may have run out.
"""

import asyncio
import dataclasses
import hashlib
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from tapbench.diagnose.observation import system_text
from tapbench.diagnose.prompt_parts import PromptPart, parts_of
from tapbench.diagnose.proof import Proof
from tapbench.diagnose.tokens import ceiling_of_text, floor_of_text
from tapbench.servers.asking import NoAnswer
from tapbench.servers.base import Running
from tapbench.servers.proving import Examined, cost_of_tools, examine_prompt
from tapbench.store.snapshots import Probed
from tapbench.wire.model import Reply, Request
from tapbench.wire.switches import PROMPT_SETTINGS

_T = TypeVar("_T")

RETRY_AFTER_S = 60
_CACHE_SIZE = 1024
_LONGEST_RENDERED = 2**22
_TOKENS_AROUND_PART = 32
_MOST_IMAGE_TOKENS = 2**14


@dataclass(frozen=True, slots=True)
class _Lesson:
    """What one shape's proof says of the next request, and the size of the latest request that it was applied to."""

    proof: Proof
    dropped_sorts: frozenset[str]
    parts: Counter[int]
    sizes: Mapping[int, tuple[int, int]]
    """The least and the most tokens of each part that arrived, by its hash."""
    counted: int | None
    most: int
    """The most tokens that the whole prompt can have."""


class PromptProbes:
    """The questions to the server at one address, and their answers so far."""

    def __init__(self) -> None:
        self._answers: dict[Hashable, Any] = {}
        self._lessons: dict[Hashable, _Lesson] = {}
        self._retry_at: dict[Hashable, float] = {}
        self._unlike: dict[Hashable, bool] = {}
        """The shapes whose last rendering did not have the reply's count."""

    async def probe(self, running: Running, request: Request, reply: Reply | None, timeout_s: float = 10) -> Probed:
        """Return what a server makes of a request that it has just answered. What it does not say in time is None."""
        state = (running.model, running.snapshot, running.state)
        probed = Probed(running.snapshot, training_context=running.training_context)
        if self._is_resting(state) or sum(len(each.text) for each in request.messages) > _LONGEST_RENDERED:
            return probed
        try:
            async with asyncio.timeout(timeout_s):
                shape = None
                if reply and reply.finished and reply.error is None:
                    parts = parts_of(request)
                    shape = (state, _shape_of(request, parts))
                    probed = await self._with_proof(probed, running, request, parts, reply.usage.prompt_tokens, shape)
                if running.server.counts_tokens and running.ready and not self._unlike.get(shape):
                    probed = await self._with_counts(probed, running, request, state)
                if reply and _is_short_of_context(reply, running.snapshot.context):
                    trained = await self._once((state, "trained"), running.trained_context)
                    probed = dataclasses.replace(probed, training_context=trained)
        except (NoAnswer, TimeoutError):
            if timeout_s > 1:
                remember(self._retry_at, state, time.monotonic() + RETRY_AFTER_S)
        return probed

    async def _with_proof(
        self,
        probed: Probed,
        running: Running,
        request: Request,
        parts: Sequence[PromptPart],
        counted: int | None,
        shape: Hashable,
    ) -> Probed:
        known = self._lessons.pop(shape, None)
        if known and (carried := _carry_over(known, running, request, parts, counted)):
            remember(self._lessons, shape, carried)
            return dataclasses.replace(probed, proof=carried.proof)
        if self._is_resting(shape) or not running.ready:
            return probed
        examined = await examine_prompt(running, request, counted)
        remember(self._unlike, shape, bool(examined and examined.proof is None))
        if examined is None or examined.proof is None:
            remember(self._retry_at, shape, time.monotonic() + RETRY_AFTER_S)
            return probed
        if lesson := _lesson_from(examined, running, request, parts, counted):
            remember(self._lessons, shape, lesson)
        return dataclasses.replace(probed, proof=examined.proof, prompt=examined.rendering.text)

    async def _with_counts(self, probed: Probed, running: Running, request: Request, state: Hashable) -> Probed:
        if request.tools:
            # An answer about a template that the server does not name is good only for as long as the proof agrees.
            lost = tuple(key for key in probed.proof.dropped if key.startswith("tool")) if probed.proof else None
            key = (state, request.dialect, _digest(request.tools), None if running.snapshot.template_hash else lost)
            if cost := await self._once(key, lambda: cost_of_tools(running, request)):
                same = cost.same_prompt if running.snapshot.template_hash or probed.proof else None
                probed = dataclasses.replace(
                    probed,
                    same_prompt_without_tools=same,
                    tokens_with_tools=cost.tokens_with,
                    tokens_without_tools=cost.tokens_without,
                )
        if system := system_text(request):
            tokens = await self._once((state, _digest(system)), lambda: running.count_text(system))
            probed = dataclasses.replace(probed, system_tokens=tokens)
        return probed

    async def _once(self, key: Hashable, ask: Callable[[], Awaitable[_T | None]]) -> _T | None:
        answer: _T | None = self._answers.get(key)
        if answer is None and not self._is_resting(key):
            if (answer := await ask()) is None:
                remember(self._retry_at, key, time.monotonic() + RETRY_AFTER_S)
            else:
                remember(self._answers, key, answer)
        return answer

    def _is_resting(self, key: Hashable) -> bool:
        return time.monotonic() < self._retry_at.get(key, 0)


def remember(memory: dict[Hashable, _T], key: Hashable, value: _T) -> None:
    memory[key] = value
    if len(memory) > _CACHE_SIZE:
        del memory[next(iter(memory))]


def _shape_of(request: Request, parts: Sequence[PromptPart]) -> Hashable:
    sorts = frozenset(part.sort for part in parts)
    ends = tuple(message.role for message in (*request.messages[:1], *request.messages[-1:]))
    settings = [request.settings.get(name) for name in PROMPT_SETTINGS]
    return request.dialect, sorts, ends, request.tool_choice, _digest((request.tools, settings))


def _lesson_from(
    examined: Examined, running: Running, request: Request, parts: Sequence[PromptPart], counted: int | None
) -> _Lesson | None:
    """Generalise a proof. Return None if it is particular to its request, or could outlive a fix unnoticed."""
    rendering, proof = examined
    assert proof
    dropped = set(proof.dropped)
    lost = [part for part in parts if part.key in dropped]
    sorts = {part.sort for part in lost} - {part.sort for part in parts if part.key not in dropped}
    faults = [part for part in lost if part.kind != "assistant" and not part.sort.startswith("reasoning old")]
    if proof.cut or proof.needed_tokens or proof.images_as_text or (faults and not running.snapshot.template_hash):
        return None
    if any(part.kind != "tool" and part.sort not in sorts for part in faults):
        return None
    hashes, sizes = _sized(request, [part for part in parts if part.sort not in sorts], {})
    most = counted or rendering.tokens or ceiling_of_text(rendering.text or "")
    if running.server.truncates and most >= (running.snapshot.context or 0) - 1:
        return None
    return _Lesson(proof, frozenset(sorts), hashes, sizes, counted, most)


def _carry_over(
    known: _Lesson, running: Running, request: Request, parts: Sequence[PromptPart], counted: int | None
) -> _Lesson | None:
    """Apply a lesson to a request of its shape. Return None if the figures give cause to ask again."""
    hashes, sizes = _sized(request, [part for part in parts if part.sort not in known.dropped_sorts], known.sizes)
    added = [sizes[each] for each in (hashes - known.parts).elements()]
    removed = [known.sizes[each] for each in (known.parts - hashes).elements()]
    least_change = sum(least for least, _ in added) - sum(most for _, most in removed)
    most_change = sum(most for _, most in added) - sum(least for least, _ in removed)
    if counted and known.counted and not least_change <= counted - known.counted <= most_change:
        return None
    context = running.snapshot.context
    if known.most + most_change > (context or 0) and (running.server.truncates or (context and not counted)):
        return None
    tools = {key for key in known.proof.dropped if key.startswith("tool")}
    dropped = tuple(part.key for part in parts if part.sort in known.dropped_sorts or part.key in tools)
    proof = dataclasses.replace(known.proof, dropped=dropped, least_tokens=None, carried=True)
    return _Lesson(proof, known.dropped_sorts, hashes, sizes, counted, counted or known.most + most_change)


def _sized(
    request: Request, parts: Sequence[PromptPart], known: Mapping[int, tuple[int, int]]
) -> tuple[Counter[int], dict[int, tuple[int, int]]]:
    hashes: Counter[int] = Counter()
    sizes = {}
    for part in parts:
        if part.kind in ("tool", "arguments"):
            continue
        whole = (
            part.text + request.messages[part.position].calls[part.number].arguments
            if part.kind == "call"
            else part.text
        )
        hashes[key := hash((part.sort, whole))] += 1
        if key in known:
            sizes[key] = known[key]
        elif part.kind == "image":
            sizes[key] = (0, _MOST_IMAGE_TOKENS)
        else:
            sizes[key] = (
                floor_of_text(part.text.rpartition("</think>")[2]) * 2 // 3,
                ceiling_of_text(whole) + _TOKENS_AROUND_PART,
            )
    return hashes, sizes


def _is_short_of_context(reply: Reply, context: int | None) -> bool:
    """Check whether the context ran out or was over half full. Only then can a larger one matter."""
    if reply.error:
        return "context" in reply.error.message.lower()
    used = (reply.usage.prompt_tokens or 0) + (reply.usage.completion_tokens or 0)
    return context is not None and used > context / 2


def _digest(value: object) -> bytes:
    return hashlib.sha256(repr(value).encode()).digest()
