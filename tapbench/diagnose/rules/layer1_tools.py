"""Layer 1: do the tool definitions reach the prompt?"""

import re
from collections.abc import Iterator

from tapbench.diagnose import remedies
from tapbench.diagnose.chances import Feature
from tapbench.diagnose.excerpts import clip, listed
from tapbench.diagnose.observation import Observation, system_text
from tapbench.diagnose.prose import offered_in_prompt
from tapbench.diagnose.refused_tools import named_tools, suspects
from tapbench.diagnose.registry import Symptom, Trait, rule
from tapbench.diagnose.rewrites import DropTool
from tapbench.diagnose.server_errors import failure_of
from tapbench.output.text import counted
from tapbench.wire.jsontext import dumps
from tapbench.wire.model import Request, Tool
from tapbench.wire.shapes import as_object

_ENTRY_TYPE = re.compile(r"(?<!\d\.)(?<!\]\.)tools\W{1,3}\d+\W{1,4}type\b")
"""The type of a whole entry, not of a namespace's tool."""
_OTHER_SCHEMA_KEY = re.compile(r"\bfunction\W{1,4}(arguments|args|params|schema|input_?[sS]chema)\b")
_NOT_A_FUNCTION = re.compile(r"of tool must be|\btype\W{1,3}(?:Input should be|must be(?: one of)?)\W{1,3}function")


@rule(
    "tools-not-sent",
    1,
    "warning",
    Trait.AGENT_CURES,
    expected="The request has the tools that its system prompt offers.",
)
def tools_not_sent(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The system prompt offers tools, the request has none, and the client is not running a text protocol of its
    own."""
    if request.tools or request.tool_choice.mode == "none" or not seen.answered or seen.reply.calls:
        return
    if seen.kind == "main" and not seen.is_chore and (names := offered_in_prompt(request)):
        yield Symptom(
            f"The system prompt ({len(system_text(request)):,} characters) offers {listed(names)}, "
            "but the request has no tools, and the prompt teaches no other way to call them.",
            "Turn on native tool calling for this model in the framework, so that it sends the tools field; "
            "or take the tools out of the prompt.",
            inferred=True,
        )


@rule(
    "tools-rejected",
    1,
    "error",
    Trait.EXPLAINS_FAILURE,
    unless=("request-rejected",),
    needs=Feature.TOOLS | Feature.TOOL_CHOICE,
    expected="The server takes the tools.",
)
def tools_rejected(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The server refuses tools, or one tool's schema. If it names no tool, the likely tool and field are named."""
    failure = failure_of(seen)
    if not failure or not request.tools:
        return
    if failure.meaning == "tools-off":
        about_choice = "tool_choice" in failure.message and "--" not in failure.message
        fix = remedies.SendSetting("tool_choice", "auto") if about_choice else remedies.TurnToolsOn()
        yield Symptom(f"{failure.summary}. The request has {counted(len(request.tools), 'tool')}.", fix)
    elif failure.exact_meaning == "schema-limit":
        yield Symptom(
            f"{failure.summary}. The request has {counted(len(request.tools), 'tool')}.",
            "Mark fewer tools as strict, or give the strict ones simpler schemas: the limit is on all together.",
        )
    elif failure.meaning == "schema":
        yield _schema_refused(request, failure.message, failure.summary)


def _schema_refused(request: Request, message: str, said: str) -> Symptom:
    blamed = named_tools(request.tools, message)
    if blamed and (namespace := blamed[0].namespace) and _ENTRY_TYPE.search(message):
        return _namespace_refused(request, namespace, said)
    named = listed([tool.full_name for tool in blamed]) or None
    found = suspects(blamed or request.tools, message)
    # Only a function has a schema. A built-in or free-form tool has none.
    built_in = [tool.name for tool in blamed or request.tools if tool.parameters is None]
    if built_in and _NOT_A_FUNCTION.search(message):
        evidence = f"{said}. These tools have no schema, so they are likely not functions: {listed(built_in)}."
        return Symptom(evidence, "Turn those tools off in the framework, or update the server.", built_in[0], True)
    if len(blamed) == 1 and not found and _lacks_object_schema(blamed[0]):
        evidence = f"{said}. That is the tool {named}, whose parameters are {clip(dumps(blamed[0].parameters), 80)}."
        fix = f'Give {named} parameters with "type": "object" and "properties", even if it takes none.'
        if blamed[0].parameters is None and (key := _OTHER_SCHEMA_KEY.search(message)):
            fix = f"Put the schema of {named} under parameters, not under {key[1]}."
        return Symptom(evidence, (fix, "Or:", DropTool(blamed[0].full_name)), blamed[0].full_name)
    if named and not found:
        correct = f"Correct the definition of {named} as the error says."
        return Symptom(f"{said}. That is the tool {named}.", (correct, "Or:", DropTool(blamed[0].full_name)), named)
    if not found:
        return Symptom(
            f"{said}. The request has {counted(len(request.tools), 'tool')}, none with a field known to break servers.",
            "Send half of the tools at a time to find the one at fault, then simplify its schema.",
        )
    first = found[0]
    others = list(dict.fromkeys(f"{each.tool} at {each.field}" for each in found[1:]))
    also = f" Also suspect: {listed(others)}." if others else ""
    return Symptom(
        f"{said}. The likely cause is the tool {first.tool}, whose {first.field} is {first.value}.{also}",
        (f"In {first.tool}, at {first.field}: {first.fix}.", "Or:", DropTool(first.tool)),
        first.tool,
        inferred=len(blamed) != 1,
    )


def _lacks_object_schema(tool: Tool) -> bool:
    schema = as_object(tool.parameters)
    return tool.kind == "function" and (schema.get("type") != "object" or "properties" not in schema)


def _namespace_refused(request: Request, namespace: str, said: str) -> Symptom:
    members = [tool.name for tool in request.tools if tool.namespace == namespace]
    return Symptom(
        f"{said}. That entry is the namespace {namespace}, which holds {listed(members)}.",
        "This server takes no tools of type namespace. Update it or use one that does, or turn those tools off.",
        namespace,
    )
