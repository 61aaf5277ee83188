"""/-/rate: one blind pair of answers, below the revealed names of the previous pair.

The page is made from a `Pair` alone, which holds no name, figure or trial id. What the rater has done so far is in the
URL: `voted` is the last pair, `pair` one to show again, and `skip` those to pass over.
"""

from functools import partial

from datasette import Response

from tapbench import ratings
from tapbench.web.visit import Visit

_KEPT_PARAMETERS = ("run", "rater", "rubric", "skip")


def page(visit: Visit) -> Response:
    db, query, rater, run_id = visit.db, visit.query, visit.rater, visit.number("run")
    skipped, voted = query.get("skip", "").split(), query.get("voted")
    pair = ratings.get_pair(db, query["pair"]) if "pair" in query else ratings.next_pair(db, rater, skipped, run_id)
    rubric = visit.site.config.rubric if "rubric" in query else {}
    return visit.page(
        "rate.html",
        pair=pair,
        waiting=ratings.waiting(db, rater, run_id),
        rater=rater,
        skipped=skipped,
        voted=voted,
        choice=query.get("choice"),
        names=ratings.reveal(db, voted, rater) if voted else None,
        rubric=bool(rubric),
        dimensions=[name for name in rubric if name != ratings.AFTER_REVEAL],
        afterwards=[name for name in rubric if name == ratings.AFTER_REVEAL],
        address=partial(visit.address, "/-/rate", _KEPT_PARAMETERS),
    )
