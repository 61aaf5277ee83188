"""Progress on standard error: a bar with the time left on a terminal, and a line now and then elsewhere."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from tapbench.output.text import duration

_LINE_EVERY_S = 10


@contextlib.contextmanager
def progress(label: str, *, at_most: bool = False) -> Iterator[Callable[[int, int], None]]:
    """Show progress, and yield a function to call with how many are finished and out of how many.

    With `at_most` the total is a limit that the work seldom reaches, so the time left is not known.
    """
    if not sys.stderr.isatty():
        yield _lines(label, at_most)
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn(label, markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(separator=" of at most " if at_most else "/"),
        bars.TimeElapsedColumn(),
        *(() if at_most else (bars.TimeRemainingColumn(), "left")),
    )
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, speed_estimate_period=3600) as bar:
        task = bar.add_task(label, total=None)

        def show(finished: int, total: int) -> None:
            if bar.tasks[0].total is None:  # what a resumed run did earlier must not count towards the speed
                bar.reset(task, completed=finished, total=total)
            bar.update(task, completed=finished, total=total)

        yield show


def _lines(label: str, at_most: bool) -> Callable[[int, int], None]:
    started = shown = time.monotonic()
    first: int | None = None

    def show(finished: int, total: int) -> None:
        nonlocal shown, first
        now = time.monotonic()
        line = f"{label}: {finished} of {'at most ' if at_most else ''}{total}"
        if first is None:
            first = finished
            print(line, file=sys.stderr, flush=True)
        elif now - shown >= _LINE_EVERY_S and finished > first:
            shown, left_ms = now, (now - started) / (finished - first) * (total - finished) * 1000
            left = "" if at_most or finished == total else f", about {duration(left_ms)} left"
            print(line + left, file=sys.stderr, flush=True)

    return show
