from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tapbench.cli import _options as options
from tapbench.cli import _running as running
from tapbench.cli import _values as values
from tapbench.cli._printing import emit
from tapbench.cli._selection import Filtering, selection

if TYPE_CHECKING:
    from tapbench.config import Config
    from tapbench.store.selection import Selection

_ALLOWED_WITH_RESUME = {
    *("--resume", "--add-to", "--to", "--concurrency", "--timeout", "--min-agreement", "--retry-errors"),
    *("--format", "--json", "--db", "--config"),
}
_CONTENDER_FLAGS = {"--model", "--vary", "--set", "--system", "--keep-tools", "--drop-tools"}
_edits = options.stacked(
    click.option("--set", multiple=True, metavar="KEY=JSON", help="Set a field, as in a.b=true. Can be repeated."),
    click.option("--system", type=values.FILE, help="Use this as the system prompt."),
    click.option("--keep-tools", multiple=True, metavar="GLOB", help="Send only such tools. Can be repeated."),
    click.option("--drop-tools", multiple=True, metavar="GLOB", help="Leave out such tools. Can be repeated."),
)


def _check_flags() -> None:
    """Refuse flags that contradict each other, or that choose what a stored run already has."""
    given = options.given()
    if "--resume" in given:
        message = "{} cannot go with --resume, which takes its tasks, targets and edits from the run."
        options.refuse(given - _ALLOWED_WITH_RESUME, message)
    if "--add-to" in given:
        task_flags = given - _ALLOWED_WITH_RESUME - _CONTENDER_FLAGS - {"--baseline", "--dry-run"}
        options.refuse(task_flags, "{} cannot go with --add-to, which takes its tasks from the run.")
    if "--to" not in given:
        options.refuse(_CONTENDER_FLAGS, "{} applies to the --to targets, and there is none.")
    if "--dry-run" in given:
        options.refuse({"--min-agreement"}, "{} has nothing to judge in a --dry-run.")


@click.command("replay", cls=Filtering)
@running.run_options
@_edits
@click.option("--baseline", is_flag=True, help="Also replay on the original server and model, and compare with that.")
@click.option("--follow", is_flag=True, help="Let the model drive whole conversations, on the recorded tool results.")
@click.option("--include-refused", is_flag=True, help="Also send what the server did not accept from a web page.")
@click.option("--min-agreement", type=values.SHARE, help="Exit 1 if a contender agrees less than this, from 0 to 1.")
@click.option("--dry-run", is_flag=True, help="Show what would be sent, and what will not fit the context.")
@running.concurrency
@running.timeout(None)
@selection
@options.output_format()
@options.database
@options.config
def command(selection: "Selection", form: str, database: Path, config: "Config", **flags: Any) -> None:
    """Send recorded requests to other models, and compare.

    Their tool calls are compared with the originals. No tool is run. Without --origin or --run, it takes the generation
    requests that the proxy relayed.

    \b
    Example:
      tapbench replay --to http://127.0.0.1:8081 --client hermes --since 7d --baseline
    """
    from replay import edits, engine, plan, preview, report
    from tapbench import kinds
    from tapbench.diagnose.known_codes import muted
    from tapbench.files import read_text
    from tapbench.runs.lifecycle import ExistingRun, claim
    from tapbench.store.database import opened

    _check_flags()
    running.check_targets(flags["resume"], flags["add_to"], bool(flags["to"] or flags["baseline"]))
    mute = muted(config)
    system = read_text(flags["system"]) if flags["system"] else None
    changes = edits.Edits(flags["set"], system, flags["keep_tools"], flags["drop_tools"])
    targets = running.targets(config, flags["to"], flags["model_names"], flags["vary"])
    with opened(database) as db:
        earlier = flags["resume"] or flags["add_to"]
        how = (flags["repeat"], flags["follow"], flags["include_refused"])
        work = plan.of_run(db, earlier) if earlier else plan.choose(db, selection, *how)
        if work.left_out:
            click.echo(f"Warning: {plan.why_left_out(work.left_out)}", err=True)
        for warning in plan.warnings(db, work, changes):
            click.echo(f"Warning: {warning}", err=True)
        contenders = plan.contenders(db, config, work, targets, changes, flags["baseline"])
        if flags["dry_run"]:
            planned = preview.build(db, work, contenders)
            emit(form, planned, preview.blocks(planned))
            return
        request = (
            ExistingRun(flags["resume"], retry_errors=True)
            if flags["retry_errors"]
            else plan.request(db, work, contenders)
        )
        run = claim(db, engine.REPLAY, request)
        problems = running.execute(run, config, flags["timeout"], concurrency=flags["concurrency"])
        found = kinds.report(db, run.id, mute=mute)
    emit(form, found.data, found.blocks)
    if flags["min_agreement"] is not None:
        problems += report.shortfalls(found.data, flags["min_agreement"], [target.name for target in targets])
    running.fail_if_any(problems)
