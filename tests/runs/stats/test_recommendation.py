import pytest

from tapbench.runs.stats import Recommendation, Vote, recommend
from tests.runs.stats.ballots import score
from tests.runs.stats.simulations import equals, first_winners


@pytest.mark.parametrize(
    ("result", "verdict", "winner"),
    [
        ((27, 3), "winner", "A"),
        ((3, 27), "winner", "B"),
        ((8, 0), "winner", "A"),
        ((8, 0, 100), "winner", "A"),
        ((5200, 4800), "winner", "A"),
        ((12, 8), "too close to call", None),
        ((0, 0, 40), "too close to call", None),
        ((7, 0), "too few", None),
        ((0, 0), "too few", None),
    ],
)
def test_two_contenders_get_a_verdict(result, verdict, winner):
    found = recommend(score("A", "B", *result))
    assert (found.verdict, found.winner) == (verdict, winner)
    assert (found.more_ratings is None) == (verdict == "winner")


def test_about_the_ratings_asked_for_settle_it_if_the_lead_holds():
    assert recommend(score("A", "B", 12, 8)) == Recommendation("too close to call", None, 240)
    assert recommend(score("A", "B", 12 + 168, 8 + 112)).winner == "A"
    assert recommend(score("A", "B", 12 + 120, 8 + 80)).winner is None


def test_a_closer_score_needs_more_ratings():
    results = [(7, 0), (15, 5), (12, 8), (10, 10), (500, 500)]
    needed = [recommend(score("A", "B", *result)).more_ratings for result in results]
    assert needed == sorted(set(needed))
    assert needed[0] == 2


def test_many_votes_on_a_few_tasks_are_too_few():
    assert recommend([Vote(task, "A", "B", "a") for task in range(3)] * 50).verdict == "too few"


def test_the_winner_need_not_wait_for_second_place():
    assert recommend(score("A", "B", 27, 3) + score("A", "C", 27, 3) + score("B", "C", 5, 5)).winner == "A"


def test_a_weak_third_does_not_decide_between_two_equals():
    votes = score("A", "B", 16, 14) + score("A", "C", 90, 0) + score("B", "C", 20, 10)
    assert recommend(votes).verdict == "too close to call"


def test_a_chain_of_wins_names_a_winner():
    assert recommend(score("A", "B", 27, 3) + score("B", "C", 27, 3)).winner == "A"


def test_a_circle_of_wins_names_none():
    found = recommend(score("A", "B", 27, 3) + score("B", "C", 27, 3) + score("C", "A", 27, 3))
    assert (found.verdict, found.winner) == ("too close to call", None)


def test_groups_that_never_met_have_no_winner():
    assert recommend(score("A", "B", 27, 3) + score("C", "D", 27, 3)).verdict == "too few"


@pytest.mark.parametrize(("contenders", "raters", "runs"), [(2, 1, 100), (2, 3, 50), (3, 1, 50), (4, 1, 50)])
def test_equal_contenders_seldom_get_a_winner_with_a_look_after_every_vote(contenders, raters, runs):
    named = [look for look in first_winners(runs, equals(contenders), 100, raters) if look]
    assert len(named) / runs <= 0.06


def test_a_clearly_best_one_of_three_is_found():
    names = [look[0] for look in first_winners(50, {"A": 1, "B": 4, "C": 1}, 200, every=20) if look]
    assert set(names) == {"B"}
    assert len(names) >= 45
