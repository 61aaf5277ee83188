"""A conversation as turns that show each message once, although every request repeats the whole history.

A turn holds what its request added, and its reply. A reply that comes back in the next request is not shown again,
unless the framework changed it. A result is shown with its call.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from tapbench.describe.rewrites import RewrittenMessage, rewritten_messages
from tapbench.diagnose.history import pair_up
from tapbench.store.exchanges import Exchange
from tapbench.wire.calls import call_key
from tapbench.wire.dialects import server_keeps_history
from tapbench.wire.model import Message, Request

_T = TypeVar("_T", int, Message)


@dataclass(slots=True)
class ShownMessage:
    message: Message
    results: list[Message | None] = field(default_factory=list)
    """One for each of its calls."""
    paired: bool = False
    """It is a result, and is shown with its call."""


@dataclass(frozen=True, slots=True)
class ShownTurn:
    exchange: Exchange
    system: list[Message]
    """The system messages that are new or changed."""
    added: list[ShownMessage]
    dropped: int
    """How many of the previous request's messages it left out, system ones aside."""
    rewritten: list[RewrittenMessage]
    repeated: bool
    reply: ShownMessage | None


def difference(before: Iterable[_T], after: Iterable[_T]) -> tuple[list[_T], list[_T]]:
    """Return the messages added and those removed. Repeats count, as when a user says yes again."""
    left, added = Counter(before), []
    for each in after:
        if left[each]:
            left[each] -= 1
        else:
            added.append(each)
    return added, list(left.elements())


def reply_of(exchange: Exchange) -> Message | None:
    reply = Message("assistant", exchange.content or "", exchange.reasoning or "", exchange.calls)
    return reply if reply.text or reply.reasoning or reply.calls else None


def turns_of(requests: Sequence[tuple[Exchange, Sequence[int]]], messages: Mapping[int, Message]) -> list[ShownTurn]:
    turns: list[ShownTurn] = []
    seen: set[str] = {""}
    previous: Sequence[int] = ()
    summarized: Sequence[int] = ()
    for exchange, ids in requests:
        added, removed = ([messages[i] for i in found if i in messages] for found in difference(previous, ids))
        if exchange.compaction == "resumed":
            # Some agents ask for the summary without the history, and then go on with parts of it.
            known = (Counter(previous) | Counter(summarized)).elements()
            added = [messages[i] for i in difference(known, ids)[0] if i in messages]
        new = [m for m in added if m.role != "system" and not (m.role == "assistant" and _text_and_calls(m) <= seen)]
        before, now = ([messages[i] for i in each if i in messages] for each in (previous, ids))
        rewritten = rewritten_messages(before, now) if removed and not exchange.compaction else []
        # The last message is what the reply answers, so it is said in full if its text is new.
        said = (each.after for each in rewritten if each.after != now[-1] or each.after.text == each.before.text)
        new, _ = difference(said, new)
        dropped = sum(m.role != "system" for m in removed) - len(rewritten) if ids else 0
        if server_keeps_history(exchange.dialect) and not any(m.role == "assistant" for m in added):
            dropped = 0  # the server may hold the history
        reply = reply_of(exchange)
        shown_reply = ShownMessage(reply) if reply else None
        system = [m for m in added if m.role == "system"]
        repeated = bool(ids) and ids == previous
        shown = list(map(ShownMessage, new))
        turns.append(ShownTurn(exchange, system, shown, dropped, rewritten, repeated, shown_reply))
        seen.update(*(_text_and_calls(m) for m in (*new, reply) if m and m.role == "assistant"))
        previous = ids or previous
        summarized = summarized if exchange.compaction == "summary" else previous
    attach_results([entry for turn in turns for entry in (*turn.added, turn.reply) if entry])
    return turns


def attach_results(entries: Sequence[ShownMessage]) -> Sequence[ShownMessage]:
    """Give each call among the entries its result."""
    for step in pair_up(Request("chat", messages=tuple(entry.message for entry in entries)))[0]:
        result = None if step.result_index is None else entries[step.result_index]
        entries[step.index].results.append(result.message if result else None)
        if result:
            result.paired = True
    return entries


def _text_and_calls(message: Message) -> set[str]:
    return {message.text.strip(), *map(call_key, message.calls)}
