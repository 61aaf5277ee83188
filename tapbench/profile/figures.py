"""A profile, and how it follows from the recorded times."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tapbench.diagnose.cache_miss import CacheMiss
from tapbench.profile import savings, tool_use, wall
from tapbench.profile.parts import stretches_of
from tapbench.profile.speeds import CacheUse, DraftUse, SpeedAtDepth, cache_use, draft_use, speeds_by_depth
from tapbench.store.timings import SizedCall, TimedRequest
from tapbench.wire.model import Tool


@dataclass(frozen=True, slots=True)
class Activity:
    """All that a profile and a timeline are made from."""

    requests: Sequence[TimedRequest]
    """In the order in which they began."""
    misses: Mapping[int, CacheMiss] = field(default_factory=dict)
    calls: Mapping[int, Sequence[SizedCall]] = field(default_factory=dict)
    tool_lists: Mapping[int, Sequence[Tool]] = field(default_factory=dict)
    lost: Mapping[int, frozenset[str]] = field(default_factory=dict)
    """For a request, the `PromptPart.key` of each part that is known not to have reached the prompt."""


@dataclass(frozen=True, slots=True)
class Profile:
    """Its fields are those of `tapbench profile --json`."""

    session_ids: list[int]
    requests: int
    failed: int
    unchecked: int
    """The requests whose cache misses are not known until `findings --recheck`."""
    wall_ms: float
    """From the start of the first request to the end of the last. The parts add up to it."""
    parts: list[wall.PartTime]
    savings: list[savings.Saving]
    speeds: list[SpeedAtDepth]
    cache: CacheUse | None
    draft: DraftUse | None
    tools: list[tool_use.ToolUse]


def profile_of(activity: Activity) -> Profile:
    requests, misses = activity.requests, activity.misses
    stretches = [stretch for request in requests for stretch in stretches_of(request, misses.get(request.id))]
    stretches += wall.gaps_between(requests)
    counted = wall.counted_ms(stretches)
    pricing, costs = savings.Pricing(stretches, counted), tool_use.call_costs(requests, activity.calls)
    possible = itertools.chain(
        savings.from_misses(misses, pricing),
        savings.from_unused_tools(requests, activity.tool_lists, activity.lost, {cost.name for cost in costs}, pricing),
        savings.from_large_results(costs, pricing),
        savings.from_waits(requests, pricing),
    )
    return Profile(
        session_ids=sorted({request.session_id for request in requests if request.session_id}),
        requests=len(requests),
        failed=sum(request.failed for request in requests),
        unchecked=sum(request.needs_recheck for request in requests),
        wall_ms=round(max(request.end_ms for request in requests) - requests[0].start_ms, 3) if requests else 0,
        parts=wall.part_times(stretches, counted),
        savings=savings.largest(possible),
        speeds=speeds_by_depth(requests),
        cache=cache_use(requests, misses.values()),
        draft=draft_use(requests),
        tools=tool_use.by_tool(costs),
    )
