"""/-/conversation/ID: a transcript, a page of turns at a time. `?at=EXCHANGE` picks the page with that exchange."""

import bisect

from datasette import Response

from tapbench.describe.session_pages import branch_of
from tapbench.store import sessions, transcript
from tapbench.web.visit import Visit

_TURNS_PER_PAGE = 250


def page(visit: Visit) -> Response:
    db = visit.db
    conversation = transcript.conversation(db, visit.id)
    ids = conversation.exchange_ids
    start = bisect.bisect_left(ids[:-1], visit.number("at") or 0) // _TURNS_PER_PAGE * _TURNS_PER_PAGE
    span = range(start, min(start + _TURNS_PER_PAGE, len(ids)))
    branch = branch_of(db, sessions.member(db, conversation.id), ids, span, visit.site.config.mute)
    visit.mark_revealed(placed.turn.exchange.trial_id for placed in branch.turns)
    return visit.page(
        "conversation.html",
        conversation=conversation,
        branch=branch,
        earlier=ids[start - 1] if start else None,
        later=ids[start + _TURNS_PER_PAGE] if start + _TURNS_PER_PAGE < len(ids) else None,
    )
