"""Converts a request's tools and its tool choice to those of chat completions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from tapbench.wire.model import Json, Tool
from tapbench.wire.offered_tools import SentTool, read_tool, sent_tools
from tapbench.wire.plain_tools import plain_name, plain_tool
from tapbench.wire.request_fields import definition_of, kind_of, tool_choice_of, tool_name
from tapbench.wire.shapes import Object, as_object, as_objects, as_text
from tapbench.wire.write import function_tool, present

# The starts of the types of tools that a provider runs for any request. Agents offer them whatever the task.
_HOSTED = ("web_search", "web_fetch", "image_generation")


class Unconvertible(ValueError):
    """The request cannot be expressed as chat completions. The message gives the reason."""


def chat_tool_fields(fields: Object) -> Object:
    """Return `tools` and the fields that go with it, or nothing if the request has no tools."""
    offered = sent_tools(fields)
    kept = _kept(offered, as_object(fields.get("tool_choice")))
    _refuse_shared_names([sent.tool for sent in kept])
    tools = [_convert_tool(sent) for sent in kept]
    return {"tools": tools} | _convert_tool_choice(fields, [sent.tool for sent in kept]) if tools else {}


def is_hosted(tool: Tool) -> bool:
    """Check whether this is a tool that only its provider can run, which a conversion leaves out."""
    return tool.kind.startswith(_HOSTED)


def _kept(offered: list[SentTool], choice: Object) -> list[SentTool]:
    """Choose the tools that the chat request offers."""
    searches = [sent for sent in offered if sent.tool.kind.startswith("tool_search")]
    on_server = [sent for sent in searches if sent.entry.get("execution") != "client"]
    forced = tool_name(choice)
    # With no server to search them, deferred tools are offered from the start. Otherwise they wait for the client's.
    kept = [
        sent
        for sent in offered
        if sent not in on_server and (on_server or not sent.tool.deferred or sent.tool.name == forced)
    ]
    # A request that offers nothing else, or that forces a hosted tool, exists to use it.
    return [sent for sent in kept if not is_hosted(sent.tool) or sent.tool.name == forced] or kept


def _refuse_shared_names(tools: Sequence[Tool]) -> None:
    names = Counter({tool.full_name: plain_name(tool) for tool in tools}.values())
    if shared := next((name for name, count in names.items() if count > 1), None):
        raise Unconvertible(f"chat completions has no namespaces, and two tools would be named {shared!r}")


def _convert_tool(sent: SentTool) -> Object:
    if sent.tool.kind not in ("function", "custom", "tool_search"):
        raise Unconvertible(f"the tool {sent.tool.name!r} is of type {sent.tool.kind!r}, not a function")
    tool, source = plain_tool(sent.tool), definition_of(sent.entry)
    description = source.get("description")
    if grammar := as_text((form := as_object(source.get("format"))).get("definition")):
        description = f"{tool.description}\n\nThe input follows this {as_text(form.get('syntax'))} grammar:\n{grammar}"
    return function_tool(
        name=tool.name, description=description, parameters=tool.parameters, strict=source.get("strict")
    )


def _convert_tool_choice(fields: Object, tools: Sequence[Tool]) -> Object:
    if not fields.get("tool_choice"):
        return {}
    sent, choice = as_object(fields["tool_choice"]), tool_choice_of(fields)
    written: Json = choice.mode
    if choice.name:
        if not (names := _names_for(sent, tools)):
            raise Unconvertible(f"the tool choice names the namespace {choice.name!r}, which has no tools")
        written = function_tool(name=names[0])
    if kind_of(sent) == "allowed_tools":
        entries = [entry for entry in as_objects(sent.get("tools")) if not is_hosted(read_tool(entry))]
        allowed = [function_tool(name=name) for entry in entries for name in _names_for(entry, tools)]
        written = {"type": "allowed_tools", "allowed_tools": {"mode": choice.mode, "tools": allowed}}
    return present(tool_choice=written, parallel_tool_calls=False if sent.get("disable_parallel_tool_use") else None)


def _names_for(entry: Object, tools: Sequence[Tool]) -> list[str]:
    """Return the plain names of the tools that an entry of a tool choice names. It need not give the namespace."""
    wanted = replace(read_tool(entry), namespace=as_text(entry.get("namespace")) or None)
    if kind_of(entry) == "namespace":
        return [plain_name(tool) for tool in tools if tool.namespace == wanted.name]
    exact = [tool for tool in tools if tool.full_name == wanted.full_name]
    return list(map(plain_name, exact or [tool for tool in tools if tool.name == wanted.name] or [wanted]))
