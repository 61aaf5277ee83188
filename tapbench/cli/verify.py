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

_ALLOWED_WITH_RESUME = {"--resume", "--timeout", "--format", "--json", "--db", "--config"}


@click.command("verify")
@click.argument("fault_ids", metavar="[FAULT]...", type=values.FAULT, nargs=-1)
@running.to_one
@running.model
@click.option("--try-fixes", is_flag=True, help="Try each fault's remedies, and print the smallest change that works.")
@click.option(
    "--max-tries", type=values.COUNT, default=12, show_default=True, help="The most fixes to try for a fault."
)
@running.max_requests
@running.resume
@running.timeout(None)
@options.output_format()
@options.database
@options.config
def command(
    fault_ids: tuple[int, ...],
    to: tuple[str, ...],
    model_names: tuple[str, ...],
    try_fixes: bool,
    max_tries: int,
    max_requests: int,
    resume: int | None,
    timeout: float | None,
    form: str,
    database: Path,
    config: "Config",
) -> None:
    """Check whether open faults are fixed.

    It sends each fault's own requests again, and a few healthy ones, to the fault's upstream or to --to. It runs no
    tool. It exits 0 only if every fault that it tried is fixed and nothing new broke.

    \b
    Examples:
      tapbench verify
      tapbench verify --try-fixes --to local
    """
    from tapbench.runs.lifecycle import ExistingRun, RunRequest, claim
    from tapbench.store.database import opened
    from tapbench.verify import engine, plan, report

    if resume and (fault_ids or options.given() - _ALLOWED_WITH_RESUME):
        raise UsageError("--resume takes its faults, target and limit from the run.")
    if len(to) > 1 or (model_names and not to):
        raise UsageError("give one --to, or neither --to nor --model to use each fault's own upstream.")
    if not try_fixes:
        options.refuse({"--max-tries"}, "{} goes with --try-fixes.")
    target = running.one_target(config, to[0], model_names) if to else None
    problems: list[str] = []
    with opened(database) as db:
        request: RunRequest = (
            ExistingRun(resume)
            if resume
            else plan.new_run(db, fault_ids, target, config, max_requests, max_tries if try_fixes else 0)
        )
        found = report.VerifyReport(None, (), (), 0)
        if isinstance(request, ExistingRun) or request.tasks:
            run = claim(db, engine.VERIFY, request)
            problems = running.execute(run, config, timeout, at_most=True)
            found = report.build(db, run.id)
    emit(form, found, report.blocks(found))
    if not problems and report.only_cures_are_left(found):
        click.echo("A cure was found. Until you apply it the fault stays open, so the exit status is 1.", err=True)
        raise click.exceptions.Exit(1)
    running.fail_if_any(problems or filter(None, [report.problem(found)]))
