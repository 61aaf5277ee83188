"""Stores a bench run. Each conversation's first task carries its whole scenario, so the run needs no file again."""

from collections.abc import Iterator, Sequence

from tapbench.bench.scenario import Battery
from tapbench.config import Target
from tapbench.errors import UsageError
from tapbench.store import runs
from tapbench.store.database import Db
from tapbench.store.runs import Contender, Task

KIND = "bench"
MAX_TURNS = 12


def contender(target: Target, *, allow_destructive: bool = False) -> Contender:
    """The leave belongs to the agent and not to the run, so that one added later does not inherit it."""
    return Contender(target, {"allow_destructive": True} if allow_destructive and target.is_agent else {})


def create_run(
    db: Db,
    batteries: Sequence[Battery],
    contenders: Sequence[Contender],
    *,
    repeats: int = 1,
    max_turns: int = MAX_TURNS,
) -> int:
    names = [battery.name for battery in batteries]
    if not names:
        raise UsageError("name a battery. `tapbench bench` lists them.")
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise UsageError(f"two batteries are named {twice}. Give it once, or rename one of the files.")
    tasks = (task for battery in batteries for task in _tasks(battery))
    return runs.create(db, KIND, tasks, contenders, repeats, {"batteries": names, "max_turns": max_turns})


def battery_of(task: Task) -> str:
    """A battery is named after a file, so its name has no slash."""
    return task.key.partition("/")[0]


def _tasks(battery: Battery) -> Iterator[Task]:
    for scenario in battery.scenarios:
        unit = f"{battery.name}/{scenario.tasks[0].name}"
        for position, task in enumerate(scenario.tasks):
            spec = {"position": position} | ({} if position else {"scenario": scenario.to_json()})
            tags = tuple(dict.fromkeys((battery.name, *task.tags)))
            yield Task(f"{battery.name}/{task.name}", unit, task.user, tags, spec=spec)
