"""The centre and spread of measurements such as latency. One that is not known is left out, never counted as 0."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import isfinite
from statistics import fmean, median, quantiles


@dataclass(frozen=True, slots=True)
class Spread:
    """A summary of some measurements. `count` is the number of known values."""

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
    p95 = quantiles(known, n=20, method="inclusive")[-1] if known[0] < known[-1] else known[0]
    return Spread(len(known), fmean(known), float(median(known)), float(p95), known[0], known[-1])
