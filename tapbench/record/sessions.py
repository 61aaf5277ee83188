"""Finds the session of a new conversation, and what the conversation is to it.

The agent's own marks come first. Without them, a sub-agent is known by a task that a call has just handed out, and a
side call by the words that it repeats.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tapbench.diagnose.observation import ConversationKind
from tapbench.record import side_calls
from tapbench.record.arrival import Arrival, spaced, text_of
from tapbench.record.compactions import quotable_end
from tapbench.store import conversations, exchanges, neighbours, prompts, sessions, transcript
from tapbench.store.neighbours import Neighbour
from tapbench.wire.calls import arguments_of, broken_arguments
from tapbench.wire.model import Json

_SHORTEST_TASK = 12
_PLAIN_WORD = re.compile("[A-Za-z0-9]+")
_EARLY_S = 30


@dataclass(frozen=True, slots=True)
class Kinship:
    kind: ConversationKind = "main"
    session_id: int | None = None
    """None if the conversation begins a session."""
    parent_id: int | None = None


def kinship_of(arrival: Arrival, host_id: int | None = None) -> Kinship:
    """Place the conversation that a request begins. `host_id` is a conversation that it is known to be aside from."""
    db, stated = arrival.db, arrival.marks.kind
    kind: ConversationKind | None = "side" if stated == "compaction" else stated
    parent_scope = arrival.scope_of(arrival.marks.parent)
    starter = conversations.leading_in(db, parent_scope) if parent_scope else None
    if kind in (None, "subagent") and not starter and (caller := _caller(arrival)):
        return _under(arrival, caller.conversation_id, "subagent")
    if host_id and kind != "main":
        return _under(arrival, host_id, kind or "side")
    if starter:
        return _under(arrival, starter.conversation_id, "side" if kind == "side" else "subagent")
    session_id = sessions.with_mark(db, arrival.session_mark)
    main = sessions.latest_main(db, session_id, arrival.exchange_id) if session_id else None
    if kind in (None, "side") and (subject := subject_of(arrival)):
        return _under(arrival, subject.conversation_id, "side")
    if kind is None and main and not arrival.request.tools and exchanges.get(db, main.latest_exchange_id).has_tools:
        kind = "side"
    if kind in (None, "main"):
        return Kinship("main", session_id)
    if main:
        return Kinship(kind, session_id, main.id)
    if not arrival.session_mark and (latest := next((n for n in arrival.neighbours if n.kind == "main"), None)):
        return _under(arrival, latest.conversation_id, kind)
    return Kinship(kind, session_id)


def subject_of(arrival: Arrival) -> Neighbour | None:
    """Find the conversation that a side call or a request for a summary is about, by the words that it quotes."""
    if arrival.request.tools and arrival.marks.kind is None:
        return None
    if arrival.marks.kind == "compaction":  # it may leave out the first turns, but not the later ones
        quoted = (each for each in arrival.neighbours if each.kind != "side" and _quotes_reply(arrival, each))
        if found := next(quoted, None):
            return found
    subjects = (each for each in arrival.neighbours if side_calls.is_about(arrival, each))
    return next((each for each in subjects if not _was_asked_already(arrival, each)), None)


def early_side_calls(arrival: Arrival) -> list[Neighbour]:
    """List the side calls that were made for a main conversation before its first request."""
    recent = (each for each in arrival.leads if each.age_s < _EARLY_S and _is_unclaimed(arrival, each))
    found = [each for each in recent if side_calls.came_early(arrival, each)]
    return found if arrival.session_mark else found[-1:]  # agents that start together ask for a title each


def _under(arrival: Arrival, parent_id: int, kind: ConversationKind) -> Kinship:
    return Kinship(kind, sessions.member(arrival.db, parent_id).session_id, parent_id)


def _is_unclaimed(arrival: Arrival, other: Neighbour) -> bool:
    """Check whether an exchange has no conversation to belong to, or was only put with the latest for want of one."""
    if other.tool_list_id or other.session_mark != arrival.session_mark:
        return False
    if other.parent_id is None:
        return bool(arrival.session_mark) or sessions.size(arrival.db, other.session_id) == 1
    if arrival.session_mark:
        return False
    title = (sessions.member(arrival.db, other.parent_id).title or "").removesuffix("…")
    return title not in text_of(prompts.load_messages(arrival.db, other.exchange_id))


def _was_asked_already(arrival: Arrival, subject: Neighbour) -> bool:
    """Check whether the conversation has had this very side call, as it has when a task is run a second time."""
    asides = [each for each in arrival.neighbours if each.parent_id == subject.conversation_id and each.kind == "side"]
    own = transcript.message_ids(arrival.db, arrival.exchange_id) if asides else None
    return any(transcript.message_ids(arrival.db, each.exchange_id) == own for each in asides)


def _quotes_reply(arrival: Arrival, other: Neighbour) -> bool:
    quotes = map(quotable_end, (other.reply_end, *(text[-300:] for text in _argument_texts(arrival, other))))
    return any(quote in arrival.text for quote in quotes if quote)


def _caller(arrival: Arrival) -> Neighbour | None:
    """Find the exchange whose reply handed out, in a call, the task that this request begins with."""
    task, callers = arrival.typed, [each for each in arrival.leads if each.tool_calls_count]
    is_name = len(task) < _SHORTEST_TASK or (task.isascii() and task.count(" ") < 2)  # a name or an id is no task
    if is_name or not callers:
        return None
    # An argument that is most of the task holds its middle word. A plain word is spelled the same in JSON.
    middle = task[task.rfind(" ", 0, len(task) // 2) + 1 :].split(maxsplit=1)[0]
    word = max(_PLAIN_WORD.findall(middle), key=len, default="")
    possible = neighbours.with_call_holding(arrival.db, (each.exchange_id for each in callers), word)
    for other in (each for each in callers if each.exchange_id in possible):
        given = _argument_texts(arrival, other)
        waits = other.is_latest or arrival.marks.kind == "subagent"
        if any(text == task or (waits and 2 * len(text) > len(task) and text in task) for text in given):
            # A model may search for the user's own words, and the user may then run the task again.
            asked = prompts.load_messages(arrival.db, other.exchange_id, "user")
            if task not in text_of(asked):
                return other
    return None


def _argument_texts(arrival: Arrival, other: Neighbour) -> Iterator[str]:
    for call in exchanges.calls_of(arrival.db, other.exchange_id) if other.tool_calls_count else ():
        if not broken_arguments(call):
            yield from map(spaced, _texts_in(arguments_of(call)))


def _texts_in(value: Json, depth: int = 3) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif depth and isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item, depth - 1)
