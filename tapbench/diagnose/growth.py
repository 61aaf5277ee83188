"""Infers from token counts which part of a request was not read, where the server shows no prompt.

A request that only grew should raise the count by what was added. The difference between two counts leaves out the
template and the tools, so it tells far more than either count alone.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tapbench.diagnose import tokens
from tapbench.diagnose.observation import Observation, Prefix
from tapbench.diagnose.prompt_parts import PromptPart, parts_of
from tapbench.wire.model import Message, Request

_LEAST_LOSS = 100  # Fewer tokens are lost in the error of an estimate.
_SLACK_FACTOR, _SLACK_PER_MESSAGE = 1.3, 24  # Messages take at most their estimate times the one, plus the other each.
_SMALL_TEXT = 150  # Beside more text than this, a small picture's tokens cannot be seen.
_LEAST_PICTURE_CHARS = 20_000  # A smaller picture may take only a few tokens.
_PICTURE_TAKES_ONE_TOKEN = re.compile(r"(?i)llama-?3\.2.{0,12}vision")  # These models read it beside the prompt.
_SEES_NO_PICTURE = re.compile(
    r"(?i)(?:cannot|can['’]t|unable to|do not|don['’]t) (?:see|view) (?:\w+ ){0,2}(?:image|picture|photo)"
    r"|\bno (?:image|picture|photo) (?:is |was |has been )?(?:attached|provided|included)"
)
_MOST_PICTURE_TOKENS = 5000  # Few vision models give one picture more.
_BASE64_TOKENS_PER_CHAR = (0.45, 1.05)


@dataclass(frozen=True, slots=True)
class Unread:
    parts: tuple[PromptPart, ...]
    figures: str
    """A sentence with the counts that suggest it."""


Inference = Callable[[Observation, Request], Unread | None]


@dataclass(frozen=True, slots=True)
class _Growth:
    start: int
    """The position of the first new message."""
    added: int
    """The tokens by which the count rose."""


def unread_messages(seen: Observation, request: Request) -> Unread | None:
    """Find new results that left the count as it was, or developer text for which the count has no room."""
    growth = _growth(seen, request)
    if growth:
        new = request.messages[growth.start :]
        results = tokens.floor_of_messages(each for each in new if each.role == "tool")
        rest = [each for each in new if each.role != "tool"]
        if results >= _LEAST_LOSS and growth.added <= min(_most(rest, len(new)), _least(rest) + results / 3):
            parts = [part for part in parts_of(request) if part.kind == "result" and part.position >= growth.start]
            return Unread(tuple(parts), _rose(growth, f"the new results alone take {results:,} or more"))
    return _unread_developer_text(seen, request)


def unread_reasoning(seen: Observation, request: Request) -> Unread | None:
    growth = _growth(seen, request)
    new = request.messages[growth.start :] if growth else ()
    reasoning = sum(_least_text(each.reasoning) for each in new if each.calls)
    if not growth or reasoning < _LEAST_LOSS:
        return None
    if not 0.7 * _least(new) <= growth.added < min(_most(new, len(new)), _least(new) + 0.6 * reasoning):
        return None
    parts = [part for part in parts_of(request) if part.kind == "reasoning" and part.position >= growth.start]
    return Unread(tuple(parts), _rose(growth, f"with it the new messages take about {_least(new) + reasoning:,.0f}"))


def unread_images(seen: Observation, request: Request) -> tuple[Unread, bool] | None:
    """Find new images that took no tokens, or as many as their Base64 text would. The flag is set for the latter."""
    if not any("image" in each.attachments for each in request.messages) or not _can_be_compared(seen, request):
        return None
    is_first = not any(each.role == "assistant" for each in request.messages)
    growth = _Growth(0, seen.reply.usage.prompt_tokens or 0) if is_first else _growth(seen, request, after_user=True)
    if growth is None:
        return None
    new = request.messages[growth.start :]
    images = tuple(part for part in parts_of(request) if part.kind == "image" and part.position >= growth.start)
    data = sum(len(part.text) for part in images)
    text = tokens.estimate_request(request) if is_first else tokens.estimate_messages(new)
    extra, (least, most) = growth.added - text, _BASE64_TOKENS_PER_CHAR
    if extra > _MOST_PICTURE_TOKENS * len(images) and least * data <= extra <= most * data:
        return Unread(images, f"It took about {extra:,.0f} tokens, for {data:,} characters of Base64."), True
    if images and text < _SMALL_TEXT and extra < _SLACK_PER_MESSAGE and _cannot_be_so_cheap(seen, request, data):
        return Unread(images, f"It came with about {text:,.0f} tokens of text, and all took {growth.added:,}."), False
    return None


def _cannot_be_so_cheap(seen: Observation, request: Request, data_chars: int) -> bool:
    """Tell whether a picture that took almost no tokens was lost: it is large, or the model says that it has none."""
    reply = seen.reply
    if _SEES_NO_PICTURE.search(f"{reply.content[:1000]} {reply.reasoning[:1000]}"):
        return True
    return data_chars >= _LEAST_PICTURE_CHARS and not _PICTURE_TAKES_ONE_TOKEN.search(
        request.model or reply.model or ""
    )


def _can_be_compared(seen: Observation, request: Request) -> bool:
    counted = seen.reply.usage.prompt_tokens
    return bool(counted and seen.answered and not request.previous_response_id and not seen.server.hosted)


def _growth(seen: Observation, request: Request, *, after_user: bool = False) -> _Growth | None:
    """Compare with the previous request, if this one only adds to it and nothing else can have moved the count."""
    previous, count = seen.previous, seen.reply.usage.prompt_tokens or 0
    if not (previous and previous.prompt_tokens and previous.messages_count and _can_be_compared(seen, request)):
        return None
    old, new = request.messages[: previous.messages_count], request.messages[previous.messages_count :]
    if not new or count < previous.prompt_tokens or seen.previous_prefix not in (None, Prefix.of(request)):
        return None
    # A new user turn makes a template drop the reasoning of the last.
    if any(each.role == "user" for each in new) and (not after_user or any(each.reasoning for each in old)):
        return None
    if (seen.request_bytes or 0) - (previous.request_bytes or 0) < sum(len(e.text) + len(e.reasoning) for e in new):
        return None
    leaves_cache_out = previous.prompt_tokens < 0.8 * _least(old) and "message-dropped" not in previous.codes
    return None if leaves_cache_out or _may_be_cut(seen, request) else _Growth(len(old), count - previous.prompt_tokens)


def _may_be_cut(seen: Observation, request: Request) -> bool:
    context, size = tokens.context_of(seen), _SLACK_FACTOR * tokens.estimate_request(request)
    if context is None and seen.server.truncates:
        context = tokens.SMALLEST_USUAL_CONTEXT
    return size > context if context else tokens.at_window_edge(seen.reply.usage.prompt_tokens or 0, None)


def _unread_developer_text(seen: Observation, request: Request) -> Unread | None:
    count = seen.reply.usage.prompt_tokens or 0
    if not _can_be_compared(seen, request) or count >= 0.7 * tokens.estimate_request(request):
        return None
    parts = tuple(part for part in parts_of(request) if "developer" in part.form)
    rest = [each for at, each in enumerate(request.messages) if all(part.position != at for part in parts)]
    owed = sum(_least_text(part.text) for part in parts)
    least = _least(rest) + tokens.floor_of_tools(request.tools)
    most = _most(rest, len(rest)) + _SLACK_FACTOR * request.tools_chars / tokens.CHARS_PER_TOKEN + _LEAST_LOSS
    counts_cache = request.tools or seen.server.truncates or seen.reply.usage.cached_tokens is not None
    if owed < _LEAST_LOSS or not counts_cache or _may_be_cut(seen, request):
        return None
    if not 0.9 * least <= count <= min(most, 0.8 * (_least(rest) + owed)):
        return None
    return Unread(parts, f"The server counted {count:,} prompt tokens, and that text alone takes about {owed:,.0f}.")


def _least_text(text: str) -> float:
    return min(tokens.floor_of_text(text), tokens.estimate(text))


def _least(messages: Sequence[Message]) -> float:
    return min(tokens.floor_of_messages(messages), tokens.estimate_messages(messages))


def _most(messages: Sequence[Message], turns: int) -> float:
    return _SLACK_FACTOR * max(tokens.estimate_messages(messages), _least(messages)) + _SLACK_PER_MESSAGE * turns


def _rose(growth: _Growth, contrast: str) -> str:
    return f"The prompt grew by {growth.added:,} tokens since the previous request, but {contrast}."
