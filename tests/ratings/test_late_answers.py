"""The terminal, the bot and the pages all show answers through `ask.report.build` or `next_pair`."""

import pytest

from tapbench import ratings
from tapbench.ask import report
from tapbench.config import Target
from tapbench.ratings import report as standings
from tapbench.store import runs
from tapbench.store.runs import Contender, Result
from tests.support.bakeoffs import finished_run, vote_for
from tests.support.product import rows


def answer_late(db, run_id, name):
    contender = Contender(Target(name, "http://127.0.0.1:9"))
    runs.add_contenders(db, run_id, [contender])
    [task] = runs.tasks_of(db, run_id, "1")
    runs.end_trial(db, runs.begin_trial(db, run_id, task, contender, 1), Result(answer="Fly."))


def test_a_vote_after_a_resume_is_not_blind_for_whoever_saw_the_first_answer(db):
    run_id = finished_run(db, results={"openclaw": Result("unreachable", error="down")})
    report.build(db, run_id, "ann")
    answer_late(db, run_id, "openclaw")
    votes = {rater: ratings.vote(db, ratings.next_pair(db, rater).key, "a", rater) for rater in ("ann", "bob")}
    assert votes == {"ann": False, "bob": True}


@pytest.mark.parametrize("show", [lambda db: report.build(db, 1, "ann"), lambda db: ratings.next_pair(db, "ann")])
def test_only_the_pairs_with_an_added_contender_stop_being_blind(db, database, show):
    finished_run(db)
    show(db)
    answer_late(db, 1, "opencode")
    while pair := ratings.next_pair(db, "ann"):
        ratings.vote(db, pair.key, "a", "ann")
    assert rows(database, "select trial_a, trial_b, blind from votes order by 1, 2") == [
        (1, 2, 1),
        (1, 3, 0),
        (2, 3, 0),
    ]


def test_new_prompts_are_asked_for_only_when_the_waiting_pairs_cannot_settle_it(db):
    finished_run(db, 2, tags=["few"])
    vote_for(db, "hermes", 2)
    vote_for(db, "hermes", 2, rater="bob")
    finished_run(db, 100, tags=["many"])
    few, many = standings.build(db).categories
    assert (few.new_prompts, many.new_prompts) == (few.more_ratings, 0)
    assert "new prompts" in standings.verdict(few)
