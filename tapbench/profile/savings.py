"""The changes that would save the most time. Each is priced alone, at the speed of the requests that it shortens."""

import bisect
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from tapbench.agents.registry import agent_named
from tapbench.diagnose.cache_miss import CacheMiss
from tapbench.diagnose.prompt_parts import PromptPart
from tapbench.diagnose.tokens import CHARS_PER_TOKEN
from tapbench.output.text import counted, duration, number, one_line
from tapbench.profile.parts import Stretch, reading_ms
from tapbench.profile.tool_use import CallCost
from tapbench.store.timings import TimedRequest
from tapbench.wire.model import Tool

LARGE_RESULT_TOKENS = 1000
_LONG_WAIT_MS = 500
_LEAST_MS = 50
_MOST_SAVINGS = 5
_MOST_NAMES = 5


@dataclass(frozen=True, slots=True)
class Saving:
    kind: Literal["cache-miss", "unused-tools", "large-results", "side-calls", "waiting"]
    ms: float | None
    """Always an estimate. None if the server's speed is not known."""
    tokens: int | None
    """That would not have been read."""
    problem: str
    fix: str
    exchange_id: int
    """The costliest example."""
    inferred: bool = False
    """The cause is not proved, so the fix may save less."""


class Pricing:
    """Turns time inside a request into wall time, which is less where requests ran together."""

    def __init__(self, stretches: Sequence[Stretch], counted_ms: Sequence[float]) -> None:
        self._weights: dict[int, float] = {}
        self.waits: dict[int, tuple[Stretch, float]] = {}
        for stretch, ms in zip(stretches, counted_ms, strict=True):
            if stretch.part in ("rereading", "reading", "before-first-token", "side-calls"):
                self._weights.setdefault(stretch.request_id, ms / stretch.ms)
            elif stretch.part == "waiting" and ms >= _LONG_WAIT_MS:
                self.waits[stretch.request_id] = stretch, ms

    def of_ms(self, request_id: int, ms: float | None) -> float | None:
        return None if ms is None else ms * self._weights.get(request_id, 1)

    def of_tokens(self, request: TimedRequest, tokens: float) -> float | None:
        read, ms = request.read_tokens, reading_ms(request)
        read = request.prompt_tokens if read is None else read  # the lowest price that it can have
        return self.of_ms(request.id, ms * min(1, tokens / read)) if read and ms is not None else None


def largest(savings: Iterable[Saving]) -> list[Saving]:
    """Keep the few that save the most. One without a price counts only if it spares many tokens."""
    worthwhile = (s for s in savings if ((s.tokens or 0) >= LARGE_RESULT_TOKENS if s.ms is None else s.ms >= _LEAST_MS))
    return sorted(worthwhile, key=lambda saving: (-(saving.ms or 0), -(saving.tokens or 0)))[:_MOST_SAVINGS]


def _total(prices: Iterable[float | None]) -> float | None:
    known = [price for price in prices if price is not None]
    return round(sum(known), 1) if known else None


def from_misses(misses: Mapping[int, CacheMiss], pricing: Pricing) -> Iterator[Saving]:
    """Yield a saving for each fix. A compaction loses the cache on purpose, so it has none."""
    grouped: dict[tuple[str, str], dict[int, CacheMiss]] = defaultdict(dict)
    for exchange_id, miss in misses.items():
        if miss.cause != "compacted":
            grouped[miss.cause, miss.fix][exchange_id] = miss
    for (cause, fix), group in grouped.items():
        worst_id, worst = max(group.items(), key=lambda item: (item[1].lost_ms or 0, item[1].lost_tokens))
        tokens = sum(miss.lost_tokens for miss in group.values())
        named = f"({cause}, inferred)" if worst.inferred else f"({cause})"
        several = f"{len(group):,} cache misses {named} lost {number(tokens)} tokens. The costliest is"
        problem = f"{several if len(group) > 1 else f'A cache miss {named}'} in #{worst_id}: {worst.evidence}"
        ms = _total(pricing.of_ms(exchange_id, miss.lost_ms) for exchange_id, miss in group.items())
        yield Saving("cache-miss", ms, tokens, problem, fix, worst_id, worst.inferred)


