"""Starts and weighs the processes under test. A run of tapbench counts only if it stored all that it answered."""

import asyncio
import contextlib
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import psutil

from benchmarks.traffic import Invalid, Server

TAPBENCH = str(Path(sys.executable).with_name("tapbench"))
_START_S = 120
_DRAIN_S = 120

Command: TypeAlias = Sequence[str | int | Path]


@dataclass(frozen=True, slots=True)
class Figure:
    measure: str
    value: str
    aim: str = ""
    met: bool | None = None


class Program(Server):
    """A server's process, with all its descendants."""

    def __init__(self, port: int, process: subprocess.Popen[bytes]) -> None:
        super().__init__(port)
        self.process = process

    def _family(self) -> list[psutil.Process]:
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def cpu_s(self) -> float:
        return sum(sum(member.cpu_times()[:4]) for member in self._family())

    def memory_mb(self) -> float:
        """Resident, so a page that two processes share counts twice."""
        return sum(member.memory_info().rss for member in self._family()) / 1e6


class Tapbench(Program):
    def __init__(self, program: Program, database: Path) -> None:
        super().__init__(program.port, program.process)
        self.database = database

    def count(self, sql: str) -> int:
        with contextlib.closing(sqlite3.connect(self.database, timeout=30)) as db:
            return int(db.execute(sql).fetchone()[0] or 0)

    def stored(self) -> int:
        return self.count("select max(end_order) from exchanges")

    async def caught_up(self) -> None:
        deadline = time.monotonic() + _DRAIN_S
        while self.stored() < self.answered:
            if time.monotonic() > deadline:
                raise Invalid(f"tapbench answered {self.answered:,} requests and stored {self.stored():,}")
            await asyncio.sleep(0.002)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="tapbench-bench-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextlib.contextmanager
def running(command: Command, port: int, folder: Path, variables: Mapping[str, str]) -> Iterator[Program]:
    """It gets the folder as its home, and none of the user's settings, keys or proxy variables."""
    log, environment = folder / "output.log", {"PATH": os.environ["PATH"], "HOME": str(folder), **variables}
    with log.open("wb") as output:
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, env=environment, stdout=output, stderr=output, start_new_session=True
        )
    try:
        deadline = time.monotonic() + _START_S
        while not _listens(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise Invalid(f"{command[0]} did not start: {log.read_text(encoding='utf-8')[-2000:]}")
            time.sleep(0.05)
        yield Program(port, process)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextlib.contextmanager
def upstream() -> Iterator[Server]:
    port, variables = free_port(), {"PYTHONPATH": str(Path(__file__).parents[1])}
    with (
        scratch() as folder,
        running([sys.executable, "-m", "benchmarks.upstream", port], port, folder, variables) as program,
    ):
        yield program


@contextlib.contextmanager
def tapbench(direct: Server) -> Iterator[Tapbench]:
    """`tapbench serve` on an empty database. It runs without its UI, as the peers do, and otherwise as installed."""
    with scratch() as folder:
        port, database = free_port(), folder / "bench.db"
        command: Command = [TAPBENCH, "serve", "--no-ui", "--port", port, "--upstream", direct.url, "--db", database]
        with running(command, port, folder, {}) as program:
            proxy = Tapbench(program, database)
            yield proxy
            program.process.terminate()
            program.process.wait(_DRAIN_S)
            whole = proxy.count(
                """select count(*) from exchanges where origin = 'proxy' and outcome = 'complete' and status = 200
                   and parse_error is null and content is not null and conversation_id is not null"""
            )
            if whole != proxy.answered:
                raise Invalid(f"tapbench answered {proxy.answered:,} requests and stored {whole:,} of them whole")
