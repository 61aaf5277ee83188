"""Rewrites tools and calls as plain functions, the one kind that every chat server and chat template takes.

A namespace's tool is named NAMESPACE__NAME, as vLLM names it. A custom tool takes its text as the argument `input`.
"""

from collections.abc import Sequence
from dataclasses import replace

from tapbench.wire.calls import arguments_or_text
from tapbench.wire.jsontext import dumps
from tapbench.wire.model import DEFAULT_NAMESPACE, Message, Tool, ToolCall
from tapbench.wire.offered_tools import tool_called
from tapbench.wire.shapes import as_object

_TEXT_ARGUMENT = "input"
_TEXT_SCHEMA = {"type": "object", "properties": {_TEXT_ARGUMENT: {"type": "string"}}, "required": [_TEXT_ARGUMENT]}


def plain_name(named: Tool | ToolCall) -> str:
    if named.namespace in (None, DEFAULT_NAMESPACE):
        return named.name or ""
    return f"{(named.namespace or '').removesuffix('__')}__{named.name or ''}"


def plain_tool(tool: Tool) -> Tool:
    schema = _TEXT_SCHEMA if tool.kind == "custom" else tool.parameters
    return replace(tool, name=plain_name(tool), parameters=schema, namespace=None, kind="function")


def plain_call(call: ToolCall) -> ToolCall:
    arguments = dumps({_TEXT_ARGUMENT: call.arguments}) if call.freeform else call.arguments
    return ToolCall(call.id, plain_name(call) if call.name else None, arguments)


def plain_message(message: Message) -> Message:
    return replace(message, calls=tuple(map(plain_call, message.calls))) if message.calls else message


def original_call(call: ToolCall, tools: Sequence[Tool]) -> ToolCall:
    """Turn a call of a plain function back into a call of the tool that the function stood for."""
    tool = tool_called(call, tools) or next((tool for tool in tools if plain_name(tool) == call.name), None)
    if tool is None or call.namespace or call.freeform:
        return call
    named = replace(call, name=tool.name, namespace=tool.namespace)
    text = as_object(arguments_or_text(call)).get(_TEXT_ARGUMENT) if tool.kind == "custom" else None
    return replace(named, arguments=text, freeform=True) if isinstance(text, str) else named
