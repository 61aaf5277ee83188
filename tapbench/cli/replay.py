from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tapbench.cli import _options as options
from tapbench.cli import _running as running
from tapbench.cli._selection import selection
from tapbench.errors import UsageError

if TYPE_CHECKING:
    from tapbench.config import Config
    from tapbench.store.selection import Selection

_OF_THIS_CALL = {"resume", "add_to", "concurrency", "timeout", "min_agreement", "form", "as_json", "database", "config"}
_OF_A_CONTENDER = {"model", "set", "system", "keep_tools", "drop_tools"}
_edits = options.stacked(
    click.option("--set", multiple=True, metavar="KEY=JSON", help="Set a field, such as temperature=0 or a.b=true."),
    click.option("--system", type=click.Path(path_type=Path), metavar="FILE", help="Use this as the system prompt."),
    click.option("--keep-tools", multiple=True, metavar="GLOB", help="Send only the tools with such names."),
    click.option("--drop-tools", multiple=True, metavar="GLOB", help="Leave out the tools with such names."),
)


def _refuse_ignored(context: click.Context) -> None:
    """A stored run has its tasks and contenders already, and a flag that would change nothing must not seem to."""
    default = click.core.ParameterSource.DEFAULT
    given = {p.name: p.opts[0] for p in context.command.params if context.get_parameter_source(p.name or "") != default}
    ignored = {
        "{} cannot go with --resume, which takes its tasks, targets and edits from the run.": (
            given.keys() - _OF_THIS_CALL - {"to"} if "resume" in given else ()
        ),
        "{} cannot go with --add-to, which takes its tasks from the run.": (
            given.keys() - _OF_THIS_CALL - _OF_A_CONTENDER - {"to", "baseline", "dry_run"} if "add_to" in given else ()
        ),
        "{} applies to the --to targets, and there is none.": () if "to" in given else given.keys() & _OF_A_CONTENDER,
        "{} has nothing to judge in a --dry-run.": given.keys() & {"min_agreement"} if "dry_run" in given else (),
    }
    for message, names in ignored.items():
        if names:
            raise UsageError(message.format(min(given[name] for name in names)))


@click.command("replay")
@running.run_options
@_edits
@click.option("--baseline", is_flag=True, help="Also replay on the original server and model, and compare with that.")
@click.option("--follow", is_flag=True, help="Let the model drive whole conversations, on the recorded tool results.")
@click.option("--min-agreement", type=click.FloatRange(0, 1), metavar="X", help="Exit 1 below this, from 0 to 1.")
@click.option("--dry-run", is_flag=True, help="Show what would be sent, and what will not fit the context.")
@running.concurrency
@running.timeout(None)
@selection("--from-model")
@options.output_format()
@options.database
@options.config
def command(selection: "Selection", form: str, database: Path, config: "Config", **flags: Any) -> None:
    """Send captured requests to other models, and compare their tool calls with the originals. No tool is run.

    \b
    Example:
      tapbench replay --to http://127.0.0.1:8081 --client hermes --since 7d --baseline
    """
    from replay import baseline, edits, engine, plan, preview, report
    from tapbench.describe.codes import muted
    from tapbench.files import read_text
    from tapbench.store import runs
    from tapbench.store.database import opened
    from tapbench.store.replay import tool_names

    _refuse_ignored(click.get_current_context())
    if not (flags["to"] or flags["baseline"] or flags["resume"]):
        raise UsageError("say where to send it, with --to NAME or --to URL.")
    mute = muted(config)
    system = read_text(flags["system"]) if flags["system"] else None
    changes = edits.Edits(flags["set"], system, flags["keep_tools"], flags["drop_tools"])
    contenders = [edits.contender(target, changes) for target in running.targets(config, flags["to"], flags["model"])]
    named = [contender.name for contender in contenders]
    with opened(database) as db:
        earlier = flags["resume"] or flags["add_to"]
        work = plan.of_run(db, earlier) if earlier else plan.choose(db, selection, flags["repeat"], flags["follow"])
        for glob in changes.unmatched(tool_names(db, work.exchange_ids)):
            click.echo(f"Warning: {glob!r} matches no tool in these captures.", err=True)
        if flags["baseline"]:
            contenders = baseline.joined(db, config, work.exchange_ids, contenders)
        if flags["dry_run"]:
            planned = preview.build(db, work, contenders)
            options.emit(form, planned, preview.blocks(planned))
            return
        which = running.Which(flags["resume"], flags["add_to"])
        run_id = which.run(db, plan.KIND, contenders, lambda: plan.store(db, work, contenders))
        kind, limits = engine.kind_for(db, runs.get(db, run_id)), {k: flags[k] for k in ("concurrency", "timeout")}
        problems = running.complete(database, run_id, "replay", kind, **limits)
        found = report.build(db, run_id, mute)
    options.emit(form, found, report.blocks(found))
    if flags["min_agreement"] is not None:
        problems += report.shortfalls(found, flags["min_agreement"], named)
    running.end(problems)
