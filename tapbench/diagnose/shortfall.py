"""When a server counts fewer prompt tokens than the request must take, what is missing?

There are three answers: the tools, part of the messages, or nothing, because the server leaves its cache out of the
count and reports no cached tokens. Ollama counts its cache in, and drops whole messages to fit, so a small count there
is a cut.
"""

from dataclasses import dataclass
from typing import Literal

from tapbench.diagnose.observation import Observation
from tapbench.diagnose.servers import server_kind
from tapbench.diagnose.tokens import (
    context_of,
    estimate_messages,
    estimate_request,
    floor_of_messages,
    floor_of_tools,
)
from tapbench.wire.model import Request

_ORDINARY = 0.85
"""A count above this share of the estimate is not looked into."""
_MARGIN = 0.95
_LEAST_CUT = 200
"""No context is smaller, and no smaller loss can be told from a template's tidying."""
_LEAST_WINDOW = 1000
_EDGE = 8


@dataclass(frozen=True, slots=True)
class Shortfall:
    missing: Literal["tools", "messages"]
    counted: int
    messages_floor: int
    tools_floor: int


def shortfall_of(seen: Observation, request: Request) -> Shortfall | None:
    count = seen.reply.usage.prompt_tokens
    if not seen.answered or not count or request.previous_response_id:
        return None
    at_edge = _at_window_edge(count, context_of(seen))
    if not at_edge and count >= _ORDINARY * estimate_request(request):
        return None
    kind = server_kind(seen)
    if kind in ("openai", "anthropic"):
        return None
    messages = floor_of_messages(request.messages)
    tools = floor_of_tools(request.tools) if tools_are_due(seen, request) else 0
    if count >= _MARGIN * (messages + tools):
        return None
    # Ollama refuses a model whose template has no tools.
    if count < 0.8 * messages or at_edge or (kind == "ollama" and count > _LEAST_WINDOW) or tools_arrived(seen, count):
        explained = count < _LEAST_CUT or (not at_edge and _may_be_cache(seen, request, count))
        cut = not explained or (kind == "ollama" and messages > _LEAST_WINDOW and count < 0.8 * messages)
        return Shortfall("messages", count, messages, tools) if cut and messages + tools - count >= _LEAST_CUT else None
    return Shortfall("tools", count, messages, tools) if tools else None


def tools_are_due(seen: Observation, request: Request) -> bool:
    """With `tool_choice: none`, a server may rightly leave the tools out."""
    return bool(request.tools) and request.tool_choice.mode != "none" and seen.answered


def tools_arrived(seen: Observation, count: int) -> bool:
    facts, previous = seen.facts, seen.previous
    if seen.reply.calls or (facts and (facts.same_prompt_without_tools is False or facts.supports_tools)):
        return True
    if not previous or "tools-dropped" in previous.codes or seen.reply.usage.cached_tokens is not None:
        return False
    return bool(previous.calls) or (previous.prompt_tokens or 0) > count


def _at_window_edge(count: int, context: int | None) -> bool:
    """A cut prompt fills the window or half of it, and windows are nearly always powers of two."""
    edges = (context, context // 2) if context else tuple(2**power for power in range(10, 19))
    return any(abs(count - edge) <= _EDGE for edge in edges)


def _may_be_cache(seen: Observation, request: Request, count: int) -> bool:
    """The count is too small to be a window, or is about that of the latest turn alone."""
    if seen.reply.usage.cached_tokens is not None:
        return False
    messages = request.messages
    answers = [index for index, message in enumerate(messages) if message.role == "assistant"]
    new = messages[answers[-1] :] if answers else messages[-1:]
    return count < _LEAST_WINDOW or _MARGIN * floor_of_messages(new[-1:]) <= count <= 1.3 * estimate_messages(new) + 64
