import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapbench.cli import _options as options
from tapbench.cli import _running as running
from tapbench.cli import _values as values
from tapbench.cli._printing import emit
from tapbench.errors import MissingExtra, UsageError

if TYPE_CHECKING:
    from tapbench.config import Config


@click.command("bench")
@click.argument("batteries", nargs=-1, type=values.BATTERY, metavar="[BATTERY]...")
@running.run_options
@running.agents
@click.option("--bfcl", multiple=True, type=values.FILE, help="A single-turn BFCL file to run. Can be repeated.")
@click.option("--max-turns", type=values.COUNT, help="The cap on a task's replies. Default: 12.")
@click.option("--allow-destructive", is_flag=True, help="Give agents the tasks that ask to change or delete things.")
@click.option("--from-conversation", type=values.ID, help="Print a scenario made from this conversation.")
@running.concurrency
@running.timeout()
@options.output_format()
@options.database
@options.config
def command(
    batteries: Sequence[str],
    to: Sequence[str],
    model_names: Sequence[str],
    vary: Sequence[str],
    repeat: int,
    resume: int | None,
    retry_errors: bool,
    add_to: int | None,
    agents: Sequence[str],
    bfcl: Sequence[Path],
    max_turns: int | None,
    allow_destructive: bool,
    from_conversation: int | None,
    concurrency: int,
    timeout: float,
    form: str,
    database: Path,
    config: "Config",
) -> None:
    """Score models and agents on tasks with simulated tools.

    A BATTERY is the name of a shipped one, or a scenario file. With none, they are listed.

    \b
    Examples:
      tapbench bench smoke loop-gate --to http://127.0.0.1:8080 --repeat 3
      tapbench bench fitness --agent hermes --agent openclaw --to qwen --to llama
      tapbench bench --from-conversation 3 > mine.yaml
    """
    from tapbench import kinds
    from tapbench.bench import plan, sources
    from tapbench.bench.bfcl import load_bfcl
    from tapbench.bench.engine import BENCH
    from tapbench.bench.loading import load_battery
    from tapbench.diagnose.known_codes import muted
    from tapbench.runs.agents.matrix import agents_on
    from tapbench.runs.lifecycle import ExistingRun, claim
    from tapbench.store.database import opened

    named, earlier = batteries or bfcl, resume or add_to
    if from_conversation:
        if batteries or options.given() - {"--from-conversation", "--db", "--config"}:
            raise UsageError("--from-conversation only prints a scenario. Save it to a file, and then run that file.")
        with opened(database) as db:
            click.echo(sources.from_conversation(db, from_conversation).encode(), nl=False)
        return
    if not (named or earlier):
        if to or agents:
            raise UsageError(f"name a battery: {', '.join(each.name for each in sources.shipped())}, or a file.")
        listed = sources.shipped()
        emit(form, listed, sources.blocks(listed))
        return
    if earlier and (named or max_turns or repeat > 1):
        raise UsageError(f"run {earlier} keeps its own batteries, --repeat and --max-turns, so leave them out.")
    if resume and allow_destructive:
        raise UsageError("--allow-destructive is fixed when an agent joins a run. Start a new run with it.")
    mute = muted(config)
    loaded = [*map(load_battery, batteries), *map(load_bfcl, bfcl)]
    with_tools = bool(add_to) or any(battery.tools for battery in loaded)
    targets = agents_on(running.targets(config, to, model_names, vary), agents, with_tools=with_tools)
    if agents and with_tools and not importlib.util.find_spec("mcp"):
        raise MissingExtra("an agent gets a battery's tools through the MCP SDK, which is not installed", "mcp")
    contenders = [plan.contender(target, allow_destructive=allow_destructive) for target in targets]
    running.check_targets(resume, add_to, bool(contenders))
    cap = max_turns or plan.MAX_TURNS
    request = (
        ExistingRun(earlier, contenders, retry_errors) if earlier else plan.new_run(loaded, contenders, repeat, cap)
    )
    with opened(database, create=not earlier) as db:
        run = claim(db, BENCH, request)
        problems = running.execute(run, config, timeout, concurrency=concurrency)
        found = kinds.report(db, run.id, mute=mute)
    emit(form, found.data, found.blocks)
    running.fail_if_any(problems)
