"""Queries for a run's page: a row for each task and a cell for each trial, one page of tasks at a time."""

from dataclasses import dataclass

from tapbench.errors import NotFound
from tapbench.store.database import Db
from tapbench.store.runs import NO_ANSWER

_NO_ANSWER = f"status in {NO_ANSWER}"
_FAILED = f"exists (select 1 from trials where run_id = k.run_id and task = k.task and (passed = 0 or {_NO_ANSWER}))"


@dataclass(frozen=True, slots=True)
class TrialCell:
    trial_id: int
    contender: str
    status: str
    verdict: str | None
    passed: int | None


@dataclass(frozen=True, slots=True)
class TaskRow:
    task_id: int
    task: str
    prompt: str | None
    cells: list[TrialCell]


def counts(db: Db, run_id: int) -> tuple[int, int]:
    """Count a run's tasks, and those of them that have a failed trial."""
    [(tasks, failed)] = db.execute(f"select count(*), total({_FAILED}) from tasks k where run_id = ?", (run_id,))
    return tasks, int(failed)


def lines(db: Db, run_id: int, skip: int, count: int, *, only_failed: bool) -> list[TaskRow]:
    sql = f"""select id, task, substr(prompt, 1, 1000) from tasks k
              where run_id = ? and {_FAILED if only_failed else 1} order by id limit ? offset ?"""
    return [
        TaskRow(i, task, prompt, _cells(db, run_id, task)) for i, task, prompt in db.execute(sql, (run_id, count, skip))
    ]


def line(db: Db, run_id: int, task_id: int) -> TaskRow:
    row = db.execute("select task, prompt from tasks where run_id = ? and id = ?", (run_id, task_id)).fetchone()
    if row is None:
        raise NotFound(f"run {run_id} has no such task.")
    return TaskRow(task_id, row["task"], row["prompt"], _cells(db, run_id, row["task"]))


def failures(db: Db, run_id: int) -> int:
    sql = f"select count(*) from trials where run_id = ? and {_NO_ANSWER}"
    return int(db.execute(sql, (run_id,)).fetchone()[0])


def _cells(db: Db, run_id: int, task: str) -> list[TrialCell]:
    sql = "select id, contender, status, verdict, passed from trials where run_id = ? and task = ? order by repeat"
    return [TrialCell(*row) for row in db.execute(sql, (run_id, task))]
