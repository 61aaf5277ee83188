"""Finds the conversation that a request continues.

A request joins the conversation whose latest turn is the longest prefix of its history; history_hashes.py says how
they are compared. Failing that it joins one whose history it rewrites, or the one that has its agent's id. Otherwise
it starts its own, as a branch or a side call does.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from tapbench.record.arrival import Arrival
from tapbench.record.history_hashes import History, has_unique_id
from tapbench.record.side_calls import is_aside_from
from tapbench.store import conversations, exchanges, transcript
from tapbench.store.conversations import LatestTurn
from tapbench.store.neighbours import RECENT_S
from tapbench.wire.calls import broken_arguments, call_key
from tapbench.wire.exchange import Received
from tapbench.wire.model import Message, Reply


@dataclass(frozen=True, slots=True)
class Continuation:
    conversation_id: int
    previous_id: int
    grew: bool
    """The request repeats the latest turn, or carries it with its reply. Otherwise the history was rewritten."""


class _Candidate(NamedTuple):
    turn: LatestTurn
    grew: bool = False
    depth: int = 0
    """How many links of the chain it shares."""
    answer: Message | None = None
    """What the request has in the place of the turn's reply."""


def usable(received: Received, reply: Reply | None) -> bool:
    """Check whether a framework could continue from this reply. If not, the same request again is a retry."""
    if reply is None or reply.error or received.outcome != "complete" or not reply.finished:
        return False
    if reply.calls:
        return all(call.name and not broken_arguments(call) for call in reply.calls)
    return bool(reply.content.strip())


def find_continuation(arrival: Arrival) -> tuple[Continuation | None, int | None]:
    """Return what a request continues. If that is nothing, also return the conversation that it is aside from."""
    db, held_id, host_id = arrival.db, arrival.request.previous_response_id, None
    if held_id and (answered := conversations.answered_by(db, held_id, arrival.sent.client)):
        return Continuation(*answered, grew=True), None
    for candidate in _candidates(arrival):
        turn, relation = candidate.turn, _relation(arrival, candidate)
        if relation == "next":
            # A summary may stand where the reply was.
            grew = candidate.grew and (candidate.answer is None or _reply_likeness(arrival, candidate) >= 0)
            return Continuation(turn.conversation_id, turn.latest_exchange_id, grew), None
        if relation == "aside":
            host_id = host_id or turn.conversation_id
    return None, host_id


def _relation(arrival: Arrival, candidate: _Candidate) -> Literal["next", "aside", "none"]:
    """Say whether a request is a conversation's next turn, a side call or sub-agent of it, or neither."""
    stated, turn, tools = arrival.marks.kind, candidate.turn, arrival.request.tools
    same_system = turn.system == arrival.history.system
    if turn.kind == "side":
        alike = same_system or bool(tools and turn.tool_list_id)
        follows = stated not in ("main", "subagent") and alike and _reply_likeness(arrival, candidate) > 0
        return "next" if follows else "none"
    if stated == "side" or (stated == "subagent" and turn.kind == "main" and not arrival.thread_scope):
        return "aside"
    if tools and not turn.tool_list_id and not same_system and not arrival.history.answers:
        return "none"  # that was a request for a title, which came before the work
    if stated is None and not arrival.request.previous_response_id and is_aside_from(arrival, turn):
        return "aside"
    return "next"


def _candidates(arrival: Arrival) -> Iterator[_Candidate]:
    """Yield the conversations that the request may continue, the likeliest first."""
    db, history, is_held = arrival.db, arrival.history, bool(arrival.request.previous_response_id)
    if not is_held:
        yield from _prefixes(arrival, history)
        yield from map(_Candidate, _rewritten(arrival))
    if arrival.thread_scope and (leading := conversations.leading_in(db, arrival.thread_scope)):
        yield _Candidate(leading, grew=is_held)
    elif history.scope != arrival.unmarked_scope and history.answers and arrival.marks.kind != "subagent":
        # The conversation may have begun before its marks were recorded.
        earlier = _prefixes(arrival, History.of(arrival.unmarked_scope, arrival.request.messages))
        yield from (each for each in earlier if each.answer and _reply_likeness(arrival, each) > 0)


