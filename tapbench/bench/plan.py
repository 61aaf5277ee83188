"""Plans a bench run. Each conversation's first task carries its whole scenario, so the run needs no file again."""

from collections.abc import Iterator, Sequence
from typing import NotRequired, TypedDict

from tapbench.bench.scenario import Battery
from tapbench.config import Target
from tapbench.errors import UsageError
from tapbench.output.commands import pasteable
from tapbench.runs.lifecycle import NewRun
from tapbench.store.runs import Contender, Task
from tapbench.wire.model import Json

KIND = "bench"
MAX_TURNS = 12


class BenchSettings(TypedDict):
    batteries: list[str]
    max_turns: int


class BenchTaskSpec(TypedDict):
    position: int
    scenario: NotRequired[dict[str, Json]]


class AgentDetail(TypedDict):
    mcp_calls: int
    battery_calls: int


def contender(target: Target, *, allow_destructive: bool = False) -> Contender:
    """Make a contender. `allow_destructive` is stored with the agent, so one added later does not inherit it."""
    return Contender(target, {"allow_destructive": True} if allow_destructive and target.is_agent else {})


def new_run(
    batteries: Sequence[Battery], contenders: Sequence[Contender], repeats: int = 1, max_turns: int = MAX_TURNS
) -> NewRun:
    names = [battery.name for battery in batteries]
    if not names:
        raise UsageError(f"name a battery. `{pasteable('bench')}` lists them.")
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise UsageError(f"two batteries are named {twice}. Give it once, or rename one of the files.")
    tasks = [task for battery in batteries for task in _tasks(battery)]
    return NewRun(tasks, contenders, repeats, BenchSettings(batteries=names, max_turns=max_turns))


def battery_of(task: Task) -> str:
    """Return the name of a task's battery. That is a file's name, so it has no slash."""
    return task.key.partition("/")[0]


def _tasks(battery: Battery) -> Iterator[Task]:
    for scenario in battery.scenarios:
        unit = f"{battery.name}/{scenario.tasks[0].name}"
        for position, task in enumerate(scenario.tasks):
            spec = BenchTaskSpec(position=position)
            if position == 0:
                spec["scenario"] = scenario.to_json()
            tags = tuple(dict.fromkeys((battery.name, *task.tags)))
            yield Task(f"{battery.name}/{task.name}", unit, task.user, tags, spec=spec)
