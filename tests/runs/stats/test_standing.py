from dataclasses import replace
from math import isfinite

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapbench.runs.stats import Vote, standings
from tests.runs.stats.ballots import score
from tests.runs.stats.simulations import strength_coverage


def points(votes):
    return [(row.contender, round(row.strength.value), row.strength.group) for row in standings(votes)]


def test_two_contenders_get_win_rates_and_no_strength():
    best, other = standings(score("A", "B", 3, 27))
    assert (best.contender, best.votes, best.win_rate.value, best.strength) == ("B", 30, 0.9, None)
    assert (round(other.win_rate.low, 4), round(other.win_rate.high, 4)) == (0.0211, 0.2653)


def test_a_tie_and_both_bad_are_half_a_win():
    votes = [Vote(1, "A", "B", "tie"), Vote(2, "A", "B", "both-bad"), Vote(3, "A", "B", "a"), Vote(4, "B", "A", "b")]
    assert [row.win_rate.value for row in standings(votes)] == [0.75, 0.25]


def test_votes_on_one_task_and_pair_are_one_match():
    votes = [Vote(1, "A", "B", "a")] * 6 + [Vote(1, "B", "A", "a")] * 2 + [Vote(2, "A", "B", "b")]
    row = standings(votes)[1]
    assert (row.contender, row.votes, row.win_rate.value, row.win_rate.trials) == ("A", 9, 0.375, 2)


def test_a_contender_against_itself_ranks_nobody():
    assert standings([Vote(1, "A", "A", "a")]) == []


def test_an_unknown_choice_is_refused():
    with pytest.raises(ValueError, match="one of a, b, tie, both-bad, not 'skip'"):
        Vote(1, "A", "B", "skip")


def test_strengths_are_the_maximum_likelihood_ones():
    votes = score("A", "B", 10, 1) + score("B", "C", 10, 1) + score("A", "C", 100, 1)
    assert points(votes) == [("A", 1400, 0), ("B", 1000, 0), ("C", 600, 0)]


def test_beating_a_weak_rival_often_does_not_lift_a_contender_above_its_better():
    rows = standings(score("A", "B", 6, 4) + score("B", "C", 90, 10))
    assert [(row.contender, round(row.win_rate.value, 2)) for row in rows] == [("A", 0.6), ("B", 0.85), ("C", 0.1)]


def test_an_unbeaten_contender_has_a_finite_strength():
    assert points(score("A", "B", 5, 0) + score("B", "C", 5, 0)) == [("A", 1417, 0), ("B", 1000, 0), ("C", 583, 0)]


def test_contenders_that_never_met_are_in_separate_groups():
    votes = score("A", "B", 10, 1) + score("X", "Y", 0, 0, 3) + score("Y", "Z", 0, 0, 3)
    assert points(votes) == [("X", 1000, 0), ("Y", 1000, 0), ("Z", 1000, 0), ("A", 1200, 1), ("B", 800, 1)]


def test_more_raters_of_the_same_tasks_do_not_narrow_an_interval():
    votes = score("A", "B", 6, 4) + score("B", "C", 7, 3)
    assert [replace(row, votes=row.votes * 5) for row in standings(votes)] == standings(votes * 5)


NAMES = st.sampled_from("ABCDE")


@given(st.lists(st.builds(Vote, st.integers(0, 5), NAMES, NAMES, st.sampled_from(["a", "b", "tie"])), min_size=4))
def test_any_votes_give_finite_strengths_inside_their_intervals(votes):
    for strength in filter(None, (row.strength for row in standings(votes))):
        assert isfinite(strength.high - strength.low)
        assert strength.low < strength.value < strength.high


def test_strength_intervals_cover_the_truth_when_a_task_is_rated_in_every_pair():
    assert strength_coverage(400, {"A": 4, "B": 2, "C": 1, "D": 1}, 20) >= 0.92
