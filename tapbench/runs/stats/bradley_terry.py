"""Bradley-Terry strengths by maximum likelihood, on the Elo scale: 400 points are odds of 10 to 1.

Contenders that no chain of matches connects cannot be compared, so each connected group is fitted alone, around 1000.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from math import log, sqrt, tanh
from statistics import NormalDist
from typing import TypeAlias

from tapbench.runs.stats.matches import Match, reachable

_Matrix: TypeAlias = list[list[float]]
_Totals: TypeAlias = dict[tuple[int, int], tuple[float, int]]  # for a pair: the wins of the first, and the matches

_CENTRE = 1000
_POINTS = 400 / log(10)
_Z = NormalDist().inv_cdf(0.975)
_MAX_STEPS = 500


@dataclass(frozen=True, slots=True)
class Strength:
    """Elo points with a 95% interval. They compare only within one `group`; group 0 is the largest."""

    value: float
    low: float
    high: float
    group: int


def strengths(matches: Sequence[Match]) -> dict[str, Strength]:
    """Fit the strength of every contender that has a match."""
    found: dict[str, Strength] = {}
    for group, names in enumerate(_groups(matches)):
        index = {name: i for i, name in enumerate(names)}
        own = [match for match in matches if match.first in index]
        theta, inverse = _fit(_totals(own, index), len(names))
        scatter = _scatter(own, index, theta)
        for name, i in index.items():
            row = inverse[i]
            by_task = sum(row[j] * cell * row[k] for j, cells in enumerate(scatter) for k, cell in enumerate(cells))
            # The spread between tasks is zero when they all end alike, so the model's own variance is the floor.
            margin = _Z * _POINTS * sqrt(max(by_task, row[i]))
            value = _CENTRE + _POINTS * theta[i]
            found[name] = Strength(value, value - margin, value + margin, group)
    return found


def _groups(matches: Iterable[Match]) -> list[list[str]]:
    met: defaultdict[str, set[str]] = defaultdict(set)
    for match in matches:
        met[match.first].add(match.second)
        met[match.second].add(match.first)
    groups = {frozenset(reachable(name, met)) for name in met}
    return sorted((sorted(group) for group in groups), key=lambda names: (-len(names), names))


def _totals(matches: Iterable[Match], index: dict[str, int]) -> _Totals:
    """Add up each pair's matches.

    The likelihood has no maximum when some contenders never dropped a point to the rest. Then, and only then, each
    pair that met is given one more tie.
    """
    totals: _Totals = {}
    scored_on: dict[str, set[str]] = {name: set() for name in index}
    for match in matches:
        pair = index[match.first], index[match.second]
        wins, played = totals.get(pair, (0.0, 0))
        totals[pair] = wins + match.share, played + 1
        if match.share > 0:
            scored_on[match.first].add(match.second)
        if match.share < 1:
            scored_on[match.second].add(match.first)
    if all(len(reachable(name, scored_on)) == len(index) for name in index):
        return totals
    return {pair: (wins + 0.5, played + 1) for pair, (wins, played) in totals.items()}


def _fit(totals: _Totals, size: int) -> tuple[list[float], _Matrix]:
    """Fit log-odds that sum to zero, by Newton's method. Also return the information matrix's pseudo-inverse."""
    theta = [0.0] * size
    for _ in range(_MAX_STEPS):
        gradient = [0.0] * size
        information = [[0.0] * size for _ in range(size)]
        for (i, j), (wins, played) in totals.items():
            chance = _chance(theta[i] - theta[j])
            for own, other, sign in ((i, j, 1), (j, i, -1)):
                gradient[own] += sign * (wins - played * chance)
                information[own][own] += played * chance * (1 - chance)
                information[own][other] -= played * chance * (1 - chance)
        inverse = _pseudo_inverse(information)
        step = [sum(cell * slope for cell, slope in zip(row, gradient, strict=True)) for row in inverse]
        span = max(step) - min(step)
        if span < 1e-9:
            break
        # A step that moves no gap by more than 1 always raises a logistic likelihood.
        theta = [value + change / max(span, 1) for value, change in zip(theta, step, strict=True)]
    return theta, inverse


def _scatter(matches: Iterable[Match], index: dict[str, int], theta: Sequence[float]) -> _Matrix:
    """Compute the sandwich estimator's middle. One good answer wins several pairs, so sum residuals by task."""
    tasks: defaultdict[Hashable, dict[int, float]] = defaultdict(dict)
    for match in matches:
        i, j = index[match.first], index[match.second]
        residual = match.share - _chance(theta[i] - theta[j])
        residuals = tasks[match.task]
        residuals[i] = residuals.get(i, 0.0) + residual
        residuals[j] = residuals.get(j, 0.0) - residual
    correction = len(tasks) / max(len(tasks) - 1, 1)
    scatter = [[0.0] * len(index) for _ in index]
    for residuals in tasks.values():
        for i, left in residuals.items():
            for j, right in residuals.items():
                scatter[i][j] += correction * left * right
    return scatter


def _chance(gap: float) -> float:
    """Compute the logistic function, in a form that cannot overflow."""
    return (1 + tanh(gap / 2)) / 2


def _pseudo_inverse(information: _Matrix) -> _Matrix:
    """Invert a matrix that is singular, since only gaps are known. Adding 1/n to each cell makes it invertible."""
    size = len(information)
    rows = [
        [cell + 1 / size for cell in row] + [float(i == j) for j in range(size)] for i, row in enumerate(information)
    ]
    for i in range(size):
        pivot = [cell / rows[i][i] for cell in rows[i]]
        rows = [[cell - row[i] * unit for cell, unit in zip(row, pivot, strict=True)] for row in rows]
        rows[i] = pivot
    return [[cell - 1 / size for cell in row[size:]] for row in rows]
