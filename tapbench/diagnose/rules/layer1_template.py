"""Layer 1: which message does the chat template refuse?

Each row of `_DEMANDS` has a pattern for the template's words, and a search for the message that they can mean. The
first row that matches and finds one wins.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from tapbench.diagnose import remedies
from tapbench.diagnose.chances import Feature
from tapbench.diagnose.excerpts import listed
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.registry import Symptom, Trait, rule
from tapbench.diagnose.server_errors import failure_of
from tapbench.wire.model import Message, Request

_Search = Callable[[Sequence[Message]], Iterator[int]]


@dataclass(frozen=True, slots=True)
class _Demand:
    words: str
    cause: str
    search: _Search
    fault: str
    """What is wrong with the message, to follow "Message 3"."""
    change: str | remedies.Remedy


def _each(fits: Callable[[Message], object]) -> _Search:
    return lambda messages: (index for index, message in enumerate(messages) if fits(message))


def _after(fits: Callable[[Message, Message], object]) -> _Search:
    """Search for a message by the one before it and itself."""
    return lambda messages: (index for index, pair in enumerate(pairwise(messages), 1) if fits(*pair))


def _second_system(messages: Sequence[Message]) -> Iterator[int]:
    return iter([index for index, message in enumerate(messages) if message.role == "system"][1:])


def _opening_answer(messages: Sequence[Message]) -> Iterator[int]:
    first = next((index for index, message in enumerate(messages) if message.role != "system"), None)
    return iter(() if first is None or messages[first].role == "user" else (first,))


_ON_SYSTEM = r"system message must|system message.{0,40}(first|beginning|only)|(got|role) '?system|system role"
_ON_ORDER = r"alternate|unexpected message role|invalid message role"
_DEMANDS = (
    _Demand(
        r"role 'user' after role 'tool'|alternate",
        "user after result",
        _after(lambda before, this: (before.role, this.role) == ("tool", "user")),
        "is a user turn straight after a tool's result",
        "Have the framework append that text to the result, or insert an assistant message between the two.",
    ),
    _Demand(
        r"system role (is )?not supported|not support.{0,20}system|only user and assistant roles are supported",
        "system role",
        _each(lambda message: message.role == "system"),
        "is a system message, for which this template has no place",
        "Have the framework merge its system text into the first user message.",
    ),
    _Demand(
        f"{_ON_SYSTEM}|{_ON_ORDER}",
        "system message",
        _second_system,
        "is a second system message (a developer message counts as one)",
        remedies.OneSystemMessage(),
    ),
    _Demand(
        f"{_ON_SYSTEM}|{_ON_ORDER}",
        "system message",
        _after(lambda _, this: this.role == "system"),
        "is a system message that does not come first",
        remedies.OneSystemMessage(),
    ),
    _Demand(
        r"alternate|role '(\w+)' after role '\1'",
        "role order",
        _after(lambda before, this: before.role == this.role != "tool" and not (before.calls or this.calls)),
        "has the same role as the one before it",
        "Have the framework merge neighbouring messages of one role.",
    ),
    _Demand(
        r"no user query",
        "user message unseen",
        _each(lambda message: message.role == "user"),
        "is the user's, but the template found none",
        "If a long history is cut to fit, that message went with it: give the server a larger context. "
        "If it is wrapped in <tool_response>, have the framework send a plain user message too.",
    ),
    _Demand(
        r"alternate|after role 'system'|start with|no user query",
        "no user message",
        _opening_answer,
        "opens the conversation, and is not the user's",
        "Have the framework keep a user message at the start of the history.",
    ),
    _Demand(
        r"alternate|roles are supported|(got|role) '?tool",
        "tool role",
        _each(lambda message: message.role == "tool"),
        "is a tool's result, for which this template may have no place",
        "Use a model that is trained for tools.",
    ),
    _Demand(
        r"single tool.call",
        "parallel calls",
        _each(lambda message: len(message.calls) > 1),
        "has more than one call",
        remedies.SendSetting("parallel_tool_calls", False),
    ),
    _Demand(
        r"call id.*\b9\b",
        "call ids",
        _each(lambda message: any(not re.fullmatch(r"[A-Za-z0-9]{9}", call.id or "") for call in message.calls)),
        "has a call whose id is not 9 letters or digits",
        "Have the framework rewrite the id of each call and its result as 9 letters or digits.",
    ),
)
_UNPLACED: tuple[tuple[str, str, str | remedies.Remedy], ...] = (
    (r"no user query", "no user message", "Have the framework keep a user message in the history."),
    (r'concatenate str \(not "list"', "content parts", remedies.ContentAsString()),
    (r"\brole", "role", "Have the framework use only the roles that the template knows."),
    (r"", "", "Change the messages as the error asks."),
)
"""For errors that fit no one message."""


@rule(
    "template-error",
    1,
    "error",
    Trait.EXPLAINS_FAILURE,
    unless=("poisoned-history", "context-overflow", "request-rejected"),
    needs=Feature.TURN | Feature.TOOLS | Feature.RESULT | Feature.IMAGE,
    expected="The chat template renders the conversation.",
)
def template_error(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The chat template raises an error. The message that it refuses is named."""
    failure = failure_of(seen)
    if not (failure and failure.meaning == "template"):
        return
    words, other_template = _own_words(failure.message), remedies.OtherTemplate("takes these messages")
    for demand in (demand for demand in _DEMANDS if re.search(demand.words, words)):
        for index in demand.search(request.messages):
            evidence = f"{failure.summary}. Message {index + 1} {demand.fault}."
            # These words come from a tokenizer's own checks, which no template replaces.
            fix = demand.change if "after role" in words else (demand.change, "Or:", other_template)
            yield Symptom(evidence, fix, demand.cause)
            return
    cause, change = next((cause, change) for pattern, cause, change in _UNPLACED if re.search(pattern, words))
    roles = listed([message.role for message in request.messages], 12) or "none"
    yield Symptom(f"{failure.summary}. The roles sent were: {roles}.", (change, "Or:", other_template), cause)


def _own_words(message: str) -> str:
    """Return what the template raised, without the lines of its source that some servers quote before or after."""
    return re.split(r" at row \d", re.split(r"(?:exception|\nerror): ", message.lower())[-1])[0]
