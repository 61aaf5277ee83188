"""Creates, adds to and resumes runs, for the commands, the pages, the API and the bot.

`claim` either stores a request and holds the run's locks, or refuses it and stores nothing. `ClaimedRun.execute` then
runs the trials that are missing, and frees the locks.
"""

import asyncio
import contextlib
import hashlib
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeAlias, TypeVar

from tapbench import descriptors
from tapbench.certificates import check_certificates
from tapbench.errors import TapbenchError
from tapbench.output.document import Block
from tapbench.output.text import with_full_stop
from tapbench.record import locks
from tapbench.record.journal import Journal
from tapbench.record.process import journal_upkeep, recording
from tapbench.runs.runner import Runner, RunOptions
from tapbench.store import runs
from tapbench.store.database import Db, opened, path_of, writing
from tapbench.store.runs import Contender, RunStatus, Task
from tapbench.transport import Transport

_Report = TypeVar("_Report")
_POLL_S = 0.1


@dataclass(frozen=True, slots=True)
class Viewer:
    """Who reads a report, and what it may show them."""

    rater: str
    reveal: bool
    mute: Collection[str]


@dataclass(frozen=True, slots=True)
class RunKind(Generic[_Report]):
    name: str
    """The value of `runs.kind`, which is also the name of the command."""
    complete: Callable[[Runner], Awaitable[None]]
    report: Callable[[Db, int, Viewer], _Report]
    blocks: Callable[[_Report], Iterable[Block]]
    shows_verdicts: bool = False
    """The report gives each contender's verdicts, so its reader's later votes may not be blind."""
    needs_every_key: bool = False
    """Refuse a missing API key even for a contender that has no trial left to run."""


@dataclass(frozen=True, slots=True)
class NewRun:
    tasks: Sequence[Task]
    contenders: Sequence[Contender]
    repeats: int
    settings: Mapping[str, object]


@dataclass(frozen=True, slots=True)
class ExistingRun:
    """A run to resume, after adding these contenders to it."""

    id: int
    added: Sequence[Contender] = ()
    retry_errors: bool = False
    """Send the trials that ended in an error or a timeout again."""


RunRequest: TypeAlias = NewRun | ExistingRun


@dataclass(frozen=True, slots=True)
class ClaimedRun:
    id: int
    kind: RunKind[Any]
    database: Path
    held_locks: contextlib.ExitStack

    def execute(self, options: RunOptions) -> list[str]:
        """Run the missing trials and record their traffic. Return a sentence for each thing that was given up on."""
        descriptors.raise_limit()
        with self.held_locks, opened(self.database) as db:
            status: RunStatus = "interrupted"
            try:
                with recording(self.database) as journal:
                    given_up = asyncio.run(self._complete(db, journal, options))
                    status = "stopped" if given_up else "done"
            finally:
                with writing(db):
                    runs.set_status(db, self.id, status)
        return [_gave_up(name, why) for name, why in given_up.items()]

    async def _complete(self, db: Db, journal: Journal, options: RunOptions) -> dict[str, str]:
        async with Transport() as transport:
            with journal_upkeep(journal):
                runner = Runner(db, runs.get(db, self.id), transport, journal, options)
                work = asyncio.ensure_future(self.kind.complete(runner))
                # A second Ctrl-C is raised inside it, and asyncio would print that as an error that nobody took.
                work.add_done_callback(lambda task: task.cancelled() or task.exception())
                try:
                    while not work.done():
                        if options.stop.is_set():
                            raise TapbenchError("it was told to stop.")
                        await asyncio.wait([work], timeout=_POLL_S)
                        options.on_waiting(runner.longest_wait())
                finally:
                    work.cancel()
                    await asyncio.wait([work])
                work.result()
                return runner.abandoned | runner.internal_error


def _gave_up(name: str, why: str) -> str:
    first, newline, rest = why.partition("\n")
    return with_full_stop(f"gave up on {name}: {first}") + newline + rest


def enqueue(db: Db, kind: RunKind[Any], new: NewRun) -> int:
    """Store a run for `resume` to execute later, and return its id."""
    return runs.create(db, kind.name, new.tasks, new.contenders, new.repeats, new.settings)


def claim(db: Db, kind: RunKind[Any], request: RunRequest) -> ClaimedRun:
    """Store the request and take the run's locks, in one transaction that any refusal rolls back."""
    database, resumed = path_of(db), isinstance(request, ExistingRun) and not request.added
    with contextlib.ExitStack() as until_committed:
        # A refusal frees the locks before it rolls back, since the next new run gets the same id.
        with writing(db), contextlib.ExitStack() as held:
            run_id = enqueue(db, kind, request) if isinstance(request, NewRun) else request.id
            runs.refuse_imported(db, run_id)
            runs.get(db, run_id, kind.name)
            if not held.enter_context(locks.holding(database, locks.of_run(run_id))):
                raise TapbenchError(f"run {run_id} is being run by another process. Try again once it has ended.")
            if isinstance(request, ExistingRun):
                runs.add_contenders(db, run_id, request.added)
                if request.retry_errors:
                    runs.reopen_failed_trials(db, run_id)
            contenders = runs.contenders(db, run_id)
            for contender in contenders:
                finished, total = runs.progress(db, run_id, contender.name)
                if kind.needs_every_key or finished < total:
                    contender.target.api_key()
                    check_certificates([contender.target.url])
            # The traffic under an agent's label can belong to only one trial at a time.
            for label in sorted({c.target.client for c in contenders if c.target.client}):
                name = hashlib.sha256(label.encode()).hexdigest()[:16]  # a label may not be a valid file name
                if not held.enter_context(locks.holding(database, f"label-{name}")):
                    advice = f"go on with --resume {run_id}" if resumed else "try again"
                    raise TapbenchError(f"another run is using the client label {label}. Once it has ended, {advice}.")
            runs.set_status(db, run_id, "running")
            until_committed.enter_context(held.pop_all())
        return ClaimedRun(run_id, kind, database, until_committed.pop_all())


def resume(database: Path, kind: RunKind[Any], run_id: int, options: RunOptions) -> list[str]:
    """Claim and execute a stored run. It opens its own connection, so any thread may call it."""
    with opened(database) as db:
        return claim(db, kind, ExistingRun(run_id)).execute(options)
