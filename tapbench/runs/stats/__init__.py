"""The statistics that every report uses. Pure functions, with no randomness and no dependencies.

Every interval is a 95% interval. A figure that is not known is None, never NaN. docs/statistics.md has the methods.
"""

from tapbench.runs.stats.bradley_terry import Strength
from tapbench.runs.stats.matches import Vote
from tapbench.runs.stats.rates import Comparison, Rate, clusters, compare, pass_hat_k, rate
from tapbench.runs.stats.recommendation import Recommendation, recommend
from tapbench.runs.stats.spreads import Spread, spread
from tapbench.runs.stats.standing import Standing, standings

__all__ = [
    "Comparison",
    "Rate",
    "Recommendation",
    "Spread",
    "Standing",
    "Strength",
    "Vote",
    "clusters",
    "compare",
    "pass_hat_k",
    "rate",
    "recommend",
    "spread",
    "standings",
]
