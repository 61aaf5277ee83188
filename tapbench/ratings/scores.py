"""Saves scores from 1 to 5, overall or on the dimensions of a rubric, and the rubric's mark out of 100."""

from collections.abc import Mapping

from tapbench.errors import UsageError
from tapbench.ratings.pairs import final_trial, sides
from tapbench.store import exchanges, ratings
from tapbench.store.database import Db, writing
from tapbench.validation import suggestion

AFTER_REVEAL = "speed"
"""The dimension that needs the latency, and so is scored once the names are shown."""


def score_side(
    db: Db, key: str, side: str, scores: Mapping[str, int], rater: str, rubric: Mapping[str, float] | None = None
) -> float | None:
    """Score side `a` or `b` on `overall` or on the rubric's dimensions. Returns its mark so far, if it has one."""
    if side not in ("a", "b"):
        raise UsageError("a side is a or b.")
    weights = rubric or {}
    with writing(db):
        trial = sides(db, key)[side == "b"]
        blind = not ratings.was_revealed(db, trial.id, rater)
        for dimension, score in scores.items():
            if dimension != "overall" and dimension not in weights:
                raise UsageError(f"the rubric has no dimension {dimension!r}.{suggestion(dimension, weights)}")
            note = ratings.trial_note(db, trial.id, rater) if dimension == "overall" else None
            ratings.save_score(db, "trial_id", trial.id, dimension, _checked(score), rater, blind, note)
        given = {name: own for name, own in ratings.scores_of(db, trial.id, rater).items() if name in weights}
        if not given:
            return None
        mark = _mark({name: score for name, (score, _) in given.items()}, weights)
        ratings.save_score(db, "trial_id", trial.id, "mark", mark, rater, all(own[1] for own in given.values()), None)
    return mark


def score_trial(db: Db, trial_id: int, score: int, rater: str, note: str | None = None) -> None:
    ratings.save_score(db, "trial_id", final_trial(db, trial_id).id, "overall", _checked(score), rater, False, note)


def score_exchange(db: Db, exchange_id: int, score: int, rater: str, note: str | None = None) -> None:
    found = exchanges.get(db, exchange_id)
    ratings.save_score(db, "exchange_id", found.id, "overall", _checked(score), rater, False, note)


def _mark(scores: Mapping[str, float], weights: Mapping[str, float]) -> float:
    """Work out the mark. A 5 earns a dimension's whole weight and a 1 a fifth; an unscored one is left out."""
    earned = sum(weights[name] * score / 5 for name, score in scores.items())
    return round(100 * earned / sum(weights[name] for name in scores), 1)


def _checked(score: int) -> int:
    if type(score) is not int or not 1 <= score <= 5:
        raise UsageError(f"a score is a whole number from 1 to 5, not {score!r}.")
    return score
