"""Decides whether the votes name a winner, by a test that holds however often the report is read.

The evidence that one contender beats another is the wealth of a gambler who starts with 1 and backs it in each of
their matches at even odds (an e-value). If it is no better, that wealth ever reaches W with a chance of at most 1/W
(Ville's inequality). The winner beats every other contender, itself or through a chain, and nobody beats it.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import comb, exp, log, log1p, sqrt
from typing import Literal, TypeAlias

from tapbench.runs.stats.matches import Vote, reachable, to_matches

# A contender's matches with one rival: for each margin, from -1 (lost) to 1 (won), how many ended so.
_Record: TypeAlias = Mapping[float, float]

_ALPHA = 0.05
# The best stake depends on the unknown lead, so the wealth is split evenly among gamblers who stake these shares.
_STAKES = (0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_FEW_MATCHES = 10
_SMALLEST_LEAD = 0.01  # one that the smallest stake still gains from
_MOST_MATCHES = 2**30


@dataclass(frozen=True, slots=True)
class Recommendation:
    """Either `winner` is a name, or `more_ratings` is about how many more, on new tasks, would give one."""

    verdict: Literal["winner", "too close to call", "too few"]
    winner: str | None
    more_ratings: int | None


def recommend(votes: Iterable[Vote]) -> Recommendation:
    """Name the best of the contenders that have votes, if the evidence supports it."""
    records = _records(votes)
    names = sorted({name for name, _ in records})
    if not names:
        return Recommendation("too few", None, _matches_needed({}, _threshold(2)))
    threshold = _threshold(len(names))
    beats: dict[str, set[str]] = {name: set() for name in names}
    for (name, rival), record in records.items():
        if _evidence(_log_wealth(record)) >= threshold:
            beats[name].add(rival)

    unsettled: list[list[_Record]] = []
    for name in names:
        below = reachable(name, beats)
        rivals = [rival for rival in names if rival not in below or name in beats[rival]]
        if not rivals:
            return Recommendation("winner", name, None)
        unsettled.append([records.get((name, rival), {}) for rival in rivals])

    nearest = max(unsettled, key=lambda own: (min(map(_lead, own)), -len(own)))
    # Ratings are spread over all pairs, also those that decide nothing.
    more = max(_matches_needed(record, threshold) for record in nearest) * comb(len(names), 2)
    few = any(sum(record.values()) < _FEW_MATCHES for record in nearest)
    return Recommendation("too few" if few else "too close to call", None, round(more, 2 - len(str(more))))


def _records(votes: Iterable[Vote]) -> Mapping[tuple[str, str], _Record]:
    records: defaultdict[tuple[str, str], dict[float, float]] = defaultdict(dict)
    for (first, second, share), count in Counter((m.first, m.second, m.share) for m in to_matches(votes)).items():
        records[first, second][2 * share - 1] = count
        records[second, first][1 - 2 * share] = count
    return records


def _threshold(contenders: int) -> float:
    """Return the log evidence that a win needs. A wrong winner takes one of at most 2(n - 1) false wins."""
    return log(2 * (contenders - 1) / _ALPHA)


def _log_wealth(record: _Record) -> list[float]:
    wealth = [0.0] * len(_STAKES)
    for margin, count in record.items():
        wealth = [own + count * log1p(stake * margin) for own, stake in zip(wealth, _STAKES, strict=True)]
    return wealth


def _evidence(log_wealth: Sequence[float]) -> float:
    """Return the log of the gamblers' mean wealth."""
    top = max(log_wealth)
    return top + log(sum([exp(own - top) for own in log_wealth]) / len(log_wealth))


def _wins_and_losses(record: _Record) -> tuple[float, float]:
    wins = sum(margin * count for margin, count in record.items() if margin > 0)
    return wins, wins - sum(margin * count for margin, count in record.items())


def _lead(record: _Record) -> float:
    """Estimate the chance of winning a match that is not tied, less one half, after adding one win and one loss."""
    wins, losses = _wins_and_losses(record)
    return (wins + 1) / (wins + losses + 2) - 0.5


def _matches_needed(record: _Record, threshold: float) -> int:
    """Estimate how many more matches reach the threshold if the lead and the share of ties hold.

    A level score would never settle, so the lead is taken as at least one standard error, which could hide in it.
    """
    decided = sum(_wins_and_losses(record))
    untied = (decided + 1) / (sum(record.values()) + 1)
    lead = max(_lead(record), 0.5 / sqrt(decided + 3), _SMALLEST_LEAD)
    now = _log_wealth(record)
    growth = _log_wealth({1.0: untied * (0.5 + lead), -1.0: untied * (0.5 - lead)})

    def evidence_after(matches: int) -> float:
        return _evidence([own + matches * gain for own, gain in zip(now, growth, strict=True)])

    return bisect_left(range(_MOST_MATCHES), threshold, lo=1, key=evidence_after)
