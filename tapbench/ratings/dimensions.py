"""Averages the scores on each dimension of the rubric, and lays them out."""

from collections.abc import Iterable, Mapping
from statistics import fmean

from tapbench.output.document import Table
from tapbench.output.text import UNKNOWN


def mean_scores(answers: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Average each dimension over the answers that were scored on it."""
    scored = list(answers)
    names = sorted({name for scores in scored for name in scores})
    return {name: fmean(scores[name] for scores in scored if name in scores) for name in names}


def dimension_tables(means: Mapping[str, Mapping[str, float]]) -> list[Table]:
    """Lay out each contender's means in one table, or in none if nothing was scored."""
    names = sorted({name for own in means.values() for name in own})
    rows = [
        [name.replace("_", " "), *(f"{own[name]:.1f}" if name in own else UNKNOWN for own in means.values())]
        for name in names
    ]
    return [Table(["rubric, out of 5", *means], rows)] if rows else []
