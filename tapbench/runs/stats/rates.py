"""Rates over clusters: conversations whose turns go wrong together, or tasks with their repeats.

The cluster is the unit of evidence. A long one weighs more in a rate, but more turns of it never stand in for more
clusters. A cluster with no trials is ignored.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import comb, fsum
from statistics import fmean
from typing import Literal, TypeAlias

from tapbench.runs.stats.beta import beta_quantile

Cluster: TypeAlias = tuple[float, int]
"""(successes, trials). Successes may be fractional: a tie is half a win."""

Verdict: TypeAlias = Literal["worse", "better", "no clear difference", "too little data"]

_TAIL = 0.025


@dataclass(frozen=True, slots=True)
class Rate:
    """`value` is successes over trials, and `low` to `high` its 95% interval."""

    value: float
    low: float
    high: float
    successes: float
    trials: int
    clusters: int


@dataclass(frozen=True, slots=True)
class Comparison:
    """Contender minus baseline in the mean cluster, with a 95% interval. The figures are None if they share none."""

    verdict: Verdict
    difference: float | None
    low: float | None
    high: float | None
    clusters: int


def clusters(outcomes: Iterable[tuple[str, bool | None]]) -> dict[str, tuple[int, int]]:
    """Add up (cluster name, outcome) pairs into (successes, trials) for each cluster. None does not count."""
    found: dict[str, tuple[int, int]] = {}
    for name, outcome in outcomes:
        if outcome is not None:
            successes, trials = found.get(name, (0, 0))
            found[name] = successes + outcome, trials + 1
    return found


def rate(clusters: Iterable[Cluster]) -> Rate | None:
    """Pool the clusters into a rate, whose interval allows for any correlation within one. None with no trials."""
    seen = [cluster for cluster in clusters if _has_trials(cluster)]
    if not seen:
        return None
    successes, trials = fsum(s for s, _ in seen), sum(n for _, n in seen)
    low, high = _interval([(s / n, n) for s, n in seen])
    return Rate(successes / trials, low, high, successes, trials, len(seen))


def compare(pairs: Iterable[tuple[Cluster, Cluster]]) -> Comparison:
    """Compare a contender with a baseline, given (contender, baseline) on each cluster.

    Each cluster gives one difference, so its own difficulty cancels. All count alike: weighed by length, one long
    conversation would hide a loss in twenty short ones. So the result need not be the gap between two pooled rates.
    """
    gaps = [a[0] / a[1] - b[0] / b[1] for a, b in pairs if _has_trials(a) and _has_trials(b)]
    if not gaps:
        return Comparison("too little data", None, None, None, 0)
    low, high = (2 * bound - 1 for bound in _interval([((gap + 1) / 2, 1) for gap in gaps]))
    verdict: Verdict
    if high < 0:
        verdict = "worse"
    elif low > 0:
        verdict = "better"
    elif _lower_bound([(1.0, 1)] * len(gaps)) <= 0.5:  # even winning every cluster would not be significant
        verdict = "too little data"
    else:
        verdict = "no clear difference"
    return Comparison(verdict, fmean(gaps), low, high, len(gaps))


def pass_hat_k(tasks: Iterable[tuple[int, int]], k: int) -> float | None:
    """Estimate pass^k, the chance that k tries at a task all pass, from (passes, trials) for each task.

    A task with fewer than k trials says nothing about it and is left out. None when no task remains.
    """
    if k < 1:
        raise ValueError(f"pass^k needs a k of 1 or more, not {k}")
    chances = [comb(c, k) / comb(n, k) for c, n in tasks if _has_trials((c, n)) and n >= k]
    return fmean(chances) if chances else None


def _has_trials(cluster: Cluster) -> bool:
    successes, trials = cluster
    if not 0 <= successes <= trials:
        raise ValueError(f"a cluster cannot have {successes} successes in {trials} trials")
    return trials > 0


def _interval(shares: Sequence[tuple[float, int]]) -> tuple[float, float]:
    """Bound the weighted mean of independent (share, weight) pairs, each share between 0 and 1."""
    return _lower_bound(shares), 1 - _lower_bound([(1 - share, weight) for share, weight in shares])


def _lower_bound(shares: Sequence[tuple[float, int]]) -> float:
    """Add one imagined cluster that failed throughout, and fit a beta distribution to the mean and its variance.

    A few clusters can all look alike by luck, and their own spread then says far too little. The imagined one stands
    for what was not seen. With one trial a cluster, the result is exactly Clopper and Pearson's.
    """
    seen = sum(weight for _, weight in shares)
    imagined = sum(weight * weight for _, weight in shares) / seen  # the size of the cluster that a typical trial is in
    total = seen + imagined
    mean = fsum(share * weight for share, weight in shares) / total
    if mean < 1e-12:
        return 0.0
    squares = fsum((weight * (share - mean)) ** 2 for share, weight in shares) + (imagined * mean) ** 2
    variance = squares / (total * (total + imagined))
    # No shares vary more than all-or-nothing ones, so the data are worth at least their effective number of clusters.
    size = max(mean * (1 - mean) / variance - 1, total / imagined)
    return beta_quantile(_TAIL, mean * size, (1 - mean) * size)
