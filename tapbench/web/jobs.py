"""Runs that the UI started. Each goes on in a thread of its own, and why it ended early is kept for whoever asks."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from tapbench import kinds
from tapbench.errors import TapbenchError
from tapbench.runs import state
from tapbench.runs.runner import Options
from tapbench.store import grid, runs
from tapbench.store.database import Db

_MOST_AT_ONCE = 4


@dataclass(frozen=True, slots=True)
class Progress(state.OfRun):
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

    def start(self, database: Path, create: Callable[[], int], timeout_s: float | None) -> int:
        """`create` stores the run and returns its id."""
        with self._lock:
            if sum(map(self.is_going, self._jobs)) >= _MOST_AT_ONCE:
                raise TapbenchError(f"{_MOST_AT_ONCE} runs are going already. Wait for one to end, or stop it.")
            run_id = create()
            self._jobs[run_id] = job = _Job()
        threading.Thread(target=_perform, args=(database, run_id, timeout_s, job), daemon=True).start()
        return run_id

    def is_going(self, run_id: int) -> bool:
        return run_id in self._jobs and not self._jobs[run_id].ended.is_set()

    def stop(self, run_id: int) -> None:
        """On return its traffic is stored, and --resume can go on with it."""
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
        return Progress(**state.fields_of(run), finished=finished, trials=trials, failures=failures, error=error)


def _perform(database: Path, run_id: int, timeout_s: float | None, job: _Job) -> None:
    try:
        problems = kinds.complete(database, run_id, Options(timeout_s=timeout_s, stop=job.stopping))
        job.error = "\n".join(problems) or None
    except TapbenchError as error:
        job.error = str(error)
    except Exception as error:  # noqa: BLE001  no terminal watches this thread, so the progress tells of it
        job.error = f"tapbench failed on this run: {type(error).__name__}: {error}"
    finally:
        job.ended.set()
