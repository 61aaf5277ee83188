"""Finds and words the first thing that a client changed in a request, other than by adding to its end."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from tapbench.diagnose import remedies
from tapbench.diagnose.cache_miss import MissCause
from tapbench.diagnose.excerpts import clip, listed, quote
from tapbench.diagnose.observation import opening_count, system_text
from tapbench.diagnose.prompt_parts import parts_of
from tapbench.diagnose.registry import Fix
from tapbench.wire.dialects import DIALECTS
from tapbench.wire.jsontext import dumps
from tapbench.wire.model import Json, Message, Request, Tool

SAME_TOOLS = "Send the same tools in the same order on every turn: sort them, and use tool_choice to limit them."
_APPEND_ONLY = (
    "Have the framework only add to the history. If it must trim, trim seldom and much at once, since everything after "
    "a change is read again."
)
_SEND_REASONING = "Have the framework send each reply's reasoning back the same way on every turn."
_ROLES = {"system": "a system message", "user": "a user message", "assistant": "a reply", "tool": "a tool's result"}


@dataclass(frozen=True, slots=True)
class PrefixChange:
    cause: MissCause
    words: str
    fix: Fix
    share: float = 0
    """About how much of the earlier prompt comes before it, from 0 to 1."""
    inferred: bool = False
    """It may not reach the prompt."""


def first_difference(before: Request, now: Request) -> PrefixChange | None:
    """Return the first change to the system text, the tools or the history. Return None if the request only grew."""
    old, new = system_text(before), system_text(now)
    # A server that holds the history may hold the system text with it.
    if old != new and not (now.previous_response_id and not (old and new)):
        words = f"The system prompt changed {text_change(old, new)}."
        share = common_length(old, new) / _size(before) if before.tools == now.tools else 0
        return PrefixChange("system-changed", words, remedies.StablePrompt(), share)
    if _rendered(before.tools) != _rendered(now.tools):
        fix = remedies.AllToolsAtStart() if only_loaded(before.tools, now.tools, now) else SAME_TOOLS
        return PrefixChange("tools-changed", f"The tools changed: {tools_change(before.tools, now.tools)}.", fix)
    return None if now.previous_response_id or extends_items(before, now) else _history_difference(before, now)


def extends_items(before: Request, now: Request) -> bool:
    """Tell whether a history, as it was sent, starts with an earlier one. This is far quicker than by its messages."""
    old, new = (each.as_sent.get(DIALECTS[each.dialect].items_key) for each in (before, now))
    return isinstance(old, list) and isinstance(new, list) and old == new[: len(old)]


def _history_difference(before: Request, now: Request) -> PrefixChange | None:
    skipped, offset = opening_count(before), opening_count(now)
    old, new = before.messages[skipped:], now.messages[offset:]
    unequal = [at for at, message in enumerate(old) if at >= len(new) or message != new[at]]
    at = next((at for at in unequal if at >= len(new) or _text_of(old[at]) != _text_of(new[at])), None)
    image = _first_changed_image(before, now, old[:at])
    if image is not None:
        at, words, fix = image - skipped, "has another image", _APPEND_ONLY
    elif at is not None:
        words, fix = _message_change(old[at:], new[at:])
    elif unequal:
        at, words, fix = unequal[0], "has another id or name, which some templates render", _APPEND_ONLY
    else:
        return None
    kept = common_length(old[at].text, new[at].text) if at < len(new) else 0
    share = (len(system_text(before)) + before.tools_chars + sum(map(_chars, old[:at])) + kept) / _size(before)
    where = f"message {skipped + at + 1:,} of {len(before.messages):,}, {_ROLES[old[at].role]},"
    is_unsure = image is None and at < len(new) and _text_of(old[at]) == _text_of(new[at])
    return PrefixChange("history-changed", f"The history changed: {where} {words}.", fix, share, is_unsure)


def _message_change(old: Sequence[Message], new: Sequence[Message]) -> tuple[str, str]:
    """Say what became of the first of the old messages, and what to do about it."""
    was = old[0]
    if not new or was.role != new[0].role or new[0] in old[1:] or was in new[1 : len(old)]:
        if was in new:
            return f"now has {_ROLES[new[0].role]} before it: {quote(_gist(new[0]))}", _APPEND_ONLY
        return f"is gone: {quote(_gist(was))}", _APPEND_ONLY
    now = new[0]
    if was.reasoning != now.reasoning:
        changed = f"has reasoning that differs {text_change(was.reasoning, now.reasoning)}"
        return changed if now.reasoning else f"has lost its reasoning, {quote(was.reasoning)}", _SEND_REASONING
    if was.text != now.text:
        return f"differs {text_change(was.text, now.text)}", _APPEND_ONLY
    if was.attachments != now.attachments:
        had, has = (listed(each.attachments) or "nothing" for each in (was, now))
        return f"had {had} attached, and now has {has}", _APPEND_ONLY
    return f"has calls that differ {text_change(_calls(was), _calls(now))}", _APPEND_ONLY


def _first_changed_image(before: Request, now: Request, alike: Sequence[Message]) -> int | None:
    """Return the position of the first of these messages whose image was replaced, which `Message` does not show."""
    if not any("image" in message.attachments for message in alike):
        return None
    old, new = ([part for part in parts_of(request) if part.kind == "image"] for request in (before, now))
    changed = next((was.position for was, is_now in zip(old, new, strict=False) if was.text != is_now.text), None)
    return changed if changed is not None and 0 <= changed - opening_count(before) < len(alike) else None


def _rendered(tools: tuple[Tool, ...]) -> str:
    """Write what `as_rendered` gives of every tool, in one quick step."""
    return dumps([(tool.full_name, tool.description, tool.parameters) for tool in tools])


def _calls(message: Message) -> str:
    return " ".join(f"{call.full_name}({call.arguments})" for call in message.calls)


def _text_of(message: Message) -> tuple[object, ...]:
    return message.role, message.text, message.reasoning, _calls(message), message.attachments


def _gist(message: Message) -> str:
    return message.text or _calls(message) or message.reasoning


def _chars(message: Message) -> int:
    return len(message.text) + len(message.reasoning) + sum(len(call.arguments) for call in message.calls)


def _size(request: Request) -> int:
    return max(1, sum(map(_chars, request.messages)) + request.tools_chars)


def only_loaded(before: tuple[Tool, ...], now: tuple[Tool, ...], request: Request) -> bool:
    """Tell whether the tools differ only by those that are deferred, or that the history adds or withdraws."""
    later = {tool.full_name for tool in (*before, *now) if tool.added_later or tool.deferred}
    if any("tool_removal" in message.attachments for message in request.messages):
        later |= {tool.full_name for tool in before} - {tool.full_name for tool in now}
    old, new = ([as_rendered(tool) for tool in tools if tool.full_name not in later] for tools in (before, now))
    return old == new


def as_rendered(tool: Tool) -> tuple[str, str, str]:
    """Return what a template renders of a tool: the schema's keys in order, and no field such as `cache_control`."""
    return tool.full_name, tool.description, str(tool.parameters)


