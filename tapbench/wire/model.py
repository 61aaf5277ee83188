"""Requests and replies, in one form for every API.

Every string here can be encoded as UTF-8: a lone surrogate on the wire becomes U+FFFD. A number that the server
did not send is None, never 0. Integers fit in 64 bits, except inside JSON values.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

Json: TypeAlias = Any
Dialect: TypeAlias = str  # the name of an API: a key of `dialects.DIALECTS`
Role: TypeAlias = Literal["system", "user", "assistant", "tool"]
Stop: TypeAlias = Literal["end", "calls", "length", "filter", "error", "other"]
Interlude: TypeAlias = Literal["compaction", "approval"]
Outcome: TypeAlias = Literal[
    "running", "complete", "client-left", "upstream-cut", "unreachable", "too-large", "interrupted"
]
PROXY_ERROR = "proxy_error"
"""The `kind` of an error that the relay itself returns."""
EMPTY_BODY = "the body is empty"
"""The `unreadable` of a reply that has no bytes."""
REFERENCE = "item_reference"
"""The kind of attachment that stands for an item which the server keeps."""
DEFAULT_NAMESPACE = "functions"
"""The namespace that a tool or a call is in if it names none."""


def full_name(namespace: str | None, name: str) -> str:
    """Write NAMESPACE.NAME, by which tools are told apart and shown."""
    return name if namespace in (None, DEFAULT_NAMESPACE) else f"{namespace}.{name}"


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str | None
    name: str | None
    arguments: str
    """As sent; JSON text where an object was sent."""
    freeform: bool = False
    """A call of a custom tool, whose input is plain text and need not be JSON."""
    namespace: str | None = None

    @property
    def full_name(self) -> str:
        """Empty if the call has no name."""
        return full_name(self.namespace, self.name) if self.name else ""


@dataclass(frozen=True, slots=True)
class Message:
    """One message of a conversation. Developer text counts as system text, and each tool result is its own message."""

    role: Role
    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None
    """The call that a tool message answers."""
    name: str | None = None
    """The tool that a tool message says it came from."""
    attachments: tuple[str, ...] = ()
    """The kind of each part that is not text, such as "image"."""


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str = ""
    parameters: Json = None
    """The JSON Schema as sent; None if there is none."""
    chars: int = 0
    """The length of the whole definition as compact JSON."""
    namespace: str | None = None
    kind: str = "function"
    """The entry's type, such as `custom` (it takes plain text) or `web_search`. A function is `function` in any API."""
    deferred: bool = False
    """It is marked `defer_loading` and the history has not loaded it, so a server may keep it out of the prompt."""
    added_later: bool = False
    """The history loads or defines it, by a tool search or otherwise."""
    place: str = field(default="", compare=False)
    """Where the request defines it, such as `tools.2.tools.0`. It is not stored."""

    @property
    def full_name(self) -> str:
        return full_name(self.namespace, self.name)


@dataclass(frozen=True, slots=True)
class ToolChoice:
    mode: Literal["auto", "none", "required"] = "auto"
    name: str | None = None
    """The one tool that must be called."""


@dataclass(frozen=True, slots=True)
class Request:
    dialect: Dialect
    model: str | None = None
    stream: bool = False
    messages: tuple[Message, ...] = ()
    """A top-level `system` or `instructions` comes first, as a system message."""
    tools: tuple[Tool, ...] = ()
    """Those on offer at the end of the history, which may add and withdraw some."""
    tool_choice: ToolChoice = ToolChoice()
    max_output_tokens: int | None = None
    requested_context: int | None = None  # in tokens, where the API lets a request set the size
    previous_response_id: str | None = None
    """Set when the server, not the request, holds the history."""
    settings: Mapping[str, Json] = field(default_factory=dict)
    """Every top-level field other than the model, the messages, the system text and the tools."""
    as_sent: dict[str, Json] = field(default_factory=dict, compare=False, repr=False)
    """The whole body. Its values are shared with the other fields, so it is never changed."""

    @property
    def system_chars(self) -> int:
        return sum(len(message.text) for message in self.messages if message.role == "system")

    @property
    def tools_chars(self) -> int:
        return sum(tool.chars for tool in self.tools)


@dataclass(frozen=True, slots=True)
class Usage:
    prompt_tokens: int | None = None
    """Cached tokens included."""
    cached_tokens: int | None = None
    completion_tokens: int | None = None
    cost_usd: float | None = None
    reasoning_tokens: int | None = None
    """A part of `completion_tokens`."""


@dataclass(frozen=True, slots=True)
class Timings:
    """Durations as the server measured them."""

    prompt_ms: float | None = None
    generation_ms: float | None = None
    raw: Mapping[str, Json] = field(default_factory=dict)
    """The fields as the server named them."""


@dataclass(frozen=True, slots=True)
class ServerError:
    """An error body, or an error event inside a 200."""

    message: str
    kind: str | None = None
    """The server's error type or code."""
    fields: Mapping[str, Json] = field(default_factory=dict)
    """The whole error object, where there is one."""


@dataclass(frozen=True, slots=True)
class Reply:
    """The first choice of a reply, or as much of it as arrived."""

    id: str | None = None
    model: str | None = None
    content: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    hosted_calls: int = 0
    """How many times the model used a tool that the server runs."""
    has_media: bool = False
    """The answer holds audio or an image, which is not in `content`."""
    finish_reason: str | None = None
    """Exactly as the server spelled it."""
    stop: Stop | None = None
    """The finish reason, normalised across APIs; None if the server gave none."""
    stop_sequence: str | None = None
    """The stop sequence that ended it, if the server says which."""
    usage: Usage = Usage()
    timings: Timings = field(default_factory=Timings)
    error: ServerError | None = None
    streamed: bool = False
    finished: bool = False
    """The dialect's own end was seen: a whole JSON body, or a stream's finish reason or closing event."""
    first_output_chunk: int | None = None
    """For a stream, the index of the network chunk that completed the first text, reasoning or call."""
    last_reasoning_chunk: int | None = field(default=None, compare=False, repr=False)
    """Likewise for the end of the reasoning, if the stream opened with reasoning."""
    call_defects: tuple[str, ...] = ()
    """A sentence for each way in which the calls break their dialect's rules."""
    unreadable: str | None = None
    """Why the body, or a part of it, could not be parsed."""
    past_limit: bool = False
    """Parsing stopped at one of tapbench's own limits, which `unreadable` names. Nothing is known of the rest."""
    interlude: Interlude | None = None
    """It holds a summary of the history, or asks leave to run a tool. Either may stand in place of an answer."""

    def as_message(self) -> Message:
        return Message("assistant", self.content, self.reasoning, self.calls)
