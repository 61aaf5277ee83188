"""Ranks the contenders by their votes. The ranking only describes; `recommend` alone may name a winner."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from tapbench.runs.stats.bradley_terry import Strength, strengths
from tapbench.runs.stats.matches import Vote, to_matches
from tapbench.runs.stats.rates import Cluster, Rate, rate


@dataclass(frozen=True, slots=True)
class Standing:
    """One contender's votes. `win_rate` counts matches, clustered by task. `strength` needs three contenders."""

    contender: str
    votes: int
    win_rate: Rate
    strength: Strength | None


def standings(votes: Iterable[Vote], *, fit: bool = True) -> list[Standing]:
    """Rank the contenders that have votes, the strongest first within each group. `fit` adds their strengths."""
    matches = to_matches(votes)
    tasks: defaultdict[str, dict[Hashable, Cluster]] = defaultdict(dict)
    counts: Counter[str] = Counter()
    for match in matches:
        for name, share in ((match.first, match.share), (match.second, 1 - match.share)):
            wins, played = tasks[name].get(match.task, (0.0, 0))
            tasks[name][match.task] = wins + share, played + 1
            counts[name] += match.votes
    fitted = strengths(matches) if fit and len(tasks) >= 3 else {}
    rows = [
        Standing(name, counts[name], win_rate, fitted.get(name))
        for name, own in tasks.items()
        if (win_rate := rate(own.values()))
    ]
    return sorted(rows, key=_rank)


def _rank(row: Standing) -> tuple[int, float, str]:
    if row.strength is None:
        return 0, -row.win_rate.value, row.contender
    return row.strength.group, -round(row.strength.value, 3), row.contender
