"""Gathers what a bug report says: from an ablation that showed the finding again, or else from the recording."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from replay.ablate import report as ablation
from replay.ablate.minimise import Ending
from replay.ablate.settings import AblationSettings
from replay.repro.flags import listening_command, without_keys
from tapbench.describe.curl import KEY_HEADERS, curl_for
from tapbench.diagnose.judge import RULES
from tapbench.diagnose.observation import Finding
from tapbench.diagnose.stages import stage_of
from tapbench.output.text import one_line
from tapbench.runs.stats import Rate
from tapbench.runs.wording import format_answer
from tapbench.servers.base import Snapshot
from tapbench.store import bodies, exchanges, findings, runs, snapshots
from tapbench.store.database import Db
from tapbench.store.exchanges import Exchange
from tapbench.store.selection import Selection
from tapbench.transfer import scrub
from tapbench.wire.dialects import FEATURE_HEADERS
from tapbench.wire.encoding import decode_chunks
from tapbench.wire.exchange import Received, Sent, header

_HEADERS_SHOWN = frozenset({"content-type", *FEATURE_HEADERS, *KEY_HEADERS})
_LONGEST_REPLY = 4000


@dataclass(frozen=True, slots=True)
class Confirmation:
    """What sending the request again showed."""

    run_id: int
    ending: Ending
    confirmed: bool
    """Fresh samples, which had no say in choosing the request, showed the finding."""
    whole: Rate | None
    fresh: Rate | None
    parts: Mapping[str, int]
    kept: Mapping[str, int]
    exact: bool
    """False if scrubbing changed what was sent, which only the name of a target's model can cause."""


@dataclass(frozen=True, slots=True)
class BugReport:
    """Its fields are those of `tapbench repro --json`."""

    exchange_id: int
    code: str
    scrubbed: bool
    expected: str
    evidence: str
    status: int | None
    reply: str
    curl: str
    confirmation: Confirmation | None
    why_whole: str | None
    """Why the request is the whole recorded one, and unconfirmed."""
    times_recorded: int
    server: Snapshot
    model: str | None
    command: list[str] | None
    client: str
    user_agent: str | None


def from_recording(db: Db, exchange: Exchange, finding: Finding, why_whole: str, *, scrubbed: bool) -> BugReport:
    """Report the whole request, with the reply and the server as they were recorded."""
    report = _recorded(db, exchange, finding, scrubbed)
    return _finished(dataclasses.replace(report, why_whole=why_whole))


def from_run(db: Db, exchange: Exchange, finding: Finding, run_id: int, *, scrubbed: bool) -> BugReport:
    """Report the smallest request that gave the finding in an ablation, or the whole one if none did."""
    found = ablation.build(db, run_id)
    if found.example_exchange_id is None or found.ending == "not-reproduced":
        return from_recording(db, exchange, finding, _why_none(found, scrubbed), scrubbed=scrubbed)
    example = exchanges.get(db, found.example_exchange_id)
    sent, [contender] = bodies.load_sent(db, example.id), runs.contenders(db, run_id)
    server = runs.typed(runs.get(db, run_id).settings, AblationSettings).server or Snapshot(server=example.server)
    if start := contender.target.start:
        command = [word.replace("{port}", example.upstream_url.rpartition(":")[2]) for word in start]
    else:
        command = (server.server and listening_command(example.upstream_url, server.server)) or []
    kept: dict[str, int] = {kind: sum(part.kind == kind for part in found.kept) for kind in found.parts}
    parts: dict[str, int] = {kind: found.parts[kind] for kind in found.parts}
    exact = not scrubbed or scrub.sent(sent).body == sent.body
    report = dataclasses.replace(
        _recorded(db, exchange, finding, scrubbed),
        evidence=next(t.result.reason for t in runs.trials(db, run_id) if t.id == example.trial_id) or "",
        status=example.status,
        reply=_reply(bodies.load_received(db, example.id), example, scrubbed),
        curl=_curl(sent, scrubbed),
        confirmation=Confirmation(run_id, found.ending, found.confirmed, found.whole, found.fresh, parts, kept, exact),
        server=server,
        model=example.served_model or example.model,
        command=without_keys(command) or None,
    )
    return _finished(report)


