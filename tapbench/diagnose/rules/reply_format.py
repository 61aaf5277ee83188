"""Layer 3: does the server hold the reply to the format that was asked for, and still let the model call?"""

import re
from collections.abc import Iterator

from tapbench.diagnose.chances import Feature
from tapbench.diagnose.excerpts import clip, quote
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.quoting import outside_thinking
from tapbench.diagnose.registry import Fix, Symptom, Trait, rule
from tapbench.diagnose.remedies import RemoveSetting
from tapbench.diagnose.reply_remedies import EnforceFormat
from tapbench.diagnose.rewrites import FormatAsSchema
from tapbench.diagnose.schema import violations
from tapbench.output.text import counted
from tapbench.wire.dialects import DIALECTS
from tapbench.wire.jsontext import loads
from tapbench.wire.model import Json, Request
from tapbench.wire.switches import AskedFormat, asked_format

_FENCED = re.compile(r"```\w{0,8}\s*[\[{]")
_NOT_JSON = object()


@rule(
    "format-ignored",
    3,
    "error",
    unless=("unparsed-tool-call", "repetition-loop", "context-overflow"),
    needs=Feature.FORMAT,
    expected="The answer is JSON in the format that was asked for.",
)
def format_ignored(seen: Observation, request: Request) -> Iterator[Symptom]:
    """A finished answer is not the JSON that was asked for, or breaks its schema. Not when a call came, or the reply
    was cut."""
    reply = seen.reply
    if not seen.answered or reply.calls or reply.stop not in ("end", None) or seen.hit_output_limit:
        return
    asked, answer = asked_format(request), outside_thinking(reply.content)
    if not (asked and answer) or _continues_a_prefill(request):
        return
    if problem := _misfit(answer, asked, seen):
        why, fix = _cause_of(asked, answer, request)
        evidence = f"{asked.field} asks for JSON, but the answer {problem}: {quote(answer)}.{why}"
        yield Symptom(evidence, fix, asked.field)


def _continues_a_prefill(request: Request) -> bool:
    return bool(request.messages) and request.messages[-1].role == "assistant"


def _parsed(answer: str) -> Json:
    try:
        return loads(answer)
    except ValueError:
        return _NOT_JSON


def _misfit(answer: str, asked: AskedFormat, seen: Observation) -> str | None:
    if (value := _parsed(answer)) is not _NOT_JSON:
        found = violations(value, asked.schema)
        return f"breaks the schema ({found[0].path or 'the whole'}: {clip(found[0].message)})" if found else None
    # A reply of several messages is read as one text.
    if "}{" in answer and _parsed(answer[answer.rindex("}{") + 1 :]) is not _NOT_JSON:
        return None
    if _FENCED.search(answer):
        return "is in a Markdown code fence"
    # Some routes call a cut reply finished, and a hosted model declines in prose.
    is_cut = answer[0] in "{[" and answer.count("{") + answer.count("[") > answer.count("}") + answer.count("]")
    return None if is_cut or (seen.server.hosted and "{" not in answer) else "is not JSON"


def _cause_of(asked: AskedFormat, answer: str, request: Request) -> tuple[str, Fix]:
    spec, as_schema = DIALECTS[request.dialect], FormatAsSchema(request.dialect)
    strip = ("Until then, have the framework strip the fence before it parses.",) if _FENCED.search(answer) else ()
    if asked.field != spec.format_field:
        return f" {spec.path} has {spec.format_field} for that, and not {asked.field}.", (as_schema, *strip)
    if asked.is_misshapen:
        return f" Its type or its schema is not nested as {spec.path} reads them.", (as_schema, *strip)
    return " The server did not enforce it.", (EnforceFormat(asked.field), *strip)


@rule(
    "format-blocks-tools",
    3,
    "warning",
    unless=(Trait.HIDES_TOOLS,),
    needs=Feature.TOOLS | Feature.CALL,
    expected="The model can call a tool when a response format is set.",
)
def format_blocks_tools(seen: Observation, request: Request) -> Iterator[Symptom]:
    """A local server got tools and a format, the answer is JSON, and no call has come in the conversation. Many
    servers enforce a format from the first token, so that no call can be written."""
    reply, is_local = seen.reply, seen.server.name and not seen.server.hosted
    if not (is_local and seen.answered and request.tools) or reply.calls or request.tool_choice.mode != "auto":
        return
    has_called = any(message.calls or message.role == "tool" for message in request.messages)
    if has_called or request.previous_response_id or not (asked := asked_format(request)):
        return
    if _parsed(answer := outside_thinking(reply.content)) is not _NOT_JSON:
        yield Symptom(
            f"The request has {counted(len(request.tools), 'tool')} and {asked.field}, and the model answered in that "
            f"format without any call: {quote(answer)}. A format that is enforced leaves it no way to write one.",
            (RemoveSetting(asked.field), "Once the tools have run, ask for the format in a last request without them."),
            asked.field,
            inferred=True,
        )
