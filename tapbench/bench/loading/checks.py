"""Reads the `expect` of a task. Short forms are expanded here, so that scoring handles only one form."""

from collections.abc import Sequence

from tapbench.bench.loading.tools import read_argument_matchers
from tapbench.bench.matching import read_matcher
from tapbench.bench.schemas import parameter_names
from tapbench.bench.workspace import canonical
from tapbench.bench.yamltree import Node
from tapbench.wire.model import Json, Tool

_EXPECT_KEYS = ("calls", "ordered", "never", "max_calls", "max_duplicates", "files", "answer", "max_tokens")
_CALL_KEYS = ("tool", "with", "about")


def read_expect(node: Node, tools: Sequence[Tool]) -> dict[str, Json]:
    expect: dict[str, Json] = {}
    for key, value in node.mapping(_EXPECT_KEYS).items():
        if key in ("calls", "never"):
            expect[key] = [_call(item, tools, counted=key == "calls") for item in value.one_or_more()]
        elif key == "answer":
            expect[key] = [read_matcher(item, in_text=True) for item in value.one_or_more()]
        elif key == "files":
            expect[key] = {
                canonical(path): None if matcher.value is None else read_matcher(matcher, in_text=True)
                for path, matcher in value.mapping().items()
            }
        else:
            expect[key] = value.flag() if key == "ordered" else value.count()
    return expect


def _call(node: Node, tools: Sequence[Tool], *, counted: bool) -> dict[str, Json]:
    known = _CALL_KEYS + ("min", "max") * counted
    keys = node.mapping(known, required=["tool"]) if isinstance(node.value, dict) else {"tool": node}
    schemas = {tool.name: tool.parameters for tool in tools}
    check: dict[str, Json] = {"tool": [name.choice(schemas, "tool") for name in keys["tool"].one_or_more()]}
    if not check["tool"]:
        keys["tool"].fail("this check names no tool.")
    if "with" in keys:
        names = [parameter_names(schemas[name]) for name in check["tool"]]
        allowed = None if None in names else [name for each in names for name in each or ()]
        check["with"] = read_argument_matchers(keys["with"], allowed)
    if "about" in keys:
        check["about"] = keys["about"].text()
    if counted:
        check["min"] = keys["min"].count() if "min" in keys else 1
    if "max" in keys:
        check["max"] = keys["max"].count(check["min"])
    return check
