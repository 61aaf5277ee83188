"""One contender's figures. Every rate treats a conversation as its unit, and what is not known is None."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from tapbench.diagnose.judge import RULES, Trait, codes_with
from tapbench.runs.stats import Comparison, Rate, Spread, clusters, compare, rate, spread
from tapbench.store.replay import Measure
from tapbench.store.runs import Trial


@dataclass(frozen=True, slots=True)
class Speed:
    ttft_ms: Spread | None
    tokens_per_second: Spread | None
    latency_ms: Spread | None


@dataclass(frozen=True, slots=True)
class FindingChange:
    """In how many trials a finding of the original's went away, stayed, or was new."""

    code: str
    gone: int
    kept: int
    new: int


@dataclass(frozen=True, slots=True)
class Sides:
    """A finished trial with its own exchanges, less the tries that were retried, and the captures that it covers."""

    trial: Trial
    own: Sequence[Measure]
    original: Sequence[Measure]
    whole: bool
    """The contender answered all of it, so a finding that it lacks has really gone."""


def agreement(trials: Iterable[Trial]) -> Rate | None:
    return rate(clusters((trial.task.unit, trial.result.passed) for trial in trials).values())


def against(trials: Sequence[Trial], baseline: Sequence[Trial]) -> Comparison:
    """Compare a contender with the baseline, on the tasks that count for both, so that skips cannot tilt it."""
    counted = [{trial.task.key for trial in side if trial.result.passed is not None} for side in (trials, baseline)]
    shared = counted[0] & counted[1]
    ours, theirs = (
        clusters((trial.task.unit, trial.result.passed) for trial in side if trial.task.key in shared)
        for side in (trials, baseline)
    )
    return compare((ours[unit], theirs[unit]) for unit in ours)


def valid_calls(exchanges: Iterable[tuple[str, Measure]]) -> Rate | None:
    """Return the share of replies with no invalid call, among those that made or tried a call."""
    unparsed, invalid = {code for code, rule in RULES.items() if rule.lost_call}, codes_with(Trait.INVALID_CALL)
    tried = ((unit, seen) for unit, seen in exchanges if seen.calls or seen.codes & unparsed)
    return rate(clusters((unit, not seen.codes & invalid) for unit, seen in tried).values())


def speed(exchanges: Iterable[Measure]) -> Speed:
    answered = [seen for seen in exchanges if seen.succeeded]
    return Speed(
        spread(seen.ttft_ms for seen in answered),
        spread(map(_tokens_per_second, answered)),
        spread(seen.latency_ms for seen in answered),
    )


def finding_changes(pairs: Iterable[Sides], mute: Collection[str], *, follow: bool) -> tuple[FindingChange, ...]:
    # A replayed turn stands alone, and the calls in its history are the contender's own only with `follow`.
    unfair = codes_with(Trait.ABOUT_HISTORY, Trait.COMPARES_REQUESTS, *([] if follow else [Trait.ABOUT_EARLIER_CALLS]))
    counts: Mapping[str, Counter[str]] = {"gone": Counter(), "kept": Counter(), "new": Counter()}
    for sides in pairs:
        if not sides.own or not sides.original:
            continue
        before, after = _codes(sides.original) - unfair, _codes(sides.own) - unfair
        counts["gone"].update(before - after - codes_with(Trait.NEEDS_CONTEXT_SIZE) if sides.whole else ())
        counts["kept"].update(before & after)
        counts["new"].update(after - before)
    codes = sorted(set().union(*counts.values()).difference(mute))
    return tuple(FindingChange(code, **{name: found[code] for name, found in counts.items()}) for code in codes)


def _codes(exchanges: Sequence[Measure]) -> set[str]:
    return {code for seen in exchanges for code in seen.codes}


def _tokens_per_second(seen: Measure) -> float | None:
    """Measure by the server's clock, or else from a stream's first token to its end. It takes two tokens."""
    tokens = seen.completion_tokens or 0
    if tokens < 2:
        return None
    if seen.generation_ms:
        return 1000 * tokens / seen.generation_ms
    if seen.ttft_ms is None or seen.latency_ms is None or seen.latency_ms <= seen.ttft_ms:
        return None
    return 1000 * (tokens - 1) / (seen.latency_ms - seen.ttft_ms)
