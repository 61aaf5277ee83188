"""Requests that each repeat the whole history, told as turns in which each thing is said once.

A turn holds what its request added, and its reply. A reply that comes back in the next request is not shown again,
unless the framework changed it. A result is shown with its call.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from tapbench.diagnose.history import pair_up
from tapbench.store.exchanges import Exchange
from tapbench.wire.calls import call_key
from tapbench.wire.dialects import server_keeps_history
from tapbench.wire.model import Message, Request

_T = TypeVar("_T", int, Message)


@dataclass(slots=True)
class Entry:
    message: Message
    results: list[Message | None] = field(default_factory=list)
    """One for each of its calls."""
    paired: bool = False
    """It is a result, and is shown with its call."""


@dataclass(frozen=True, slots=True)
class Turn:
    exchange: Exchange
    system: list[Message]
    """The system messages that are new or changed."""
    added: list[Entry]
    dropped: int
    """How many of the previous request's messages it left out or rewrote, system ones aside."""
    repeated: bool
    reply: Entry | None


def difference(before: Iterable[_T], after: Iterable[_T]) -> tuple[list[_T], list[_T]]:
    """The messages added and those removed. The same one may be there twice, as when a user says yes again."""
    left, added = Counter(before), []
    for each in after:
        if left[each]:
            left[each] -= 1
        else:
            added.append(each)
    return added, list(left.elements())


def reply_of(exchange: Exchange) -> Message | None:
    said = exchange.content or exchange.reasoning or exchange.calls
    return Message("assistant", exchange.content or "", exchange.reasoning or "", exchange.calls) if said else None


def turns_of(requests: Sequence[tuple[Exchange, Sequence[int]]], messages: Mapping[int, Message]) -> list[Turn]:
    turns: list[Turn] = []
    said: set[str] = {""}
    previous: Sequence[int] = ()
    for exchange, ids in requests:
        added, removed = ([messages[i] for i in found if i in messages] for found in difference(previous, ids))
        fresh = [m for m in added if m.role != "system" and not (m.role == "assistant" and _marks(m) <= said)]
        dropped = sum(m.role != "system" for m in removed)
        if server_keeps_history(exchange.dialect) and not any(m.role == "assistant" for m in added):
            dropped = 0  # the server may hold the history
        reply = reply_of(exchange)
        system = [m for m in added if m.role == "system"]
        repeated = bool(ids) and ids == previous
        turns.append(
            Turn(exchange, system, list(map(Entry, fresh)), dropped, repeated, Entry(reply) if reply else None)
        )
        said.update(*(_marks(m) for m in (*fresh, reply) if m and m.role == "assistant"))
        previous = ids or previous
    pair([entry for turn in turns for entry in (*turn.added, turn.reply) if entry])
    return turns


def pair(entries: Sequence[Entry]) -> Sequence[Entry]:
    """Give each call among the entries its result."""
    for step in pair_up(Request("chat", messages=tuple(entry.message for entry in entries)))[0]:
        result = None if step.result_index is None else entries[step.result_index]
        entries[step.index].results.append(result.message if result else None)
        if result:
            result.paired = True
    return entries


def _marks(message: Message) -> set[str]:
    return {message.text.strip(), *map(call_key, message.calls)}
