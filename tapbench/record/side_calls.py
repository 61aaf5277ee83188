"""Tells a side call, such as one for a title, from a turn of the conversation whose words it repeats."""

import itertools
import re
from collections.abc import Sequence

from tapbench.record.arrival import Arrival, text_of
from tapbench.record.compactions import quotable_end
from tapbench.store import prompts
from tapbench.store.conversations import LatestTurn
from tapbench.store.neighbours import Neighbour
from tapbench.wire.model import Message

_CHORE = re.compile(r"\b(title|topic|summar)", re.IGNORECASE)
_SHORTEST_PHRASE = 12
_COMPARED_CHARS = 4000
_MOST_IN_COMMON = 0.2


def is_aside_from(arrival: Arrival, turn: LatestTurn) -> bool:
    """Check whether a request that has a conversation's history, or its id, is nevertheless not its next turn."""
    request = arrival.request
    if turn.system == arrival.history.system or any(message.role == "tool" for message in request.messages[-1:]):
        return False  # a handoff to another agent ends in a result
    if not request.tools and turn.tool_list_id:
        return True
    if request.tools and _tool_names(arrival, turn) == {tool.name for tool in request.tools}:
        return False
    if arrival.thread_scope and not arrival.history.answers and not arrival.marks.compacted:
        return bool(request.tools) or turn.tool_list_id is None
    if any((call.name or "").startswith("transfer_to_") for message in request.messages for call in message.calls):
        return False
    if not request.tools and not _names_a_chore(request.messages):
        return False
    return _are_unrelated(request.messages, prompts.load_messages(arrival.db, turn.exchange_id, "system"))


def is_about(arrival: Arrival, other: Neighbour) -> bool:
    """Check whether a request without tools quotes another conversation, to have it named or summed up."""
    if other.kind == "side" or not _quotes(arrival.request.messages, arrival.prompt_text, other.title):
        return False
    if arrival.marks.kind in ("side", "compaction"):
        return True
    if (reply := quotable_end(other.reply_end)) and reply in arrival.prompt_text:
        return True
    return other.tool_list_id is not None and _has_other_system_text(arrival, other)


def came_early(arrival: Arrival, other: Neighbour) -> bool:
    """Check whether an exchange was a side call for the work that this request begins. A title is often asked first."""
    if other.tool_list_id or other.exchanges_count > 1 or other.compaction:
        return False
    if other.kind != "side" and not (other.kind == "main" and arrival.request.tools):
        return False
    if arrival.session_mark:
        return _has_other_system_text(arrival, other)
    messages = prompts.load_messages(arrival.db, other.exchange_id)
    is_chore = other.kind == "side" or _names_a_chore(messages)
    return is_chore and _quotes(messages, text_of(messages), arrival.title) and _has_other_system_text(arrival, other)


def _quotes(messages: Sequence[Message], text: str, title: str | None) -> bool:
    """Check whether a request holds a conversation's first words. A few letters count only as a whole message."""
    words = (title or "").removesuffix("…")
    if len(words) >= _SHORTEST_PHRASE:
        return words in text
    return bool(words) and any(message.role == "user" and message.text.strip(' \n"') == words for message in messages)


def _has_other_system_text(arrival: Arrival, other: Neighbour) -> bool:
    own = [message for message in arrival.request.messages if message.role == "system"]
    return text_of(own) != text_of(prompts.load_messages(arrival.db, other.exchange_id, "system"))


def _tool_names(arrival: Arrival, turn: LatestTurn) -> set[str]:
    return {tool.name for tool in prompts.load_tools(arrival.db, turn.tool_list_id)}


def _names_a_chore(messages: Sequence[Message]) -> bool:
    return any(_CHORE.search(message.text[:_COMPARED_CHARS]) for message in (*messages[:1], *messages[-1:]))


def _are_unrelated(*requests: Sequence[Message]) -> bool:
    """Check whether two system prompts are different texts, and not one text with changes such as a clock."""
    texts = ("\n".join(m.text for m in messages if m.role == "system")[:_COMPARED_CHARS] for messages in requests)
    first, second = (set(itertools.pairwise(text.split())) for text in texts)
    return len(first & second) < _MOST_IN_COMMON * min(len(first), len(second))
