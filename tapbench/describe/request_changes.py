"""Everything that differs between a request and the one before it."""

from dataclasses import dataclass

from tapbench.describe.rewrites import RewrittenMessage, TextChange, changed_tools, rewritten_messages
from tapbench.describe.turns import difference
from tapbench.diagnose.observation import system_text
from tapbench.output.text import counted, one_line
from tapbench.wire import jsontext
from tapbench.wire.model import Message, Request


@dataclass(frozen=True, slots=True)
class RequestChanges:
    facts: list[str]
    system: TextChange | None
    tools: list[TextChange]
    rewritten: list[RewrittenMessage]
    left_out: list[Message]
    added: list[Message]


def request_changes(before: Request, now: Request) -> RequestChanges:
    rewritten = rewritten_messages(before.messages, now.messages)
    new, gone = ([m for m in each if m.role != "system"] for each in difference(before.messages, now.messages))
    added, _ = difference((each.after for each in rewritten), new)
    left_out, _ = difference((each.before for each in rewritten), gone)
    system = TextChange("system prompt", system_text(before), system_text(now))
    tools = changed_tools(before.tools, now.tools, (before.as_sent, now.as_sent))
    counts = [f"{counted(len(added), 'message')} added"]
    counts += [f"{len(each):,} {how}" for how, each in (("rewritten", rewritten), ("left out", left_out)) if each]
    reordered = not gone and not _keeps_order(before, now)
    facts = [
        ", ".join(counts) + ".",
        *(["The earlier messages are in another order."] if reordered else ()),
        "The system prompt changed." if system.before != system.after else "The system prompt is the same.",
        *_tool_facts(before, now, tools),
        *_setting_facts(before, now),
    ]
    return RequestChanges(facts, system if system.before != system.after else None, tools, rewritten, left_out, added)


def _keeps_order(before: Request, now: Request) -> bool:
    later = iter(now.messages)
    return all(message in later for message in before.messages if message.role != "system")


def _tool_facts(before: Request, now: Request, changes: list[TextChange]) -> list[str]:
    if before.tools == now.tools:
        return ["The tools are the same."] if now.tools else []
    named = {
        "added": [each.what for each in changes if not each.before],
        "removed": [each.what for each in changes if not each.after],
        "changed": [each.what for each in changes if each.before and each.after],
    }
    facts = [f"Tools {how}: {', '.join(names)}." for how, names in named.items() if names]
    return facts or ["The tools are in another order."]


def _setting_facts(before: Request, now: Request) -> list[str]:
    old, new = ({"model": request.model, **request.settings} for request in (before, now))
    return [
        f"{name}: {one_line(jsontext.dumps(old.get(name)), 200)} → {one_line(jsontext.dumps(new.get(name)), 200)}"
        for name in old | new
        if old.get(name) != new.get(name)
    ]
