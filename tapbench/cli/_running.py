"""What the commands that start a run share: their options, the progress bar, and how an early end is told."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapbench.cli import _values as values
from tapbench.cli._options import Decorator, stacked
from tapbench.errors import TapbenchError, UsageError

if TYPE_CHECKING:
    from tapbench.config import Config, Target
    from tapbench.store.database import Db
    from tapbench.store.runs import Contender

NO_TARGET = (
    "say where to send it: --to URL, --to NAME=URL, or --to NAME for a target in tapbench.toml. Repeat --to to compare."
)
_TO = "A target's name in tapbench.toml, a URL, or NAME=URL."
to = click.option("--to", multiple=True, type=values.TARGET, help=f"{_TO} Can be repeated.")
# click keeps the last of a repeated option in silence, so the command counts them.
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


def timeout(default: int | None) -> Decorator:
    text = "The limit for one request, or for one answer of an agent." + ("" if default else " Default: none.")
    return click.option("--timeout", type=values.SECONDS, default=default, show_default=True, help=text)


def targets(config: "Config", names: Sequence[str], model: str | None) -> "list[Target]":
    """The --to targets. A missing key is found here, before a run is stored."""
    import dataclasses

    if model and not names:
        raise UsageError("--model applies to the --to targets, and there is none.")
    found = [dataclasses.replace(target, model=model or target.model) for target in config.targets_for(names)]
    for target in found:
        target.api_key()
    return found


@dataclass(frozen=True, slots=True)
class Which:
    """--resume, --add-to and the contenders. Wrong usage is found here, before a database is made."""

    resume: int | None
    add_to: int | None
    contenders: "Sequence[Contender]"

    def __post_init__(self) -> None:
        if self.resume and (self.add_to or self.contenders):
            raise UsageError("--resume takes its targets from the run. To add one, use --add-to RUN --to TARGET.")
        if not (self.resume or self.contenders):
            raise UsageError(NO_TARGET)

    def run(self, db: "Db", kind: str, create: Callable[[], int]) -> int:
        """The id of the run to work on: an earlier one, or the one that `create` stores."""
        from tapbench.store import runs

        if not (earlier := self.resume or self.add_to):
            return create()
        runs.refuse_imported(db, earlier)
        run_id = runs.get(db, earlier, kind).id
        if self.add_to:
            runs.add_contenders(db, run_id, self.contenders)
        return run_id


class Interrupted(TapbenchError):
    pass


def complete(
    database: Path, run_id: int, name: str, *, concurrency: int = 1, timeout: float | None = None, at_most: bool = False
) -> list[str]:
    """Run what is missing, under a progress bar. Returns why the run ended early, for `end` once it is reported."""
    import signal

    from tapbench import kinds
    from tapbench.output.progress import progress
    from tapbench.runs.runner import Options

    # An agent's command runs in a session of its own, so it would outlive a run that died without cleaning up.
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a script's background job starts with it ignored
    for number in (getattr(signal, ending) for ending in ("SIGTERM", "SIGHUP") if hasattr(signal, ending)):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
    again = f"Go on with: tapbench {name} --resume {run_id}"
    try:
        with progress(f"run {run_id}", at_most=at_most) as show:
            problems = kinds.complete(database, run_id, Options(concurrency, timeout, show))
    except KeyboardInterrupt:
        raise Interrupted(f"run {run_id} was interrupted. {again}") from None
    return [f"{problem} {again}" for problem in problems]


def end(problems: Iterable[str]) -> None:
    if text := "\n".join(problems):
        raise TapbenchError(text)
