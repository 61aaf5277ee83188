"""The figures of a bench run. The field names here are its JSON.

Rates and means are over scored trials. A timeout, an error, a task that was not run and an agent whose traffic was not
seen are each counted apart, and are never a wrong answer.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, TypeAlias, get_args

from tapbench.runs.stats import Rate, Spread, clusters, pass_hat_k, rate, spread
from tapbench.runs.usage import total
from tapbench.store.bench import TrialRequest
from tapbench.store.runs import Result, Trial

Outcome: TypeAlias = Literal["passed", "failed", "timeout", "error", "unscored", "not run", "unfinished"]
_UNSCORED: dict[str, Outcome] = {
    "done": "unscored",
    "timeout": "timeout",
    "error": "error",
    "unreachable": "error",
    "skipped": "not run",
}


@dataclass(frozen=True, slots=True)
class BenchFigures:
    name: str
    pass_rate: Rate | None
    """Its interval counts each conversation once, with all its tasks and repeats."""
    pass_hat_k: Mapping[int, float]
    outcomes: Mapping[Outcome, int]
    mean_tools: float | None
    duplicate_calls: int
    cap_hits: int
    parse_failures: int
    latency_ms: Spread | None
    """Of a whole task, without the warm-up trial."""
    prompt_tokens: int | None
    completion_tokens: int | None
    cost_usd: float | None
    findings: Mapping[str, int]
    """For each code, the trials that have it."""


def outcome(result: Result) -> Outcome:
    if result.passed is None:
        return _UNSCORED.get(result.status, "unfinished")
    return "passed" if result.passed else "failed"


def pass_rate(trials: Iterable[Trial]) -> Rate | None:
    return rate(clusters((trial.task.unit, trial.result.passed) for trial in trials).values())


def contender_figures(
    name: str, trials: Sequence[Trial], traffic: Mapping[int, Sequence[TrialRequest]]
) -> BenchFigures:
    results = [trial.result for trial in trials]
    scored = [result for result in results if result.passed is not None]
    outcomes = Counter(map(outcome, results))
    by_task = clusters((trial.task.key, trial.result.passed) for trial in trials).values()
    tries = range(1, max((count for _, count in by_task), default=0) + 1)
    codes = [{code for each in traffic.get(trial.id, ()) for code in each.findings} for trial in trials]
    return BenchFigures(
        name=name,
        pass_rate=pass_rate(trials),
        pass_hat_k={k: chance for k in tries if (chance := pass_hat_k(by_task, k)) is not None},
        outcomes={each: outcomes[each] for each in get_args(Outcome)},
        mean_tools=fmean(result.n_tools or 0 for result in scored) if scored else None,
        duplicate_calls=sum(result.duplicate_calls or 0 for result in scored),
        cap_hits=sum(bool(result.hit_cap) for result in results),
        parse_failures=sum(result.parse_ok is False for result in results),
        latency_ms=spread(result.latency_ms for result in scored if not result.warm_up),
        prompt_tokens=total(result.prompt_tokens for result in scored),
        completion_tokens=total(result.completion_tokens for result in scored),
        cost_usd=total(result.cost_usd for result in scored),
        findings=dict(Counter(code for found in codes for code in sorted(found)).most_common()),
    )
