"""The one runner. It gives each task of a stored run to each contender, and does only what is still missing.

So starting, resuming and adding a contender are the same call. What a task means is up to the kind of run, which is
handed in from above.
"""

import asyncio
import contextlib
import dataclasses
import hashlib
import random
import sqlite3
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from tapbench.errors import TapbenchError
from tapbench.record import locks
from tapbench.record.journal import Journal, Source
from tapbench.record.process import recording, tended
from tapbench.runs.sender import Answer, Sender
from tapbench.runs.usage import measured
from tapbench.store import runs
from tapbench.store.database import Db, opened
from tapbench.store.runs import Contender, Result, Run, RunStatus, Task, TrialStatus
from tapbench.transport import Transport
from tapbench.wire.exchange import HeaderPairs
from tapbench.wire.model import Dialect

_BUSY_IN_A_ROW = 5
_LOOK_EVERY_S = 0.1


@dataclass(frozen=True, slots=True)
class Options:
    concurrency: int = 1
    timeout_s: float | None = None
    """For each request."""
    on_progress: Callable[[int, int], None] = lambda finished, total: None
    stop: threading.Event = field(default_factory=threading.Event)
    """Set from another thread, it ends the run as Ctrl-C does."""


@dataclass(slots=True)
class Attempt:
    """A trial under way."""

    runner: "Runner"
    id: int
    task: Task
    contender: Contender
    repeat: int
    memory: dict[str, Any]
    """Shared by the tasks of one unit, for one contender and one repeat."""
    answers: list[Answer] = field(default_factory=list)

    async def send(self, dialect: Dialect, body: bytes, headers: HeaderPairs = ()) -> Answer:
        target, kind = self.contender.target, self.runner.run.kind
        source = Source(f"tapbench-{kind}", target.name, target.endpoint.root, kind, self.id)
        self.answers.append(await self.runner.sender.send(target, source, dialect, body, headers))
        return self.answers[-1]


Perform: TypeAlias = Callable[[Attempt], Awaitable[Result]]


@dataclass(frozen=True, slots=True)
class Kind:
    perform: Perform
    interleaved: bool = False
    """Give each unit to all contenders in a random order. By default one contender finishes before the next starts."""
    stateful: bool = False
    """A unit's tasks build on each other's `memory`, so one that was cut short is run again from its start."""


def failed(answer: Answer) -> Result:
    """The result of a trial that ends with this answer's failure."""
    unreachable = answer.received.outcome == "unreachable"
    status: TrialStatus = "timeout" if answer.timed_out else "unreachable" if unreachable else "error"
    return Result(status, error=answer.failure)


