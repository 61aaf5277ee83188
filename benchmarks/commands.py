"""How long commands take, from the start of their process to its end."""

import asyncio
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import rig
from benchmarks.rig import TAPBENCH, Command, Figure
from benchmarks.traffic import Invalid, Server

_REPLAYED = 2000
_LAUNCHES = 9
_FIRST_CHECK = """
from time import perf_counter
start = perf_counter()
from tapbench import check
imported = perf_counter()
check({"messages": [{"role": "user", "content": "Hi"}]}, {"choices": [{"message": {"content": "Hello"}}]})
print(imported - start, perf_counter() - imported)
"""


def _seconds(arguments: Command) -> float:
    start = time.perf_counter()
    with rig.scratch() as home:
        command = [TAPBENCH, *map(str, arguments)]
        done = subprocess.run(command, cwd=home, env={"HOME": str(home)}, capture_output=True, text=True, timeout=120)
    if done.returncode:
        raise Invalid(f"tapbench {arguments[0]} failed: {done.stderr[-2000:]}")
    return time.perf_counter() - start


def help_text(_: Server) -> Iterator[Figure]:
    seconds = statistics.median(_seconds(["--help"]) for _ in range(15))
    yield Figure("tapbench --help, median", f"{seconds:.3f} s", "at most 0.2 s", seconds <= 0.2)


def launch(direct: Server) -> Iterator[Figure]:
    """Time how much later than without tapbench an agent's first line runs. The proxy, recorder and UI all start."""
    with rig.scratch() as home:
        agent = home / "claude"
        agent.write_text("#!/bin/sh\ndate +%s.%N\n", encoding="utf-8")
        agent.chmod(0o755)

        def until_started(*command: str | Path) -> float:
            start, environment = time.time(), {"HOME": str(home), "PATH": os.environ["PATH"]}
            done = subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True, timeout=120)
            if done.returncode:
                raise Invalid(f"{command[0]} failed: {done.stderr[-2000:]}")
            return float(done.stdout) - start

        launched = (TAPBENCH, "launch", "--upstream", direct.url, "--", agent)
        added = statistics.median(until_started(*launched) - until_started(agent) for _ in range(_LAUNCHES))
    yield Figure("added by launch to an agent's start, median", f"{added:.2f} s", "under 1 s", added < 1)


def import_check(_: Server) -> Iterator[Figure]:
    """Time the import, and then the first call, which loads the rules."""
    runs = [subprocess.check_output([sys.executable, "-c", _FIRST_CHECK]).split() for _ in range(15)]
    imported, called = (statistics.median(map(float, each)) for each in zip(*runs, strict=True))
    yield Figure("from tapbench import check, median", f"{imported:.3f} s", "under 0.3 s", imported < 0.3)
    yield Figure("its first call, which loads the rules, median", f"{called:.3f} s")


def replay(direct: Server) -> Iterator[Figure]:
    """All that the command does counts: starting, loading, sending, recording, comparing and reporting."""

    async def record() -> None:
        await proxy.waits_ms("turn", _REPLAYED)
        await proxy.caught_up()

    with rig.tapbench(direct) as proxy:
        asyncio.run(record())
        replayed_ms = _seconds(["replay", "--to", direct.url, "--db", proxy.database]) * 1000 / _REPLAYED
        stored = proxy.count("select count(*) from exchanges where origin = 'replay' and outcome = 'complete'")
    if stored != _REPLAYED:
        raise Invalid(f"of {_REPLAYED:,} replayed requests, {stored:,} were stored")
    added = replayed_ms - statistics.mean(asyncio.run(direct.waits_ms("turn", _REPLAYED)))
    yield Figure(f"added by replay to each of {_REPLAYED:,} turns", f"{added:.1f} ms", "at most 5 ms", added <= 5)
