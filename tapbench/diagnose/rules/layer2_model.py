"""Layer 2: does the model write a call, and a good one?"""

import difflib
from collections.abc import Iterator

from tapbench.diagnose import remedies
from tapbench.diagnose.excerpts import clip, listed, quote
from tapbench.diagnose.markup import calls_in_text
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.prose import promised_call
from tapbench.diagnose.quoting import ends_in_prose, outside_thinking, split_thinking
from tapbench.diagnose.registry import Fix, Symptom, Trait, rule
from tapbench.diagnose.schema import Violation, violations
from tapbench.output.text import counted
from tapbench.wire.calls import arguments_of, broken_arguments
from tapbench.wire.model import Request, Tool, ToolCall
from tapbench.wire.offered_tools import tool_called
from tapbench.wire.plain_tools import plain_name

_CALLS_CHECKED = 32
_NOT_FINAL = ("pause_turn", "compaction", "queued", "in_progress", "cancelled", "steered", "max_messages")
"""Finish reasons of a reply that was never meant to hold the answer."""


@rule("narrated-call", 2, "warning", unless=(Trait.HIDES_TOOLS, "unparsed-tool-call", "wrong-finish-reason"))
def narrated_call(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The model says that it will call an offered tool, by name, and stops. Not when it asks the user something."""
    reply = seen.reply
    if not seen.answered or reply.calls or reply.stop == "length" or request.tool_choice.mode == "none":
        return
    if promise := promised_call(outside_thinking(reply.content), request):
        name, sentence = promise
        yield Symptom(
            f"The model wrote {quote(sentence)} and ended its turn without calling {name}.",
            "Tell the model in the system prompt to call a tool at once instead of announcing it; "
            'or send tool_choice "required" for this step, or use a model trained for tools.',
            name,
            inferred=True,
        )


@rule("unknown-tool", 2, "error", Trait.INVALID_CALL)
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
        elif stem in offered:
            yield Symptom(evidence, (f"The server left markup around the name {stem}.", remedies.CallParser()), shown)
        else:
            close = difflib.get_close_matches(shown, [each[:80] for each in list(offered)[:200]], n=1)
            meant = f"It may have meant {close[0]}. " if close else ""
            advice = "Make the prompt name only tools that the request offers, and return an error that lists them."
            yield Symptom(evidence, meant + advice, shown)


def _in_lost_namespace(call: ToolCall, request: Request) -> Tool | None:
    """Return the namespace's tool that a call names without the namespace field: alone, or joined to the namespace."""
    spelled = (tool for tool in request.tools if call.name in (tool.name, tool.full_name, plain_name(tool)))
    return None if call.namespace else next(spelled, None)


@rule("bad-arguments", 2, "error", Trait.INVALID_CALL)
def bad_arguments(seen: Observation, request: Request) -> Iterator[Symptom]:
    """A call's arguments are not JSON."""
    if not seen.answered:
        return
    for call in filter(broken_arguments, seen.reply.calls):
        cut = call is seen.reply.calls[-1] and seen.hit_output_limit
        yield Symptom(
            f"The arguments of {clip(call.full_name or 'a call', 80)} are not JSON"
            f"{', because the reply was cut off' if cut else ''}: {quote(call.arguments)}.",
            _output_fix(seen, request)
            if cut
            else ("Have the server hold the model to the schema.", remedies.CallParser()),
            call.full_name,
        )


@rule("schema-violation", 2, "error", Trait.INVALID_CALL)
def schema_violation(seen: Observation, request: Request) -> Iterator[Symptom]:
    """A call's arguments break its tool's schema. Remote references, formats and some patterns are not checked."""
    if not (seen.answered and seen.reply.calls):
        return
    calls, cut = seen.reply.calls[:_CALLS_CHECKED], seen.cut_call
    for call in calls:
        # A call that the limit cut before its first argument is the limit's fault.
        if not (tool := tool_called(call, request.tools)) or broken_arguments(call) or call is cut:
            continue
        arguments = arguments_of(call)
        if not isinstance(arguments, dict) and (call.freeform or seen.reply.call_defects):
            continue
        if found := violations({} if arguments is None else arguments, tool.parameters, among=len(calls)):
            faults = "; ".join(f"{each.path or 'the arguments'}: {clip(each.message)}" for each in found)
            name = call.full_name
            yield Symptom(f"The call to {name} breaks its schema. In {faults}.", _schema_fix(name, found[0]), name)


def _schema_fix(tool: str, violation: Violation) -> str:
    field = f"{tool}.{violation.path}" if violation.path else tool
    if violation.keyword == "type" and isinstance(violation.value, str):
        return (
            f"{field} came as a string where the schema has type {clip(str(violation.expected), 60)}. "
            "Update the server, whose parser may not convert values, or have the tool accept a string too."
        )
    return (
        f"Spell out `{violation.keyword}` in the description of {field}, with an example, or loosen it; "
        "and return the validation error to the model so that it can try again."
    )


@rule("budget-exhausted", 2, "error", unless=("context-overflow",))
def budget_exhausted(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The output limit came before an answer or a whole call. A cut call is `bad-arguments` too."""
    reply = seen.reply
    # A limit of one token is how clients warm a cache or test a key.
    if not seen.answered or not seen.hit_output_limit or request.max_output_tokens in (0, 1):
        return
    if call := seen.cut_call:
        where = f"inside the call to {clip(call.full_name or 'a tool', 80)}"
    elif reply.calls:
        return
    elif not outside_thinking(reply.content):
        thought = len(reply.reasoning) + len(reply.content.strip())
        where = f"after {thought:,} characters of reasoning and no answer" if thought else "before any answer"
    elif request.tools and not ends_in_prose(reply.content) and any(calls_in_text(reply.content, request)):
        where = "in a call that is still text"
    elif request.tools and request.tool_choice.mode == "required":
        where = "before the call that tool_choice demands"
    else:
        return
    written, limit = reply.usage.completion_tokens, request.max_output_tokens
    figures = f" at {counted(written, 'token')}" if written else ""
    asked = f" The request allows {limit:,}." if limit and limit > 0 else ""
    thinking = ("Or turn thinking off:", remedies.ThinkingOff()) if reply.reasoning else ()
    yield Symptom(f"The output limit came{figures}, {where}.{asked}", (_output_fix(seen, request), *thinking))


def _output_fix(seen: Observation, request: Request) -> remedies.Remedy:
    limit, written = request.max_output_tokens, seen.reply.usage.completion_tokens
    if not limit or limit < 0 or (written and written < limit - 1):
        return remedies.MoreOutput(written)
    fields = ("max_completion_tokens", "max_output_tokens", "max_tokens")
    field = next((name for name in fields if name in request.settings), "num_predict")
    return remedies.RaiseRequestLimit(field, limit)


@rule(
    "empty-reply",
    2,
    "error",
    unless=("budget-exhausted", "context-overflow", "unparsed-tool-call", "wrong-finish-reason", "upstream-error"),
)
def empty_reply(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The reply has no text and no call."""
    reply = seen.reply
    if not seen.answered or not request.messages or reply.calls or reply.stop in ("length", "filter"):
        return
    if reply.interlude:
        return
    if split_thinking(reply.content)[1] != "" or reply.finish_reason in _NOT_FINAL or "audio" in request.settings:
        return
    written = reply.usage.completion_tokens
    ended = f"The reply ended ({reply.finish_reason or 'no finish reason'}) with no text and no call"
    if thought := reply.reasoning.strip() or reply.content.strip():
        fix: Fix = "If that is the answer, it was filed as reasoning.", remedies.ReasoningParser()
        yield Symptom(f"{ended}, only reasoning: {quote(thought)}.", fix, "reasoning only")
    elif written and written > 8:
        fix = "The server's parser may have swallowed a call.", remedies.CallParser()
        yield Symptom(f"{ended}, although the model wrote {written:,} tokens.", fix, "output lost")
    else:
        yield Symptom(
            f"{ended}, in answer to a {request.messages[-1].role} message.",
            "Check that the chat template is the model's own and that no stop sequence matches at once; "
            "have the framework retry an empty reply.",
        )


@rule(
    "tool-choice-ignored",
    2,
    "error",
    unless=(Trait.HIDES_TOOLS, "unparsed-tool-call", "budget-exhausted", "context-overflow", "malformed-call"),
)
def tool_choice_ignored(seen: Observation, request: Request) -> Iterator[Symptom]:
    """A required or named call did not come."""
    choice, reply = request.tool_choice, seen.reply
    if not (seen.answered and request.tools and (choice.mode == "required" or choice.name)):
        return
    if reply.stop in ("filter", "length"):
        return
    names = [call.name or "" for call in reply.calls]
    if choice.name in names or (names and not choice.name):
        return
    got = f"called {listed(names)}" if names else f"made no call and wrote {quote(reply.content)}"
    yield Symptom(
        f"tool_choice demands {choice.name or 'a call'}, but the model {got}.",
        remedies.ForcedCalls(),
        choice.name or "",
    )
