"""Votes between two contenders, and the matches that they add up to.

All votes on one task and pair, from any rater and any repeat, are one match. Only matches count as evidence.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

Choice: TypeAlias = Literal["a", "b", "tie", "both-bad"]

_SHARE_OF_A: dict[Choice, float] = {"a": 1.0, "b": 0.0, "tie": 0.5, "both-bad": 0.5}


@dataclass(frozen=True, slots=True)
class Vote:
    """One choice between contenders `a` and `b`. `task` is equal for two votes only if they are on the same task."""

    task: Hashable
    a: str
    b: str
    choice: Choice

    def __post_init__(self) -> None:
        if self.choice not in _SHARE_OF_A:
            raise ValueError(f"a vote's choice is one of {', '.join(_SHARE_OF_A)}, not {self.choice!r}")


class Match(NamedTuple):
    """All votes on one task and pair. `first` sorts before `second`, and won `share` of the `votes`."""

    task: Hashable
    first: str
    second: str
    share: float
    votes: int


def to_matches(votes: Iterable[Vote]) -> list[Match]:
    """Merge the votes on each task and pair. Ignore a vote between two answers of the same contender."""
    shares: defaultdict[tuple[Hashable, str, str], list[float]] = defaultdict(list)
    for vote in votes:
        if vote.a < vote.b:
            shares[vote.task, vote.a, vote.b].append(_SHARE_OF_A[vote.choice])
        elif vote.b < vote.a:
            shares[vote.task, vote.b, vote.a].append(1 - _SHARE_OF_A[vote.choice])
    return [Match(task, a, b, sum(won) / len(won), len(won)) for (task, a, b), won in shares.items()]


def reachable(start: str, edges: Mapping[str, set[str]]) -> set[str]:
    """Return `start` and every contender that a chain of edges leads to."""
    found, waiting = {start}, [start]
    while waiting:
        new = edges[waiting.pop()] - found
        found |= new
        waiting.extend(new)
    return found