def _recorded(db: Db, exchange: Exchange, finding: Finding, scrubbed: bool) -> BugReport:
    sent, probed = bodies.load_sent(db, exchange.id), snapshots.of_exchange(db, exchange.id)
    causes = findings.by_cause(db, Selection(clients=(exchange.client,), origins=(exchange.origin,)))
    same = (finding.code, finding.cause, exchange.upstream)
    return BugReport(
        exchange.id,
        finding.code,
        scrubbed,
        _expected(finding),
        finding.evidence,
        exchange.status,
        _reply(bodies.load_received(db, exchange.id), exchange, scrubbed),
        _curl(sent, scrubbed),
        confirmation=None,
        why_whole=None,
        times_recorded=sum(cause.count for cause in causes if (cause.code, cause.cause, cause.upstream) == same),
        server=probed.snapshot if probed else Snapshot(server=exchange.server),
        model=exchange.served_model or exchange.model,
        command=None,
        client=exchange.client,
        user_agent=header(sent.headers, "user-agent"),
    )


def _expected(finding: Finding) -> str:
    rule = RULES.get(finding.code)
    return rule.expected if rule and rule.expected else f"{stage_of(finding).meaning.capitalize()}."


def _why_none(found: ablation.AblationReport, scrubbed: bool) -> str:
    if found.ending == "target-failed":
        return f"the server is gone or does not take it ({one_line(found.last_error or 'no answer', 300)})"
    if found.ending != "not-reproduced" or not found.whole:
        return "the search was stopped before the finding came again"
    count = f"{found.whole.successes:.0f} of {found.whole.trials} times"
    masks = " (--no-scrub shows whether the masks are the cause)" if scrubbed else ""
    return f"it was sent again, and the finding came {count}, too seldom to confirm{masks}"


def _finished(report: BugReport) -> BugReport:
    """Scrub all but the request and the reply, which were scrubbed before they were quoted and cut."""
    if not report.scrubbed:
        return report
    rest = scrub.value(msgspec.to_builtins(dataclasses.replace(report, curl="", reply="")))
    return dataclasses.replace(msgspec.convert(rest, BugReport), curl=report.curl, reply=report.reply)


def _curl(sent: Sent, scrubbed: bool) -> str:
    """Write the request uncompressed, so that it can be read, and without the headers that identify its sender."""
    body = b"".join(decode_chunks([sent.body], header(sent.headers, "content-encoding")).chunks)
    sent = dataclasses.replace(sent, body=body, headers=[pair for pair in sent.headers if pair[0] in _HEADERS_SHOWN])
    if scrubbed:
        texts = scrub.value({name: getattr(sent, name) for name in ("upstream_url", "path", "query", "headers")})
        sent = dataclasses.replace(scrub.sent(sent), **texts)
    return curl_for(sent)


def _reply(received: Received, exchange: Exchange, scrubbed: bool) -> str:
    """Return a reply's body or, for a stream, what its pieces add up to."""
    received = scrub.received(received) if scrubbed else received
    reply = received.parse(exchange.dialect)
    if reply and exchange.stream and not reply.error and not reply.unreadable:
        reasoning = reply.reasoning and f"reasoning: {reply.reasoning}"
        text = "\n".join(filter(None, (reasoning, format_answer(reply), f"finish reason: {exchange.finish_reason}")))
    else:
        chunks = decode_chunks(received.chunks, header(received.headers, "content-encoding")).chunks
        text = b"".join(chunks).decode(errors="replace")
    return text if len(text) <= _LONGEST_REPLY else f"{text[:_LONGEST_REPLY]}…"
