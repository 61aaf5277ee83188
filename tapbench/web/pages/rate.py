"""/-/rate: one blind pair of answers, below the revealed names of the previous pair.

The page is made from a `Pair` alone, which holds no name, figure or trial id. In the URL, `voted` is the pair that was
just voted on, `pair` one to show again, and `skip` those to pass over.
"""

from functools import partial

from datasette import Response

from tapbench import ratings
from tapbench.web.visit import Visit

_KEPT_PARAMETERS = ("run", "rater", "rubric", "skip")


def page(visit: Visit) -> Response:
    db, query, rater, run_id = visit.db, visit.query, visit.rater, visit.number("run")
    skipped, asked, voted = query.get("skip", "").split(), query.get("pair"), query.get("voted")
    pair = ratings.get_pair(db, asked, rater) if asked else ratings.next_pair(db, rater, skipped, run_id)
    saved = ratings.filled_form(db, pair.key, rater) if pair else None
    # After Back, the URL names an older vote. Undo is for the latest.
    last = ratings.latest_vote(db, rater) if voted and ratings.filled_form(db, voted, rater).choice else None
    rubric = visit.site.config.rubric if "rubric" in query else {}
    return visit.page(
        "rate.html",
        pair=pair,
        waiting=ratings.waiting(db, rater, run_id),
        skipped=skipped,
        saved=saved if saved and saved.choice else None,
        last=last,
        last_prompt=ratings.get_pair(db, last.pair).prompt if last else None,
        names=ratings.reveal(db, last.pair, rater) if last else None,
        rubric=bool(rubric),
        dimensions=[name for name in rubric if name != ratings.AFTER_REVEAL],
        afterwards=[name for name in rubric if name == ratings.AFTER_REVEAL],
        address=partial(visit.address, "/-/rate", _KEPT_PARAMETERS),
    )
