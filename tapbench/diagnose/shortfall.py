"""When a server counts fewer prompt tokens than the request must take, what is missing?

There are three answers: the tools, part of the messages, or nothing, because the server leaves its cache out of the
count and reports no cached tokens. Ollama counts its cache in, and drops whole messages to fit, so a small count there
is a cut.
"""

import re
from dataclasses import dataclass
from typing import Literal

from tapbench.diagnose import tokens
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.prompt_parts import tool_parts
from tapbench.wire.model import Request

_ORDINARY = 0.85  # A count of this share of the estimate, or more, is not looked into.
_MARGIN = 0.95  # A real count may be as low as this share of the floor.
_MESSAGES_CUT = 0.8  # Under this share of the messages' own floor, missing tools cannot explain a count.
_LEAST_CUT = 200  # No context is smaller, and a template's tidying can remove nearly as many tokens.
_LEAST_WINDOW = 1000  # A smaller count is more likely the uncached part of a prompt than a full context.
_TURN_FACTOR, _TURN_EXTRA = 1.3, 64  # The latest turn takes at most its estimate times the one, plus the other.
_BARE_COUNT_MODELS = re.compile(r"(?:^|/)gemini-\d")  # Their counts leave out all markup, so the floors do not hold.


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
    if _BARE_COUNT_MODELS.search(seen.reply.model or request.model or ""):
        return None
    at_edge = tokens.at_window_edge(count, tokens.context_of(seen))
    if seen.server.hosted or (not at_edge and count >= _ORDINARY * tokens.estimate_request(request)):
        return None
    messages = tokens.floor_of_messages(request.messages)
    owed = (part for part in tool_parts(request) if not seen.server.skips_tool(part.form, request))
    tools = tokens.floor_of_tools(request.tools[part.position] for part in owed) if tools_expected(seen, request) else 0
    if count >= _MARGIN * (messages + tools):
        return None
    too_few_for_messages = count < _MESSAGES_CUT * messages
    had_tools = seen.server.truncates and count > _LEAST_WINDOW  # Ollama refuses a model whose template has none.
    if not (too_few_for_messages or at_edge or had_tools or tools_arrived(seen, count)):
        return Shortfall("tools", count, messages, tools) if tools else None
    cache_explains = count < _LEAST_CUT or (not at_edge and _may_be_cache(seen, request, count))
    surely_cut = seen.server.truncates and messages > _LEAST_WINDOW and too_few_for_messages
    much_is_missing = messages + tools - count >= _LEAST_CUT
    cut = much_is_missing and (surely_cut or not cache_explains)
    return Shortfall("messages", count, messages, tools) if cut else None


def tools_expected(seen: Observation, request: Request) -> bool:
    """Tell whether the tools should be in the prompt. With `tool_choice: none`, a server may leave them out."""
    # A user who stops a rambling model gets no count of tokens, but the server's rendering needs none.
    was_stopped = seen.outcome == "client-left" and seen.status == 200 and seen.reply.error is None
    is_judged = seen.answered or (was_stopped and bool(seen.facts and seen.facts.same_prompt_without_tools))
    return any(not tool.deferred for tool in request.tools) and request.tool_choice.mode != "none" and is_judged


def tools_arrived(seen: Observation, count: int) -> bool:
    facts, previous = seen.facts, seen.previous
    if seen.reply.calls or (facts and (facts.same_prompt_without_tools is False or facts.supports_tools)):
        return True
    if not previous or "tools-dropped" in previous.codes:
        return False
    has_shrunk = (previous.prompt_tokens or 0) > count
    if seen.reply.usage.cached_tokens is not None:
        # The model has just called one, so they were there, and only a shorter prompt can have lost them.
        return bool(previous.calls) and not has_shrunk
    return bool(previous.calls) or has_shrunk


def _may_be_cache(seen: Observation, request: Request, count: int) -> bool:
    """Tell whether the count may leave out a cached part: it is small, or about that of the latest turn alone."""
    if seen.reply.usage.cached_tokens is not None:
        return False
    messages = request.messages
    answers = [index for index, message in enumerate(messages) if message.role == "assistant"]
    new = messages[answers[-1] :] if answers else messages[-1:]
    least, most = (
        _MARGIN * tokens.floor_of_messages(new[-1:]),
        _TURN_FACTOR * tokens.estimate_messages(new) + _TURN_EXTRA,
    )
    return count < _LEAST_WINDOW or least <= count <= most
