import dataclasses

import pytest

from tapbench import ratings
from tapbench.config import Config, Target
from tapbench.errors import NotFound, UsageError
from tapbench.store import runs
from tapbench.store.runs import Contender, Result, Task
from tests.support.bakeoffs import ANSWERS, finished_run, side_of, vote_for
from tests.support.captures import capture
from tests.support.product import rows


def every_pair(db, rater="ann", run_id=None):
    found = {}
    while pair := ratings.next_pair(db, rater, found, run_id):
        found[pair.key] = pair
    return list(found.values())


def test_pairs_come_from_ask_first_then_bench_from_a_replay_when_asked_and_never_hold_a_failure(db):
    for kind in ("ask", "replay", "ablate", "bench"):
        finished_run(db, kind=kind)
    finished_run(db, results={"hermes": Result("error", error="no")})
    assert [pair.kind for pair in every_pair(db)] == ["ask", "bench"]
    assert [pair.kind for pair in every_pair(db, run_id=2)] == ["replay"]
    assert (ratings.waiting(db), ratings.waiting(db, run_id=2)) == (2, 1)


def test_sides_are_random_although_trial_ids_follow_the_contenders(db):
    finished_run(db, 60, kind="bench")
    pairs = every_pair(db)
    assert 5 < sum(pair.a == ANSWERS["hermes"] for pair in pairs) < 55
    assert set(dataclasses.asdict(pairs[0])) == {"key", "run_id", "kind", "prompt", "tags", "a", "b", "cut"}


def test_a_vote_is_stored_for_the_answer_whichever_side_it_was_on(db, database):
    finished_run(db, 20)
    vote_for(db, "openclaw", 20)
    assert rows(database, "select distinct choice, rater, blind from votes") == [("b", "ann", 1)]
    assert [ratings.waiting(db, rater) for rater in ("ann", "bob", None)] == [0, 20, 0]


def test_voting_again_replaces_the_vote_and_after_the_reveal_is_not_blind(db, database):
    finished_run(db)
    pair = ratings.next_pair(db, "ann")
    assert ratings.reveal(db, pair.key, "ann") is None
    assert ratings.vote(db, pair.key, "tie", "ann")
    assert ratings.reveal(db, pair.key, "ann")[side_of(pair, "hermes") == "b"].contender == "hermes"
    ratings.vote(db, pair.key, "both-bad", "ann", "on second thought")
    ratings.vote(db, pair.key, "tie", "bob")
    assert rows(database, "select rater, choice, blind, note from votes order by 1") == [
        ("ann", "both-bad", 0, "on second thought"),
        ("bob", "tie", 1, None),
    ]


def test_among_three_the_names_wait_for_the_last_pair_of_the_prompt(db):
    finished_run(db, names=ANSWERS)
    named = []
    for pair in every_pair(db):
        assert ratings.vote(db, pair.key, "a", "ann")
        named.append(ratings.reveal(db, pair.key, "ann") is not None)
    assert named == [False, False, True]


def test_undo_takes_back_the_vote_and_its_scores(db, database):
    finished_run(db)
    pair = ratings.next_pair(db, "ann")
    ratings.vote(db, pair.key, "a", "ann")
    ratings.score_side(db, pair.key, "a", {"overall": 4}, "ann")
    ratings.undo(db, pair.key, "ann")
    assert ratings.next_pair(db, "ann") == pair
    assert rows(database, "select count(*) from scores") == [(0,)]


def test_a_rubrics_mark_weighs_the_dimensions_that_were_scored(db):
    finished_run(db)
    key, rubric = ratings.next_pair(db, "ann").key, Config().rubric
    assert ratings.score_side(db, key, "a", dict.fromkeys(rubric, 5), "ann", rubric) == 100
    assert ratings.score_side(db, key, "b", {"tool_accuracy": 5, "speed": 1}, "ann", rubric) == 77.1
    with pytest.raises(UsageError, match=r"no dimension 'sped'\. Did you mean 'speed'"):
        ratings.score_side(db, key, "b", {"sped": 1}, "ann", rubric)


def test_an_exchange_keeps_one_score_a_person(db, database):
    exchange = capture(db, {"messages": []})
    for score in (2, 5):
        ratings.score_exchange(db, exchange, score, "ann")
    assert rows(database, "select exchange_id, dimension, score from scores") == [(1, "overall", 5)]
    with pytest.raises(UsageError, match="from 1 to 5"):
        ratings.score_exchange(db, exchange, 6, "ann")


@pytest.mark.parametrize(("kind", "offered"), [("bench", 0), ("replay", 1)])
@pytest.mark.parametrize("last", [None, "interrupted", "unreachable"])
def test_no_answer_is_rated_while_a_resume_could_replace_it(db, kind, offered, last):
    first, second = tasks = [Task(key, "conversation") for key in "12"]
    x, y = contenders = [Contender(Target(name, "http://127.0.0.1:9")) for name in "xy"]
    run_id = runs.create(db, kind, tasks, contenders, 1, {})

    def ended(task, contender, status="done"):
        runs.end_trial(db, runs.begin_trial(db, run_id, task, contender, 1), Result(status, answer=contender.name))

    for task, contender in ((first, x), (second, x), (first, y)):
        ended(task, contender)
    if last:
        ended(second, y, last)
        with pytest.raises(UsageError, match="trial 4 cannot be rated yet, since --resume 1 would replace"):
            ratings.score_trial(db, 4, 1, "ann")
    assert (ratings.waiting(db, run_id=1), len(every_pair(db, run_id=1))) == (offered, offered)
    if not offered:
        with pytest.raises(UsageError, match="trial 3 cannot be rated yet"):
            ratings.vote_on_trials(db, 1, 3, "ann")
    ended(second, y)
    assert (ratings.waiting(db, run_id=1), len(every_pair(db, run_id=1))) == (2, 2)


@pytest.mark.parametrize("key", ["", "1-1", "1-1-00000000-11111111", "9" * 30 + "-1-00000000-11111111"])
def test_a_made_up_key_is_no_pair(db, key):
    finished_run(db)
    with pytest.raises(NotFound):
        ratings.vote(db, key, "a", "ann")
