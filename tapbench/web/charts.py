"""The geometry of the charts, which templates/_charts.html draws as inline SVG. Every axis starts at zero."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

Values: TypeAlias = Sequence[float | None]
"""One for each step along the x axis; None where there is none."""

_LEFT, _WIDTH, _TOP, _HEIGHT = 48, 304, 8, 104


@dataclass(frozen=True, slots=True)
class ChartPoint:
    x: float
    y: float
    tooltip: str


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    series: Mapping[str, list[ChartPoint]]
    ticks: list[tuple[float, str]]
    """The height and the label of each grid line."""
    labels: Sequence[str]
    step: float
    """The width of one step."""


def chart(
    title: str,
    steps: Sequence[str],
    series: Mapping[str, Values],
    format_value: Callable[[float], str],
    top: float | None = None,
) -> Chart | None:
    """Lay out a chart, or return None if there is nothing to draw."""
    known = [value for values in series.values() for value in values if value is not None]
    if not known:
        return None
    highest, step = top or _round_up(max(known)), _WIDTH / len(steps)

    def height(value: float) -> float:
        return round(_TOP + _HEIGHT * (1 - value / highest), 1)

    points = {
        name: [
            ChartPoint(
                round(_LEFT + step * (at + 0.5), 1), height(value), f"{name}, {steps[at]}: {format_value(value)}"
            )
            for at, value in enumerate(values)
            if value is not None
        ]
        for name, values in series.items()
    }
    ticks = [(height(value), format_value(value)) for value in (0, highest / 2, highest)]
    return Chart(title, points, ticks, steps, round(step, 1))


def _round_up(value: float) -> float:
    """Round up to a round number whose half is round too."""
    power = 10.0 ** math.floor(math.log10(max(value, 2)))
    return next(factor * power for factor in (2, 4, 6, 8, 10) if factor * power >= value)
