"""Saves and removes a rater's notes. A note needs no score, and removing it leaves the vote or the score."""

from collections.abc import Collection

from tapbench.ratings.pairs import final_trial, sides
from tapbench.store import exchanges, ratings
from tapbench.store.database import Db, writing


def note_on_exchange(db: Db, exchange_id: int, rater: str, note: str | None) -> None:
    with writing(db):
        ratings.save_note(db, "exchange_id", exchanges.get(db, exchange_id).id, rater, note)


def note_on_trial(db: Db, trial_id: int, rater: str, note: str | None) -> None:
    with writing(db):
        ratings.save_note(db, "trial_id", final_trial(db, trial_id).id, rater, note)


def note_on_pair(db: Db, key: str, rater: str, note: str | None, scored_sides: Collection[str] = ()) -> None:
    """Put the note on the rater's vote. Without a vote, it goes on the answers that were scored, or else on both."""
    with writing(db):
        a, b = sides(db, key)
        if not ratings.save_vote_note(db, a.id, b.id, rater, note):
            for side in scored_sides or "ab":
                ratings.save_note(db, "trial_id", (a if side == "a" else b).id, rater, note)