def _prefixes(arrival: Arrival, history: History) -> list[_Candidate]:
    """List the conversations whose latest turn the request repeats or extends, the likeliest first."""
    db, found = arrival.db, []
    known = conversations.known_hashes(db, history.chain)
    for depth, link in enumerate(history.chain):
        if link in known:
            answer = history.answers.get(link)
            extends = answer is not None or link != history.chain[-1]
            turns = [t for t in conversations.latest_with(db, "head", link) if extends or t.usable == 0]
            turns += [t for t in conversations.latest_with(db, "stem", link) if answer or (extends and t.usable == 0)]
            found += [_Candidate(turn, answer is not None or not extends, depth, answer) for turn in turns]
    if len(found) < 2:
        return found
    own_messages = set(transcript.message_ids(db, arrival.exchange_id))
    return sorted(found, key=lambda candidate: _rank(arrival, candidate, own_messages), reverse=True)


def _rank(arrival: Arrival, candidate: _Candidate, own_messages: set[int]) -> tuple[int, ...]:
    """Rank one of several prefixes.

    Agents that start from one prompt, on a server that numbers its calls, have the same chain for ever. Only the calls'
    arguments and the results' texts tell them apart.
    """
    turn, answer, likeness = candidate.turn, candidate.answer, _reply_likeness(arrival, candidate)
    lacking = len(set(transcript.message_ids(arrival.db, turn.exchange_id)) - own_messages)
    if answer is None:
        fits = turn.usable == 0 and not lacking
    else:
        fits = likeness >= 0 or not (answer.calls or turn.tool_calls_count)  # a framework may respell a text
    return fits, candidate.depth, likeness >= 0, -lacking, likeness, turn.system == arrival.history.system


def _reply_likeness(arrival: Arrival, candidate: _Candidate) -> int:
    """Say whether the request carries the turn's reply: above 0 if so, below 0 if not, and 0 if that is not known."""
    turn, answer = candidate.turn, candidate.answer
    if answer is None:
        return 1 if turn.usable == 0 else -1
    if answer.calls and turn.tool_calls_count:
        made, carried = exchanges.calls_of(arrival.db, turn.exchange_id)[0], answer.calls[0]
        likeness = (has_unique_id(made) and made.id == carried.id) + (call_key(made) == call_key(carried))
    else:
        said, repeated = ("".join(text.split()) for text in (turn.content or "", answer.text[:400]))
        likeness = bool(said and repeated) and (said.startswith(repeated) or repeated.startswith(said))
    return likeness or (-1 if turn.usable else 0)


def _rewritten(arrival: Arrival) -> Iterator[LatestTurn]:
    """Yield the conversations whose latest call the request keeps, or whose failed request it shortens."""
    db, history = arrival.db, arrival.history
    for call, before in reversed(history.calls[-8:]):
        same_call = conversations.latest_with(db, "last_call", history.call_hash(call))
        yield from (turn for turn in same_call if turn.before_last_call != before)
    call_ids = {call.id for call, _ in history.calls}
    for turn in conversations.latest_with(db, "scope", history.scope):
        if turn.call_id in call_ids or _is_shortened_retry(arrival, turn):
            yield turn


def _is_shortened_retry(arrival: Arrival, turn: LatestTurn) -> bool:
    """Check whether the request is a shorter form of one that has just failed."""
    sent, history = arrival.sent, arrival.history
    if not turn.failed or len(sent.body) >= turn.request_bytes:
        return False
    waited = datetime.fromisoformat(sent.started_at) - datetime.fromisoformat(turn.started_at)
    summarised = bool(history.answers) and turn.system == history.system
    return waited.total_seconds() < RECENT_S and (turn.tail in history.identities or summarised)