def text_change(old: str, new: str) -> str:
    start = common_length(old, new)
    end = common_length(old[start:][::-1], new[start:][::-1])
    before, after = (quote(text[max(0, start - 30) : len(text) - end + 20]) for text in (old, new))
    return f"at character {start:,} of {len(new):,}, from {before} to {after}"


def common_length(old: str, new: str) -> int:
    """Return the length of the start that two texts have in common."""
    return bisect_left(range(min(len(old), len(new))), True, key=lambda last: not new.startswith(old[: last + 1]))


def tools_change(old: tuple[Tool, ...], new: tuple[Tool, ...]) -> str:
    was, now = ({tool.full_name: tool for tool in tools} for tools in (old, new))
    added, removed = [name for name in now if name not in was], [name for name in was if name not in now]
    if added or removed:
        return "; ".join(f"{verb} {listed(names)}" for verb, names in (("added", added), ("removed", removed)) if names)
    for name, tool in now.items():
        if tool.description != was[name].description:
            return f"the description of {name} differs {text_change(was[name].description, tool.description)}"
        if as_rendered(tool) != as_rendered(was[name]):
            return f"the schema of {name} differs {text_change(str(was[name].parameters), str(tool.parameters))}"
    return f"their order was {listed(list(was), 8)}, and is now {listed(list(now), 8)}"


def setting_change(name: str, old: Json, new: Json) -> str:
    was, now = ("not set" if value is None else clip(dumps(value), 80) for value in (old, new))
    return f"{name} was {was}, and is now {now}"
