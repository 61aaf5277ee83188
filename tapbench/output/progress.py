"""Progress on standard error: a bar with the time left on a terminal, and a line now and then elsewhere."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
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
def working(doing: str | None = None) -> Iterator[Callable[[str | None], None]]:
    """Say what is being done for as long as it takes, for work that has no total. Quick work prints nothing.

    Yield a function to call with what is being done now, or with None for silence, as while the user is asked.
    """
    since, ended = time.monotonic(), threading.Event()

    def now_doing(text: str | None) -> None:
        nonlocal doing, since
        if doing is None:
            since = time.monotonic()
        doing = text

    def report() -> None:
        pause_s = _LONG_WAIT_S
        while not ended.wait(pause_s):
            if (text := doing) and (spent_s := time.monotonic() - since) >= _LONG_WAIT_S:
                pause_s = _LINE_EVERY_S
                with contextlib.suppress(OSError):
                    say(f"{text} ({duration(spent_s * 1000)} so far)")

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield now_doing
    finally:
        ended.set()
        reporter.join()


@contextlib.contextmanager
def progress(label: str, things: str, *, at_most: bool = False) -> Iterator[ShowProgress]:
    """Show progress, and yield a function to call with how many are finished and out of how many.

    `things` names what is counted, in the plural. With `at_most` the total is a limit that the work seldom
    reaches, so the time left is not known.
    """
    if not sys.stderr.isatty():
        yield _ProgressLines(label, things, at_most)
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn(label, markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(separator=" of at most " if at_most else " of "),
        bars.TextColumn(things, markup=False),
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
    def __init__(self, label: str, things: str, at_most: bool) -> None:
        self._label, self._things, self._at_most = label, things, at_most
        self._started = self._shown = time.monotonic()
        self._first: int | None = None
        self._count = label
        self._waiting_shown = -float("inf")

    def __call__(self, finished: int, total: int) -> None:
        now = time.monotonic()
        self._count = f"{self._label}: {finished:,} of {'at most ' if self._at_most else ''}{total:,} {self._things}"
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
