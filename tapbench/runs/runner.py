"""Gives each task of a stored run to each contender, and skips the trials that are already finished."""

import asyncio
import contextlib
import dataclasses
import itertools
import random
import sqlite3
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from tapbench.config import Config, Target, keys_of
from tapbench.errors import TapbenchError, UsageError
from tapbench.output.progress import say
from tapbench.record.journal import Journal, Source
from tapbench.record.key_echoes import masked_text
from tapbench.runs.sender import Answer, Sender
from tapbench.runs.started.server import ServerFailed, StartedServer
from tapbench.runs.started.variants import from_settings
from tapbench.runs.usage import with_usage
from tapbench.store import runs
from tapbench.store.database import Db, path_of, writing
from tapbench.store.runs import Contender, Result, Run, ServerStart, Task, TrialStatus
from tapbench.transport import Transport
from tapbench.wire.exchange import HeaderPairs
from tapbench.wire.model import Dialect

_MAX_REFUSALS_IN_A_ROW = 5
_HUNG_AFTER_S = 240  # of silence, over two trials or more in a row
_DEATH_SHOWS_WITHIN_S = 0.5


@dataclass(frozen=True, slots=True)
class Waiting:
    contender: str
    seconds: float


@dataclass(frozen=True, slots=True)
class RunOptions:
    concurrency: int = 1
    timeout_s: float | None = None
    """The limit for each request."""
    on_progress: Callable[[int, int], None] = lambda finished, total: None
    stop: threading.Event = field(default_factory=threading.Event)
    """Another thread sets this to end the run as Ctrl-C does."""
    config: Config = field(default_factory=Config)
    """The user's settings, from which alone a server's command line comes."""
    on_waiting: Callable[[Waiting | None], None] = lambda waiting: None
    on_notice: Callable[[str], None] = say


@dataclass(slots=True)
class Attempt:
    """A trial that is running."""

    runner: "Runner"
    id: int
    task: Task
    contender: Contender
    memory: dict[str, Any]
    """Shared by the tasks of one unit, for one contender and one repeat."""
    until_unit_ends: contextlib.AsyncExitStack
    """Holds what is set up for those tasks, and must be taken down after them."""
    answers: list[Answer] = field(default_factory=list)

    async def send(self, dialect: Dialect, body: bytes, headers: HeaderPairs = ()) -> Answer:
        target, kind = self.contender.target, self.runner.run.kind
        source = Source(f"tapbench-{kind}", target.name, target.endpoint.root, kind, self.id)
        self.answers.append(await self.runner.sender.send(target, source, dialect, body, headers))
        return self.answers[-1]


Perform: TypeAlias = Callable[[Attempt], Awaitable[Result]]


def failure_result(answer: Answer) -> Result:
    """Return the result of a trial whose last request failed."""
    unreachable = answer.received.outcome == "unreachable"
    status: TrialStatus = "timeout" if answer.timed_out else "unreachable" if unreachable else "error"
    return Result(status, error=answer.failure)


async def _run_jobs(jobs: Iterator[Awaitable[None]], workers: int) -> None:
    async def worker() -> None:
        for job in jobs:
            await job

    running = [asyncio.create_task(worker()) for _ in range(workers)]
    try:
        await asyncio.gather(*running)
    finally:
        for task in running:
            task.cancel()
        await asyncio.wait(running)


