"""A stored run's present status, and the fields with which the JSON of every run begins."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from tapbench.record import locks
from tapbench.store import runs
from tapbench.store.database import Db, path_of
from tapbench.store.runs import Run, RunStatus


@dataclass(frozen=True, slots=True)
class RunHeader:
    run_id: int
    kind: str
    status: RunStatus
    started_at: str


def header_fields(run: Run) -> dict[str, Any]:
    """Return the arguments for a `RunHeader`."""
    return {"run_id": run.id, "kind": run.kind, "status": run.status, "started_at": run.started_at}


def current(db: Db, run_id: int, kind: str | None = None) -> Run:
    """Load a run. One that is marked as running while no process holds its lock is given as interrupted."""
    held = locks.is_held(path_of(db), locks.of_run(run_id))
    run = runs.get(db, run_id, kind)  # after the lock, or a run that ended in between would seem killed
    return dataclasses.replace(run, status="interrupted") if run.status == "running" and not held else run


def latest(db: Db, count: int) -> list[Run]:
    return [current(db, run.id) if run.status == "running" else run for run in runs.latest(db, count)]
