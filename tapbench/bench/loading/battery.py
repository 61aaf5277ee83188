"""Reads the top level of a scenario file, and its tasks.

Tasks stand alone, unless neighbours name the same `conversation`.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath

from tapbench.bench import yamltree
from tapbench.bench.loading.checks import read_expect
from tapbench.bench.loading.tools import read_tools
from tapbench.bench.scenario import FORMAT_VERSION, Battery, Scenario, ScenarioTask
from tapbench.bench.workspace import canonical
from tapbench.bench.yamltree import Node
from tapbench.wire.model import Json, Message

_TOP_KEYS = ("version", "description", "system", "tools", "tables", "files", "locked", "tasks")
_TASK_KEYS = ("name", "user", "expect", "conversation", "system", "tools", "tags", "destructive")


def parse_battery(text: str, source: str) -> Battery:
    """Read a battery from YAML. `source` is the file's name: it appears in errors, and its stem names the battery."""
    root = yamltree.parse(text, source)
    # A newer format may have keys that are unknown here, so the version is looked at first.
    if (version := root.mapping().get("version")) and version.count(1) > FORMAT_VERSION:
        version.fail(
            f"this is format version {version.written}, and tapbench reads up to {FORMAT_VERSION}. Upgrade it."
        )
    top = root.mapping(_TOP_KEYS, required=["tasks"])
    tables = _tables(top["tables"]) if "tables" in top else {}
    tools, behaviours = read_tools(top["tools"], tables) if "tools" in top else ((), {})
    shared = Scenario(
        name="",
        tasks=(),
        opening=_opening(top),
        tools=tools,
        behaviours=behaviours,
        tables=tables,
        files={canonical(path): node.text() for path, node in top["files"].mapping().items()} if "files" in top else {},
        locked=tuple(canonical(node.text()) for node in top["locked"].one_or_more()) if "locked" in top else (),
    )
    description = top["description"].optional_text().strip() if "description" in top else ""
    return Battery(PurePath(source).stem, description, _scenarios(top["tasks"], shared), shared)


def _tables(node: Node) -> dict[str, list[dict[str, Json]]]:
    return {
        name: [{key: value.json() for key, value in row.mapping().items()} for row in rows.items()]
        for name, rows in node.mapping().items()
    }


def _opening(keys: Mapping[str, Node]) -> tuple[Message, ...]:
    return (Message("system", keys["system"].text()),) if "system" in keys and keys["system"].optional_text() else ()


def _scenarios(tasks: Node, shared: Scenario) -> tuple[Scenario, ...]:
    scenarios: list[Scenario] = []
    lines: dict[str, int] = {}
    conversations: list[str | None] = []
    if not tasks.items():
        tasks.fail("'tasks' needs at least one task.")
    for node in tasks.items():
        keys = node.mapping(_TASK_KEYS, required=["name", "user"])
        name = keys["name"].text().strip()
        if not name or name in lines:
            keys["name"].fail(f"a task on line {lines[name]} is also named {name!r}." if name else "the name is blank.")
        lines[name] = keys["name"].line
        conversation = keys["conversation"].text() if "conversation" in keys else None
        if conversation is None or conversation not in conversations:
            scenarios.append(_new_scenario(conversation or name, keys, shared))
        elif conversation != conversations[-1]:
            keys["conversation"].fail(f"the tasks of conversation {conversation!r} must follow one another.")
        elif late := keys.get("system") or keys.get("tools"):
            late.fail(f"only the first task of a conversation can set {late.label}.")
        conversations.append(conversation)
        scenarios[-1] = replace(scenarios[-1], tasks=(*scenarios[-1].tasks, _task(name, keys, scenarios[-1])))
    return tuple(scenarios)


def _new_scenario(name: str, keys: Mapping[str, Node], shared: Scenario) -> Scenario:
    tools = {tool.name: tool for tool in shared.tools}
    if "tools" in keys:
        tools = {name: tools[name] for name in (node.choice(tools, "tool") for node in keys["tools"].one_or_more())}
    return replace(
        shared,
        name=name,
        opening=_opening(keys) if "system" in keys else shared.opening,
        tools=tuple(tools.values()),
        behaviours={name: shared.behaviours[name] for name in tools},
    )


def _task(name: str, keys: Mapping[str, Node], scenario: Scenario) -> ScenarioTask:
    return ScenarioTask(
        name=name,
        user=keys["user"].text(),
        expect=read_expect(keys["expect"], scenario.tools) if "expect" in keys else {},
        tags=tuple(node.text() for node in keys["tags"].one_or_more()) if "tags" in keys else (),
        destructive="destructive" in keys and keys["destructive"].flag(),
    )
