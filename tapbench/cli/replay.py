from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapbench.cli import _options as options
from tapbench.cli import _running as running
from tapbench.cli._selection import selection

if TYPE_CHECKING:
    from tapbench.config import Config
    from tapbench.store.selection import Selection


@click.command("replay")
@running.run_options
@selection("--from-model")
@running.concurrency
@running.timeout(None)
@options.output_format()
@options.database
@options.config
def command(to, model, repeat, resume, add_to, selection, concurrency, timeout, form, database, config) -> None:
    """Send captured requests to other models, and compare their tool calls with the originals. No tool is run.

    \b
    Example:
      tapbench replay --to http://127.0.0.1:8081 --client hermes --since 7d
    """
    from replay import edits, engine, plan, report
    from tapbench.store import runs
    from tapbench.store.database import opened

    contenders = [edits.contender(target) for target in running.targets(config, to, model)]
    with opened(database) as db:
        run_id = running.Which(resume, add_to).run(
            db, plan.KIND, contenders, lambda: plan.create_run(db, selection, contenders, repeats=repeat)
        )
        kind = engine.kind_for(db, runs.get(db, run_id))
        problems = running.complete(database, run_id, "replay", kind, concurrency=concurrency, timeout=timeout)
        found = report.build(db, run_id)
    options.emit(form, found, report.blocks(found))
    running.end(problems)
