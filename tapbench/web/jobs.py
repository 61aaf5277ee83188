"""Runs that the UI started. Each has a thread of its own, and its error is kept for the progress route."""

import threading
from dataclasses import dataclass, replace
from typing import Any

from tapbench.config import Config
from tapbench.errors import TapbenchError
from tapbench.runs import state
from tapbench.runs.lifecycle import ClaimedRun, RunKind, RunRequest, claim
from tapbench.runs.runner import RunOptions, Waiting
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
    waiting_for: Waiting | None
    """The contender that has kept the run waiting longest. That too is known only here."""


class _Job(threading.Thread):
    def __init__(self, claimed: ClaimedRun, timeout_s: float | None, config: Config) -> None:
        super().__init__(daemon=True)
        self._claimed = claimed
        self.options = RunOptions(timeout_s=timeout_s, config=config, on_waiting=self._note_waiting)
        self.waiting: Waiting | None = None
        self.error: str | None = None

    def _note_waiting(self, waiting: Waiting | None) -> None:
        self.waiting = waiting

    def run(self) -> None:
        try:
            self.error = "\n".join(self._claimed.execute(self.options)) or None
        except TapbenchError as error:
            self.error = str(error)
        except Exception as error:  # noqa: BLE001  no terminal watches this thread, so the progress route reports it
            self.error = f"tapbench failed on this run: {type(error).__name__}: {error}"


class Jobs:
    def __init__(self) -> None:
        self._jobs: dict[int, _Job] = {}
        self._lock = threading.Lock()

    def start(self, db: Db, kind: RunKind[Any], request: RunRequest, timeout_s: float | None, config: Config) -> int:
        """Claim the run, execute it in a new thread, and return its id."""
        with self._lock:
            if sum(map(self.is_running, self._jobs)) >= _MAX_RUNNING:
                raise TapbenchError(f"{_MAX_RUNNING} runs are going already. Wait for one to end, or stop it.")
            run = claim(db, kind, request)
            job = _Job(run, timeout_s, config)
            job.start()
            self._jobs[run.id] = job
        return run.id

    def is_running(self, run_id: int) -> bool:
        return run_id in self._jobs and self._jobs[run_id].is_alive()

    def stop(self, run_id: int) -> None:
        """Stop the run and wait until its traffic is stored, so that --resume can go on with it."""
        if job := self._jobs.get(run_id):
            job.options.stop.set()
            job.join()

    def stop_all(self) -> None:
        with self._lock:
            for run_id in self._jobs:
                self.stop(run_id)

    def progress(self, db: Db, run_id: int) -> Progress:
        going, job = self.is_running(run_id), self._jobs.get(run_id)
        run = state.current(db, run_id)
        run = replace(run, status="running") if going else run
        error = job.error if job and run.status in ("stopped", "interrupted") else None
        finished, trials = runs.progress(db, run_id)
        failures = grid.failures(db, run_id)
        # An ask is blind, and a long wait would point to the long answer.
        waiting = job.waiting if job and going and run.kind != "ask" else None
        return Progress(
            **state.header_fields(run),
            finished=finished,
            trials=trials,
            failures=failures,
            error=error,
            waiting_for=waiting,
        )
