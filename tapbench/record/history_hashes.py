"""Reduces a request's history to the hashes by which a later request finds its conversation.

Frameworks respell assistant turns and rewrite the system text, so only user messages and tool results identify a
history. They are hashed into a chain, seeded with the *scope*: the client, the trial, and the agent's own id for the
conversation if it sends one. A conversation keeps these hashes of its latest turn:

    head       the whole chain
    stem       the chain without a last user message that may be synthetic: some agents move one along with each request
    tail       the last message of the stem, or else of the head, by itself
    last_call  its last tool call, with the chain before that call
"""

import functools
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from tapbench.store.conversations import HistoryHashes
from tapbench.wire.calls import call_key
from tapbench.wire.model import Message, ToolCall

_SHORTEST_UNIQUE_ID = 8  # some servers number calls from call_0 in every reply


def hash_of(*parts: object) -> int:
    digest = hashlib.sha256("\0".join(map(str, parts)).encode()).digest()
    return int.from_bytes(digest[:8], signed=True)


def has_unique_id(call: ToolCall) -> bool:
    return len(call.id or "") >= _SHORTEST_UNIQUE_ID


@dataclass(slots=True)
class History:
    scope: int
    system: int
    identities: list[int] = field(default_factory=list)
    chain: list[int] = field(default_factory=list)
    answers: dict[int, Message] = field(default_factory=dict)
    """The assistant turn that follows a link of the chain."""
    calls: list[tuple[ToolCall, int]] = field(default_factory=list)
    """Each call whose id is long enough to be unique, and the chain before it."""
    maybe_synthetic: bool = False

    @classmethod
    def of(cls, scope: int, messages: Sequence[Message]) -> "History":
        history, link = cls(scope, hash_of(*(m.text for m in messages if m.role == "system"))), scope
        for message in messages:
            if message.role == "assistant":
                history._add_answer(link, message)
            elif message.role != "system":
                history.maybe_synthetic = message.role == "user" and bool(history.chain) and link not in history.answers
                history.identities.append(_message_hash(message))
                history.chain.append(link := hash_of(link, history.identities[-1]))
        return history

    def call_hash(self, call: ToolCall) -> int:
        return hash_of(self.scope, call.id, call_key(call))

    def hashes(self) -> HistoryHashes:
        head = self.chain[-1] if self.chain else None
        stem = self.chain[-2] if self.maybe_synthetic else None
        tail = self.identities[-2 if self.maybe_synthetic else -1] if self.chain else None
        last_call = (self.call_hash(self.calls[-1][0]), self.calls[-1][1]) if self.calls else (None, None)
        return HistoryHashes(self.scope, head, stem, tail, self.system, *last_call)

    def _add_answer(self, link: int, message: Message) -> None:
        if not (self.answers.setdefault(link, message).calls) and message.calls:
            self.answers[link] = message  # some APIs send a reply's text and its calls as two messages
        self.calls += [(call, link) for call in message.calls if has_unique_id(call)]
        self.maybe_synthetic = False


def _message_hash(message: Message) -> int:
    """Hash a message. Frameworks trim or clear old tool results, so a result with an id is hashed by that alone."""
    if message.role == "tool" and message.call_id:
        return hash_of("result", message.call_id)
    if len(message.text) < 4096:
        return _words_hash(message.role, message.text)
    return hash_of(message.role, message.text.strip())


@functools.lru_cache(maxsize=512)  # each turn brings the earlier ones again
def _words_hash(role: str, text: str) -> int:
    return hash_of(role, " ".join(text.split()))
