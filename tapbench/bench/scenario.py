"""What a battery, a scenario and a task are.

A scenario is one conversation with one state. Each of its tasks is a user turn that is scored on its own. Results
and checks stay as the JSON that the loader has validated, so that a run can store a scenario and open it again.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

from tapbench.errors import UsageError
from tapbench.wire.model import Json, Message, Tool

FORMAT_VERSION = 1


@dataclass(frozen=True, slots=True)
class Behaviour:
    """How one tool answers: the first of `results` that fits, else what it simulates."""

    results: tuple[Json, ...] = ()
    simulate: str | None = None


@dataclass(frozen=True, slots=True)
class Task:
    name: str
    user: str
    expect: Mapping[str, Json] = field(default_factory=dict)
    tags: tuple[str, ...] = ()
    destructive: bool = False

    @property
    def runs_tools(self) -> bool:
        """False for a BFCL task: its first reply is scored, and its calls get no results."""
        return "bfcl" not in self.expect


@dataclass(frozen=True, slots=True)
class Scenario:
    name: str
    tasks: tuple[Task, ...]
    opening: tuple[Message, ...] = ()
    """What a model is sent before the first task: the system text, and for BFCL any earlier turns."""
    tools: tuple[Tool, ...] = ()
    """The tools that a model is offered."""
    behaviours: Mapping[str, Behaviour] = field(default_factory=dict)
    tables: Mapping[str, list[dict[str, Json]]] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    locked: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Json]:
        return {
            "version": FORMAT_VERSION,
            "name": self.name,
            "tasks": [{**asdict(task), "tags": list(task.tags)} for task in self.tasks],
            "opening": [{"role": message.role, "text": message.text} for message in self.opening],
            "tools": [{"name": t.name, "description": t.description, "parameters": t.parameters} for t in self.tools],
            "behaviours": {
                name: {"results": list(behaviour.results), "simulate": behaviour.simulate}
                for name, behaviour in self.behaviours.items()
            },
            "tables": dict(self.tables),
            "files": dict(self.files),
            "locked": list(self.locked),
        }

    @classmethod
    def from_json(cls, data: Json) -> "Scenario":
        if data["version"] > FORMAT_VERSION:
            raise UsageError(f"scenario {data['name']} was stored by a newer tapbench. Upgrade tapbench to open it.")
        return cls(
            name=data["name"],
            tasks=tuple(Task(**{**task, "tags": tuple(task["tags"])}) for task in data["tasks"]),
            opening=tuple(Message(**message) for message in data["opening"]),
            tools=tuple(Tool(**tool) for tool in data["tools"]),
            behaviours={name: Behaviour(tuple(b["results"]), b["simulate"]) for name, b in data["behaviours"].items()},
            tables=data["tables"],
            files=data["files"],
            locked=tuple(data["locked"]),
        )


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
    def tasks(self) -> tuple[Task, ...]:
        return tuple(task for scenario in self.scenarios for task in scenario.tasks)
