"""The geometry of the charts, which templates/_charts.html draws as inline SVG. Every axis starts at zero."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

Values: TypeAlias = Sequence[float | None]
"""One for each step along the x axis; None where there is none."""

_LEFT, _WIDTH, _TOP, _HEIGHT = 48, 304, 8, 104


@dataclass(frozen=True, slots=True)
class Point:
    x: float
    y: float
    says: str


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    series: Mapping[str, list[Point]]
    ticks: list[tuple[float, str]]
    """The height and the label of each grid line."""
    first: str
    last: str
    step: float
    """The width of one step."""


def chart(
    title: str,
    steps: Sequence[str],
    series: Mapping[str, Values],
    spell: Callable[[float], str],
    top: float | None = None,
) -> Chart | None:
    """None if there is nothing to draw."""
    known = [value for values in series.values() for value in values if value is not None]
    if not known:
        return None
    highest, step = top or _round_up(max(known)), _WIDTH / len(steps)

    def height(value: float) -> float:
        return round(_TOP + _HEIGHT * (1 - value / highest), 1)

    points = {
        name: [
            Point(round(_LEFT + step * (at + 0.5), 1), height(value), f"{name}, {steps[at]}: {spell(value)}")
            for at, value in enumerate(values)
            if value is not None
        ]
        for name, values in series.items()
    }
    ticks = [(height(value), spell(value)) for value in (0, highest / 2, highest)]
    return Chart(title, points, ticks, steps[0], steps[-1], round(step, 1))


def _round_up(value: float) -> float:
    """To a round number whose half is round too."""
    power = 10.0 ** math.floor(math.log10(max(value, 2)))
    return next(factor * power for factor in (2, 4, 6, 8, 10) if factor * power >= value)
