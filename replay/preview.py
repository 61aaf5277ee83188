"""Shows what a replay would send, and what would not fit each target's context. Nothing is generated or stored.

A size is an estimate, unless it is near enough to the limit to matter and a llama-server can count it.
"""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from replay import captures
from replay.captures import Capture, Unsendable
from replay.edits import outgoing
from replay.plan import Work
from tapbench.config import Target
from tapbench.diagnose.tokens import estimate_request
from tapbench.output.document import Block, Heading, Table
from tapbench.output.text import UNKNOWN, counted, number, one_line, size
from tapbench.record import probes
from tapbench.runs.sender import key_headers
from tapbench.runs.wording import first_rows
from tapbench.store.database import Db
from tapbench.store.runs import Contender
from tapbench.transport import Transport
from tapbench.wire.dialects import DIALECTS
from tapbench.wire.exchange import header
from tapbench.wire.model import Request
from tapbench.wire.parse import parse_request
from tapbench.wire.shapes import as_count, as_objects

_CONTEXT_KEYS = ("max_model_len", "context_length")  # vLLM's and OpenRouter's, in /v1/models
_MAX_ERROR_FACTOR = 2
_LISTED = 20


@dataclass(frozen=True, slots=True)
class PlannedRequest:
    source_exchange_id: int
    skip_reason: str | None = None
    path: str | None = None
    model: str | None = None
    messages_count: int | None = None
    tools_count: int | None = None
    request_bytes: int | None = None
    prompt_tokens: int | None = None
    estimated: bool | None = None
    context: int | None = None
    fits: bool | None = None


@dataclass(frozen=True, slots=True)
class ContenderPlan:
    name: str
    url: str
    requests: tuple[PlannedRequest, ...]


@dataclass(frozen=True, slots=True)
class Preview:
    follow: bool
    """Then each request is only the opening of its conversation."""
    repeats: int
    contenders: tuple[ContenderPlan, ...]


def build(db: Db, work: Work, contenders: Sequence[Contender]) -> Preview:
    async def plans() -> list[ContenderPlan]:
        found = []
        async with Transport() as transport:
            for contender in contenders:
                server = _ContextProbe(transport, contender.target)
                requests = [await _planned(db, exchange_id, contender, server) for exchange_id in work.exchange_ids]
                found.append(ContenderPlan(contender.name, contender.target.endpoint.root, tuple(requests)))
        return found

    return Preview(work.follow, work.repeats, tuple(asyncio.run(plans())))


def blocks(preview: Preview) -> list[Block]:
    note = "Nothing was sent. A size with ~ is an estimate, and the reply needs room as well."
    if preview.follow:
        note += " Only each conversation's first request is shown; the later ones are longer."
    return [*(block for plan in preview.contenders for block in _blocks(plan, preview.repeats)), note]


class _ContextProbe:
    """Asks a target, once for each model, how large its context is, and has it count a prompt's tokens."""

    def __init__(self, transport: Transport, target: Target) -> None:
        self._address = probes.Address(transport, target.endpoint, key_headers(target))
        self._known: dict[str | None, probes.Llama | int | None] = {}

    async def context(self, model: str | None) -> int | None:
        if model not in self._known:
            self._known[model] = None
            with contextlib.suppress(probes.Silent):
                found = await probes.find(self._address, model)
                self._known[model] = found if isinstance(found, probes.Llama) else await self._listed_context(model)
        known = self._known[model]
        return known.snapshot.context if isinstance(known, probes.Llama) else known

    async def count(self, model: str | None, chat_request: bytes) -> int | None:
        if not isinstance(llama := self._known[model], probes.Llama):
            return None
        try:
            prompt = await llama.render(chat_request)
            return await llama.count(prompt) if prompt else None
        except probes.Silent:
            self._known[model] = llama.snapshot.context
            return None

    async def _listed_context(self, model: str | None) -> int | None:
        listed = as_objects((await self._address.ask("/v1/models"))[1].get("data"))
        entries = listed if len(listed) == 1 else [entry for entry in listed if entry.get("id") == model]
        return next(filter(None, (as_count(entry.get(key)) for entry in entries for key in _CONTEXT_KEYS)), None)


async def _planned(db: Db, exchange_id: int, contender: Contender, server: _ContextProbe) -> PlannedRequest:
    try:
        capture = captures.load(db, exchange_id)
        sent = outgoing(capture, contender)
    except Unsendable as reason:
        return PlannedRequest(exchange_id, skip_reason=str(reason))
    spec, encoding = DIALECTS[sent.dialect], header(sent.headers, "content-encoding")
    request = parse_request(sent.dialect, sent.body, encoding)
    tokens, context = _estimate(capture, request), await server.context(request.model)
    near = context and context / _MAX_ERROR_FACTOR < tokens < context * _MAX_ERROR_FACTOR
    can_be_counted = spec.to_chat is None and not encoding  # the server renders only plain chat completions
    exact = await server.count(request.model, sent.body) if near and can_be_counted else None
    return PlannedRequest(
        exchange_id,
        path=spec.path,
        model=request.model,
        messages_count=len(request.messages),
        tools_count=len(request.tools),
        request_bytes=len(sent.body),
        prompt_tokens=exact or tokens,
        estimated=not exact,
        context=context,
        fits=(exact or tokens) < context if context else None,
    )


def _estimate(capture: Capture, request: Request) -> int:
    """Scale the original's token count by the edits. Ignore one so low that the prompt must have been cut."""
    before, after = estimate_request(capture.request), estimate_request(request)
    recorded = (capture.reference.usage.prompt_tokens if capture.reference else None) or 0
    return round(recorded * after / before if 0 < before < recorded * _MAX_ERROR_FACTOR else after)


def _blocks(plan: ContenderPlan, repeats: int) -> Iterator[Block]:
    sent = [each for each in plan.requests if not each.skip_reason]
    too_long = sum(each.fits is False for each in sent)
    tokens = repeats * sum(each.prompt_tokens or 0 for each in sent)
    times = f", {repeats} times each" if repeats > 1 else ""
    lines = [f"Would send {counted(len(sent), 'request')}{times}: about {counted(tokens, 'prompt token')}."]
    if contexts := sorted({each.context for each in sent if each.context}):
        lines.append(f"{number(too_long)} will not fit the context of {' or '.join(map(number, contexts))} tokens.")
    if unknown := sum(each.fits is None for each in sent):
        lines.append(f"For {number(unknown)} the server did not report its context size, so they may not fit.")
    if skipped := len(plan.requests) - len(sent):
        lines.append(f"{number(skipped)} would be skipped.")
    listed = sorted(plan.requests, key=lambda each: not each.skip_reason and each.fits is not False)
    columns = ["exchange", "path", "model", "messages", "tools", "size", "tokens", "note"]
    yield Heading(f"{plan.name} ({plan.url})")
    yield "\n".join(lines)
    yield from first_rows(Table(columns, list(map(_row, listed))), _LISTED)


def _row(each: PlannedRequest) -> list[str]:
    note = "will not fit" if each.fits is False else ""
    return [
        f"#{each.source_exchange_id}",
        each.path or UNKNOWN,
        one_line(each.model or UNKNOWN, 40),
        number(each.messages_count),
        number(each.tools_count),
        size(each.request_bytes) if each.request_bytes else UNKNOWN,
        ("~" if each.estimated else "") + number(each.prompt_tokens),
        f"skipped: {one_line(each.skip_reason, 120)}" if each.skip_reason else note,
    ]
