"""Reads the `tools` of a scenario file: their schemas, and the results that each gives."""

from collections.abc import Collection, Iterator, Mapping

from tapbench.bench import tables
from tapbench.bench.filetools import FILE_TOOLS
from tapbench.bench.matching import read_matcher
from tapbench.bench.scenario import ToolBehaviour
from tapbench.bench.schemas import parameter_names, schema_fault
from tapbench.bench.yamltree import Node
from tapbench.validation import suggestion
from tapbench.wire.model import Json, Tool
from tapbench.wire.shapes import as_object

Tables = Mapping[str, list[dict[str, Json]]]
_TOOL_KEYS = ("name", "description", "parameters", "results", "simulate")
_RESULT_KEYS = ("when", "times", "result")
# For each action, the keys that it needs and those that it may have.
_ACTION_KEYS = {
    "select": ((), ("where", "order", "limit", "empty")),
    "insert": (("rows",), ("empty",)),
    "update": (("set",), ("where", "empty")),
    "delete": ((), ("where", "empty")),
}


def read_tools(node: Node, state: Tables) -> tuple[tuple[Tool, ...], dict[str, ToolBehaviour]]:
    tools: list[Tool] = []
    behaviours: dict[str, ToolBehaviour] = {}
    for item in node.items():
        keys = item.mapping(_TOOL_KEYS, required=["name"])
        name = keys["name"].text()
        if not name.strip() or name in behaviours:
            keys["name"].fail(f"two tools are named {name!r}." if name.strip() else "the name is blank.")
        schema = _schema(keys["parameters"]) if "parameters" in keys else {"type": "object", "properties": {}}
        tools.append(Tool(name, keys["description"].optional_text() if "description" in keys else "", schema))
        behaviours[name] = ToolBehaviour(
            tuple(_result(rule, schema, state) for rule in keys["results"].items()) if "results" in keys else (),
            _simulated(keys["simulate"], schema) if "simulate" in keys else None,
        )
    return tuple(tools), behaviours


def read_argument_matchers(node: Node, names: Collection[str] | None) -> dict[str, Json]:
    return {name: read_matcher(matcher) for name, matcher in node.mapping(names).items()}


def _schema(node: Node) -> Json:
    node.mapping()
    schema = node.json()
    if fault := schema_fault(schema):
        for step in fault[0]:
            node = node.value[step]
        node.fail(f"bad schema: {fault[1]}.")
    if schema.get("type", "object") != "object":
        node.value["type"].fail("bad schema: the type of 'parameters' must be 'object'.")
    return schema


def _simulated(node: Node, schema: Json) -> str:
    kind = node.choice(FILE_TOOLS, "simulated tool")
    for name in FILE_TOOLS[kind].needs:
        is_text = as_object(schema.get("properties", {}).get(name)).get("type") == "string"
        if not is_text or name not in schema.get("required", ()):
            node.fail(f"a simulated {kind} tool needs a required string parameter named {name!r}.")
    return kind


def _result(node: Node, schema: Json, state: Tables) -> Json:
    action = next((key for key in node.mapping() if key in tables.ACTIONS), None)
    if action is None:
        keys = node.mapping((*_RESULT_KEYS, *tables.ACTIONS), required=["result"])
    else:
        needed, optional = _ACTION_KEYS[action]
        keys = node.mapping((*_RESULT_KEYS, action, *needed, *optional), required=needed)
        _check_action(keys, state[keys[action].choice(state, "table")], parameter_names(schema))
    rule = node.json()
    if action:
        rule[action] = keys[action].text()
    if "times" in keys:
        rule["times"] = keys["times"].count(1)
    if "when" in keys:
        rule["when"] = read_argument_matchers(keys["when"], parameter_names(schema))
    if "where" in keys:
        rule["where"] = read_argument_matchers(keys["where"], None)
    if "limit" in keys and not keys["limit"].written.startswith("$"):
        rule["limit"] = keys["limit"].count(1)
    if "order" in keys:
        rule["order"] = keys["order"].text()
    return rule


def _check_action(keys: Mapping[str, Node], rows: list[dict[str, Json]], arguments: list[str] | None) -> None:
    for row in (*(keys["rows"].items() if "rows" in keys else ()), *([keys["set"]] if "set" in keys else ())):
        row.mapping()
    for condition in keys["where"].mapping().values() if "where" in keys else ():
        if isinstance(condition.value, dict) and not condition.value.keys() <= {"equals", "min", "max", "has"}:
            condition.fail("a condition on a row is a value, or uses 'equals', 'has', 'min' and 'max'.")
    fields = dict.fromkeys(field for row in rows for field in row)
    figures = ["rows", "row", "count", *(f"total_{field}" for field in fields)]
    for key in ("where", "limit", "rows", "set", "empty", "result") if arguments is not None else ():
        known = [*(arguments or ()), *(figures if key == "result" else ())]
        for node in _scalars(keys[key]) if key in keys else ():
            for name in tables.PLACEHOLDER.findall(node.written):
                if name not in known and (rows or not name.startswith("total_")):
                    node.fail(f"${name} is not a parameter of this tool.{suggestion(name, known)}")


def _scalars(node: Node) -> Iterator[Node]:
    if isinstance(node.value, dict | list):
        for child in node.value.values() if isinstance(node.value, dict) else node.value:
            yield from _scalars(child)
    else:
        yield node
