"""/-/exchange/ID: where it broke, where its context went, what changed since the previous request, and its bytes."""

from collections.abc import Sequence
from dataclasses import dataclass

from datasette import Response

from tapbench.describe.budget import stored_budget
from tapbench.describe.curl import curl_for
from tapbench.describe.findings import is_told_by, miss_title
from tapbench.describe.request_changes import RequestChanges, request_changes
from tapbench.describe.turns import ShownMessage, attach_results, reply_of
from tapbench.diagnose.observation import SEVERITIES, Finding
from tapbench.diagnose.stages import CONNECTION, LAYERS, Stage, stage_of
from tapbench.doctor.rendered import prompt_report
from tapbench.errors import TapbenchError
from tapbench.output.text import counted
from tapbench.record import ingest
from tapbench.record.running_reply import received_so_far
from tapbench.store import bodies, cache_misses, exchanges, findings, snapshots, transcript
from tapbench.store.database import Db
from tapbench.store.exchanges import Exchange
from tapbench.web.targets import offered
from tapbench.web.visit import Visit
from tapbench.wire.exchange import Received, Sent, header
from tapbench.wire.model import Message, Request
from tapbench.wire.parse import start_of

_PREVIEW_BYTES = 16_384
_MAX_MESSAGES = 600


@dataclass(frozen=True, slots=True)
class StageSummary:
    stage: Stage
    state: str
    """A severity, `clean`, or `unseen` where the exchange does not show this stage at work."""
    codes: list[str]
    seen: str


def page(visit: Visit) -> Response:
    db = visit.db
    exchange = exchanges.get(db, visit.id)
    sent, received = bodies.load_sent(db, exchange.id), bodies.load_received(db, exchange.id)
    request, reply = ingest.parse_sent(sent).request, reply_of(exchange)
    found = findings.of_exchange(db, exchange.id, visit.site.config.mute)
    probed = snapshots.of_exchange(db, exchange.id)
    miss = cache_misses.of_exchange(db, exchange.id)
    messages = request.messages if request else ()
    visit.mark_revealed([exchange.trial_id])
    return visit.page(
        "exchange.html",
        e=exchange,
        request=request,
        reply=reply and ShownMessage(reply),
        entries=attach_results([ShownMessage(message) for message in messages[-_MAX_MESSAGES:]]),
        findings=found,
        miss_title=miss and miss_title(miss),
        miss=None if miss and is_told_by(miss, found) else miss,
        stages=_stages(exchange, messages, found) if exchange.dialect else [],
        budget=request and stored_budget(sent, request, received, probed),
        server=probed and probed.snapshot,
        # Only a server that has rendered before is asked, so that opening a page reaches no other address.
        rendered=request and probed and probed.proof and prompt_report(db, exchange.id, visit.site.config.targets),
        changes=_changes(db, exchange, request),
        next_id=transcript.next_id(db, exchange.conversation_id, exchange.id),
        sides={"request": sent, "response": received},
        preview=_preview,
        score=transcript.score_of(db, exchange.id, visit.rater),
        rater=visit.rater,
        targets=list(offered(visit).values()),
    )


def running_reply(visit: Visit) -> Response:
    """Return a running exchange's reply so far, as a part of its page. Once it has ended, return no content."""
    exchange = exchanges.get(visit.db, visit.id)
    if exchange.outcome != "running":
        return Response("", 204)
    visit.mark_revealed([exchange.trial_id])
    received = received_so_far(visit.site.database, *transcript.place_in_journal(visit.db, exchange.id))
    return visit.page("_running_reply.html", reply=received.parse(exchange.dialect))


def raw(visit: Visit) -> Response:
    """Return a body's bytes or a curl command. The recorded Content-Type is not used: it could make a page of them."""
    side = visit.path["side"]
    visit.mark_revealed([exchanges.get(visit.db, visit.id).trial_id])
    if side == "curl":
        return Response.text(curl_for(bodies.load_sent(visit.db, visit.id)))
    stored = bodies.load_sent(visit.db, visit.id) if side == "request" else bodies.load_received(visit.db, visit.id)
    if stored.not_kept and stored.not_kept.sha256:
        return Response.text(f"The {side}'s bytes are not recorded: {stored.not_kept}.", status=404)
    if header(stored.headers, "content-encoding"):
        name = f'attachment; filename="exchange-{visit.id}-{side}.bin"'
        return Response(stored.body, headers={"content-disposition": name}, content_type="application/octet-stream")
    return Response(stored.body, content_type="text/plain; charset=utf-8")


def _preview(stored: Sent | Received) -> str:
    if encoding := header(stored.headers, "content-encoding"):
        return f"(compressed with {encoding})"
    start = stored.body if isinstance(stored, Sent) else b"".join(start_of(stored.chunks, _PREVIEW_BYTES))
    return start[:_PREVIEW_BYTES].decode(errors="backslashreplace") + "…" * (stored.size > _PREVIEW_BYTES)


def _stages(exchange: Exchange, messages: Sequence[Message], found: Sequence[Finding]) -> list[StageSummary]:
    calls, results = exchange.tool_calls_count, sum(message.role == "tool" for message in messages)
    no_reply = "no reply yet" if exchange.outcome == "running" else "no reply"
    replied = calls is not None and not any(stage_of(finding) == CONNECTION for finding in found)
    no_output = no_reply if calls is None else "no whole reply"
    seen = {
        CONNECTION: (exchange.outcome == "complete", f"status {exchange.status}" if exchange.status else no_reply),
        LAYERS[1]: (exchange.tools_count, f"{counted(exchange.tools_count or 0, 'tool')} sent"),
        LAYERS[2]: (replied and calls, ("it called a tool" if calls else "it made no call") if replied else no_output),
        LAYERS[3]: (replied and calls, f"{counted(calls or 0, 'call')} parsed" if replied else no_output),
        LAYERS[4]: (results, f"{counted(results, 'result')} sent"),
    }
    summaries = []
    for stage, (at_work, words) in seen.items():
        own = [finding for finding in found if stage_of(finding) == stage]
        worst = next((severity for severity in SEVERITIES if any(f.severity == severity for f in own)), None)
        state = worst or ("clean" if at_work and exchange.outcome != "running" else "unseen")
        summaries.append(StageSummary(stage, state, sorted({finding.code for finding in own}), words))
    return summaries


def _changes(db: Db, exchange: Exchange, now: Request | None) -> RequestChanges | None:
    if exchange.previous_id is None or now is None:
        return None
    try:
        before = ingest.parse_sent(bodies.load_sent(db, exchange.previous_id)).request
    except TapbenchError:  # it was deleted, or is damaged
        return None
    return request_changes(before, now) if before else None
