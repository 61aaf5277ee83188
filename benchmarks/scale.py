"""`make bench-scale`: tapbench on databases of 100,000 and 1,000,000 exchanges. Exits with 1 if an aim is missed."""

import contextlib
import itertools
import os
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import click

from benchmarks import rig, scale_reads
from benchmarks.generate import multiply
from benchmarks.generate_sample import LONGEST, make_sample, record, scripted_model, traffic
from benchmarks.traffic import Invalid
from tapbench.output.document import Table, as_text
from tapbench.store.database import ReopeningConnection, writing
from tests.support.upstream import Scripted, Seen, Upstream

_ANSWER_S = 1
_SLOWDOWN = 1.5
_GROWTH = 1.25
"""Memory counts as flat if ten times the selection takes at most this many times as much."""
_RECORDED = 500
_STREAMED = (("export", 2_000), ("replay", 200))

Rows = Iterator[tuple[str, str, bool]]
"""The measure, its figure, and whether that meets the aim."""


def reads(database: Path, url: str, repeats: int) -> Rows:
    for name, took in itertools.chain(
        scale_reads.pages(database, repeats),
        scale_reads.commands(database, url, repeats),
        scale_reads.long_profile(database, repeats),  # last, since it adds its session to the database
    ):
        yield name, f"{took.wall_s:.2f} s (CPU {took.cpu_s:.2f})", took.wall_s <= _ANSWER_S


def recording(database: Path) -> Rows:
    """The same new traffic goes into both databases by turns, so that whatever else the machine does slows both."""
    for batch in (1, 50):
        exchanges = list(traffic(time.time_ns(), LONGEST + _RECORDED))[LONGEST:]
        with rig.scratch() as folder, contextlib.ExitStack() as stack:
            paths = (folder / "empty.db", database)
            empty, full = (stack.enter_context(contextlib.closing(ReopeningConnection(path))).db for path in paths)
            wall, cpu = {empty: 0.0, full: 0.0}, {empty: 0.0, full: 0.0}
            for start, db in itertools.product(range(0, _RECORDED, batch), (empty, full)):
                wall[db] -= time.perf_counter()
                cpu[db] -= time.process_time()
                with writing(db):
                    for exchange in exchanges[start : start + batch]:
                        record(db, *exchange)
                wall[db] += time.perf_counter()
                cpu[db] += time.process_time()
        ratio, each_ms = wall[full] / wall[empty], wall[full] * 1000 / _RECORDED
        figure = f"{ratio:.2f} times (CPU {cpu[full] / cpu[empty]:.2f}), {each_ms:.1f} ms each"
        yield f"recording against an empty database, {batch} a commit", figure, ratio <= _SLOWDOWN


def peak_mb(database: Path, *words: str) -> float:
    """Run a command, and return its peak memory. `getrusage` would count this process, from before the exec."""
    peak_kb = 0
    with scale_reads.started(database, *words) as process:
        os.set_blocking(process.stdout.fileno(), False)  # type: ignore[union-attr]
        while process.poll() is None:
            with contextlib.suppress(BlockingIOError):
                os.read(process.stdout.fileno(), 2**16)  # type: ignore[union-attr]
            if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text(encoding="utf-8")):
                peak_kb = int(found[1])
            time.sleep(0.01)
    if process.returncode:
        raise Invalid(f"tapbench {' '.join(words)} failed")
    return peak_kb / 1000


def memory(database: Path, url: str) -> Rows:
    for command, count in _STREAMED:
        flags = ("-o", os.devnull) if command == "export" else ("--to", url)
        few, many = (peak_mb(database, command, *flags, "--limit", str(n)) for n in (count, count * 10))
        name = f"peak memory of {command}, {count:,} and {count * 10:,} exchanges"
        yield name, f"{few:.0f} and {many:.0f} MB", many <= few * _GROWTH


def _measure(database: Path, repeats: int) -> Rows:
    def answer(seen: Seen) -> Scripted:
        server.seen.clear()
        return scripted_model(seen)

    yield "size", f"{database.stat().st_size / 1e9:.2f} GB", True
    with Upstream(answer) as server:
        yield from reads(database, server.url, repeats)
        yield from recording(database)
        yield from memory(database, server.url)


@click.command(help=__doc__)
@click.argument("sizes", nargs=-1, type=click.IntRange(20_000))
@click.option("--keep", type=click.Path(path_type=Path), help="Keep the databases in this folder, and use them again.")
@click.option("--repeats", type=click.IntRange(1), default=3, help="Each time is the median of so many.")
def main(sizes: tuple[int, ...], keep: Path | None, repeats: int) -> None:
    missed = False
    with rig.scratch() as scratch:
        folder = (keep or scratch).absolute()
        for size in sizes or (100_000, 1_000_000):
            database, sample = folder / str(size) / "tapbench.db", scratch / "sample.db"
            if not database.exists():
                print(f"Generating {size:,} exchanges", file=sys.stderr)
                if not sample.exists():
                    make_sample(sample, seed=0)
                multiply(sample, database, size)
            load = os.getloadavg()[0]
            rows = [(name, figure, "" if met else "MISSED") for name, figure, met in _measure(database, repeats)]
            print(f"{size:,} exchanges; load {load:.1f} at the start and {os.getloadavg()[0]:.1f} at the end")
            print(as_text([Table(("measure", "figure", ""), rows)]), end="\n\n", flush=True)
            missed |= any(verdict for *_, verdict in rows)
    sys.exit(missed)


if __name__ == "__main__":
    main()
