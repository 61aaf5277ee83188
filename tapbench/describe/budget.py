"""Where an exchange's context goes, from what is stored. Nothing here touches the network."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tapbench.diagnose.budget import Budget, BudgetPart, GroupKind, budget_of
from tapbench.diagnose.observation import ServerFacts
from tapbench.diagnose.server_errors import failure_of
from tapbench.diagnose.tokens import context_of
from tapbench.errors import TapbenchError
from tapbench.output.document import Block, Heading, Table
from tapbench.output.text import counted, number, percent
from tapbench.record import ingest, judging
from tapbench.store import bodies, findings, snapshots
from tapbench.store.database import Db
from tapbench.wire.exchange import Received, Sent
from tapbench.wire.model import Request

_LABELS: dict[GroupKind, str] = {
    "system": "system prompt",
    "tools": "tools",
    "history": "history",
    "results": "tool results",
    "template": "template and the rest",
}


@dataclass(frozen=True, slots=True)
class LiveCounts:
    """Token counts that were asked of the server just now, by doctor/recount.py."""

    facts: ServerFacts
    prompt_tokens: int | None
    count: Callable[[str], int]


@dataclass(frozen=True)
class BudgetReport(Budget):
    exchange_id: int
    client: str
    client_requests: int
    """The requests with tools among the client's latest `findings.TOOL_USE_WINDOW` exchanges."""
    unused_tools: tuple[BudgetPart, ...]
    """Those that are in every one of these requests and were never called, largest first."""
    unused_tokens: int


def stored_budget(
    sent: Sent, request: Request, received: Received, probed: snapshots.Probed | None, counts: LiveCounts | None = None
) -> Budget:
    """Size a stored exchange's prompt. For a refused one, the totals come from the server's error."""
    reply = ingest.parse_received(ingest.Parsed(sent, request), received).reply
    seen = judging.observation(sent.upstream_url, request, received, reply, probed)
    failure = failure_of(seen)
    total = seen.reply.usage.prompt_tokens or (failure.prompt_tokens if failure else None)
    return budget_of(
        request,
        facts=counts.facts if counts else seen.facts,
        prompt_tokens=total or (counts.prompt_tokens if counts else None),
        context=context_of(seen),
        count=counts.count if counts else None,
    )


def budget_report(db: Db, exchange_id: int, counts: LiveCounts | None = None) -> BudgetReport:
    parsed = ingest.parse_sent(bodies.load_sent(db, exchange_id))
    sent, request = parsed.sent, parsed.request
    if request is None:
        why = parsed.problem or f"{sent.method} {sent.path} asks for no generation"
        raise TapbenchError(f"exchange {exchange_id} has no prompt to size: {why}.")
    received, probed = bodies.load_received(db, exchange_id), snapshots.of_exchange(db, exchange_id)
    budget = stored_budget(sent, request, received, probed, counts)
    requests, always_sent, called = findings.tool_use(db, sent.client)
    called |= {call.full_name for message in request.messages for call in message.calls if call.name}
    # A model that cannot see the tools has had no chance to call them.
    idle = set() if budget.tools_dropped else always_sent - called
    tools = (part for group in budget.groups if group.kind == "tools" for part in group.parts)
    unused = sorted((part for part in tools if part.name in idle), key=lambda part: -part.tokens)
    return BudgetReport(
        **vars(budget),
        exchange_id=exchange_id,
        client=sent.client,
        client_requests=requests,
        unused_tools=tuple(unused),
        unused_tokens=sum(part.tokens for part in unused),
    )


def budget_page(report: BudgetReport) -> list[Block]:
    columns = ["part", "tokens", "of prompt", "of context"][: 4 if report.context else 3]
    blocks: list[Block] = [
        Heading(f"Context budget of exchange {report.exchange_id}"),
        Table(columns, [row[: len(columns)] for row in _rows(report)]),
        "\n".join(_remarks(report)),
    ]
    if report.unused_tools:
        saved = _tokens(report.unused_tokens, any(part.estimated for part in report.unused_tools))
        blocks += [
            Heading("Tools that are always sent and never called"),
            f"In its last {counted(report.client_requests, 'request')} with tools, {report.client} has never called: "
            f"{', '.join(part.name for part in report.unused_tools)}.\n"
            f"Dropping them would save {saved} tokens a request, "
            f"{percent(report.unused_tokens / max(1, report.total))} of this prompt.",
        ]
    return blocks


def _tokens(count: int, estimated: bool) -> str:
    return ("~" if estimated else "") + number(count)


def _rows(report: BudgetReport) -> Iterator[list[str]]:
    def row(name: str, tokens: int, estimated: bool) -> list[str]:
        shares = (tokens / whole if whole else None for whole in (report.total, report.context))
        return [name, _tokens(tokens, estimated), *map(percent, shares)]

    for group in report.groups:
        yield row(_LABELS[group.kind], group.tokens, group.estimated)
        if group.kind != "template" and (len(group.parts) > 1 or group.kind != "system"):
            parts = group.parts if group.kind == "system" else sorted(group.parts, key=lambda part: -part.tokens)
            yield from (row(f"- {part.name}", part.tokens, part.estimated) for part in parts)
    yield row("total", report.total, report.total_estimated)


def _remarks(report: BudgetReport) -> Iterator[str]:
    if (free := report.free) is None:
        yield "The context is not known: the server was not probed, and its reply does not say."
    else:
        left = _tokens(abs(free), report.total_estimated)
        room = f"{left} are left for the reply" if free >= 0 else f"the prompt is {left} too long"
        yield f"The context holds {number(report.context)} tokens, so {room}."
    if report.compaction_cannot_help:
        fixed = _tokens(report.fixed, report.fixed_estimated)
        yield f"Compaction cannot help: the system prompt and the tools alone take {fixed} tokens."
    if report.tools_dropped:
        yield "Some or all of the tools never reach this server's prompt. Those take no tokens."
    if report.scaled_down:
        yield "The server counted far less than was sent, as if it cut the prompt. The parts are scaled to its count."
    if report.total_estimated or any(part.estimated for group in report.groups for part in group.parts):
        yield "~ marks an estimate. The other figures are the server's own counts."
