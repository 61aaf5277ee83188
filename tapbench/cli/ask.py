from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapbench.cli import _options as options
from tapbench.cli import _running as running
from tapbench.cli import _values as values
from tapbench.cli._printing import emit
from tapbench.errors import TapbenchError, UsageError
from tapbench.output.commands import pasteable
from tapbench.output.text import safe

if TYPE_CHECKING:
    from tapbench.config import Config


@click.command("ask")
@click.argument("prompt", required=False)
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="The kind of work. Can be repeated.")
@click.option("--file", type=values.FILE, help="A file with a prompt on each line; - is standard input.")
@running.run_options
@running.agents
@running.timeout()
@options.reveal
@options.output_format()
@options.database
@options.config
def command(
    prompt: str | None,
    tags: tuple[str, ...],
    file: Path | None,
    to: tuple[str, ...],
    model_names: tuple[str, ...],
    vary: tuple[str, ...],
    repeat: int,
    resume: int | None,
    retry_errors: bool,
    add_to: int | None,
    agents: tuple[str, ...],
    timeout: float,
    reveal: bool,
    form: str,
    database: Path,
    config: "Config",
) -> None:
    """Give your own prompt to each contender, for a blind vote.

    The answers are shown without their names. The default for --to is `contenders` in tapbench.toml. A PROMPT of - is
    read from standard input.

    \b
    Example:
      tapbench ask --tag coding "Write a context manager that times a block"
    """
    from tapbench.ask import report
    from tapbench.ask.engine import ASK, new_run
    from tapbench.ask.prompt_sources import read_prompts
    from tapbench.runs.agents.matrix import agents_on
    from tapbench.runs.lifecycle import ExistingRun, claim
    from tapbench.store import runs
    from tapbench.store.database import opened
    from tapbench.store.runs import Contender

    earlier = resume or add_to
    if earlier and (prompt is not None or options.given() & {"--file", "--tag", "--repeat"}):
        raise UsageError("--resume and --add-to take the prompts, tags and repeats from the run.")
    prompts = [] if earlier else read_prompts(prompt, str(file) if file else None)
    names = to if earlier else to or config.default_contenders()
    contenders = [Contender(target) for target in agents_on(running.targets(config, names, model_names, vary), agents)]
    running.check_targets(resume, add_to, bool(contenders))
    request = ExistingRun(earlier, contenders, retry_errors) if earlier else new_run(prompts, tags, contenders, repeat)
    with opened(database, create=not earlier) as db:
        run = claim(db, ASK, request)
        gave_up = running.execute(run, config, timeout, blind=not reveal)
        found = report.build(db, run.id, reveal=reveal)
        started = [each.name for each in runs.contenders(db, run.id) if each.target.start or each.target.env]
    emit(form, found, report.footer(found) if earlier and not reveal else report.blocks(found))
    for problem in gave_up:
        if any(problem.startswith(f"gave up on {name}:") for name in started):  # no answer of the report says why
            click.echo(safe(problem), err=True)
    if gave_up:
        again = pasteable("ask", "--resume", run.id)
        click.echo(f"Some answers are missing. Ask for them again with: {again}", err=True)
    if not any(side.answer for asked in found.prompts for side in asked.answers):
        raise TapbenchError("no contender answered.")
