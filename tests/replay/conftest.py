import json

import pytest

from replay import edits, engine, plan, report
from tapbench.config import Target
from tapbench.runs.runner import Options, execute
from tapbench.store import runs
from tapbench.store.selection import Selection
from tests.support.product import tapbench


@pytest.fixture
def replayed(db, database, upstream):
    """Replay all captures on `upstream` as the web UI would, and give the report."""

    def run(changes=None, *, dialect=None, model=None, **options):
        contender = edits.contender(Target("new", upstream.url, model, dialect=dialect), changes)
        run_id = plan.create_run(db, Selection(), [contender], **options)
        kind = engine.kind_for(db, runs.get(db, run_id))
        execute(database, run_id, Options(), lambda runner: runner.complete(kind))
        return report.build(db, run_id)

    return run


@pytest.fixture
def cli(db, database):
    """Run `tapbench replay`. With --json and a report printed, `.json` holds it."""

    def run(*flags, status=0):
        done = tapbench("replay", "--db", database, *flags, status=status)
        done.json = json.loads(done.stdout) if "--json" in flags and done.stdout else None
        return done

    return run
