"""Progress on standard error: a bar with the time left on a terminal, and a line now and then elsewhere."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Protocol

from tapbench.output.text import duration, safe

if TYPE_CHECKING:
    import rich.progress

_LINE_EVERY_S = 10
_LONG_WAIT_S = 5
_WAITING_LINE_EVERY_S = 30


class ShowProgress(Protocol):
    def __call__(self, finished: int, total: int) -> None: ...

    def waiting_for(self, name: str, seconds: float) -> None:
        """Say whom the work is waiting for, if it has waited long."""


def say(line: str) -> None:
    """Print a line about the work on standard error, above the bar if there is one."""
    print(safe(line), file=sys.stderr, flush=True)


@contextlib.contextmanager
def progress(label: str, *, at_most: bool = False) -> Iterator[ShowProgress]:
    """Show progress, and yield a function to call with how many are finished and out of how many.

    With `at_most` the total is a limit that the work seldom reaches, so the time left is not known.
    """
    if not sys.stderr.isatty():
        yield _ProgressLines(label, at_most)
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn(label, markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(separator=" of at most " if at_most else "/"),
        bars.TimeElapsedColumn(),
        *(() if at_most else (bars.TimeRemainingColumn(), "left")),
        bars.TextColumn("{task.description}", markup=False),
    )
    console = Console(stderr=True, soft_wrap=True)  # so that a command printed above the bar can be pasted
    with bars.Progress(*columns, console=console, transient=True, speed_estimate_period=3600) as bar:
        yield _ProgressBar(bar)


class _ProgressBar:
    def __init__(self, bar: "rich.progress.Progress") -> None:
        self._bar = bar
        self._task = bar.add_task("", total=None)

    def __call__(self, finished: int, total: int) -> None:
        if self._bar.tasks[0].total is None:  # what a resumed run did earlier must not count towards the speed
            self._bar.reset(self._task, completed=finished, total=total)
        self._bar.update(self._task, completed=finished, total=total, description="")

    def waiting_for(self, name: str, seconds: float) -> None:
        text = f"waiting for {safe(name)}, {seconds:.0f} s" if seconds >= _LONG_WAIT_S else ""
        self._bar.update(self._task, description=text)


class _ProgressLines:
    def __init__(self, label: str, at_most: bool) -> None:
        self._label, self._at_most = label, at_most
        self._started = self._shown = time.monotonic()
        self._first: int | None = None
        self._count = label
        self._waiting_shown = -float("inf")

    def __call__(self, finished: int, total: int) -> None:
        now = time.monotonic()
        self._count = f"{self._label}: {finished} of {'at most ' if self._at_most else ''}{total}"
        if self._first is None:
            self._first = finished
            say(self._count)
        elif now - self._shown >= _LINE_EVERY_S and finished > self._first:
            self._shown, left_ms = now, (now - self._started) / (finished - self._first) * (total - finished) * 1000
            say(self._count + ("" if self._at_most or finished == total else f", about {duration(left_ms)} left"))

    def waiting_for(self, name: str, seconds: float) -> None:
        now = time.monotonic()
        if seconds >= _LONG_WAIT_S and now - self._waiting_shown >= _WAITING_LINE_EVERY_S:
            self._waiting_shown = now
            say(f"{self._count}, waiting for {name}, {seconds:.0f} s so far")
