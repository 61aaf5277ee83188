"""Runs that the UI started. Each goes on in a thread of its own, and why it ended early is kept for whoever asks."""

import asyncio
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tapbench import kinds
from tapbench.errors import TapbenchError
from tapbench.record import locks
from tapbench.runs.runner import Options, Runner, execute
from tapbench.store import grid, runs
from tapbench.store.database import Db, path_of
from tapbench.store.selection import moment

_MOST_AT_ONCE = 4
_TIME_TO_CLAIM = "10s"
_POLL_S = 0.1


@dataclass(frozen=True, slots=True)
class Progress:
    run: int
    kind: str
    status: str
    finished: int
    total: int
    failed: int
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
        run = runs.get(db, run_id)
        status = "running" if going else run.status
        # A killed process leaves its run marked as running. Trying the lock of a new run could keep its runner from it.
        settled = job is not None or run.started_at < moment(_TIME_TO_CLAIM)
        if status == "running" and settled and not going and not locks.is_held(path_of(db), f"run-{run_id}"):
            status = "interrupted"
        error = job.error if job and status in ("stopped", "interrupted") else None
        return Progress(run_id, run.kind, status, *runs.progress(db, run_id), grid.failures(db, run_id), error)


def _perform(database: Path, run_id: int, timeout_s: float | None, job: _Job) -> None:
    async def work(runner: Runner) -> dict[str, str]:
        task = asyncio.create_task(runner.complete(kinds.kind_for(runner.db, runner.run)))
        while not task.done() and not job.stopping.is_set():
            await asyncio.wait([task], timeout=_POLL_S)
        task.cancel()
        return await task

    try:
        dead = execute(database, run_id, Options(timeout_s=timeout_s), work)
        job.error = "\n".join(f"gave up on {name}: {why}" for name, why in dead.items()) or None
    except asyncio.CancelledError:
        job.error = "it was told to stop."
    except TapbenchError as error:
        job.error = str(error)
    except Exception as error:  # noqa: BLE001  no terminal watches this thread, so the progress tells of it
        job.error = f"tapbench failed on this run: {type(error).__name__}: {error}"
    finally:
        job.ended.set()
