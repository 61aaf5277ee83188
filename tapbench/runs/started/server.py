"""Starts a target's server on a free loopback port, waits until it answers, and stops it."""

import asyncio
import contextlib
import os
import shlex
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from tapbench.child import start_detached, write_line
from tapbench.config import Target
from tapbench.errors import TapbenchError
from tapbench.record import locks
from tapbench.record.key_echoes import masked_text
from tapbench.runs.health import is_up
from tapbench.runs.started.keeper import KeeperOrder, ServerEnding
from tapbench.runs.started.variants import with_port
from tapbench.transport import Transport

LOAD_LIMIT_S = 900
_POLL_S = 0.05
_REMIND_EVERY_S = 30
_TAIL_BYTES = 4000
_TAIL_LINES = 15


class ServerFailed(TapbenchError):
    """A started server did not come up, or died. The first line says which, and the rest is the end of its output."""


class StartedServer:
    """Use it in a `with` block, which stops the server. `say` gets each line that the user should see meanwhile."""

    def __init__(self, target: Target, database: Path, say: Callable[[str], None]) -> None:
        self.target = target
        """Once the server answers, this has its URL."""
        self.load_ms: float | None = None
        self.peak_memory_bytes: int | None = None
        """Known once the server has stopped."""
        self._database = database
        self._say = say
        self._held = contextlib.ExitStack()
        self._output = self._held.enter_context(tempfile.TemporaryFile("a+b"))  # noqa: SIM115
        self._keeper: subprocess.Popen[bytes] | None = None
        self._ending: ServerEnding | None = None

    def __enter__(self) -> "StartedServer":
        return self

    def __exit__(self, *_: object) -> None:
        with self._held:
            self._stop()

    async def start(self) -> Target:
        """Run the command, and return the target with its URL once the server answers. Raise ServerFailed."""
        await self._wait_for_turn()
        target = with_port(self.target, _free_port())
        # There is no shell, but people write ~ all the same.
        arguments = [os.path.expanduser(word) for word in target.start or ()]  # noqa: PTH111
        self._say(f"Starting {target.name}: {shlex.join(arguments)}")
        self._keeper = start_detached("tapbench.runs.started.keeper", self._output)
        assert self._keeper.stdin and self._keeper.stdout
        order = KeeperOrder(arguments, dict(target.env or {}), target.cwd)
        with contextlib.suppress(OSError):  # its death shows below
            await asyncio.to_thread(self._keeper.stdout.read, 1)
            write_line(self._keeper.stdin, order)
        await self._wait_until_it_answers(target)
        self.target = target
        return target

    async def raise_if_ended(self, within_s: float = 0) -> None:
        """Raise ServerFailed if the server has died. Its death may show on the connection a moment sooner than here."""
        assert self._keeper
        deadline = time.monotonic() + within_s
        while self._keeper.poll() is None:
            if time.monotonic() >= deadline:
                return
            await asyncio.sleep(_POLL_S)
        how = self._stop().how or "was stopped"
        raise self._failure(how if self.load_ms is None else f"{how} while it was in use")

    async def _wait_for_turn(self) -> None:
        """Take the lock that keeps this database's started servers from sharing the GPU."""
        self._database.parent.mkdir(parents=True, exist_ok=True)
        said = False
        while True:
            with contextlib.ExitStack() as attempt:
                if attempt.enter_context(locks.holding(self._database, "started-server")):
                    self._held.push(attempt.pop_all())
                    return
            if not said:
                self._say(f"{self.target.name} waits until another tapbench has stopped the server that it started.")
            said = True
            await asyncio.sleep(_POLL_S * 10)

    async def _wait_until_it_answers(self, target: Target) -> None:
        began, reminded_s = time.monotonic(), 0
        async with Transport() as transport:
            while not await is_up(transport, target):
                await self.raise_if_ended(_POLL_S)
                if (waited_s := time.monotonic() - began) > LOAD_LIMIT_S:
                    raise self._failure(f"did not answer at {target.url} within {LOAD_LIMIT_S} s")
                if waited_s > reminded_s + _REMIND_EVERY_S:
                    reminded_s += _REMIND_EVERY_S
                    self._say(f"Waiting for {target.name} to answer at {target.url}: {reminded_s} s so far.")
        self.load_ms = round((time.monotonic() - began) * 1000, 2)

    def _stop(self) -> ServerEnding:
        if self._keeper and self._ending is None:
            printed, _ = self._keeper.communicate()  # this closes its standard input
            self._ending = (
                msgspec.json.decode(printed, type=ServerEnding) if printed.strip() else ServerEnding("was killed")
            )
            self.peak_memory_bytes = self._ending.peak_memory_bytes
        return self._ending or ServerEnding(None)

    def _failure(self, how: str) -> ServerFailed:
        self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - _TAIL_BYTES))
        lines = [line for line in self._output.read().decode(errors="replace").splitlines() if line.strip()]
        tail = masked_text("".join(f"\n    {line}" for line in lines[-_TAIL_LINES:]), self.target.key_if_set())
        return ServerFailed(f"its server {how}." + (f"\n  The end of its output:{tail}" if tail else ""))


@contextlib.contextmanager
def serving(target: Target, database: Path, say: Callable[[str], None]) -> Iterator[Target]:
    """Yield the target with a URL, and start its server for the block if it has a `start`. This is not for a run."""
    if not target.start:
        yield target
        return
    with StartedServer(target, database, say) as server:
        try:
            running = asyncio.run(server.start())
        except ServerFailed as failure:
            raise ServerFailed(f"cannot start {target.name}: {failure}") from None
        yield running
        try:
            asyncio.run(server.raise_if_ended())
        except ServerFailed as failure:
            say(f"{target.name}: {failure}")


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
