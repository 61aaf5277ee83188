"""Layer 2: does the model call a tool that it has, when it should?"""

import difflib
import re
from collections.abc import Iterator

from tapbench.diagnose import remedies
from tapbench.diagnose.chances import Feature
from tapbench.diagnose.excerpts import clip, listed, quote
from tapbench.diagnose.lost_output import unseen_tokens
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.prose import promised_call
from tapbench.diagnose.quoting import outside_thinking
from tapbench.diagnose.registry import Fix, Symptom, Trait, rule
from tapbench.diagnose.server_errors import failure_of
from tapbench.wire.model import Request, Tool, ToolCall
from tapbench.wire.offered_tools import tool_called
from tapbench.wire.plain_tools import plain_name


@rule(
    "narrated-call",
    2,
    "warning",
    unless=(Trait.HIDES_TOOLS, "unparsed-tool-call", "wrong-finish-reason"),
    needs=Feature.TOOLS,
    expected="The model makes the call that it announces.",
)
def narrated_call(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The model says that it will call an offered tool, by name, and stops. Not when it asks the user something."""
    reply = seen.reply
    if not seen.answered or reply.calls or reply.stop == "length" or request.tool_choice.mode == "none":
        return
    if promise := promised_call(outside_thinking(reply.content), request):
        name, sentence = promise
        is_forced = request.tool_choice.mode == "required" or request.tool_choice.name
        force = "" if is_forced else 'send tool_choice "required" for this step, or '
        fix: Fix = (
            "Tell the model in the system prompt to call a tool at once instead of announcing it; "
            f"or {force}use a model trained for tools."
        )
        if unseen := unseen_tokens(seen):
            fix = (
                f"It wrote about {unseen:,} tokens more, so the tool parser likely swallowed the call.",
                remedies.CallParser(),
            )
        yield Symptom(f"The model wrote {quote(sentence)} and ended its turn without calling {name}.", fix, name, True)


@rule(
    "unknown-tool",
    2,
    "error",
    Trait.INVALID_CALL,
    unless=("protocol-mismatch",),
    needs=Feature.CALL,
    expected="Each call names a tool that was offered.",
)
def unknown_tool(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The model called a name that was not offered."""
    if not (seen.answered and seen.request and seen.reply.calls):
        return
    offered = dict.fromkeys(tool.full_name for tool in request.tools)
    for call in (call for call in seen.reply.calls if call.name and not tool_called(call, request.tools)):
        shown = clip(call.full_name, 80)
        among = (
            f"not among the tools offered: {listed(list(offered), 8)}" if offered else "and the request has no tools"
        )
        evidence = f"The model called {shown}, {among}."
        stem = call.full_name.partition("<")[0].strip().removeprefix("functions.")
        if meant_tool := _in_lost_namespace(call, request):
            yield Symptom(
                f"The call to {shown} has no namespace field, so the client cannot match it to the tool "
                f"{meant_tool.name} in the namespace {meant_tool.namespace}.",
                "The server does not return a call's namespace. Use a server that does, or update this one; "
                "or have the client offer these tools as plain functions.",
                shown,
            )
        elif stem not in offered and _awaits_search(call, request):
            evidence += " The prompt names it, but it must first be loaded by a tool search."
            yield Symptom(evidence, remedies.AllToolsAtStart(), shown)
        elif stem in offered:
            yield Symptom(evidence, (f"The server left markup around the name {stem}.", remedies.CallParser()), shown)
        else:
            close = difflib.get_close_matches(shown, [each[:80] for each in list(offered)[:200]], n=1)
            meant = f"It may have meant {close[0]}. " if close else ""
            advice = "Make the prompt name only tools that the request offers, and return an error that lists them."
            yield Symptom(evidence, meant + advice, shown)


def _awaits_search(call: ToolCall, request: Request) -> bool:
    """Tell whether the request has a tool search, and lists the called name as it lists those still to be loaded."""
    if not any(tool.deferred or tool.name.lower().replace("_", "") == "toolsearch" for tool in request.tools):
        return False
    listing = re.compile(rf"^[-* `]{{0,4}}{re.escape(call.full_name)}`?(?::|$)", re.MULTILINE)
    return any(listing.search(message.text) for message in request.messages if message.role in ("system", "user"))


def _in_lost_namespace(call: ToolCall, request: Request) -> Tool | None:
    """Return the namespace's tool that a call names without the namespace field: alone, or joined to the namespace."""
    spelled = (tool for tool in request.tools if call.name in (tool.name, tool.full_name, plain_name(tool)))
    return None if call.namespace else next(spelled, None)


@rule(
    "tool-choice-ignored",
    2,
    "error",
    unless=(Trait.HIDES_TOOLS, "unparsed-tool-call", "budget-exhausted", "context-overflow", "malformed-call"),
    needs=Feature.TOOLS | Feature.TOOL_CHOICE,
    expected="The reply follows `tool_choice`.",
)
def tool_choice_ignored(seen: Observation, request: Request) -> Iterator[Symptom]:
    """A required or named call did not come, or a call came under `tool_choice: none`."""
    choice, reply = request.tool_choice, seen.reply
    if (failure := failure_of(seen)) and failure.meaning == "wrong-choice":
        advice = "This server checks tool_choice only afterwards. Ask for the same in the prompt and retry. Or:"
        yield Symptom(f"{failure.summary}.", (advice, remedies.SendSetting("tool_choice", "auto")), "refused")
    if not (seen.answered and request.tools):
        return
    names = [call.name or "" for call in reply.calls]
    if choice.mode == "none" and names:
        fix = "This server does not enforce that tool_choice.", remedies.RemoveSetting("tools")
        yield Symptom(f"tool_choice is none, but the model called {listed(names)}.", fix, "none")
    if not (choice.mode == "required" or choice.name) or reply.stop in ("filter", "length"):
        return
    if choice.name in names or ((names or reply.hosted_calls) and not choice.name):
        return
    got = f"called {listed(names)}" if names else f"made no call and wrote {quote(reply.content)}"
    yield Symptom(
        f"tool_choice demands {choice.name or 'a call'}, but the model {got}.",
        remedies.ForcedCalls(by_name=bool(choice.name)),
        choice.name or "",
    )
