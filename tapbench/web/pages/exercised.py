"""Which stages the recent traffic has put to the test. A stage that nothing has exercised cannot be called healthy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tapbench.diagnose.stages import CONNECTION, LAYERS, STAGES, Stage
from tapbench.output.text import counted, one_line
from tapbench.store import overview
from tapbench.store.database import Db
from tapbench.store.overview import Figures

_NAMED_CLIENTS = 2
_REQUESTS_READ = 5


@dataclass(frozen=True, slots=True)
class Coverage:
    is_exercised: bool
    note: str
    """Why nothing has exercised the stage, or else which clients have not. Empty when all have."""


def coverage(db: Db, by_client: Mapping[str, Sequence[Figures]]) -> dict[Stage, Coverage]:
    """Judge each stage by the traffic that came through the proxy. A run opens no fault, so it clears no stage."""
    reasons = {client: _untested(db, rows) for client, rows in by_client.items()}
    return {stage: _coverage(stage, reasons) for stage in STAGES}


def _untested(db: Db, rows: Sequence[Figures]) -> dict[Stage, str]:
    """Say of one client why it has not exercised each stage, in words that follow its name."""
    answered = [row for row in rows if row.latency_ms is not None]
    if not answered:
        return dict.fromkeys(STAGES, "got no whole reply")
    with_calls = {row.id for row in answered if row.tool_calls_count}
    reasons = {}
    no_call = "got no parsed call"
    if not any(row.tools_count for row in answered):
        no_call = "got no reply to a request with tools" if any(row.tools_count for row in rows) else "sent no tools"
        reasons[LAYERS[1]] = no_call
    if not with_calls:
        reasons |= {LAYERS[2]: no_call, LAYERS[3]: no_call}
    after_calls = [row for row in rows if row.previous_id in with_calls]
    if not overview.has_tool_result(db, [row.id for row in (*after_calls[-_REQUESTS_READ:], *rows[-_REQUESTS_READ:])]):
        reasons[LAYERS[4]] = "has sent no result back" if with_calls else no_call
    return reasons


def _coverage(stage: Stage, reasons: Mapping[str, Mapping[Stage, str]]) -> Coverage:
    if not reasons:
        return Coverage(False, f"no agent has {'asked for a reply' if stage == CONNECTION else 'sent a request'}")
    missing = {client: own[stage] for client, own in reasons.items() if stage in own}
    if len(reasons) == 1:
        return Coverage(not missing, "".join(f"this client {reason}" for reason in missing.values()))
    notes = [f"{one_line(client, 24)} {reason}" for client, reason in list(missing.items())[:_NAMED_CLIENTS]]
    if len(missing) > _NAMED_CLIENTS:
        notes.append(f"untested for {counted(len(missing) - _NAMED_CLIENTS, 'more client')}")
    return Coverage(len(missing) < len(reasons), "; ".join(notes))
