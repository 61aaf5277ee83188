"""How fast `import` and `export --scrub` work on generated agent traffic, and whether their memory stays flat."""

import contextlib
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import rig
from benchmarks.generate_sample import LONGEST, record, traffic
from benchmarks.rig import Figure
from benchmarks.scale import peak_mb
from benchmarks.traffic import Invalid, Server
from tapbench.store.database import opened, writing

_EXCHANGES = 1_000
_FEW = _EXCHANGES // 5
_GROWTH = 1.5
"""Memory counts as flat if five times the exchanges take at most this many times as much. SQLite's cache fills too."""


def import_and_scrub(_: Server) -> Iterator[Figure]:
    """Run each command once on all the exchanges, and once on a fifth of them. Its start counts too."""
    with rig.scratch() as folder:
        source = folder / "source.db"
        with opened(source, create=True) as db, writing(db):
            for exchange in list(traffic(0, LONGEST + _EXCHANGES))[LONGEST:]:
                record(db, *exchange)
        for form in ("jsonl", "har"):
            files = {count: folder / f"{count}.{form}" for count in (_FEW, _EXCHANGES)}
            exports = [
                _run(source, "export", "--scrub", "--format", form, "--limit", str(count), "-o", str(file))
                for count, file in files.items()
            ]
            imports = [_imported(file, count) for count, file in files.items()]
            megabytes = files[_EXCHANGES].stat().st_size / 1e6
            for name, ((_, few_mb), (seconds, all_mb)) in (("export --scrub", exports), ("import", imports)):
                rate = f"{_EXCHANGES / seconds:,.0f} exchanges/s, {megabytes / seconds:.1f} MB/s"
                yield Figure(f"{name}, {megabytes:.0f} MB of {form}", rate)
                measure = f"its peak memory, {_FEW:,} and {_EXCHANGES:,} exchanges"
                is_flat = all_mb <= few_mb * _GROWTH
                yield Figure(measure, f"{few_mb:.0f} and {all_mb:.0f} MB", f"at most {_GROWTH} times", is_flat)


def _run(database: Path, *words: str) -> tuple[float, float]:
    """Run a command, and return its seconds and its peak memory in megabytes."""
    start = time.perf_counter()
    peak = peak_mb(database, *words)
    return time.perf_counter() - start, peak


def _imported(file: Path, count: int) -> tuple[float, float]:
    database = file.with_name(f"{file.name}.db")
    cost = _run(database, "import", str(file))
    with contextlib.closing(sqlite3.connect(database)) as db:
        [(stored,)] = db.execute("select count(conversation_id) from exchanges where parse_error is null")
    if stored != count:
        raise Invalid(f"of the {count:,} exchanges in {file.name}, {stored:,} were imported whole")
    return cost
