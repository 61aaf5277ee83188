"""`make bench-migration`: migrates a database that 0.1.0's generator made, and kills a migration in the middle.

It exits with 1 if anything is lost, or if a request waits for the migration.
"""

import contextlib
import hashlib
import os
import resource
import shutil
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import click
import httpx
import msgspec

from benchmarks import rig
from benchmarks.traffic import Invalid
from tapbench.output.document import Table, as_text
from tests.support.upstream import Upstream

_FIRST_RELEASE = "be8dc97"
_LONGEST_WAIT_S = 1
_PAUSE_S = 0.05

Rows = Iterator[tuple[str, str, bool]]
"""The measure, its figure, and whether that meets the aim."""


def _generate(folder: Path, exchanges: int) -> Path:
    """Run the generator of 0.1.0, taken from this repository's history."""
    source, archive, database = folder / "source", folder / "source.tar", folder / "generated.db"
    subprocess.run(["git", "archive", "-o", archive, _FIRST_RELEASE], cwd=Path(__file__).parents[1], check=True)
    source.mkdir()
    subprocess.run(["tar", "-xf", archive], cwd=source, check=True)
    command = [sys.executable, "-m", "benchmarks.generate", str(database), str(exchanges)]
    subprocess.run(command, cwd=source, env=os.environ | {"PYTHONPATH": str(source)}, check=True)
    return database


def _rows(database: Path, sql: str) -> list[tuple[str, ...]]:
    with contextlib.closing(sqlite3.connect(database, timeout=30)) as db:
        return db.execute(sql).fetchall()


def _hash_of_values(database: Path, like: Path) -> bytes:
    """Hash every value in the tables and columns that the database `like` has."""
    tables = """select t.name, group_concat(c.name) from sqlite_master t, pragma_table_info(t.name) c
                where t.type = 'table' and sql not like '%virtual%' and t.name not like '%sqlite%' group by 1"""
    digest = hashlib.sha256()
    with contextlib.closing(sqlite3.connect(database)) as db:
        for table, columns in _rows(like, tables):
            cursor = db.execute(f"select {columns} from {table} not indexed")
            while batch := cursor.fetchmany(1000):
                digest.update(msgspec.msgpack.encode(batch))
    return digest.digest()


def _hash_of_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _copy(old: Path, copy: Path) -> None:
    shutil.copyfile(old, copy)
    os.sync()  # or the migration's own sync would pay for the copy


def _log_bytes(database: Path) -> int:
    with contextlib.suppress(FileNotFoundError):
        return Path(f"{database}-wal").stat().st_size
    return 0


def _open_in_a_command(database: Path) -> subprocess.Popen[bytes]:
    command = [rig.TAPBENCH, "log", "--limit", "1", "--db", str(database)]
    return subprocess.Popen(command, cwd=database.parent, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)


def _measure(old: Path, copy: Path) -> Rows:
    _copy(old, copy)
    started, cpu_before, log_bytes = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), 0
    with _open_in_a_command(copy) as process:
        while process.poll() is None:
            log_bytes = max(log_bytes, _log_bytes(copy))
            time.sleep(_PAUSE_S)
        took_s, said = time.monotonic() - started, process.communicate()[1].decode()
    if process.returncode:
        raise Invalid(said)
    cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_before
    print(said, file=sys.stderr)
    yield "the first command, with its migration", f"{took_s:.1f} s (CPU {cpu_s:.1f})", True
    yield "lines of progress", str(len(said.splitlines())), "upgraded" in said
    grown = copy.stat().st_size - old.stat().st_size
    yield "growth of the file; the log at its largest", f"{grown / 1e6:.0f} MB; {log_bytes / 1e6:.0f} MB", True
    is_whole = _hash_of_values(copy, old) == _hash_of_values(old, old)
    yield "every value of 0.1.0 afterwards", "the same" if is_whole else "changed", is_whole
    _copy(old, copy)
    yield _kill(old, copy, log_bytes // 2)
    yield from _serve(copy)


def _kill(old: Path, copy: Path, at_log_bytes: int) -> tuple[str, str, bool]:
    with _open_in_a_command(copy) as process:
        while (written := _log_bytes(copy)) <= at_log_bytes and process.poll() is None:
            time.sleep(0.001)
        process.kill()
    if _rows(copy, "pragma user_version") != _rows(old, "pragma user_version"):
        raise Invalid("the migration ended before the kill. Give more exchanges.")
    is_whole = _hash_of_file(copy) == _hash_of_file(old)
    return (
        f"the file after kill -9, {written / 1e6:.0f} MB into the log",
        "the same" if is_whole else "changed",
        is_whole,
    )


def _serve(database: Path) -> Rows:
    """Send requests through `serve` for as long as it migrates the database."""
    port, version, waits = rig.free_port(), _rows(database, "pragma user_version"), []
    with Upstream() as server, httpx.Client(trust_env=False, timeout=600) as client:
        command: rig.Command = [rig.TAPBENCH, "serve", "--no-ui", "--port", port, "--upstream", server.url]
        with rig.running([*command, "--db", database], port, database.parent, {}) as program:
            while not waits or _rows(database, "pragma user_version") == version:
                request = {"messages": [{"role": "user", "content": f"Request {len(waits)}"}]}
                reply = client.post(f"http://127.0.0.1:{port}/t/meanwhile/v1/chat/completions", json=request)
                waits.append(reply.raise_for_status().elapsed.total_seconds())
                time.sleep(_PAUSE_S)
            program.process.terminate()
            program.process.wait()
    [(stored,)] = _rows(database, "select count(*) from exchanges where client = 'meanwhile' and outcome = 'complete'")
    yield (
        "requests stored, of those sent while `serve` migrated",
        f"{stored} of {len(waits)}",
        int(stored) == len(waits),
    )
    yield "the slowest of them", f"{max(waits) * 1000:.0f} ms", max(waits) <= _LONGEST_WAIT_S


@click.command(help=__doc__)
@click.argument("exchanges", type=click.IntRange(20_000), default=1_000_000)
@click.option("--from", "old", type=click.Path(exists=True, path_type=Path), help="Copy this one, and generate none.")
def main(exchanges: int, old: Path | None) -> None:
    with rig.scratch() as folder:
        old = old or _generate(folder, exchanges)
        [(count,)], load = _rows(old, "select count(*) from exchanges"), os.getloadavg()[0]
        rows = [(name, figure, "" if met else "MISSED") for name, figure, met in _measure(old, folder / "copy.db")]
        print(f"{count:,} exchanges in {old.stat().st_size / 1e9:.2f} GB; load {load:.1f} at the start")
    print(as_text([Table(("measure", "figure", ""), rows)]))
    sys.exit(any(verdict for *_, verdict in rows))


if __name__ == "__main__":
    main()
