"""Shares out the wall time, so that each moment counts once however many requests were running."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tapbench.profile.parts import LABELS, NOT_SPLIT, Part, Stretch
from tapbench.store.timings import TimedRequest

# A moment goes to the lowest rank that is under way. The model's work for the agent has rank 0.
_RANKS: dict[Part, int] = {"waiting": 1, "side-calls": 2, "tools": 3, "filtered-out": 4, "person": 5}


@dataclass(frozen=True, slots=True)
class PartTime:
    part: Part
    label: str
    ms: float
    share: float
    estimated: bool
    overlapped_ms: float
    """Time that it also took, but that is counted for something else which ran at the same moment."""


def gaps_between(requests: Sequence[TimedRequest]) -> Iterator[Stretch]:
    """Yield the stretches in which a session had no request running, and those between sessions."""
    selected = {request.id for request in requests}
    busy_until: dict[int | None, float] = {}
    last_turn: dict[int | None, TimedRequest] = {}
    any_busy_until = requests[0].start_ms if requests else 0
    for request in requests:
        session = request.session_id
        since = min(busy_until.get(session, any_busy_until), any_busy_until)
        if request.start_ms > since:
            part: Part
            if request.previous_id is not None and request.previous_id not in selected:
                part = "filtered-out"
            elif request.origin != "proxy":
                part = "tools"
            else:
                is_person = session not in busy_until or _person_came_next(last_turn.get(session), request)
                part = "person" if is_person else "tools"
            yield Stretch(part, since, request.start_ms, request.id)
        busy_until[session] = max(busy_until.get(session, request.end_ms), request.end_ms)
        any_busy_until = max(any_busy_until, request.end_ms)
        if request.kind == "main" or request.compaction == "summary":
            last_turn[session] = request


def _person_came_next(turn: TimedRequest | None, following: TimedRequest) -> bool:
    """Say whether the agent had stopped: it gave an answer with no call, or it failed and did not just try again."""
    if turn is None or turn.compaction == "summary":
        return False
    if turn.failed:
        return following.messages_count > turn.messages_count
    return not turn.tool_calls_count


def counted_ms(stretches: Sequence[Stretch]) -> list[float]:
    """Return how much of each stretch counts. Stretches of one rank that run together share the time equally."""
    edges = [(stretch.start_ms, False, at) for at, stretch in enumerate(stretches)]
    edges += [(stretch.end_ms, True, at) for at, stretch in enumerate(stretches)]
    edges.sort()
    running = [0] * (len(_RANKS) + 1)
    earned = [0.0] * len(running)  # by a stretch of each rank, had it run from the start
    counted, now = [0.0] * len(stretches), 0.0
    for moment, is_end, at in edges:
        if moment > now and any(running):
            first = next(rank for rank, count in enumerate(running) if count)
            earned[first] += (moment - now) / running[first]
        now, rank = moment, _RANKS.get(stretches[at].part, 0)
        running[rank] += -1 if is_end else 1
        counted[at] += earned[rank] if is_end else -earned[rank]
    return counted


def part_times(stretches: Sequence[Stretch], counted: Sequence[float]) -> list[PartTime]:
    """Add up the eight parts, and any time that could not be split."""
    totals: dict[Part, float] = defaultdict(float)
    lengths: dict[Part, float] = defaultdict(float)
    for stretch, ms in zip(stretches, counted, strict=True):
        totals[stretch.part] += ms
        lengths[stretch.part] += stretch.ms
    estimated, whole = {stretch.part for stretch in stretches if stretch.estimated}, sum(counted) or 1
    return [
        PartTime(
            part,
            label,
            round(totals[part], 3),
            round(totals[part] / whole, 6),
            part in estimated,
            round(max(0, lengths[part] - totals[part]), 1),
        )
        for part, label in LABELS.items()
        if part not in NOT_SPLIT or totals[part]
    ]