class Runner:
    def __init__(self, db: Db, run: Run, transport: Transport, journal: Journal, options: RunOptions) -> None:
        self.db = db
        self.run = run
        self.transport = transport
        self.journal = journal
        self.options = options
        self.sender = Sender(journal, transport, options.timeout_s)
        self.abandoned: dict[str, str] = {}
        """The abandoned contenders, each with its reason."""
        self.internal_error: dict[str, str] = {}
        """The first trial on which tapbench itself failed, with the error."""
        targets = [*options.config.targets.values(), *(each.target for each in runs.contenders(db, run.id))]
        journal.keys.update(keys_of(targets))
        self._refusals: dict[str, int] = {}
        self._silences_s: dict[str, list[float]] = {}
        self._servers: dict[str, StartedServer] = {}
        self._running: dict[int, tuple[str, float]] = {}
        """The contender and the start time of each running trial, oldest first."""
        self._warmed_up: set[str] = set()
        self._finished, self._total = runs.progress(db, run.id)

    async def complete(self, perform: Perform, *, interleaved: bool = False, stateful: bool = False) -> None:
        """Run every missing trial, for one contender after another.

        With `interleaved`, each unit goes to all contenders in a random order instead; but started servers run one at a
        time, so then only the contenders' order is random. With `stateful`, a unit's tasks build on each other's
        `memory`, so a unit that was cut short is run again from its start.
        """
        contenders, units = runs.contenders(self.db, self.run.id), runs.units(self.db, self.run.id)
        repeats = range(1, self.run.repeats + 1)
        self.options.on_progress(self._finished, self._total)
        if interleaved and not any(contender.target.start for contender in contenders):
            ready = list(filter(None, map(self._with_settings, contenders)))
            for unit, repeat in itertools.product(units, repeats):
                for contender in random.SystemRandom().sample(ready, len(ready)):
                    await self._run_unit(perform, contender, repeat, unit, stateful, interleaved)
            return
        for stored in random.SystemRandom().sample(contenders, len(contenders)) if interleaved else contenders:
            finished, total = runs.progress(self.db, self.run.id, stored.name)
            if finished == total:
                continue
            async with self.serving(stored) as served:
                if served:
                    jobs = (
                        self._run_unit(perform, served, r, u, stateful, interleaved) for r in repeats for u in units
                    )
                    # An agent's model calls are tied to its trial by time, so its trials cannot overlap.
                    await _run_jobs(jobs, workers=1 if served.target.is_agent else self.options.concurrency)

    @contextlib.asynccontextmanager
    async def serving(self, stored: Contender, target: Target | None = None) -> AsyncIterator[Contender | None]:
        """Yield the contender ready for trials, with its server running for the block if it has a `start`.

        Yield None, and abandon it, if that fails. A `target` that was made from the user's settings is used as it is.
        """
        contender = dataclasses.replace(stored, target=target) if target else self._with_settings(stored)
        if not (contender and contender.target.start):
            yield contender
            return
        name, failure = contender.name, None
        server = self._servers[name] = StartedServer(contender.target, path_of(self.db), self.options.on_notice)
        try:
            with server:
                try:
                    served = dataclasses.replace(contender, target=await server.start())
                except ServerFailed as error:
                    served, self.abandoned[name] = None, str(error)
                yield served
        finally:
            del self._servers[name]
            if name in self.abandoned:
                failure = self.abandoned[name].partition("\n")[0]  # its output may hold recorded text
            runs.set_server_start(
                self.db, self.run.id, name, ServerStart(server.load_ms, server.peak_memory_bytes, failure)
            )

    def longest_wait(self) -> Waiting | None:
        """Say which contender has kept the run waiting longest."""
        name, since = next(iter(self._running.values()), (None, 0))
        return Waiting(name, time.monotonic() - since) if name else None

    def _with_settings(self, stored: Contender) -> Contender | None:
        try:
            return dataclasses.replace(stored, target=from_settings(stored.target, self.options.config))
        except UsageError as error:
            self.abandoned[stored.name] = str(error)
            return None

    async def trial(
        self, perform: Perform, task: Task, contender: Contender, repeat: int, memory: dict[str, Any]
    ) -> Result:
        """Run one trial that belongs to no unit."""
        async with contextlib.AsyncExitStack() as held:
            return await self._trial(perform, task, contender, repeat, memory, held)

    async def _trial(
        self,
        perform: Perform,
        task: Task,
        contender: Contender,
        repeat: int,
        memory: dict[str, Any],
        held: contextlib.AsyncExitStack,
    ) -> Result:
        with writing(self.db):
            trial_id = runs.begin_trial(self.db, self.run.id, task, contender, repeat)
        attempt = Attempt(self, trial_id, task, contender, memory, held)
        warm_up = contender.name not in self._warmed_up
        result = Result("interrupted")
        self._running[trial_id] = (contender.name, time.monotonic())
        try:
            result = with_usage(await perform(attempt), attempt.answers, contender.target)
            result = dataclasses.replace(self._without_keys(result), warm_up=warm_up)
        except (TapbenchError, sqlite3.Error):
            raise
        except Exception as error:  # noqa: BLE001  one odd capture or reply must not stop the next
            # It is not the contender's failure, so the trial stays missing and counts in no rate.
            why = f"tapbench itself failed with {type(error).__name__}: {error}"
            result = Result("interrupted", error=why)
            self.internal_error = self.internal_error or {f"trial {trial_id}": why}
        finally:
            del self._running[trial_id]
            with writing(self.db):
                runs.end_trial(self.db, trial_id, result)
        if result.status == "done":
            self._warmed_up.add(contender.name)
        await self._abandon_if_dead(contender.name, result)
        self._abandon_if_down(attempt, result)
        return result

    def _without_keys(self, result: Result) -> Result:
        """Mask keys in what an agent wrote. It may print a server's error, or the variables that it inherited."""
        for key in self.journal.keys:
            answer, error = (text and masked_text(text, key) for text in (result.answer, result.error))
            result = dataclasses.replace(result, answer=answer, error=error)
        return result

    async def _run_unit(
        self, perform: Perform, contender: Contender, repeat: int, unit: str, stateful: bool, interleaved: bool
    ) -> None:
        tasks = runs.tasks_of(self.db, self.run.id, unit)
        missing = [t for t in tasks if not runs.is_finished(self.db, self.run.id, t.key, contender.name, repeat)]
        if stateful and missing:
            self._finished -= len(tasks) - len(missing)
            missing = list(tasks)
        memory: dict[str, Any] = {}
        async with contextlib.AsyncExitStack() as held:
            for task in missing:
                # A blind run still notes an unreachable contender under each prompt, but waits for a hung one no more.
                if contender.name in self.abandoned and (not interleaved or self._is_lost(contender.name)):
                    return
                result = await self._trial(perform, task, contender, repeat, memory, held)
                if stateful and result.status == "interrupted":
                    return
                self._finished += 1
                self.options.on_progress(self._finished, self._total)

    async def _abandon_if_dead(self, name: str, result: Result) -> None:
        if name in self._servers and result.status in ("error", "unreachable"):
            try:
                await self._servers[name].raise_if_ended(_DEATH_SHOWS_WITHIN_S if result.status == "unreachable" else 0)
            except ServerFailed as failure:
                self.abandoned[name] = str(failure)

    def _is_hung(self, name: str) -> bool:
        silences = self._silences_s.get(name, [])
        return len(silences) > 1 and sum(silences) >= _HUNG_AFTER_S

    def _is_lost(self, name: str) -> bool:
        return name in self._servers or self._is_hung(name)

    def _abandon_if_down(self, attempt: Attempt, result: Result) -> None:
        name = attempt.contender.name
        if attempt.answers:
            last = attempt.answers[-1]
            refused = last.busy or (last.received.status is None and not last.timed_out)
            self._refusals[name] = self._refusals.get(name, 0) + 1 if refused else 0
            self._silences_s[name] = [*self._silences_s.get(name, []), last.silent_s] if last.silent_s else []
        if self._is_hung(name):
            self.abandoned.setdefault(name, f"it seems to hang. Several trials in a row ended with: {result.error}")
        if result.status == "unreachable" or self._refusals.get(name, 0) >= _MAX_REFUSALS_IN_A_ROW:
            self.abandoned.setdefault(name, result.error or "it does not answer")
