import json
import lzma
from collections import defaultdict
from itertools import product
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapbench.runs.stats import Comparison, compare, pass_hat_k, rate
from tests.runs.stats.simulations import SIZES, called, comparisons, rate_coverage

TAU_BENCH = Path(__file__).resolve().parents[4] / "shared" / "data" / "tau-bench-airline.json.xz"
CLUSTERS = st.integers(1, 100_000).flatmap(lambda n: st.tuples(st.integers(0, 2 * n).map(lambda s: s / 2), st.just(n)))


def bounds(found):
    return round(found.low, 4), round(found.high, 4)


def test_no_trials_give_no_rate():
    assert rate([]) is None
    assert rate([(0, 0)]) is None


def test_a_rate_pools_trials_and_counts_the_clusters_that_have_any():
    found = rate(iter([(9, 10), (0.5, 2), (0, 0), (2.5, 4)]))
    assert (found.value, found.successes, found.trials, found.clusters) == (0.75, 12, 16, 3)


@pytest.mark.parametrize(
    ("wins", "losses", "expected"),
    [(1, 0, (0.025, 1)), (0, 10, (0, 0.3085)), (12, 8, (0.3605, 0.8088)), (27, 3, (0.7347, 0.9789))],
)
def test_single_trials_give_the_clopper_pearson_interval(wins, losses, expected):
    assert bounds(rate([(1, 1)] * wins + [(0, 1)] * losses)) == expected


def test_turns_that_always_agree_add_no_evidence():
    assert bounds(rate([(50, 50)] * 12 + [(0, 50)] * 8)) == (0.3605, 0.8088)
    assert bounds(rate([(1000, 1000)])) == (0.025, 1)


@given(st.lists(CLUSTERS, min_size=1, max_size=8))
def test_an_interval_holds_its_rate_and_is_never_empty(clusters):
    found = rate(clusters)
    assert 0 <= found.low <= found.value <= found.high <= 1
    assert found.high - found.low > 0.1


@pytest.mark.parametrize("cluster", [(3, 2), (-1, 2), (1, 0), (float("nan"), 2)])
def test_an_impossible_cluster_is_refused(cluster):
    with pytest.raises(ValueError, match="a cluster cannot have"):
        rate([cluster])


@pytest.mark.parametrize(("clusters", "sizes"), list(product((1, 2, 5, 20), SIZES)))
def test_intervals_cover_the_truth_with_correlated_turns(clusters, sizes):
    """All-or-nothing conversations come nearest the limit, so they get the most runs."""
    for correlation, truth in product((0, 0.3, 1), (0.5, 0.9)):
        coverage, _ = rate_coverage(500 if correlation == 1 else 100, clusters, sizes, correlation, truth)
        assert coverage >= 0.93, (correlation, truth)


@pytest.mark.parametrize(
    ("clusters", "sizes", "correlation", "widest"),
    [(10, "equal", 0.3, 0.52), (30, "equal", 0, 0.18), (30, "equal", 0.3, 0.27), (100, "uneven", 0.3, 0.2)],
)
def test_intervals_are_narrow_enough_to_use(clusters, sizes, correlation, widest):
    _, width = rate_coverage(50, clusters, sizes, correlation, 0.5)
    assert width < widest


def test_a_comparison_needs_clusters_with_both_sides():
    assert compare([((1, 2), (0, 0)), ((0, 0), (2, 2))]) == Comparison("too little data", None, None, None, 0)


@pytest.mark.parametrize(
    ("pairs", "verdict", "difference"),
    [
        ([((0, 90), (90, 90))] * 5, "too little data", -1),
        ([((0, 1), (1, 1))] * 6, "worse", -1),
        ([((3, 4), (2, 8))] * 10, "better", 0.5),
        ([((4, 4), (4, 4))] * 30, "no clear difference", 0),
        ([((0, 2), (2, 2))] * 19 + [((500, 500), (500, 500))], "worse", -0.95),
    ],
)
def test_a_comparison_gives_a_verdict_and_a_difference(pairs, verdict, difference):
    found = compare(pairs)
    assert (found.verdict, found.difference, found.clusters) == (verdict, difference, len(pairs))
    assert found.low <= difference <= found.high
    assert found.low < found.high


def test_pairing_finds_a_steady_loss_that_overlapping_rates_hide():
    pairs = [((0, 10), (2, 10)), ((8, 10), (10, 10))] * 15
    assert rate(a for a, _ in pairs).high > rate(b for _, b in pairs).low
    assert compare(pairs).verdict == "worse"


@pytest.mark.parametrize(("clusters", "correlation"), list(product((6, 12, 30), (0.3, 1))))
def test_equal_models_are_seldom_called_different(clusters, correlation):
    assert called(comparisons(300, clusters, "uneven", correlation, 0.6, 0.6), "worse", "better") <= 0.06


@pytest.mark.parametrize("sizes", SIZES)
def test_a_clearly_worse_model_is_found(sizes):
    assert called(comparisons(100, 40, sizes, 0.3, 0.5, 0.85), "worse") >= 0.9


def test_pass_hat_k_is_the_chance_that_k_draws_all_pass():
    tasks = [(4, 4), (3, 4), (2, 4), (0, 4)]
    assert [pass_hat_k(tasks, k) for k in (1, 2, 3, 4)] == pytest.approx([9 / 16, 5 / 12, 5 / 16, 1 / 4])


def test_pass_hat_k_leaves_out_tasks_with_too_few_trials():
    assert pass_hat_k([(2, 2), (0, 1), (0, 0)], 2) == 1
    assert pass_hat_k([(2, 2)], 3) is None


def test_pass_hat_k_refuses_a_k_of_zero():
    with pytest.raises(ValueError, match="k of 1 or more"):
        pass_hat_k([(1, 1)], 0)


@pytest.mark.skipif(not TAU_BENCH.exists(), reason="the tau-bench rewards are not beside the repository")
def test_pass_hat_k_gives_the_published_tau_bench_figures():
    rewards = defaultdict(list)
    for trial in json.loads(lzma.decompress(TAU_BENCH.read_bytes()))["conversations"]:
        rewards[trial["task_id"]].append(trial["reward"])
    tasks = [(own.count(1), len(own)) for own in rewards.values()]
    assert [round(pass_hat_k(tasks, k), 3) for k in (1, 2, 3, 4)] == [0.420, 0.273, 0.220, 0.200]
