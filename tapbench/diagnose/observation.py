"""What the rules are given, and what they give back.

An Observation is one generation request and what became of it. Other traffic, such as a framework's probe of
/v1/models, is never judged. A figure that is not known is None, and a rule that needs it stays silent.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Literal, TypeAlias

from tapbench.diagnose.cache_miss import Explained
from tapbench.diagnose.finding import Finding as Finding
from tapbench.diagnose.finding import Severity as Severity
from tapbench.diagnose.habits import Habits
from tapbench.diagnose.lookback import Lookback, PromptComparison
from tapbench.diagnose.proof import Proof
from tapbench.diagnose.traits import Adviser, ErrorRow, ServerTraits
from tapbench.wire.calls import broken_arguments
from tapbench.wire.model import PROXY_ERROR, Outcome, Reply, Request, Tool, ToolCall

ConversationKind: TypeAlias = Literal["main", "subagent", "side"]
Compaction: TypeAlias = Literal["summary", "resumed"]
"""The request for a summary of the history, and the first request in which a summary has replaced it."""

SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
"""Worst first."""
EARLIER_LIMIT = 4
"""How many earlier exchanges of a conversation the rules can use."""


@dataclass(frozen=True, slots=True)
class ServerFacts:
    """What probes said about the server at the time of the exchange."""

    kind: str | None = None
    context: int | None = None
    """Tokens in one slot."""
    training_context: int | None = None
    supports_tools: bool | None = None
    """`chat_template_caps.supports_tools` in /props."""
    same_prompt_without_tools: bool | None = None
    """The server rendered one prompt with this request's tools and without them."""
    tokens_with_tools: int | None = None
    tokens_without_tools: int | None = None
    """Two counts of the same messages. Only their difference is used, so any messages will do."""
    system_tokens: int | None = None
    """The count of `system_text(request)`."""
    gateway: str | None = None
    slots: int | None = None
    renderer: str | None = None
    proof: Proof | None = None
    comparison: PromptComparison | None = None

    @property
    def tools_tokens(self) -> int | None:
        if self.tokens_with_tools is None or self.tokens_without_tools is None:
            return None
        return max(0, self.tokens_with_tools - self.tokens_without_tools)


@dataclass(frozen=True, slots=True)
class Prefix:
    """The start of a prompt, which a server can keep in its cache from turn to turn."""

    system: str
    """`system_text(request)`."""
    tools: tuple[Tool, ...]

    @classmethod
    def of(cls, request: Request) -> "Prefix":
        return cls(system_text(request), request.tools)


@dataclass(frozen=True, slots=True)
class EarlierExchange:
    """The figures of an earlier exchange in the same conversation."""

    status: int | None = None
    messages_count: int | None = None
    """`len(request.messages)`."""
    request_bytes: int | None = None
    prompt_tokens: int | None = None
    calls: tuple[ToolCall, ...] = ()
    """The calls in its reply. They are loaded for the latest exchange only."""
    codes: frozenset[str] = frozenset()
    """The codes of its findings, muted ones included."""
    outcome: Outcome = "complete"
    compaction: Compaction | None = None
    reasoning_chars: int = 0
    """Of its reply."""
    went_elsewhere: bool = False
    """It went to another model or upstream than the exchange that is being judged, so the two share no cache."""
    exchange_id: int | None = None


