"""/-/conversation/ID: a transcript, a stretch of turns at a time. `?at=EXCHANGE` picks the stretch that has it."""

import bisect

from datasette import Response

from tapbench.store import exchanges, findings, prompts, transcript
from tapbench.web.transcript import turns_of
from tapbench.web.visit import Visit

_STRETCH = 250


def page(visit: Visit) -> Response:
    db = visit.db
    conversation = transcript.conversation(db, visit.id)
    ids = conversation.exchange_ids
    start = bisect.bisect_left(ids[:-1], visit.number("at") or 0) // _STRETCH * _STRETCH
    shown = ids[start : start + _STRETCH]
    requests = [(exchanges.get(db, exchange_id), transcript.message_ids(db, exchange_id)) for exchange_id in shown]
    messages = prompts.messages_by_id(db, {message_id for _, listed in requests for message_id in listed})
    tool_lists = {exchange.tool_list_id for exchange, _ in requests}
    visit.shows_names_of(exchange.trial_id for exchange, _ in requests)
    return visit.page(
        "conversation.html",
        conversation=conversation,
        turns=turns_of(requests, messages),
        tools={list_id: prompts.load_tools(db, list_id) for list_id in tool_lists},
        findings={each: findings.of_exchange(db, each, visit.site.config.mute) for each in shown},
        start=start,
        earlier=ids[start - 1] if start else None,
        later=ids[start + _STRETCH] if start + _STRETCH < len(ids) else None,
    )
