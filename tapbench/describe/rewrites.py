"""What a request changed in the messages and tools of the one before it."""

import difflib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tapbench.output.text import one_line
from tapbench.wire import jsontext
from tapbench.wire.model import Json, Message, Tool

_LOOK_AHEAD = 20


@dataclass(frozen=True, slots=True)
class TextChange:
    what: str
    before: str
    after: str


@dataclass(frozen=True, slots=True)
class RewrittenMessage:
    position: int
    """Its index among the later request's messages."""
    before: Message
    after: Message

    @property
    def facts(self) -> list[str]:
        """Describe each short field that changed, in a sentence."""
        old, new = _short_fields(self.before), _short_fields(self.after)
        return [_field_change(name, old[name], new[name]) for name in old if old[name] != new[name]]

    @property
    def texts(self) -> list[TextChange]:
        old, new = _long_fields(self.before), _long_fields(self.after)
        return [TextChange(name, old[name], new[name]) for name in old if old[name] != new[name]]


def rewritten_messages(before: Sequence[Message], after: Sequence[Message]) -> list[RewrittenMessage]:
    """Pair each message that came back in another form with its earlier one. System messages are left out."""
    if after[: len(before)] == before:
        return []
    kept_before, kept_after = set(before), set(after)
    found = []
    for how, old_start, old_end, start, end in difflib.SequenceMatcher(None, before, after).get_opcodes():
        if how != "replace":
            continue
        for old in before[old_start:old_end]:
            if old.role == "system" or old in kept_after:
                continue
            near = range(start, min(end, start + _LOOK_AHEAD))
            at = next((at for at in near if after[at] not in kept_before and _is_same_message(old, after[at])), None)
            if at is not None:
                found.append(RewrittenMessage(at, old, after[at]))
                start = at + 1
    return found


def changed_tools(
    before: Sequence[Tool], after: Sequence[Tool], bodies: Sequence[Json] = (None, None)
) -> list[TextChange]:
    """List the definitions that were added, changed or removed. With both requests' bodies, they are as sent."""
    old, new = ({tool.full_name: tool for tool in tools} for tools in (before, after))
    return [
        TextChange(name, _definition(old.get(name), bodies[0]), _definition(new.get(name), bodies[1]))
        for name in old | new
        if old.get(name) != new.get(name)
    ]


def _is_same_message(old: Message, new: Message) -> bool:
    """Go by the ids of calls and results, or else by half of the words, or by a whole start or end in common."""
    if old.role != new.role:
        return False
    old_ids, new_ids = ({m.call_id, *(call.id for call in m.calls)} - {None} for m in (old, new))
    if old_ids & new_ids:
        return True
    shorter, longer = sorted((old.text.strip(), new.text.strip()), key=len)
    if shorter and (longer.startswith(shorter) or longer.endswith(shorter)):
        return True
    words = [Counter(" ".join([m.text, *(call.arguments for call in m.calls)]).split()) for m in (old, new)]
    return 2 * (words[0] & words[1]).total() >= max(each.total() for each in words)


def _short_fields(message: Message) -> dict[str, str]:
    return {"name": message.name or "", "call id": message.call_id or "", "attachments": ", ".join(message.attachments)}


def _long_fields(message: Message) -> dict[str, str]:
    calls = "".join(f"{call.id or ''} {call.full_name}({call.arguments})\n" for call in message.calls)
    return {"text": message.text, "reasoning": message.reasoning, "calls": calls}


def _field_change(name: str, old: str, new: str) -> str:
    if old and new:
        return f"The {name} field changed from {one_line(old, 200)} to {one_line(new, 200)}."
    return f"The {name} field ({one_line(old or new, 200)}) was {'dropped' if old else 'added'}."


def _definition(tool: Tool | None, body: Json) -> str:
    if tool is None:
        return ""
    try:
        for step in tool.place.split("."):
            body = body[int(step) if isinstance(body, list) else step]
    except (LookupError, TypeError, ValueError):  # a stored tool has no place, and no body comes with it
        body = {"name": tool.name, "description": tool.description, "parameters": tool.parameters, "chars": tool.chars}
    try:
        return json.dumps(body, indent=2, ensure_ascii=False) + "\n"
    except RecursionError:
        return jsontext.dumps(body) + "\n"