class Runner:
    def __init__(self, db: Db, run: Run, transport: Transport, journal: Journal, options: Options) -> None:
        self.db = db
        self.run = run
        self.transport = transport
        self.journal = journal
        self.options = options
        self.sender = Sender(journal, transport, options.timeout_s)
        self.dead: dict[str, str] = {}
        """Why each contender that was given up on was."""
        self.fault: dict[str, str] = {}
        """The first trial on which tapbench itself failed, and how."""
        self._busy: dict[str, int] = {}
        self._warm: set[str] = set()
        self._finished, self._total = runs.progress(db, run.id)

    async def complete(self, kind: Kind) -> None:
        """Run every missing trial."""
        contenders, units = runs.contenders(self.db, self.run.id), runs.units(self.db, self.run.id)
        repeats = range(1, self.run.repeats + 1)
        self.options.on_progress(self._finished, self._total)
        if kind.interleaved:
            order = random.SystemRandom()
            jobs = ((c, r, u) for u in units for r in repeats for c in order.sample(contenders, len(contenders)))
            await self._work(kind, jobs, 1)
        else:
            for contender in contenders:
                # An agent's model calls are tied to its trial by time, so its trials cannot overlap.
                workers = 1 if contender.target.is_agent else self.options.concurrency
                await self._work(kind, ((contender, r, u) for r in repeats for u in units), workers)

    async def trial(
        self, perform: Perform, task: Task, contender: Contender, repeat: int, memory: dict[str, Any]
    ) -> Result:
        trial_id = runs.begin_trial(self.db, self.run.id, task, contender, repeat)
        attempt = Attempt(self, trial_id, task, contender, repeat, memory)
        warm_up = contender.name not in self._warm
        result = Result("interrupted")
        try:
            result = dataclasses.replace(
                measured(await perform(attempt), attempt.answers, contender.target), warm_up=warm_up
            )
        except (TapbenchError, sqlite3.Error):
            raise
        except Exception as error:  # noqa: BLE001  one odd capture or reply must not stop the next
            # It is not the contender's failure, so the trial stays missing and counts in no rate.
            why = f"tapbench itself failed with {type(error).__name__}: {error}"
            result, self.fault = Result("interrupted", error=why), self.fault or {f"trial {trial_id}": why}
        finally:
            runs.end_trial(self.db, trial_id, result)
        if result.status == "done":
            self._warm.add(contender.name)
        self._check_alive(attempt, result)
        return result

    async def _work(self, kind: Kind, jobs: Iterator[tuple[Contender, int, str]], workers: int) -> None:
        async def worker() -> None:
            for contender, repeat, unit in jobs:
                await self._unit(kind, contender, repeat, unit)

        running = [asyncio.create_task(worker()) for _ in range(workers)]
        try:
            await asyncio.gather(*running)
        finally:
            for task in running:
                task.cancel()
            await asyncio.wait(running)

    async def _unit(self, kind: Kind, contender: Contender, repeat: int, unit: str) -> None:
        tasks: Sequence[Task] = runs.tasks_of(self.db, self.run.id, unit)
        missing = [t for t in tasks if not runs.is_finished(self.db, self.run.id, t.key, contender.name, repeat)]
        if kind.stateful and missing:
            self._finished -= len(tasks) - len(missing)
            missing = list(tasks)
        memory: dict[str, Any] = {}
        for task in missing:
            if contender.name in self.dead and not kind.interleaved:
                return
            result = await self.trial(kind.perform, task, contender, repeat, memory)
            if kind.stateful and result.status == "interrupted":
                return
            self._finished += 1
            self.options.on_progress(self._finished, self._total)

    def _check_alive(self, attempt: Attempt, result: Result) -> None:
        name = attempt.contender.name
        if attempt.answers:
            last = attempt.answers[-1]
            refused = last.busy or (last.received.status is None and not last.timed_out)
            self._busy[name] = self._busy.get(name, 0) + 1 if refused else 0
        if result.status == "unreachable" or self._busy.get(name, 0) >= _BUSY_IN_A_ROW:
            self.dead.setdefault(name, result.error or "it does not answer")


def execute(database: Path, run_id: int, options: Options, work: Callable[[Runner], Awaitable[None]]) -> dict[str, str]:
    """Do `work` on a stored run, and return what was given up on, with the reason.

    On return, all its traffic is recorded and diagnosed.
    """
    with opened(database) as db, _claimed(db, database, run_id):
        runs.refuse_imported(db, run_id)
        run = runs.get(db, run_id)

        async def main(journal: Journal) -> dict[str, str]:
            async with Transport() as transport:
                with tended(journal):
                    runner = Runner(db, run, transport, journal, options)
                    await _until(options.stop, work(runner))
                    return runner.dead | runner.fault

        status: RunStatus = "interrupted"
        runs.set_status(db, run_id, "running")
        try:
            with recording(database) as journal:
                given_up = asyncio.run(main(journal))
                status = "stopped" if given_up else "done"
        finally:
            runs.set_status(db, run_id, status)
        return given_up


async def _until(stop: threading.Event, work: Awaitable[None]) -> None:
    """However this ends, the work has ended too."""
    task = asyncio.ensure_future(work)
    try:
        while not task.done():
            if stop.is_set():
                raise TapbenchError("it was told to stop.")
            await asyncio.wait([task], timeout=_LOOK_EVERY_S)
    finally:
        task.cancel()
        await asyncio.wait([task])
    task.result()


@contextlib.contextmanager
def _claimed(db: Db, database: Path, run_id: int) -> Iterator[None]:
    """The run's lock, and one for each agent's label, since a label's traffic can belong to only one trial."""
    with contextlib.ExitStack() as held:
        if not held.enter_context(locks.holding(database, locks.of_run(run_id))):
            raise TapbenchError(f"run {run_id} is being run by another process.")
        for label in sorted({c.target.client for c in runs.contenders(db, run_id) if c.target.client}):
            name = hashlib.sha256(label.encode()).hexdigest()[:16]  # a label may not be a valid file name
            if not held.enter_context(locks.holding(database, f"label-{name}")):
                runs.set_status(db, run_id, "stopped")
                raise TapbenchError(
                    f"another run is using the client label {label}. Once it has ended, go on with --resume {run_id}."
                )
        yield
