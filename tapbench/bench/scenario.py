"""Defines a battery, a scenario and a task.

A scenario is one conversation with one state. Each of its tasks is a user turn that is scored on its own. Results
and checks stay as the JSON that the loader has validated, so that a run can store a scenario and open it again.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace

from tapbench.errors import UsageError
from tapbench.store.runs import typed
from tapbench.wire.model import Json, Message, Tool

FORMAT_VERSION = 1


@dataclass(frozen=True, slots=True)
class ToolBehaviour:
    """How one tool answers: the first of `results` that fits, else what it simulates."""

    results: tuple[Json, ...] = ()
    simulate: str | None = None


@dataclass(frozen=True, slots=True)
class ScenarioTask:
    name: str
    user: str
    expect: Mapping[str, Json] = field(default_factory=dict)
    tags: tuple[str, ...] = ()
    destructive: bool = False

    @property
    def runs_tools(self) -> bool:
        """Say whether calls get results. In a BFCL task they do not: the first reply is scored."""
        return "bfcl" not in self.expect


@dataclass(frozen=True, slots=True)
class Scenario:
    name: str
    tasks: tuple[ScenarioTask, ...]
    opening: tuple[Message, ...] = ()
    """What a model is sent before the first task: the system text, and for BFCL any earlier turns."""
    tools: tuple[Tool, ...] = ()
    """The tools that a model is offered."""
    behaviours: Mapping[str, ToolBehaviour] = field(default_factory=dict)
    tables: Mapping[str, list[dict[str, Json]]] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    locked: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Json]:
        return asdict(self) | {
            "version": FORMAT_VERSION,
            "opening": [{"role": message.role, "text": message.text} for message in self.opening],
            "tools": [{"name": t.name, "description": t.description, "parameters": t.parameters} for t in self.tools],
        }

    @classmethod
    def from_json(cls, data: Json) -> "Scenario":
        if data["version"] > FORMAT_VERSION:
            raise UsageError(f"scenario {data['name']} was stored by a newer tapbench. Upgrade tapbench to open it.")
        tools = tuple(Tool(**tool) for tool in data["tools"])  # unchecked, since a BFCL description can be any value
        return replace(typed(data | {"tools": ()}, cls), tools=tools)


@dataclass(frozen=True, slots=True)
class Battery:
    name: str
    description: str
    scenarios: tuple[Scenario, ...]
    shared: Scenario = field(default_factory=lambda: Scenario("", ()))
    """Every tool of the file and the starting state, with no task. Empty for BFCL, where each task has its own."""

    @property
    def tools(self) -> tuple[Tool, ...]:
        return self.shared.tools

    @property
    def tasks(self) -> tuple[ScenarioTask, ...]:
        return tuple(task for scenario in self.scenarios for task in scenario.tasks)
