"""What the commands that start a run share: their options, the progress bar, and the error for an early end."""

import signal
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import click

from tapbench.cli import _values as values
from tapbench.cli._options import Decorator, refuse, stacked
from tapbench.errors import TapbenchError, UsageError
from tapbench.output.commands import pasteable
from tapbench.runs import DEFAULT_TIMEOUT_S

if TYPE_CHECKING:
    from tapbench.config import Config, Target
    from tapbench.runs.lifecycle import ClaimedRun

_TO = "A target's name in tapbench.toml, a URL, or NAME=URL."
to = click.option("--to", multiple=True, type=values.TARGET, help=f"{_TO} Can be repeated.")
# click silently keeps only the last of a repeated option, so this takes them all and the command refuses a second.
to_one = click.option("--to", multiple=True, type=values.TARGET, help=_TO)
_MODEL = "The model to ask for, in place of the target's own."
model = click.option("--model", "model_names", multiple=True, metavar="NAME", help=_MODEL)
agents = click.option(
    "--agent",
    "agents",
    multiple=True,
    type=values.AgentName(),
    metavar="NAME",
    help="Run this installed agent on each --to, as AGENT@TARGET. Its own tools are not confined, and ask for no "
    "approval. Can be repeated.",
)
concurrency = click.option(
    "--concurrency", type=values.CONCURRENCY, default=1, show_default=True, help="How many conversations go at once."
)
max_requests = click.option(
    "--max-requests",
    type=values.COUNT,
    default=200,
    show_default=True,
    help="Stop after N requests, and report what is known.",
)
resume = click.option("--resume", type=values.ID, metavar="RUN", help="Send only what this run is missing.")
run_options = stacked(
    to,
    click.option(
        "--model", "model_names", multiple=True, metavar="NAME", help=f"{_MODEL} Can be repeated, to compare."
    ),
    click.option(
        "--vary",
        multiple=True,
        metavar="NAME=A,B",
        help="Make a contender of each value of {NAME} in a target. Can be repeated.",
    ),
    click.option("--repeat", type=values.COUNT, default=1, show_default=True, help="Give each task N times."),
    resume,
    click.option("--retry-errors", is_flag=True, help="With --resume, also send failed and timed-out trials again."),
    click.option("--add-to", type=values.ID, metavar="RUN", help="Add the --to targets to this run, on its tasks."),
)


def timeout(default: int | None = DEFAULT_TIMEOUT_S) -> Decorator:
    text = "The limit for one request, or for one answer of an agent."
    text += "" if default else " Default: only a limit on silence, which grows with the prompt."
    return click.option("--timeout", type=values.SECONDS, default=default, show_default=True, help=text)


def targets(
    config: "Config", names: Sequence[str], models: Sequence[str] = (), vary: Sequence[str] = ()
) -> "list[Target]":
    """Look up the --to targets, with their variants. Refuse one whose API key is not set, before a database is made."""
    from tapbench.certificates import check_certificates
    from tapbench.runs.started.variants import variants_of

    found = variants_of(config.targets_for(names), vary, models)
    for target in found:
        target.api_key()
    check_certificates(target.url for target in found)
    return found


def one_target(config: "Config", name: str, models: Sequence[str]) -> "Target":
    """Look up the target of a command that works on one server."""
    from tapbench.certificates import check_certificates
    from tapbench.runs.started.variants import only_variant

    found = only_variant(config.target(name), models)
    found.api_key()
    check_certificates([found.url])
    return found


def check_targets(resume: int | None, add_to: int | None, has_targets: bool) -> None:
    """Refuse --resume with targets, and anything else without them."""
    if not resume:
        refuse({"--retry-errors"}, "{} goes with --resume RUN.")
    if resume and (add_to or has_targets):
        raise UsageError("--resume takes its targets from the run. To add one, use --add-to RUN --to TARGET.")
    if not (resume or has_targets):
        ways = "--to URL, --to NAME=URL, or --to NAME for a target in tapbench.toml"
        raise UsageError(f"say where to send it: {ways}. Repeat --to to compare.")


class Interrupted(TapbenchError):
    pass


def execute(
    run: "ClaimedRun",
    config: "Config",
    timeout: float | None,
    *,
    concurrency: int = 1,
    at_most: bool = False,
    blind: bool = False,
) -> list[str]:
    """Run the missing trials under a progress bar. Return the problems, for `fail_if_any` after the report.

    With `blind` the progress names no contender, since a long wait would point to the long answer.
    """
    from tapbench.output.progress import progress
    from tapbench.runs.runner import RunOptions, Waiting

    # These signals end a run as Ctrl-C does, so that it stops its agents and stores its status.
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a script's background job starts with it ignored
    for number in (getattr(signal, ending) for ending in ("SIGTERM", "SIGHUP") if hasattr(signal, ending)):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
    again = f"Go on with: {pasteable(run.kind.name, '--resume', run.id)}"
    try:
        with progress(f"run {run.id}", "requests" if at_most else "trials", at_most=at_most) as show:

            def on_waiting(waiting: Waiting | None) -> None:
                if waiting:
                    show.waiting_for("an answer" if blind else waiting.contender, waiting.seconds)

            problems = run.execute(RunOptions(concurrency, timeout, show, config=config, on_waiting=on_waiting))
    except KeyboardInterrupt:
        raise Interrupted(f"run {run.id} was interrupted. {again}") from None
    return [problem + ("\n" if "\n" in problem else " ") + again for problem in problems]


def fail_if_any(problems: Iterable[str]) -> None:
    if text := "\n".join(problems):
        raise TapbenchError(text)
