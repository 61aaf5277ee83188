"""The routes of the JSON API that give pairs to rate, and that save, list and remove ratings."""

from typing import Annotated, Any

from datasette import Response
from msgspec import Meta

from tapbench import ratings
from tapbench.errors import UsageError
from tapbench.ratings import report as standings
from tapbench.ratings.history import history
from tapbench.store.database import writing
from tapbench.store.past_ratings import RatingFilter
from tapbench.validation import Text
from tapbench.web.api_fields import Number, read_body
from tapbench.web.visit import Visit, as_json

_Scores = Annotated[dict[str, dict[str, Any]], Meta(description='an object such as {"a": {"overall": 4}}')]
_VOTE_FIELDS = {"pair": Text, "choice": Text, "scores": _Scores, "note": Text, "rater": Text}
_SCORE_FIELDS = {"exchange": Number, "score": Number, "note": Text, "rater": Text}


def report(visit: Visit) -> Response:
    return as_json(standings.build(visit.db, visit.number("days"), visit.query.get("tag")))


def past_ratings(visit: Visit) -> Response:
    wanted = RatingFilter(visit.number("run"), words=visit.query["q"].split() if "q" in visit.query else None)
    return as_json(history(visit.db, visit.rater, wanted, visit.number("skip") or 0))


def next_pair(visit: Visit) -> Response:
    db, run_id = visit.db, visit.number("run")
    pair = ratings.next_pair(db, visit.rater, run_id=run_id)
    return as_json({"pair": pair, "pairs_waiting": ratings.waiting(db, visit.rater, run_id)})


def rate(visit: Visit) -> Response:
    if "exchange" in read_body(visit, _VOTE_FIELDS | _SCORE_FIELDS):
        return _rate_exchange(visit)
    given = read_body(visit, _VOTE_FIELDS, "pair")
    if "choice" not in given and "scores" not in given:
        raise UsageError(f"give scores, or a choice: {', '.join(ratings.CHOICES)}.")
    db, key, rater, note = visit.db, given["pair"], _rater(visit, given), given.get("note")
    with writing(db):
        for side, scores in given.get("scores", {}).items():
            ratings.score_side(db, key, side, scores, rater, visit.site.config.rubric)
        blind = ratings.vote(db, key, given["choice"], rater, note) if "choice" in given else None
        if note and "choice" not in given:
            ratings.note_on_pair(db, key, rater, note, given["scores"])
        a, b = ratings.reveal(db, key, rater) or (None, None)
    return as_json({"blind": blind, "a": a, "b": b})


def _rate_exchange(visit: Visit) -> Response:
    given = read_body(visit, _SCORE_FIELDS)
    exchange_id, rater = given["exchange"], _rater(visit, given)
    if "score" in given:
        ratings.score_exchange(visit.db, exchange_id, given["score"], rater, given.get("note"))
    elif "note" in given:
        ratings.note_on_exchange(visit.db, exchange_id, rater, given["note"])
    else:
        raise UsageError("score is missing: give a whole number from 1 to 5, or a note.")
    return as_json({"exchange_id": exchange_id, "score": given.get("score")})


def note(visit: Visit) -> Response:
    """Replace the rater's note on a pair, a trial or an exchange. Without a `note`, remove it."""
    given = read_body(visit, {"pair": Text, "trial": Number, "exchange": Number, "note": Text, "rater": Text})
    if len(given.keys() & {"pair", "trial", "exchange"}) != 1:
        raise UsageError("give one of pair, trial and exchange.")
    db, rater, text = visit.db, _rater(visit, given), given.get("note") or None
    if "pair" in given:
        ratings.note_on_pair(db, given["pair"], rater, text)
    elif "trial" in given:
        ratings.note_on_trial(db, given["trial"], rater, text)
    else:
        ratings.note_on_exchange(db, given["exchange"], rater, text)
    return as_json({"note": text})


def undo(visit: Visit) -> Response:
    given = read_body(visit, {"pair": Text, "rater": Text}, "pair")
    return as_json(ratings.undo(visit.db, given["pair"], _rater(visit, given)))


def _rater(visit: Visit, given: dict[str, Any]) -> str:
    return given.get("rater", "").strip() or visit.rater
