"""Layer 2: are a call's arguments good? Where the server spoiled them, the fix says so."""

import re
from collections.abc import Iterator

from tapbench.diagnose import remedies
from tapbench.diagnose.chances import Feature
from tapbench.diagnose.excerpts import clip, quote
from tapbench.diagnose.formats import ARGUMENT_MARKUP
from tapbench.diagnose.lost_output import SeparateCalls, glued_objects, unseen_tokens
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.registry import Fix, Symptom, Trait, rule
from tapbench.diagnose.room import more_room_for_reply, ran_out_of_context
from tapbench.diagnose.schema import Violation, violations
from tapbench.diagnose.server_errors import failure_of
from tapbench.wire.calls import arguments_of, broken_arguments
from tapbench.wire.jsontext import dumps
from tapbench.wire.limits import PastLimit
from tapbench.wire.model import Request, Tool, ToolCall
from tapbench.wire.offered_tools import tool_called

_CALLS_CHECKED = 32
_VALUE_AS_TEXT = re.compile(r"\s*(?:[\[{]|(?:true|false|null|none|[-+.\de]+)\s*$)", re.IGNORECASE)


@rule(
    "bad-arguments",
    2,
    "error",
    Trait.INVALID_CALL,
    unless=("repetition-loop",),
    needs=Feature.CALL | Feature.SAME_TOOL,
    expected="Each call's arguments are one JSON object.",
)
def bad_arguments(seen: Observation, request: Request) -> Iterator[Symptom]:
    """A call's arguments are not JSON: cut off, glued together, mixed with markup, or badly written."""
    if not seen.answered:
        return
    for call in filter(_is_not_json, seen.reply.calls):
        reason, fix = _why_broken(seen, request, call)
        evidence = f"The arguments of {clip(call.full_name or 'a call', 80)} are not JSON{reason}"
        yield Symptom(f"{evidence}: {quote(call.arguments)}.", fix, call.full_name)


def _is_not_json(call: ToolCall) -> bool:
    try:
        arguments_of(call)
    except ValueError as error:
        return not isinstance(error, PastLimit)  # what tapbench does not parse may well be JSON
    return False


def _why_broken(seen: Observation, request: Request, call: ToolCall) -> tuple[str, Fix]:
    glued = glued_objects(call)
    if glued and all(each == glued[-1] for each in glued if each):
        return ", because they came twice", _parser_fix(seen, "The server's parser sent them again.")
    if glued:
        return f", because those of {len(glued)} calls are glued together", SeparateCalls()
    if call is seen.reply.calls[-1] and (seen.hit_output_limit or ran_out_of_context(seen, request)):
        return ", because the reply was cut off", more_room_for_reply(seen, request)
    if tag := ARGUMENT_MARKUP.search(call.arguments):
        return f", and hold the markup {tag[0]}", _parser_fix(seen, "The server's parser left that markup in them.")
    return "", ("Have the server hold the model to the schema.", remedies.CallParser())


@rule(
    "schema-violation",
    2,
    "error",
    Trait.INVALID_CALL,
    needs=Feature.CALL | Feature.SAME_TOOL,
    expected="Each call's arguments follow its tool's schema.",
)
def schema_violation(seen: Observation, request: Request) -> Iterator[Symptom]:
    """A call's arguments break its tool's schema. Remote references, formats and some patterns are not checked."""
    if (failure := failure_of(seen)) and failure.meaning == "invalid-call":
        fix = "Spell out in the tool's description what the error names, or loosen the schema; and retry on this error."
        name = next((tool.full_name for tool in request.tools if f" {tool.name} " in failure.message), "")
        yield Symptom(f"The server checked the model's call and refused it. {failure.summary}.", fix, name)
    if not (seen.answered and seen.reply.calls):
        return
    calls, cut = seen.reply.calls[:_CALLS_CHECKED], seen.cut_call
    if ran_out_of_context(seen, request):
        cut = seen.reply.calls[-1]
    for call in calls:
        # A call that a limit cut before its first argument is the limit's fault.
        if not (tool := tool_called(call, request.tools)) or broken_arguments(call) or call is cut:
            continue
        arguments = arguments_of(call)
        if not isinstance(arguments, dict) and (call.freeform or seen.reply.call_defects):
            continue
        if found := violations({} if arguments is None else arguments, tool.parameters, among=len(calls)):
            faults = "; ".join(f"{each.path or 'the arguments'}: {clip(each.message)}" for each in found)
            name = call.full_name
            yield Symptom(f"The call to {name} breaks its schema. In {faults}.", _schema_fix(seen, tool, found), name)


def _schema_fix(seen: Observation, tool: Tool, found: list[Violation]) -> Fix:
    first = found[0]
    field = f"{tool.full_name}.{first.path}" if first.path else tool.full_name
    lacks_argument = first.keyword == "required" and not first.path
    if tag := ARGUMENT_MARKUP.search(dumps([each.value for each in found])):
        return _parser_fix(seen, f"The server's parser left the markup {tag[0]} in the arguments.")
    if lacks_argument and (unseen := unseen_tokens(seen)):
        lost = (
            f"The model wrote about {unseen:,} tokens more than the reply holds, so the parser likely lost an argument."
        )
        return _parser_fix(seen, lost)
    if first.path and seen.server.may_hide_keyword(first.keyword, first.path.count(".") + 1):
        return (
            f"This server can leave nested parts of a schema out of the prompt, so the model may never have seen "
            f"`{first.keyword}` of {field}. Flatten the schema, or spell that out in the tool's description."
        )
    if first.keyword == "type" and isinstance(first.value, str) and _VALUE_AS_TEXT.match(first.value):
        inline = "Write the schema inline: some parsers do not follow $ref." if "$ref" in str(tool.parameters) else ""
        return (
            f"{field} came as a string where the schema has type {clip(str(first.expected), 60)}.",
            inline,
            "Update the server, whose parser may not convert values, or have the tool accept a string too.",
        )
    describe = (
        f"Spell out `{first.keyword}` in the description of {field}, with an example, or loosen it; "
        "and return the validation error to the model so that it can try again."
    )
    if lacks_argument and not first.value and not seen.server.hosted:
        return describe, "If calls keep coming with no arguments, the parser is losing them:", remedies.CallParser()
    return describe


def _parser_fix(seen: Observation, blame: str) -> Fix:
    unstreamed = "Until then, try without streaming, which has a parser of its own." if seen.reply.streamed else ""
    return blame, remedies.CallParser(), unstreamed
