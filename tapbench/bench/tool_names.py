"""Works out which of an agent's calls went to the scenario's tools.

Frameworks rename an MCP tool: `mcp__SERVER__tool` (Hermes Agent), `SERVER__tool` (OpenClaw), `SERVER_tool`
(opencode), or not at all. OpenClaw may also hide it behind `tool_call{id, args}`. An agent's own `read_file` or
`web_search` must not pass for the scenario's, so the tools that the agent offered its model decide the prefix.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from tapbench.bench.schemas import BadArguments, parsed_arguments
from tapbench.wire.jsontext import dumps
from tapbench.wire.model import Tool, ToolCall

_WRAPPER = "tool_call"


def scenario_call(call: ToolCall, tools: Sequence[Tool], offered: Collection[str] = ()) -> ToolCall | None:
    """Return the call under the scenario's name for the tool, or None if the tool is the agent's own.

    `offered` has the names of the tools in the request that the call answers, where they are known.
    """
    names = sorted((tool.name for tool in tools), key=len, reverse=True)
    if call.name == _WRAPPER and _WRAPPER not in names:
        return _unwrapped(call, names)
    prefixes = _prefixes(names, offered)
    for name in names:
        prefix = _prefix(call.name or "", name)
        if prefix is None:
            continue
        if prefix in prefixes if prefixes else prefix.endswith("__") or "-" in prefix or not (prefix or offered):
            return replace(call, name=name)
    return None


def _prefix(sent: str, name: str) -> str | None:
    """Return what stands before `name` in `sent`, or None. Frameworks turn a name's punctuation into underscores."""
    found = re.fullmatch(rf"(|.+[_.:/-]){'[-_.]'.join(map(re.escape, re.split('[-_.]', name)))}", sent)
    return found[1] if found else None


def _prefixes(names: list[str], offered: Collection[str]) -> set[str]:
    """Find the prefixes under which every tool is offered. Prefer any to none, and two underscores to one."""
    under = [{prefix for sent in offered if (prefix := _prefix(sent, name)) is not None} for name in names]
    shared = set.intersection(*under) if under else set()
    return {prefix for prefix in shared if prefix.endswith("__")} or shared - {""} or shared


def _unwrapped(call: ToolCall, names: list[str]) -> ToolCall | None:
    try:
        wrapper = parsed_arguments(call)
    except BadArguments:
        return None
    target, arguments = str(wrapper.get("id")), wrapper.get("args") or {}
    for name in names:
        prefix = _prefix(target, name)
        if prefix and (prefix.endswith("__") or prefix.startswith("mcp:")):
            return ToolCall(call.id, name, arguments if isinstance(arguments, str) else dumps(arguments))
    return None
