import contextlib
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapbench.cli import _options as options
from tapbench.cli import _running as running
from tapbench.cli import _values as values
from tapbench.cli._printing import emit
from tapbench.errors import UsageError
from tapbench.output.commands import pasteable

if TYPE_CHECKING:
    from tapbench.config import Config

_ALLOWED_WITH_RESUME = {"--resume", "--timeout", "--format", "--json", "--db", "--config"}


@click.command("ablate")
@click.argument("exchange_id", metavar="[ID]", type=values.ID, required=False)
@running.to_one
@running.model
@click.option("--calls", metavar="NAME", help="The reply calls this tool.")
@click.option(
    "--argument", "arguments", multiple=True, metavar="KEY=VALUE", help="A call has this argument. Can be repeated."
)
@click.option("--says", metavar="REGEX", help="The reply's text matches.")
@click.option("--finding", type=values.CODE, help="The exchange gets this finding.")
@running.max_requests
@running.resume
@running.timeout(None)
@options.output_format()
@options.database
@options.config
def command(
    exchange_id: int | None,
    to: tuple[str, ...],
    model_names: tuple[str, ...],
    calls: str | None,
    arguments: tuple[str, ...],
    says: str | None,
    finding: str | None,
    max_requests: int,
    resume: int | None,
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
    from tapbench.runs.lifecycle import ExistingRun, claim
    from tapbench.store import runs
    from tapbench.store.database import opened

    if resume and (exchange_id or options.given() - _ALLOWED_WITH_RESUME):
        raise UsageError("--resume takes its exchange, target, behaviour and limit from the run.")
    if not resume and (exchange_id is None or len(to) != 1):
        example = pasteable("ablate", 12, "--to", "URL", "--calls", "NAME")
        raise UsageError(f"give an exchange's ID and one --to, as in `{example}`.")
    target = None if resume else running.one_target(config, to[0], model_names)
    behaviour = Behaviour(calls, arguments, says, finding)
    with opened(database) as db:
        if resume:
            run = claim(db, engine.ABLATE, ExistingRun(resume))
        else:
            assert exchange_id and target
            run = claim(db, engine.ABLATE, engine.new_run(db, exchange_id, target, behaviour, max_requests))
        problems = []
        with contextlib.suppress(running.Interrupted):  # the report has the best so far, and says why it ended
            problems = running.execute(run, config, timeout, at_most=True)
        found, started = report.build(db, run.id), runs.contenders(db, run.id)[0].target.start
    emit(form, found, report.blocks(found))
    running.fail_if_any(problems if started and problems else filter(None, [report.problem(found)]))
