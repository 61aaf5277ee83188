"""What each tool cost: its calls, the time until their results came back, and the size of those."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tapbench.diagnose.tokens import CHARS_PER_TOKEN
from tapbench.store.timings import SizedCall, TimedRequest


@dataclass(frozen=True, slots=True)
class CallCost:
    name: str
    ms: float | None
    is_shared: bool
    """The reply made several calls, which share its gap equally."""
    result_tokens: int | None
    read_by: TimedRequest | None


@dataclass(frozen=True, slots=True)
class ToolUse:
    name: str
    calls: int
    ms: float | None
    """From the reply to the next request, so with the framework's time, a sub-agent's, and any approval."""
    ms_estimated: bool
    result_tokens: int | None
    """Always estimated, from the size of the text."""


def next_requests(requests: Sequence[TimedRequest]) -> dict[int, TimedRequest]:
    """Map each exchange to the first request that continued it."""
    return {request.previous_id: request for request in reversed(requests) if request.previous_id is not None}


def call_costs(requests: Sequence[TimedRequest], calls: Mapping[int, Sequence[SizedCall]]) -> list[CallCost]:
    following, costs = next_requests(requests), []
    for request in requests:
        made, after = calls.get(request.id, ()), following.get(request.id)
        for call in made:
            ms = max(0, after.start_ms - request.end_ms) / len(made) if after else None
            tokens = None if call.result_bytes is None else round(call.result_bytes / CHARS_PER_TOKEN)
            costs.append(CallCost(call.name, ms, len({each.name for each in made}) > 1, tokens, after))
    return costs


def by_tool(costs: Iterable[CallCost]) -> list[ToolUse]:
    """Add up the calls of each tool, the slowest tool first."""
    grouped: dict[str, list[CallCost]] = defaultdict(list)
    for cost in costs:
        grouped[cost.name].append(cost)
    tools = []
    for name, calls in grouped.items():
        times = [call.ms for call in calls if call.ms is not None]
        sizes = [call.result_tokens for call in calls if call.result_tokens is not None]
        ms, is_shared = round(sum(times), 1) if times else None, any(call.is_shared for call in calls)
        tools.append(ToolUse(name, len(calls), ms, is_shared, sum(sizes) if sizes else None))
    return sorted(tools, key=lambda tool: (-(tool.ms or 0), tool.name))
