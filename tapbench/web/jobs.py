"""Runs that the UI started. Each has a thread of its own, and its error is kept for the progress route."""

import threading
from dataclasses import dataclass, field, replace
from typing import Any

from tapbench.errors import TapbenchError
from tapbench.runs import state
from tapbench.runs.lifecycle import ClaimedRun, RunKind, RunRequest, claim
from tapbench.runs.runner import RunOptions
from tapbench.store import grid, runs
from tapbench.store.database import Db

_MAX_RUNNING = 4


@dataclass(frozen=True, slots=True)
class Progress(state.RunHeader):
    finished: int
    trials: int
    failures: int
    """Trials that ended in an error or a timeout, or whose target could not be reached."""
    error: str | None
    """Why the run ended early. It is known only for one that this process started."""


@dataclass(slots=True)
class _Job:
    stopping: threading.Event = field(default_factory=threading.Event)
    ended: threading.Event = field(default_factory=threading.Event)
    error: str | None = None


class Jobs:
    def __init__(self) -> None:
        self._jobs: dict[int, _Job] = {}
        self._lock = threading.Lock()

    def start(self, db: Db, kind: RunKind[Any], request: RunRequest, timeout_s: float | None) -> int:
        """Claim the run, execute it in a new thread, and return its id."""
        with self._lock:
            if sum(map(self.is_going, self._jobs)) >= _MAX_RUNNING:
                raise TapbenchError(f"{_MAX_RUNNING} runs are going already. Wait for one to end, or stop it.")
            run = claim(db, kind, request)
            self._jobs[run.id] = job = _Job()
        threading.Thread(target=_execute, args=(run, timeout_s, job), daemon=True).start()
        return run.id

    def is_going(self, run_id: int) -> bool:
        return run_id in self._jobs and not self._jobs[run_id].ended.is_set()

    def stop(self, run_id: int) -> None:
        """Stop the run and wait until its traffic is stored, so that --resume can go on with it."""
        if job := self._jobs.get(run_id):
            job.stopping.set()
            job.ended.wait()

    def stop_all(self) -> None:
        with self._lock:
            for run_id in self._jobs:
                self.stop(run_id)

    def progress(self, db: Db, run_id: int) -> Progress:
        going, job = self.is_going(run_id), self._jobs.get(run_id)
        run = state.current(db, run_id)
        run = replace(run, status="running") if going else run
        error = job.error if job and run.status in ("stopped", "interrupted") else None
        finished, trials = runs.progress(db, run_id)
        failures = grid.failures(db, run_id)
        return Progress(**state.header_fields(run), finished=finished, trials=trials, failures=failures, error=error)


def _execute(run: ClaimedRun, timeout_s: float | None, job: _Job) -> None:
    try:
        job.error = "\n".join(run.execute(RunOptions(timeout_s=timeout_s, stop=job.stopping))) or None
    except TapbenchError as error:
        job.error = str(error)
    except Exception as error:  # noqa: BLE001  no terminal watches this thread, so the progress route reports it
        job.error = f"tapbench failed on this run: {type(error).__name__}: {error}"
    finally:
        job.ended.set()
