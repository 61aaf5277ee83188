import asyncio
import contextlib
import json

import pytest

from replay import edits, engine, plan, report
from tapbench.config import Target
from tapbench.record.journal import Journal
from tapbench.runs.lifecycle import enqueue
from tapbench.runs.runner import Runner, RunOptions
from tapbench.store import runs
from tapbench.store.selection import Selection
from tapbench.transport import Transport
from tests.support.product import tapbench


@pytest.fixture
def replayed(db, database, upstream):
    """Replay all captures on `upstream`, and give the report. No recorder is started, so it has no findings."""

    async def complete(run):
        with contextlib.closing(Journal(database, print)) as journal:
            async with Transport() as transport:
                await engine.REPLAY.complete(Runner(db, run, transport, journal, RunOptions()))

    def replay(changes=None, *, dialect=None, model=None, repeats=1, follow=False):
        contender = edits.contender(Target("new", upstream.url, model, dialect=dialect), changes)
        new = plan.request(db, plan.choose(db, Selection(), repeats, follow), [contender])
        run_id = enqueue(db, engine.REPLAY, new)
        asyncio.run(complete(runs.get(db, run_id)))
        return report.build(db, run_id)

    return replay


@pytest.fixture
def cli(db, database):
    """Run `tapbench replay`. With --json and a report printed, `.json` holds it."""

    def run(*flags, status=0):
        done = tapbench("replay", "--db", database, *flags, status=status)
        done.json = json.loads(done.stdout) if "--json" in flags and done.stdout else None
        return done

    return run
