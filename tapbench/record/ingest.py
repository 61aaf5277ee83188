"""Parses one exchange, finds its conversation, runs the rules and stores it. Its bytes are kept whatever fails."""

import contextlib
import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass

from tapbench.assess import diagnoses_of, findings_of, with_agent
from tapbench.diagnose.judge import Diagnosis, miss_of, with_miss
from tapbench.diagnose.observation import Observation
from tapbench.errors import TapbenchError
from tapbench.output.text import one_line
from tapbench.record import judging, locks, placing, redact
from tapbench.record.arrival import Arrival
from tapbench.record.conversations import usable
from tapbench.record.looking_back import with_lookback
from tapbench.record.placing import Place
from tapbench.store import bodies, cache_misses, conversations, exchanges, fault_states, findings, runs, snapshots
from tapbench.store.database import Db, is_storage_error, path_of, writing
from tapbench.store.snapshots import Probed
from tapbench.wire import jsontext
from tapbench.wire.exchange import Received, Sent
from tapbench.wire.model import Reply, Request


@dataclass(frozen=True, slots=True)
class Parsed:
    """An exchange, parsed as far as possible. `received` is None while it is running."""

    sent: Sent
    request: Request | None = None
    received: Received | None = None
    reply: Reply | None = None
    problem: str | None = None
    probed: Probed | None = None


def parse_sent(sent: Sent) -> Parsed:
    try:
        return Parsed(sent, sent.parse())
    except ValueError as error:
        return Parsed(sent, problem=jsontext.clean(f"request: {error}"))
    except Exception as error:  # noqa: BLE001  one bad exchange must not stop the next
        return Parsed(sent, problem=_crash_message(error))


def parse_received(began: Parsed, received: Received) -> Parsed:
    try:
        reply = received.parse(began.sent.dialect)
    except Exception as error:  # noqa: BLE001
        return dataclasses.replace(began, received=received, problem=_crash_message(error))
    if reply and reply.finished and received.outcome == "client-left":
        # Many clients hang up on the stream's last event, without waiting for the end of the HTTP body.
        received = dataclasses.replace(received, outcome="complete", latency_ms=received.chunk_ms[-1], error=None)
    problem = began.problem or (f"reply: {reply.unreadable}" if reply and reply.unreadable else None)
    return Parsed(began.sent, began.request, received, reply, problem, began.probed)


def load(db: Db, exchange_id: int) -> Parsed:
    """Load a stored exchange and parse it again, with the probe results from when it was recorded."""
    sent, received = bodies.load_sent(db, exchange_id), bodies.load_received(db, exchange_id)
    began = dataclasses.replace(parse_sent(sent), probed=snapshots.of_exchange(db, exchange_id))
    return began if received.outcome == "running" else parse_received(began, received)


def store(db: Db, parsed: Parsed, place: Place | None = None) -> int:
    """Add the exchange, or what is new of it, and return its id. Storing it again changes nothing.

    Every exchange enters the database here, so this is where keys are masked, whatever its source has done already.
    """
    received = parsed.received and redact.received(parsed.received)
    parsed = dataclasses.replace(parsed, sent=redact.sent(parsed.sent), received=received)
    try:
        with writing(db):
            return _store(db, parsed, place)
    except Exception as error:
        if is_storage_error(error):
            raise
        with writing(db):
            return _store(db, Parsed(parsed.sent, received=parsed.received, problem=_crash_message(error)), place)


def _store(db: Db, parsed: Parsed, place: Place | None) -> int:
    exchange_id, outcome = exchanges.find(db, parsed.sent.uid) or (_add(db, parsed, place), "running")
    if parsed.received is not None and outcome == "running":
        exchanges.finish(db, exchange_id, parsed.received, parsed.reply, parsed.problem)
        conversations.set_reply_usable(db, exchange_id, usable(parsed.received, parsed.reply))
        if parsed.probed:
            snapshots.save(db, exchange_id, parsed.probed)
        diagnose(db, exchange_id, parsed)
    return exchange_id


def diagnose(db: Db, exchange_id: int, parsed: Parsed) -> bool:
    """Run the rules on an exchange. Return False if it is not a call to a model, or its reply crashed the parser."""
    if (seen := _observe(db, exchange_id, parsed)) is None:
        return False
    if parsed.reply:
        exchanges.set_server(db, exchange_id, seen.server_name, seen.reply)
    exchanges.set_waits(db, exchange_id)

    def note_failure(code: str, error: Exception) -> None:  # the other rules still run
        exchanges.set_parse_error(db, exchange_id, _crash_message(error, f"the rule {code}"))

    seen = with_miss(seen, note_failure)
    found = findings_of(seen, note_failure)
    findings.save(db, exchange_id, found)
    fault_states.note_exchange(db, exchange_id, parsed.sent, seen, [finding.code for finding in found])
    cache_misses.save(db, exchange_id, miss_of(seen))
    return True


def stored_diagnoses(db: Db, exchange_id: int) -> list[Diagnosis]:
    """Judge a stored exchange again, and write nothing. This is how a stored finding's remedies are had."""
    seen = _observe(db, exchange_id, load(db, exchange_id))
    return diagnoses_of(seen) if seen else []


def _observe(db: Db, exchange_id: int, parsed: Parsed) -> Observation | None:
    """Describe an exchange with its conversation, or return None if it cannot be judged."""
    sent, received = parsed.sent, parsed.received
    if not (sent.dialect and received and (parsed.reply or received.status is None)):
        return None
    seen = judging.observation(sent.upstream_url, parsed.request, received, parsed.reply, parsed.probed)
    earlier, prefix = findings.history_of(db, exchange_id, seen.request)
    kind, compaction = conversations.role_of(db, exchange_id)
    seen = dataclasses.replace(
        seen,
        path=sent.path,
        request_bytes=len(sent.body),
        earlier=earlier,
        previous_prefix=prefix,
        kind=kind,
        compaction=compaction,
    )
    seen = with_lookback(db, exchange_id, seen)
    return with_agent(seen, sent.client, {pair[0]: pair[1] for pair in sent.headers})


def diagnose_again(db: Db, exchange_ids: Iterable[int]) -> None:
    """Run the rules on stored exchanges whose place has changed. One that is damaged keeps its findings."""
    for exchange_id in exchange_ids:
        with contextlib.suppress(TapbenchError):
            diagnose(db, exchange_id, load(db, exchange_id))


def _add(db: Db, parsed: Parsed, place: Place | None) -> int:
    sent = parsed.sent
    if place is None and sent.trial_id is None and sent.origin == "proxy" and (trial_id := _find_agent_trial(db, sent)):
        sent = dataclasses.replace(sent, trial_id=trial_id)
    exchange_id = exchanges.add(db, sent, parsed.request, parsed.problem)
    if sent.dialect:
        arrival = Arrival(db, exchange_id, sent, parsed.request)
        if moved := placing.place_imported(arrival, place) if place else placing.place(arrival):
            diagnose_again(db, moved)
            fault_states.recount(db)
    return exchange_id


def _find_agent_trial(db: Db, sent: Sent) -> int | None:
    """Find the trial of an agent's model call by the client's label. Ignore a trial whose runner was killed."""
    found = runs.trial_under_label(db, sent.client, sent.started_at)
    if found is None:
        return None
    trial_id, run_id, ended = found
    return trial_id if ended or locks.is_held(path_of(db), locks.of_run(run_id)) else None


def _crash_message(error: Exception, what: str = "this exchange") -> str:
    return jsontext.clean(f"tapbench failed on {what}: {type(error).__name__}: {one_line(str(error), 200)}")
