"""/-/ratings: past votes, scores and notes, the newest first. With `q`, only the notes that hold those words."""

from functools import partial

from datasette import Response

from tapbench.ratings.history import history
from tapbench.store.past_ratings import RatingFilter
from tapbench.web.visit import Visit


def page(visit: Visit) -> Response:
    query, run_id = visit.query, visit.number("run")
    wanted = RatingFilter(run_id, words=query.get("q", "").split() if "q" in query or "notes" in query else None)
    return visit.page(
        "past_ratings.html",
        past=history(visit.db, visit.rater, wanted, visit.number("skip") or 0, reveal="reveal" in query),
        run_id=run_id,
        words=query.get("q", ""),
        only_notes=wanted.words is not None,
        address=partial(visit.address, "/-/ratings", ("run", "rater", "q", "notes", "skip")),
    )
