"""Recognises the two steps of a compaction: the request for a summary, and the request that goes on from it.

Most agents mark the first. Where they do not, the second shows both, since it quotes the summary.
"""

import functools
import re
from collections.abc import Sequence

from tapbench.record.arrival import Arrival, spaced, text_of
from tapbench.store import conversations, exchanges, prompts
from tapbench.store.neighbours import Neighbour
from tapbench.wire.model import Message

_SUMMARY_WORDS = re.compile(r"(?<!not a )summar|\bcompact(ion)?\b|checkpoint|hand-?(over|off)", re.IGNORECASE)
_TAG = re.compile(r"</?\w+>")
_QUOTE_CHARS = 80
_SHORTEST_QUOTE = 20


@functools.lru_cache(maxsize=256)  # each new conversation looks at the same latest replies
def quotable_end(reply: str | None) -> str | None:
    """Return the end of a reply as another request would quote it, or None if it is too short to be known by."""
    parts = [part for part in map(spaced, _TAG.split(reply or "")) if part]
    return parts[-1][-_QUOTE_CHARS:] if parts and len(parts[-1]) >= _SHORTEST_QUOTE else None


def asks_for_summary(arrival: Arrival, previous_id: int | None) -> bool:
    """Check whether a request asks for the summary of a compaction.

    A user may ask for a summary too. So without a mark the request must also leave out the tools or the latest call,
    which no ordinary turn does.
    """
    request = arrival.request
    if arrival.marks.kind is not None or previous_id is None or not _ends_asking_for_summary(request.messages):
        return arrival.marks.kind == "compaction"
    previous = exchanges.get(arrival.db, previous_id)
    if previous.compaction == "summary":
        return previous.messages_count == len(request.messages) and not previous.content  # it is asked for again
    added = request.messages[previous.messages_count :]
    drops_call = bool(previous.calls) and not any(message.calls or message.role == "tool" for message in added)
    drops_tools = bool(previous.tools_count) and not request.tools
    return bool(added) and not request.previous_response_id and (drops_call or drops_tools)


def resumes(arrival: Arrival, previous_id: int) -> bool:
    """Check whether a request that did not simply grow from the previous one goes on from a summary."""
    previous = exchanges.get(arrival.db, previous_id)
    if previous.compaction == "summary":
        return True
    # The mark may stay for the rest of the conversation, so it counts only where the history is shorter.
    return arrival.marks.compacted and len(arrival.request.messages) < (previous.messages_count or 0)


def summary_behind(arrival: Arrival, *, must_quote: bool) -> Neighbour | None:
    """Find the exchange whose reply stands in this request for an earlier history."""
    if arrival.marks.kind in ("side", "compaction"):
        return None
    ended = [each for each in arrival.leads if each.is_latest and not each.tool_calls_count]
    quoted = next((each for each in ended if _is_quoted_summary(arrival, each)), None)
    if quoted or must_quote or not arrival.marks.compacted:
        return quoted
    return next((each for each in ended if each.compaction == "summary" and each.kind != "side"), None)


def _is_quoted_summary(arrival: Arrival, other: Neighbour) -> bool:
    db, request = arrival.db, arrival.request
    is_aside = other.kind == "side"
    is_longer = (other.messages_count or 0) > len(request.messages)
    if (is_aside and other.parent_id is None) or not (is_aside or is_longer or other.compaction == "summary"):
        return False
    quote = quotable_end(other.reply_end)
    if quote is None or quote not in arrival.text:
        return False
    if not is_aside:
        return other.compaction == "summary" or (
            quote in arrival.prompt_text and _ends_asking_for_summary(prompts.load_messages(db, other.exchange_id))
        )
    # A title may repeat the user's words, and a later turn quotes the summary again.
    turn = conversations.latest_turn(db, other.parent_id)
    if turn is None or (turn.tool_list_id and not request.tools):
        return False
    history = prompts.load_messages(db, turn.exchange_id)
    # One question with no tools leaves nothing to compact: a chain of prompts is passing an answer on.
    has_work = bool(turn.tool_list_id) or any(message.role == "assistant" for message in history)
    return has_work and quote not in text_of(history)


def _ends_asking_for_summary(messages: Sequence[Message]) -> bool:
    last = next((message for message in reversed(messages) if message.role != "system"), None)
    return last is not None and last.role == "user" and bool(_SUMMARY_WORDS.search(last.text))
