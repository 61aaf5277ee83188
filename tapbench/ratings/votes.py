"""Saves a person's choice between two answers. Each is saved at once, and replaces their earlier one."""

import getpass
from typing import get_args

from tapbench.errors import UsageError
from tapbench.ratings.pairs import final_trial, sides
from tapbench.store import ratings
from tapbench.store.database import Db, writing
from tapbench.store.ratings import Choice

CHOICES: tuple[Choice, ...] = get_args(Choice)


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


def undo(db: Db, key: str, rater: str) -> None:
    """Take back a vote and the scores that came with it. Names that were seen stay seen."""
    with writing(db):
        a, b = sides(db, key)
        ratings.delete_vote(db, a.id, b.id, rater)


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
