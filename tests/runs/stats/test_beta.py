from math import pi, sin

import pytest

from tapbench.runs.stats.beta import beta_quantile


@pytest.mark.parametrize("probability", [0.025, 0.5, 0.975])
@pytest.mark.parametrize("shape", [0.01, 0.5, 1, 7, 100_000])
def test_quantiles_match_the_closed_forms(probability, shape):
    assert beta_quantile(probability, shape, 1) == pytest.approx(probability ** (1 / shape), abs=1e-8)
    assert beta_quantile(probability, 1, shape) == pytest.approx(1 - (1 - probability) ** (1 / shape), abs=1e-8)
    assert beta_quantile(probability, 0.5, 0.5) == pytest.approx(sin(probability * pi / 2) ** 2, abs=1e-8)


def test_huge_shapes_approach_the_normal_distribution():
    assert beta_quantile(0.025, 5e7, 5e7) == pytest.approx(0.499902, abs=1e-6)
