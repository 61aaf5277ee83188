"""Shows what a replay would send, and what would not fit each target's context. Nothing is generated or stored.

A size is an estimate, unless it is near enough to the limit to matter and a llama-server can count it.
"""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from replay import captures
from replay.captures import Capture, Unsendable
from replay.edits import outgoing
from replay.plan import Work
from tapbench.config import Target
from tapbench.diagnose.tokens import estimate_request
from tapbench.output.document import Block, Heading, Table
from tapbench.output.text import UNKNOWN, counted, number, one_line, size
from tapbench.record.probes import Address
from tapbench.runs.sender import key_headers
from tapbench.runs.wording import first_rows
from tapbench.servers.asking import NoAnswer
from tapbench.servers.base import Running
from tapbench.servers.identifying import find_server
from tapbench.servers.proving import examine_prompt
from tapbench.store.database import Db
from tapbench.store.runs import Contender
from tapbench.transport import Transport
from tapbench.wire.dialects import DIALECTS
from tapbench.wire.exchange import header
from tapbench.wire.model import Request
from tapbench.wire.parse import parse_request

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
                requests = [
                    await _planned(db, work, exchange_id, contender, server) for exchange_id in work.exchange_ids
                ]
                url = "not started" if contender.target.start else contender.target.endpoint.root
                found.append(ContenderPlan(contender.name, url, tuple(requests)))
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
        self._address = None if target.start else Address(transport, target.endpoint, key_headers(target))
        self._known: dict[str | None, Running | None] = {}

    async def context(self, request: Request) -> int | None:
        if request.model not in self._known:
            self._known[request.model] = None
            if self._address:
                with contextlib.suppress(NoAnswer):
                    self._known[request.model] = await find_server(self._address, request.model)
        running = self._known[request.model]
        return request.requested_context or (running.snapshot.context if running else None)

    async def count(self, request: Request) -> int | None:
        running = self._known[request.model]
        if not (running and running.server.counts_tokens) or any(each.attachments for each in request.messages):
            return None
        try:
            examined = await examine_prompt(running, request, None)
        except NoAnswer:
            self._known[request.model] = replace(running, ready=False)
            return None
        return examined.rendering.tokens if examined and examined.rendering.exact else None


async def _planned(db: Db, work: Work, exchange_id: int, contender: Contender, server: _ContextProbe) -> PlannedRequest:
    try:
        capture = captures.load(db, exchange_id, include_refused=work.include_refused)
        sent = outgoing(capture, contender)
    except Unsendable as reason:
        return PlannedRequest(exchange_id, skip_reason=str(reason))
    spec, encoding = DIALECTS[sent.dialect], header(sent.headers, "content-encoding")
    request = parse_request(sent.dialect, sent.body, encoding)
    tokens, context = _estimate(capture, request), await server.context(request)
    near = context and context / _MAX_ERROR_FACTOR < tokens < context * _MAX_ERROR_FACTOR
    exact = await server.count(request) if near else None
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