def from_unused_tools(
    requests: Sequence[TimedRequest],
    tool_lists: Mapping[int, Sequence[Tool]],
    lost: Mapping[int, frozenset[str]],
    called: set[str],
    pricing: Pricing,
) -> Iterator[Saving]:
    """Price the tools that were never called, where they reached the prompt and were not in the cache."""

    @functools.cache
    def in_prompt(tool_list_id: int, lost_parts: frozenset[str]) -> tuple[dict[str, int], float]:
        """Return the characters of each unused tool in the prompt, and the tokens of all the tools in it."""
        listed = enumerate(tool_lists[tool_list_id])
        tools = [tool for at, tool in listed if not tool.deferred and PromptPart("tool", at).key not in lost_parts]
        # A tool that the server runs itself leaves no call.
        unused = {t.full_name: t.chars for t in tools if t.full_name not in called and t.kind in ("function", "custom")}
        return unused, sum(tool.chars for tool in tools) / CHARS_PER_TOKEN

    reads: list[tuple[TimedRequest, float]] = []
    sizes: dict[str, int] = {}
    for request in requests:
        if not request.tool_list_id:
            continue
        unused, all_tokens = in_prompt(request.tool_list_id, lost.get(request.id, frozenset()))
        if unused and _read_its_tools(request, all_tokens):
            reads.append((request, min(sum(unused.values()) / CHARS_PER_TOKEN, request.prompt_tokens or 0)))
            sizes |= unused
    if not reads:
        return
    example, most = max(reads, key=lambda read: read[1])
    names = [one_line(name, 40) for name in sorted(sizes, key=lambda name: -sizes[name])]
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    bound = "up to " if any(tokens < most for _, tokens in reads) else ""
    problem = (
        f"{counted(len(names), 'tool was', 'tools were')} sent and never called here: {', '.join(names[:_MOST_NAMES])}"
        f"{more}. That is {bound}~{number(most)} tokens, read {counted(len(reads), 'time')}."
    )
    agent = agent_named(example.client)
    setting = agent.setting_names.get("fewer-tools")
    fix = "Leave out those that you do not need." + (f" In {agent.title}, set {setting}." if setting else "")
    ms = _total(pricing.of_tokens(request, tokens) for request, tokens in reads)
    yield Saving("unused-tools", ms, round(sum(tokens for _, tokens in reads)), problem, fix, example.id)


def _read_its_tools(request: TimedRequest, tools_tokens: float) -> bool:
    """Say whether the tools were read afresh. The sizes are estimates, so each test has a margin of a half."""
    if (request.prompt_tokens or 0) < tools_tokens / 2:  # they never reached the prompt
        return False
    if request.cached_tokens is None:
        return request.previous_id is None
    has_room = (request.read_tokens or 0) >= tools_tokens / 2
    return has_room and request.cached_tokens < (request.system_chars / CHARS_PER_TOKEN + tools_tokens) / 2


def from_large_results(costs: Iterable[CallCost], pricing: Pricing) -> Iterator[Saving]:
    """Yield, for each tool, what its large results took to read beyond `LARGE_RESULT_TOKENS`."""
    grouped: dict[str, list[tuple[int, TimedRequest]]] = defaultdict(list)
    for cost in costs:
        if cost.read_by and cost.result_tokens and cost.result_tokens > LARGE_RESULT_TOKENS:
            grouped[cost.name].append((cost.result_tokens, cost.read_by))
    for name, results in grouped.items():
        most, example = max(results, key=lambda result: result[0])
        excess: dict[TimedRequest, int] = defaultdict(int)
        for tokens, request in results:
            excess[request] += tokens - LARGE_RESULT_TOKENS
        limit = number(LARGE_RESULT_TOKENS)
        problem = (
            f"{one_line(name, 40)} returned {counted(len(results), 'result')} of over {limit} tokens. "
            f"The largest, in #{example.id}, has ~{number(most)}."
        )
        fix = f"Cut its results to {limit} tokens, or have the model ask for less at a time."
        ms = _total(pricing.of_tokens(request, tokens) for request, tokens in excess.items())
        yield Saving("large-results", ms, sum(excess.values()), problem, fix, example.id)


def from_waits(requests: Sequence[TimedRequest], pricing: Pricing) -> Iterator[Saving]:
    """Yield the long waits: those during which the same server had a side call, and the others."""
    sides: dict[str, list[TimedRequest]] = defaultdict(list)
    for request in requests:
        if request.is_side_call:
            sides[request.upstream_url].append(request)
    ends = {url: list(itertools.accumulate((side.end_ms for side in calls), max)) for url, calls in sides.items()}
    behind_side: dict[int, float] = {}
    others: dict[int, float] = {}
    for request in (each for each in requests if each.id in pricing.waits):
        wait, ms = pricing.waits[request.id]
        begun = bisect.bisect(sides[request.upstream_url], wait.start_ms + wait.ms / 2, key=lambda side: side.start_ms)
        blocked = min(ms, ends[request.upstream_url][begun - 1] - wait.start_ms) if begun else 0
        if blocked >= ms / 2:
            behind_side[request.id] = blocked
        else:
            others[request.id] = ms
    if behind_side:
        fix = "Send side calls, such as titles, to another server, or turn them off."
        yield _waiting("side-calls", behind_side, "while the server had a side call", fix)
    if others:
        fix = "Keep the model loaded, and keep other clients off this server or give it another slot."
        yield _waiting("waiting", others, "before the server began to read", fix)


def _waiting(kind: Literal["side-calls", "waiting"], waits: Mapping[int, float], when: str, fix: str) -> Saving:
    worst = max(waits, key=lambda exchange_id: waits[exchange_id])
    problem = f"{counted(len(waits), 'request')} waited {when}. In #{worst} that took {duration(waits[worst])}."
    return Saving(kind, _total(waits.values()), None, problem, fix, worst)
