"""Finds the conversation that a request continues.

Frameworks respell assistant turns and rewrite the system text, so only user messages and tool results identify a
history. They are hashed into a chain, seeded with the *scope* (the client and the trial). A conversation keeps these
marks of its latest request:

    head       the whole chain
    stem       the chain without a last user message that may be synthetic: OpenClaw moves one along with each request
    tail       the last message of the stem, or else of the head, by itself
    last_call  its last tool call, with the chain before that call

A request joins the conversation whose head or stem is its longest prefix. Failing that it joins one that it compacts.
Otherwise it starts its own, as a branch or a side call does.
"""

import functools
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from tapbench.output.text import one_line
from tapbench.store import conversations
from tapbench.store.conversations import LatestExchange, Marks
from tapbench.store.database import Db
from tapbench.wire.calls import broken_arguments, call_key
from tapbench.wire.exchange import Received, Sent
from tapbench.wire.model import Message, Reply, Request, ToolCall

_SHORTEST_CALL_ID = 8  # some servers number calls from call_0 in every reply
_RETRY_WITHIN_S = 900  # a local model can take minutes over the summary that a compaction needs


def _hash(*parts: object) -> int:
    digest = hashlib.sha256("\0".join(map(str, parts)).encode()).digest()
    return int.from_bytes(digest[:8], signed=True)


def _message_hash(message: Message) -> int:
    """Hash a message. Frameworks trim or clear old tool results, so a result with an id is hashed by that alone."""
    if message.role == "tool" and message.call_id:
        return _hash("result", message.call_id)
    if len(message.text) < 4096:
        return _words_hash(message.role, message.text)
    return _hash(message.role, message.text.strip())


@functools.lru_cache(maxsize=512)  # each turn brings the earlier ones again
def _words_hash(role: str, text: str) -> int:
    return _hash(role, " ".join(text.split()))


def _call_mark(scope: int, call: ToolCall) -> int:
    return _hash(scope, call.id, call_key(call))


@dataclass(slots=True)
class _History:
    scope: int
    system: int
    identities: list[int] = field(default_factory=list)
    chain: list[int] = field(default_factory=list)
    answers: dict[int, Message] = field(default_factory=dict)
    """The assistant turn that follows a link of the chain."""
    calls: list[tuple[ToolCall, int]] = field(default_factory=list)
    """Each call whose id is long enough to be unique, and the chain before it."""
    maybe_synthetic: bool = False

    def marks(self) -> Marks:
        head = self.chain[-1] if self.chain else None
        stem = self.chain[-2] if self.maybe_synthetic else None
        tail = self.identities[-2 if self.maybe_synthetic else -1] if self.chain else None
        last_call = (_call_mark(self.scope, self.calls[-1][0]), self.calls[-1][1]) if self.calls else (None, None)
        return Marks(self.scope, head, stem, tail, self.system, *last_call)


def _history(sent: Sent, messages: Sequence[Message]) -> _History:
    link = _hash(sent.client, sent.trial_id)
    history = _History(link, _hash(*(message.text for message in messages if message.role == "system")))
    for message in messages:
        if message.role == "assistant":
            history.answers.setdefault(link, message)
            history.calls += [(call, link) for call in message.calls if len(call.id or "") >= _SHORTEST_CALL_ID]
            history.maybe_synthetic = False
        elif message.role != "system":
            history.maybe_synthetic = message.role == "user" and bool(history.chain) and link not in history.answers
            history.identities.append(_message_hash(message))
            history.chain.append(link := _hash(link, history.identities[-1]))
    return history


@dataclass(frozen=True, slots=True)
class Place:
    """An imported exchange's position, as its own recorder found it. With no `conversation_id` it starts a new one."""

    conversation_id: int | None
    previous_id: int | None


def marks(sent: Sent, request: Request | None) -> Marks:
    return _history(sent, request.messages if request else ()).marks()


def thread(db: Db, exchange_id: int, sent: Sent, request: Request | None, place: Place | None = None) -> None:
    """Put a new exchange into its conversation. A request that could not be parsed gets one of its own."""
    history = _history(sent, request.messages if request else ())
    placed = (place.conversation_id, place.previous_id) if place and place.conversation_id else None
    found = _find_conversation(db, sent, request, history) if request and not place else placed
    conversation_id, previous_id = found or (
        conversations.begin(db, exchange_id, sent.client, sent.started_at, title(request)),
        None,
    )
    conversations.extend(db, conversation_id, exchange_id, previous_id, history.marks())


def usable(received: Received, reply: Reply | None) -> bool:
    """Check whether a framework could continue from this reply. If not, the same request again is a retry."""
    if reply is None or reply.error or received.outcome != "complete" or not reply.finished:
        return False
    if reply.calls:
        return all(call.name and not broken_arguments(call) for call in reply.calls)
    return bool(reply.content.strip())


def _find_conversation(db: Db, sent: Sent, request: Request, history: _History) -> tuple[int, int] | None:
    if request.previous_response_id:
        return conversations.answered_by(db, request.previous_response_id, sent.client)
    # A side call (for a title, say) has no tools, and does not end in a tool result.
    may_be_side_call = not request.tools and not any(message.role == "tool" for message in request.messages[-1:])
    for group in _candidates(db, sent, history):
        for latest in group:
            side_call = may_be_side_call and latest.tools_count and latest.system != history.system
            if not side_call:
                return latest.conversation_id, latest.exchange_id
    return None


def _candidates(db: Db, sent: Sent, history: _History) -> Iterator[list[LatestExchange]]:
    """Yield groups of conversations that the request may continue, the likeliest first."""
    known = conversations.known_marks(db, history.chain)
    for link in reversed(history.chain):
        if link in known:
            answer = history.answers.get(link)
            extends = answer is not None or link != history.chain[-1]
            found = [c for c in conversations.latest_with(db, "head", link) if extends or c.usable == 0]
            found += [c for c in conversations.latest_with(db, "stem", link) if answer or (extends and c.usable == 0)]
            yield sorted(found, key=lambda c: (_last_reply_is(c, answer), c.system == history.system), reverse=True)
    for call, before in reversed(history.calls[-8:]):
        same_call = conversations.latest_with(db, "last_call", _call_mark(history.scope, call))
        yield [latest for latest in same_call if latest.before_last_call != before]
    recent, call_ids = conversations.latest_with(db, "scope", history.scope), {call.id for call, _ in history.calls}
    yield [latest for latest in recent if latest.call_id in call_ids or _is_shortened_retry(latest, sent, history)]


def _last_reply_is(latest: LatestExchange, answer: Message | None) -> bool:
    """Check whether the conversation's last reply is the assistant message that the new request carries."""
    if answer is None:
        return latest.usable == 0
    if answer.calls and latest.call_id:
        return answer.calls[0].id == latest.call_id
    said, carried = ("".join(text.split()) for text in (latest.content or "", answer.text[:400]))
    return bool(said and carried) and (said.startswith(carried) or carried.startswith(said))


def _is_shortened_retry(latest: LatestExchange, sent: Sent, history: _History) -> bool:
    """Check whether the request is a shorter form of one that has just failed."""
    if not latest.failed or len(sent.body) >= latest.request_bytes:
        return False
    waited = datetime.fromisoformat(sent.started_at) - datetime.fromisoformat(latest.started_at)
    summarised = bool(history.answers) and latest.system == history.system
    return waited.total_seconds() < _RETRY_WITHIN_S and (latest.tail in history.identities or summarised)


def title(request: Request | None) -> str | None:
    asked = (m.text for m in (request.messages if request else ()) if m.role == "user" and m.text.strip())
    return one_line(next(asked, ""), 120) or None
