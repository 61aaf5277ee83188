import contextlib
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapbench.cli import _options as options
from tapbench.cli import _running as running
from tapbench.cli import _values as values
from tapbench.cli._printing import emit
from tapbench.errors import UsageError

if TYPE_CHECKING:
    from tapbench.config import Config


@click.command("ablate")
@click.argument("exchange_id", metavar="ID", type=values.ID)
@running.to_one
@running.model
@click.option("--calls", metavar="NAME", help="The reply calls this tool.")
@click.option(
    "--argument", "arguments", multiple=True, metavar="KEY=VALUE", help="A call has this argument. Can be repeated."
)
@click.option("--says", metavar="REGEX", help="The reply's text matches.")
@click.option("--finding", type=values.CODE, help="The exchange gets this finding.")
@click.option(
    "--max-requests",
    type=values.COUNT,
    default=200,
    show_default=True,
    help="Stop after N requests, with the best so far.",
)
@running.timeout(None)
@options.output_format()
@options.database
@options.config
def command(
    exchange_id: int,
    to: tuple[str, ...],
    model: str | None,
    calls: str | None,
    arguments: tuple[str, ...],
    says: str | None,
    finding: str | None,
    max_requests: int,
    timeout: float | None,
    form: str,
    database: Path,
    config: "Config",
) -> None:
    """Find the parts of a prompt that cause a behaviour.

    It sends exchange ID again with fewer and fewer system paragraphs, tools and earlier turns. If you give several
    conditions, all must hold.

    \b
    Example:
      tapbench ablate 12 --to http://127.0.0.1:8080 --calls web_search
    """
    from replay.ablate import engine, report
    from replay.ablate.behaviour import Behaviour
    from tapbench.output.progress import progress
    from tapbench.runs.runner import Options
    from tapbench.store.database import opened

    if len(to) > 1:
        raise UsageError("ablate takes one --to.")
    [target] = running.targets(config, to, model)
    with opened(database) as db:
        run_id = engine.create(db, exchange_id, target, Behaviour(calls, arguments, says, finding), max_requests)
        with contextlib.suppress(KeyboardInterrupt), progress(f"run {run_id}") as show:
            engine.ablate(database, run_id, Options(timeout_s=timeout, on_progress=show))
        found = report.build(db, run_id)
    emit(form, found, report.blocks(found))
    running.end(filter(None, [report.problem(found)]))
