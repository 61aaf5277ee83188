"""What the model saw of a stored exchange: the prompt rendered then, or the one that its server renders now."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Literal

from tapbench.config import Target
from tapbench.diagnose.excerpts import quote
from tapbench.diagnose.locating import locate
from tapbench.diagnose.prompt_parts import parts_of
from tapbench.diagnose.proof import Proof
from tapbench.doctor.revisit import came_from_file, changes_since, is_refused_page, server_now
from tapbench.errors import TapbenchError
from tapbench.output.document import Block, Heading
from tapbench.output.text import counted, one_line
from tapbench.record import ingest
from tapbench.record.ingest import Parsed
from tapbench.servers import server_named
from tapbench.servers.asking import NoAnswer
from tapbench.servers.base import Running
from tapbench.servers.proving import Examined, examine_prompt
from tapbench.store.database import Db
from tapbench.transport import Transport
from tapbench.wire.from_pages import REFUSED
from tapbench.wire.model import Request


@dataclass(frozen=True, slots=True)
class MissingPart:
    part: str
    why: Literal["dropped", "cut"]
    after_line: int
    """How many of the prompt's lines come before the place where it should be."""
    text: str
    """Its start."""

    @property
    def mark(self) -> str:
        how = "cut to fit" if self.why == "cut" else "left out"
        return f"⟦MISSING, {how}: {self.part}{f' {quote(self.text)}' if self.text else ''}⟧"


@dataclass(frozen=True, slots=True)
class PromptReport:
    exchange_id: int
    prompt: str | None
    missing: tuple[MissingPart, ...]
    server_changed: bool | None
    """None if that is not known."""
    note: str
    """Where the prompt comes from, or why there is none."""

    def stretches(self) -> list[tuple[str, list[MissingPart]]]:
        """Split the prompt where parts are missing. Each stretch of text comes with the parts that should follow it."""
        lines, marks = (self.prompt or "").split("\n"), defaultdict(list)
        for each in self.missing:
            marks[each.after_line].append(each)
        ends = sorted({*marks, len(lines)})
        return [("\n".join(lines[start:end]), marks[end]) for start, end in zip([0, *ends], ends, strict=False)]


def prompt_report(db: Db, exchange_id: int, targets: Mapping[str, Target], *, ask: bool = True) -> PromptReport:
    """Report an exchange's prompt. With `ask`, its server is asked whether it has changed, and to render if need be."""
    parsed = ingest.load(db, exchange_id)
    request, probed = parsed.request, parsed.probed
    if request is None:
        why = parsed.problem or f"{parsed.sent.method} {parsed.sent.path} does not call a model"
        raise TapbenchError(f"exchange {exchange_id} has no prompt: {why}.")
    running, examined = asyncio.run(_ask(db, parsed, targets)) if ask else (None, None)
    changes = changes_since(probed.snapshot, running.snapshot) if probed and running else None
    changed = f"The server has changed since: its {' and '.join(changes)}. " if changes else ""
    if probed and probed.prompt:
        prompt, proof, note = (
            probed.prompt,
            probed.proof,
            f"{changed}This is the prompt as it was rendered at the time.",
        )
    elif examined and examined.rendering.text:
        prompt, proof = examined.rendering.text, examined.proof
        if proof is None and not changes:
            changed = "The server has changed since, or read the request in another way: the token counts differ. "
        doubt = ", and may not be what the model saw" if changed or not probed else ", as it ran at the time"
        note = f"{changed}This is the prompt that the server renders now{doubt}."
    else:
        prompt, proof, note = None, None, changed + _why_none(db, parsed, running, ask)
    missing = _missing(request, prompt, proof) if prompt and proof else ()
    return PromptReport(exchange_id, prompt, missing, None if changes is None else bool(changed), note)


def prompt_page(report: PromptReport) -> list[Block]:
    lines = [
        line for text, marks in report.stretches() for line in (*([text] if text else []), *(m.mark for m in marks))
    ]
    marked = (
        f" It lacks {counted(len(report.missing), 'part')} of the request, marked ⟦MISSING⟧." if report.missing else ""
    )
    return [Heading(f"The prompt of exchange {report.exchange_id}"), report.note + marked, "\n".join(lines)]


async def _ask(db: Db, parsed: Parsed, targets: Mapping[str, Target]) -> tuple[Running | None, Examined | None]:
    assert parsed.request
    async with Transport() as transport:
        running = await server_now(db, parsed, transport, targets)
        if running is None or (parsed.probed and parsed.probed.prompt):
            return running, None
        is_as_then = not (parsed.probed and changes_since(parsed.probed.snapshot, running.snapshot))
        counted_then = parsed.reply.usage.prompt_tokens if parsed.reply and is_as_then else None
        with contextlib.suppress(NoAnswer):
            return running, await examine_prompt(running, parsed.request, counted_then)
        return running, None


def _why_none(db: Db, parsed: Parsed, running: Running | None, asked: bool) -> str:
    if is_refused_page(parsed):
        return f"Its server is not asked to render it: {REFUSED}."
    if not asked or (running is None and came_from_file(db, parsed)):
        return "It was not rendered at the time, and its server was not asked now."
    if running is None:
        return f"It was not rendered at the time, and {parsed.sent.upstream_url or 'its server'} does not answer now."
    if running.server.is_gateway:
        return f"Nothing can be rendered through {running.server.title} without the risk of loading a model."
    title = server_named(running.snapshot.server).title
    if not running.ready:
        return f"It was not rendered at the time, and asking {title} now could load or wake the model."
    if parsed.received and (status := parsed.received.status or 0) >= HTTPStatus.BAD_REQUEST:
        return f"{title} refused the request (HTTP {status}), and does not render it now. Without --prompt you see why."
    return f"There is no route by which {title} renders this request."


def _missing(request: Request, prompt: str, proof: Proof) -> tuple[MissingPart, ...]:
    """Place each missing part after the last one before it that arrived. Tools go after the opening system text."""
    parts = parts_of(request)
    why: dict[str, Literal["dropped", "cut"]] = dict.fromkeys(proof.dropped, "dropped")
    why |= dict.fromkeys(proof.cut, "cut")
    lines = locate(parts, prompt) if why else {}
    parts.sort(key=lambda part: 1 if part.kind == "tool" else 0 if part.sort == "system " else 2)
    missing, after = [], 0
    for part in parts:
        if part.key in why:
            start = "" if part.kind in ("tool", "call", "image") else one_line(part.text, 60)
            missing.append(MissingPart(part.label, why[part.key], after, start))
        elif (line := lines.get(part.key)) is not None:
            after = max(after, line + 1)
    return tuple(missing)
