"""What the commands that start a run share: their options, the progress bar, and the error for an early end."""

import dataclasses
import signal
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import click

from tapbench.cli import _values as values
from tapbench.cli._options import Decorator, stacked
from tapbench.errors import TapbenchError, UsageError
from tapbench.runs import DEFAULT_TIMEOUT_S

if TYPE_CHECKING:
    from tapbench.config import Config, Target
    from tapbench.runs.lifecycle import ClaimedRun

_TO = "A target's name in tapbench.toml, a URL, or NAME=URL."
to = click.option("--to", multiple=True, type=values.TARGET, help=f"{_TO} Can be repeated.")
# click silently keeps only the last of a repeated option, so this takes them all and the command refuses a second.
to_one = click.option("--to", multiple=True, type=values.TARGET, help=_TO)
model = click.option("--model", metavar="NAME", help="The model to ask for, in place of the target's own.")
concurrency = click.option(
    "--concurrency", type=values.CONCURRENCY, default=1, show_default=True, help="How many conversations go at once."
)
resume = click.option("--resume", type=values.ID, metavar="RUN", help="Send only what this run is missing.")
run_options = stacked(
    to,
    model,
    click.option("--repeat", type=values.COUNT, default=1, show_default=True, help="Give each task N times."),
    resume,
    click.option("--add-to", type=values.ID, metavar="RUN", help="Add the --to targets to this run, on its tasks."),
)


def timeout(default: int | None = DEFAULT_TIMEOUT_S) -> Decorator:
    text = "The limit for one request, or for one answer of an agent." + ("" if default else " Default: none.")
    return click.option("--timeout", type=values.SECONDS, default=default, show_default=True, help=text)


def targets(config: "Config", names: Sequence[str], model: str | None) -> "list[Target]":
    """Look up the --to targets. Refuse one whose API key is not set, before a database is made."""
    if model and not names:
        raise UsageError("--model applies to the --to targets, and there is none.")
    found = [dataclasses.replace(target, model=model or target.model) for target in config.targets_for(names)]
    for target in found:
        target.api_key()
    return found


def check_targets(resume: int | None, add_to: int | None, has_targets: bool) -> None:
    """Refuse --resume with targets, and anything else without them."""
    if resume and (add_to or has_targets):
        raise UsageError("--resume takes its targets from the run. To add one, use --add-to RUN --to TARGET.")
    if not (resume or has_targets):
        ways = "--to URL, --to NAME=URL, or --to NAME for a target in tapbench.toml"
        raise UsageError(f"say where to send it: {ways}. Repeat --to to compare.")


class Interrupted(TapbenchError):
    pass


def execute(run: "ClaimedRun", timeout: float | None, *, concurrency: int = 1, at_most: bool = False) -> list[str]:
    """Run the missing trials under a progress bar. Return the problems, for `fail_if_any` after the report."""
    from tapbench.output.progress import progress
    from tapbench.runs.runner import RunOptions

    # An agent's command runs in a session of its own, so it would outlive a run that died without cleaning up.
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a script's background job starts with it ignored
    for number in (getattr(signal, ending) for ending in ("SIGTERM", "SIGHUP") if hasattr(signal, ending)):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
    again = f"Go on with: tapbench {run.kind.name} --resume {run.id}"
    try:
        with progress(f"run {run.id}", at_most=at_most) as show:
            problems = run.execute(RunOptions(concurrency, timeout, show))
    except KeyboardInterrupt:
        raise Interrupted(f"run {run.id} was interrupted. {again}") from None
    return [f"{problem} {again}" for problem in problems]


def fail_if_any(problems: Iterable[str]) -> None:
    if text := "\n".join(problems):
        raise TapbenchError(text)
