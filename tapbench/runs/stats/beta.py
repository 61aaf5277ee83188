"""Quantiles of the beta distribution, which the standard library lacks."""

from functools import lru_cache
from math import exp, lgamma, log, log1p, sqrt
from statistics import NormalDist

_TOLERANCE = 1e-10
_MAX_STEPS = 100
_MAX_TERMS = 100_000


@lru_cache(maxsize=4096)  # a report's weekly rates have the same few counts again and again
def beta_quantile(probability: float, a: float, b: float) -> float:
    """Find the x below which Beta(a, b) has this probability, by Newton's method inside a shrinking bracket."""
    log_beta = lgamma(a) + lgamma(b) - lgamma(a + b)
    mean = a / (a + b)
    x = mean + NormalDist().inv_cdf(probability) * sqrt(mean * (1 - mean) / (a + b + 1))
    low, high = 0.0, 1.0
    for _ in range(_MAX_STEPS):
        if not low < x < high:
            x = (low + high) / 2
        front = exp(a * log(x) + b * log1p(-x) - log_beta)
        excess = _cdf(x, a, b, front) - probability
        low, high = (low, x) if excess > 0 else (x, high)
        if abs(excess) < _TOLERANCE or high - low < _TOLERANCE:
            break
        if front:
            x -= excess * x * (1 - x) / front
    return min(max(x, low), high)


def _cdf(x: float, a: float, b: float, front: float) -> float:
    """Return P(X < x), given `front` = x^a (1-x)^b / B(a, b). Mirror x past the mean, where convergence is slow."""
    if x < (a + 1) / (a + b + 2):
        return front / (a * _continued_fraction(x, a, b))
    return 1 - front / (b * _continued_fraction(1 - x, b, a))


def _continued_fraction(x: float, a: float, b: float) -> float:
    """Evaluate 1 + d1/(1 + d2/(1 + ...)) for the incomplete beta function, by Lentz's method."""
    value, upper, lower = 1.0, 1.0, 0.0
    for m in range(_MAX_TERMS):
        n = a + 2 * m
        odd = -(a + m) * (a + b + m) * x / (n * (n + 1))
        even = (m + 1) * (b - m - 1) * x / ((n + 1) * (n + 2))
        before = value
        for term in (odd, even):
            upper = 1 + term / upper
            lower = 1 / (1 + term * lower)
            value *= upper * lower
        if abs(value - before) < 1e-12 * value:
            break
    return value
