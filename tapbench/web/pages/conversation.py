"""/-/conversation/ID: a transcript, a page of turns at a time. `?at=EXCHANGE` picks the page with that exchange."""

import bisect

from datasette import Response

from tapbench.describe.turns import turns_of
from tapbench.store import exchanges, findings, prompts, transcript
from tapbench.web.visit import Visit

_TURNS_PER_PAGE = 250


def page(visit: Visit) -> Response:
    db = visit.db
    conversation = transcript.conversation(db, visit.id)
    ids = conversation.exchange_ids
    start = bisect.bisect_left(ids[:-1], visit.number("at") or 0) // _TURNS_PER_PAGE * _TURNS_PER_PAGE
    shown = ids[start : start + _TURNS_PER_PAGE]
    requests = [(exchanges.get(db, exchange_id), transcript.message_ids(db, exchange_id)) for exchange_id in shown]
    messages = prompts.messages_by_id(db, {message_id for _, listed in requests for message_id in listed})
    tool_lists = {exchange.tool_list_id for exchange, _ in requests}
    visit.mark_revealed(exchange.trial_id for exchange, _ in requests)
    return visit.page(
        "conversation.html",
        conversation=conversation,
        turns=turns_of(requests, messages),
        tools={list_id: prompts.load_tools(db, list_id) for list_id in tool_lists},
        findings={each: findings.of_exchange(db, each, visit.site.config.mute) for each in shown},
        start=start,
        earlier=ids[start - 1] if start else None,
        later=ids[start + _TURNS_PER_PAGE] if start + _TURNS_PER_PAGE < len(ids) else None,
    )
