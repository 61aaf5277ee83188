"""Which tools a request offers, and which of them a call means.

A request lists tools at its top, and its history may add more, load deferred ones and withdraw some. The Responses API
does so with `additional_tools` and `tool_search_output` items, and the Messages API with `tool_addition`,
`tool_removal` and `tool_reference` blocks.
"""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tapbench.wire import limits
from tapbench.wire.jsontext import dumps, loads
from tapbench.wire.model import DEFAULT_NAMESPACE, Json, Tool, ToolCall
from tapbench.wire.request_fields import defines_tools, definition_of, kind_of, tool_name
from tapbench.wire.shapes import Object, as_list, as_object, as_objects, as_text

TOOL_CHANGES = ("tool_addition", "tool_removal", "tool_reference")
"""The kinds of content block that change which tools are offered."""
_LONGEST_REMEMBERED = 2**19


class SentTool(NamedTuple):
    tool: Tool
    entry: Object
    """Its definition as it was sent."""


class _Offer:
    """The tools so far. Each change takes constant time, however many there are."""

    def __init__(self) -> None:
        self.found: list[SentTool] = []
        self._places: dict[str, int] = {}
        self._deferred: dict[str, list[int]] = defaultdict(list)

    def add(self, sent: SentTool) -> None:
        self._places.setdefault(sent.tool.full_name, len(self.found))
        if sent.tool.deferred:
            self._deferred[sent.tool.name].append(len(self.found))
        self.found.append(sent)
        limits.check(len(self.found), limits.TOOLS, "tools")

    def define(self, sent: SentTool) -> None:
        """Add a tool that the history defines. It replaces an earlier definition, in that one's place."""
        if (place := self._places.get(sent.tool.full_name)) is None:
            self.add(_loaded(sent))
        else:
            self.found[place] = _loaded(sent)

    def load(self, name: str) -> None:
        for place in self._deferred.pop(name, ()):
            self.found[place] = _loaded(self.found[place])


def tools_of(body: Object) -> tuple[Tool, ...]:
    """Return the tools that are on offer. Most requests bring the same list as the last, which is read only once."""
    is_changed = any(map(defines_tools, as_list(body.get("input")))) or any(_tool_changes(body))
    if not (is_changed or body.get("functions")) and len(listed := dumps(body.get("tools"))) <= _LONGEST_REMEMBERED:
        entries, tools = _tools_in_list(listed)
        if entries == body.get("tools"):  # writing it out loses a number such as Infinity
            return tools
    return tuple(sent.tool for sent in sent_tools(body))


@functools.lru_cache(maxsize=4)
def _tools_in_list(listed: str) -> tuple[Json, tuple[Tool, ...]]:
    entries = loads(listed)
    return entries, tuple(sent.tool for sent in sent_tools({"tools": entries}))


def sent_tools(body: Object) -> list[SentTool]:
    """List the tools that are on offer at the end of the request's history."""
    offer = _Offer()
    for key in ("tools", "functions"):
        for sent in _read_list(body.get(key), key):
            offer.add(sent)
    for position, item in enumerate(as_list(body.get("input"))):
        if defines_tools(item):
            # Codex lists all of its tools in a first item, where they open the prompt as a top-level list does.
            take = offer.add if position == 0 and kind_of(item) == "additional_tools" else offer.define
            for sent in _read_list(item["tools"], f"input.{position}.tools"):
                take(sent)
    withdrawn: set[str] = set()
    for place, block in _tool_changes(body):
        named = as_object(block.get("tool"))
        name = as_text(named.get("name") or block.get("tool_name")) if kind_of(named) in ("", "tool_reference") else ""
        if kind_of(block) == "tool_removal":
            withdrawn.add(name)
            continue
        if definition := as_object(named.get("definition")):
            name = tool_name(definition)
            offer.define(SentTool(read_tool(definition, place=f"{place}.tool.definition"), definition))
        if kind_of(block) == "tool_addition":
            withdrawn.discard(name)
        offer.load(name)
    return [sent for sent in offer.found if not (sent.tool.name and sent.tool.name in withdrawn)]


def read_tool(entry: Object, namespace: str | None = None, place: str = "") -> Tool:
    definition, kind = definition_of(entry), kind_of(entry)
    return Tool(
        tool_name(entry),
        as_text(definition.get("description")),
        definition.get("parameters", definition.get("input_schema")),
        len(dumps(entry)),
        namespace,
        "function" if not kind or (kind == "custom" and "input_schema" in entry) else kind,
        deferred=True in (entry.get("defer_loading"), definition.get("defer_loading")),
        place=place,
    )


def tool_called(call: ToolCall, tools: Sequence[Tool]) -> Tool | None:
    """Return the tool that a client would run for this call. The name and the namespace must both be right."""
    namespace = call.namespace or DEFAULT_NAMESPACE
    for tool in tools:
        if tool.name == call.name and (tool.namespace or DEFAULT_NAMESPACE) == namespace:
            return tool
    # A request names only the family of one of Anthropic's toolsets, and not its members.
    toolsets = (tool for tool in tools if tool.kind.startswith(f"{namespace}_toolset"))
    return next(toolsets, None) or next((tool for tool in tools if _is_own_namespace(tool, call)), None)


def _is_own_namespace(tool: Tool, call: ToolCall) -> bool:
    """Check for a function that was loaded late and by itself. OpenAI calls it in a namespace of the same name."""
    return (tool.deferred or tool.added_later) and not tool.namespace and tool.name == call.name == call.namespace


def _read_list(entries: Json, place: str, namespace: str | None = None) -> Iterator[SentTool]:
    for position, entry in enumerate(as_list(entries)):
        if not isinstance(entry, dict):
            continue
        if kind_of(entry) == "namespace" and namespace is None:
            yield from _read_list(entry.get("tools"), f"{place}.{position}.tools", as_text(entry.get("name")))
        else:
            yield SentTool(read_tool(entry, namespace or None, f"{place}.{position}"), entry)


def _loaded(sent: SentTool) -> SentTool:
    return sent._replace(tool=replace(sent.tool, deferred=False, added_later=True))


def _tool_changes(body: Object) -> Iterator[tuple[str, Object]]:
    """Yield each block that changes the tools, with its place. Results and summaries hold such blocks too."""
    for position, item in enumerate(as_list(body.get("messages"))):
        if isinstance(item, dict) and isinstance(blocks := item.get("content"), list):
            for number, block in enumerate(blocks):
                for each in _blocks_within(as_object(block)):
                    if kind_of(each) in TOOL_CHANGES:
                        yield f"messages.{position}.content.{number}", each


def _blocks_within(block: Object) -> list[Object]:
    content = block.get("content")
    inner = as_object(content).get("tool_references") or block.get("tool_changes") or content
    return [block, *as_objects(inner)]
