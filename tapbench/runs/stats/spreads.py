"""The centre and spread of measurements such as latency. One that is not known is left out, never counted as 0."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil, floor, isfinite
from statistics import fmean


@dataclass(frozen=True, slots=True)
class Spread:
    """`count` is the number of known values."""

    count: int
    mean: float
    median: float
    p95: float
    min: float
    max: float


def spread(values: Iterable[float | None]) -> Spread | None:
    """Summarize the values that are known and finite. None when there are none."""
    known = sorted(value for value in values if value is not None and isfinite(value))
    if not known:
        return None
    return Spread(len(known), fmean(known), _quantile(known, 0.5), _quantile(known, 0.95), known[0], known[-1])


def _quantile(ordered: Sequence[float], share: float) -> float:
    """Linear between the two nearest values. `statistics.quantiles` refuses a single value before Python 3.13."""
    position = share * (len(ordered) - 1)
    below, above = ordered[floor(position)], ordered[ceil(position)]
    return below + (above - below) * (position % 1)
