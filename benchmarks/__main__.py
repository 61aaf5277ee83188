"""`make bench`, or `make bench ARGS="memory replay"` for some of it. Exits with 1 if an aim is missed."""

import os
import platform
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import psutil

from benchmarks import commands, known_delays, large_bodies, load, overhead, rig, sizes, transfers
from benchmarks.rig import Figure
from benchmarks.traffic import Invalid, Server
from tapbench.output.document import Table, as_text

_BENCHMARKS: dict[str, Callable[[Server], Iterator[Figure]]] = {
    "peers": overhead.against_peers,
    "sustained": load.sustained,
    "queryable": load.queryable,
    "memory": load.memory,
    "streams": load.open_streams,
    "slow-client": load.slow_client,
    "upload": large_bodies.upload,
    "growth": sizes.growth,
    "help": commands.help_text,
    "launch": commands.launch,
    "import": commands.import_check,
    "transfer": transfers.import_and_scrub,
    "replay": commands.replay,
    "profile": known_delays.profile_parts,
}
_VERDICTS = {True: "met", False: "MISSED", None: ""}


def _machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8"))
    cores = f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}"
    return f"{cores}, Python {platform.python_version()}, load {os.getloadavg()[0]:.1f} at the start"


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(_BENCHMARKS)))
def main(names: tuple[str, ...]) -> None:
    print(_machine(), end="\n\n", flush=True)
    figures: list[Figure] = []
    psutil.cpu_times_percent()
    with rig.upstream() as direct:
        for name in names or _BENCHMARKS:
            print(f"Measuring: {name}", file=sys.stderr)
            try:
                figures += _BENCHMARKS[name](direct)
            except Invalid as error:
                print(f"{name} does not count: {error}", file=sys.stderr)
                figures.append(Figure(name, "does not count", met=False))
    rows = [(figure.measure, figure.value, figure.aim, _VERDICTS[figure.met]) for figure in figures]
    print(as_text([Table(("measure", "figure", "aim", ""), rows)]))
    print(f"\nOther virtual machines took {psutil.cpu_times_percent().steal:.1f}% of the processors' time.")
    sys.exit(any(figure.met is False for figure in figures))


main()
