"""Pair the calls in a request's history with their results, and tell what is new in it.

Agents send the whole history on every turn. A fault in it is raised only on the exchange where it first shows.
"""

from collections import defaultdict, deque
from dataclasses import dataclass

from tapbench.diagnose.observation import Observation
from tapbench.wire.model import Message, Request, ToolCall


@dataclass(slots=True)
class PairedCall:
    """A call in the history. `index` and `result_index` are positions among the messages."""

    call: ToolCall
    index: int
    turn: int
    result_index: int | None = None


def pair_up(request: Request) -> tuple[list[PairedCall], list[int]]:
    """Return every call with its result, and the positions of the results that answer no call.

    Some servers number calls afresh in each reply, so an id refers to its latest use. Ollama's API has no ids: there a
    result answers the first waiting call of its name, or else the first waiting call.
    """
    steps: list[PairedCall] = []
    orphans: list[int] = []
    by_id: dict[str, list[PairedCall]] = defaultdict(list)
    latest: deque[PairedCall] = deque()
    turn = 0
    previous: Message | None = None
    for index, message in enumerate(request.messages):
        if message.calls:
            if not (previous and previous.calls):
                latest.clear()
            for call in message.calls:
                steps.append(step := PairedCall(call, index, turn))
                latest.append(step)
                by_id[call.id or ""].append(step)
        elif message.role == "tool":
            waiting = by_id.get(message.call_id) if message.call_id else None
            if answered := waiting.pop() if waiting else _by_order(latest, message):
                answered.result_index = index
            else:
                orphans.append(index)
        elif message.role == "user" and not _is_injected(message, previous):
            turn += 1
        previous = message
    return steps, orphans


def _by_order(latest: deque[PairedCall], result: Message) -> PairedCall | None:
    while latest and latest[0].result_index is not None:
        latest.popleft()
    near = (latest[position] for position in range(min(len(latest), 64)))
    waiting = [step for step in near if step.result_index is None and not (step.call.id and result.call_id)]
    return next((step for step in waiting if step.call.name == result.name), waiting[0] if waiting else None)


def _is_injected(message: Message, previous: Message | None) -> bool:
    """Tell whether a user message is the framework's: a tagged reminder, or an image, after a tool result."""
    follows_result = previous is not None and previous.role == "tool"
    return follows_result and (bool(message.attachments) or message.text[:80].lstrip()[:1] in ("", "<", "["))


def first_unreported(seen: Observation, request: Request, code: str) -> int:
    """Return the position in the history from which this code has not been reported before."""
    previous, messages = seen.previous, request.messages
    if previous is None:
        return 0
    if previous.messages_count is not None and len(messages) <= previous.messages_count:
        # A retry or a compaction, in which positions say nothing.
        return len(messages) if any(code in each.codes for each in seen.earlier) else 0
    latest_reply = max((index for index, message in enumerate(messages) if message.role == "assistant"), default=0)
    return min(latest_reply, previous.messages_count or latest_reply)
