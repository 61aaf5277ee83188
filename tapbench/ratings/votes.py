"""Saves a person's choice between two answers. Each is saved at once, and replaces their earlier one."""

import getpass
from dataclasses import dataclass
from typing import get_args

from tapbench.errors import UsageError
from tapbench.ratings.pairs import final_trial, key_of, sides
from tapbench.store import ratings
from tapbench.store.database import Db, writing
from tapbench.store.ratings import Choice

CHOICES: tuple[Choice, ...] = get_args(Choice)


@dataclass(frozen=True, slots=True)
class FilledForm:
    """What a rater gave one pair, by the sides as they are shown."""

    pair: str
    choice: Choice | None
    note: str | None
    scores: dict[str, dict[str, int]]


def default_rater() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError, ImportError):  # a container's user may have no name
        return "user"


def vote(db: Db, key: str, choice: str, rater: str, note: str | None = None) -> bool:
    """Save a vote on the pair as it was shown, and say whether it was blind."""
    known = next((known for known in CHOICES if known == choice), None)
    if known is None:
        raise UsageError(f"a vote is one of {', '.join(CHOICES)}.")
    with writing(db):
        a, b = sides(db, key)
        blind = not any(ratings.was_revealed(db, trial.id, rater) for trial in (a, b))
        ratings.save_vote(db, a.id, b.id, known, rater, blind, note)
    return blind


def filled_form(db: Db, key: str, rater: str) -> FilledForm:
    a, b = sides(db, key, final=False)
    scores = {
        side: {name: int(own[0]) for name, own in ratings.scores_of(db, trial.id, rater).items() if name != "mark"}
        for side, trial in (("a", a), ("b", b))
    }
    return FilledForm(key, ratings.choice_made(db, a.id, b.id, rater), ratings.vote_note(db, a.id, b.id, rater), scores)


def latest_vote(db: Db, rater: str) -> FilledForm | None:
    trials = ratings.latest_vote(db, rater)
    return filled_form(db, key_of(db, *trials), rater) if trials else None


def undo(db: Db, key: str, rater: str) -> FilledForm:
    """Take back a vote and the scores that came with it, and return them. Names that were seen stay seen."""
    with writing(db):
        (a, b), undone = sides(db, key), filled_form(db, key, rater)
        ratings.delete_vote(db, a.id, b.id, rater)
    return undone


def vote_on_trials(db: Db, winner: int, loser: int, rater: str, note: str | None = None) -> None:
    """Save a vote by trial ids. It is never blind, since an id is enough to look up the name."""
    if winner == loser:
        raise UsageError("the winner and the loser are the same trial.")
    a, b = final_trial(db, winner), final_trial(db, loser)
    if (a.run_id, a.task.key, a.repeat) != (b.run_id, b.task.key, b.repeat):
        raise UsageError(f"trials {winner} and {loser} are not answers to the same task, in the same run and repeat.")
    if failed := next((trial for trial in (a, b) if trial.result.status != "done"), None):
        raise UsageError(f"trial {failed.id} has no answer to vote on: its status is {failed.result.status}.")
    ratings.save_vote(db, winner, loser, "a", rater, False, note)
