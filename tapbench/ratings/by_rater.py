"""Works out what each rater's votes say alone, and how often two raters chose alike."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tapbench.output.document import Block, Table
from tapbench.output.text import UNKNOWN, counted, percent
from tapbench.runs.stats import Rate, Vote, clusters, rate, standings
from tapbench.runs.wording import format_counted_rate
from tapbench.store.ratings import Ballot


@dataclass(frozen=True, slots=True)
class RaterResult:
    rater: str
    votes: int
    blind_votes: int
    win_rates: Mapping[str, Rate]


@dataclass(frozen=True, slots=True)
class RaterAgreement:
    raters: tuple[str, str]
    agreement: Rate | None
    """The share of the pairs that both voted on, in which they chose alike. A tie and "both bad" are alike."""


def results(cast: Sequence[tuple[Ballot, Vote]]) -> tuple[RaterResult, ...]:
    return tuple(
        RaterResult(
            rater,
            len(own),
            sum(ballot.blind for ballot, _ in own),
            {each.contender: each.win_rate for each in standings([vote for _, vote in own], fit=False)},
        )
        for rater, own in _by_rater(cast).items()
    )


def agreements(cast: Sequence[tuple[Ballot, Vote]]) -> tuple[RaterAgreement, ...]:
    choices = {
        rater: {(vote.task, b.trial_a, b.trial_b): b.choice.replace("both-bad", "tie") for b, vote in own}
        for rater, own in _by_rater(cast).items()
    }
    found = []
    for first, second in itertools.combinations(choices, 2):
        shared = choices[first].keys() & choices[second].keys()
        alike = clusters((str(pair[0]), choices[first][pair] == choices[second][pair]) for pair in shared)
        found.append(RaterAgreement((first, second), rate(alike.values())))
    return tuple(found)


def rater_blocks(raters: Sequence[RaterResult], agreed: Sequence[RaterAgreement]) -> Iterator[Block]:
    """Yield a row for each rater and a line for each two. A lone rater's result is the category's own."""
    if len(raters) < 2:
        return
    names = sorted({name for each in raters for name in each.win_rates})
    rows = [
        [
            each.rater,
            f"{counted(each.votes, 'vote')}, {each.blind_votes:,} blind",
            *(percent(each.win_rates[name].value) if name in each.win_rates else UNKNOWN for name in names),
        ]
        for each in raters
    ]
    yield Table(["rater", "votes", *(f"{name} wins" for name in names)], rows)
    for each in agreed:
        both = " and ".join(each.raters)
        if each.agreement:
            yield f"On the pairs that both voted on, {both} agree in {format_counted_rate(each.agreement)}."
        else:
            yield f"{both} have voted on no pair in common."


def _by_rater(cast: Sequence[tuple[Ballot, Vote]]) -> dict[str, list[tuple[Ballot, Vote]]]:
    grouped: defaultdict[str, list[tuple[Ballot, Vote]]] = defaultdict(list)
    for ballot, vote in cast:
        grouped[ballot.rater].append((ballot, vote))
    return dict(sorted(grouped.items()))