@dataclass(frozen=True, slots=True)
class Observation:
    request: Request | None
    """None if the body could not be parsed."""
    reply: Reply = field(default_factory=Reply)
    status: int | None = 200
    outcome: Outcome = "complete"
    request_bytes: int | None = None
    """The size of the body, which tells a plain retry from a reworked one."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """The response's headers, with names in lower case."""
    upstream: str = ""
    """The server's URL, without credentials. Its host and port hint at which server it is."""
    path: str = ""
    """The request's path, as the server got it after its URL."""
    fingerprint: str | None = None
    """The reply's `system_fingerprint`, a further hint."""
    failure: str | None = None
    """Why the connection failed or broke, in the transport's words."""
    facts: ServerFacts | None = None
    earlier: tuple[EarlierExchange, ...] = ()
    """Up to EARLIER_LIMIT exchanges before this one in its conversation, oldest first."""
    previous_prefix: Prefix | None = None
    """The prefix of `earlier[-1]`. It may be left out when it is known to equal this request's."""
    habits: Habits = field(default_factory=Habits)
    """Those of the agent that sent the request."""
    kind: ConversationKind = "main"
    """What its conversation is to its session."""
    compaction: Compaction | None = None
    server: ServerTraits = field(default_factory=ServerTraits)
    """The likeliest program. `servers.recognising.recognise` fills in this and the next three."""
    gateway: ServerTraits | None = None
    server_name: str | None = None
    """The server's name, or else the gateway's, where that is sure."""
    known_errors: tuple[ErrorRow, ...] = ()
    """The error rows of every known program, since one often passes on another's words."""
    agent: Adviser | None = None
    latency_ms: float | None = None
    ttft_ms: float | None = None
    last_turn: Lookback | None = None
    """Back to the conversation's latest counted request, if the server read that again."""
    miss: Explained | None = None
    """`judge.with_miss` works it out from `last_turn`."""
    last_use: Lookback | None = None
    """Back to the model's latest request, if this one may have waited for a load."""
    earlier_waits: tuple[float, ...] = ()
    """If the client `left_unanswered`, its milliseconds of waiting each time that it lately did the same."""

    @property
    def left_unanswered(self) -> bool:
        """The client left before any of the model's output."""
        reply = self.reply
        has_output = reply.content or reply.reasoning or reply.calls
        return self.outcome == "client-left" and (self.status or 200) < 300 and not has_output

    @property
    def proof(self) -> Proof | None:
        """What the server showed of this request's prompt. Only a reply that came whole has one."""
        return self.facts.proof if self.facts and self.answered else None

    @property
    def previous(self) -> EarlierExchange | None:
        return self.earlier[-1] if self.earlier else None

    @property
    def at_compaction(self) -> bool:
        """The prompt differs from the previous one on purpose: either asks for a summary, or this one has it."""
        return self.compaction is not None or (self.previous is not None and self.previous.compaction == "summary")

    @property
    def is_chore(self) -> bool:
        """It is a side call or asks for a summary, so the framework has cut the history and the tools to suit that."""
        return self.kind == "side" or self.compaction == "summary"

    @property
    def answered_by_proxy(self) -> bool:
        """The status and the error are tapbench's own, and no server's words."""
        return self.outcome != "complete" and self.reply.error is not None and self.reply.error.kind == PROXY_ERROR

    @property
    def garbled(self) -> bool:
        """The body could not be read, and nothing of a reply came out of it."""
        reply = self.reply
        return bool(reply.unreadable) and not (reply.content or reply.reasoning or reply.calls or reply.stop)

    @property
    def answered(self) -> bool:
        """The server took the request and gave a whole reply, so the model's output can be judged."""
        reply = self.reply
        return (
            self.status is not None
            and self.status < 300
            and reply.finished
            and reply.error is None
            and reply.stop != "error"
            and not self.garbled
        )

    @property
    def hit_output_limit(self) -> bool:
        """vLLM says `tool_calls` of a cut call, and llama-server's /v1/responses "completed", so the count is read."""
        limit, written = self.request and self.request.max_output_tokens, self.reply.usage.completion_tokens
        return self.reply.stop == "length" or bool(limit and written and 0 < limit <= written)

    @property
    def cut_call(self) -> ToolCall | None:
        """The last call, if the output limit cut it short."""
        if not self.reply.calls or not self.hit_output_limit:
            return None
        last = self.reply.calls[-1]
        return last if broken_arguments(last) or (self.reply.stop == "length" and not last.arguments.strip()) else None


def opening_count(request: Request) -> int:
    """Count the system messages that open the request. A later one is part of the history."""
    return sum(1 for _ in takewhile(lambda message: message.role == "system", request.messages))


def system_text(request: Request) -> str:
    """Join the system messages that open the request."""
    return "\n\n".join(message.text for message in request.messages[: opening_count(request)])
