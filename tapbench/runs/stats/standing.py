"""Where each contender stands after some votes. It describes; only `recommend` may name a winner."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from tapbench.runs.stats.bradley_terry import Strength, strengths
from tapbench.runs.stats.matches import Vote, to_matches
from tapbench.runs.stats.rates import Cluster, Rate, rate


@dataclass(frozen=True, slots=True)
class Standing:
    """In `win_rate`, a trial is a match and a cluster is a task. `strength` is None with under three contenders."""

    contender: str
    votes: int
    win_rate: Rate
    strength: Strength | None


def standings(votes: Iterable[Vote], *, fit: bool = True) -> list[Standing]:
    """Every contender that has a vote against another, the strongest first within each group. `fit` gives strengths."""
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
