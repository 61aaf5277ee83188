"""Starts and stops the process that holds a launch's proxy, recorder and UI. `proxy_process.py` is its other side.

That process has a session of its own. Ctrl-C must not cut a reply short, and Ctrl-Z must not stop a recorder that holds
a lock for which another tapbench waits. What it prints goes to a file, and is shown after the agent has ended.

The two speak in lines of JSON: `ProxyOrder` goes there, `Listening` or `Refusal` comes back, and then the agent's
process id goes there. It stops when the pipe closes, however this process ended.
"""

import contextlib
import json
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import msgspec

from tapbench.child import start_detached, write_line
from tapbench.errors import TapbenchError, UsageError
from tapbench.output import commands

_MOST_LINES = 20


class ProxyOptions(msgspec.Struct, frozen=True):
    """The options that `launch` shares with `serve`."""

    host: str
    port: int
    ui: tuple[str, int] | None
    max_body: int | None
    record_all: bool
    probe: bool
    ignore: tuple[str, ...] = ()


class ProxyOrder(msgspec.Struct, frozen=True):
    database: Path
    config: Path | None
    options: ProxyOptions
    upstreams: dict[str, str]
    """Each one's URL, by its name. With none, the recording is played back."""
    folder: Path
    """The agent's temporary files, to be removed at the end."""
    file_options: dict[str, str] = msgspec.field(default_factory=commands.file_options.copy)


class Listening(msgspec.Struct, frozen=True, tag=True):
    url: str
    exposed: bool
    browse: str | None
    writer: str | None
    """The name under which its exchanges are recorded."""


class Refusal(msgspec.Struct, frozen=True, tag=True):
    message: str
    is_usage: bool


class BackgroundProxy:
    def __init__(self, log: IO[bytes]) -> None:
        self.was_hurried = False
        self._log = log
        self._process = start_detached("tapbench.launch.proxy_process", log)

    def listen(self, order: ProxyOrder) -> Listening:
        """Have the proxy listen, or raise the reason why it cannot."""
        assert self._process.stdout
        self._send(order)
        if not (line := self._process.stdout.readline()):
            self.stop()
            raise TapbenchError("\n".join(("the proxy could not be started.", *self.printed())))
        answer = msgspec.convert(json.loads(line), Listening | Refusal)
        if isinstance(answer, Refusal):
            raise (UsageError if answer.is_usage else TapbenchError)(answer.message)
        assert isinstance(answer, Listening)
        return answer

    def watch_agent(self, pid: int) -> None:
        """Have the agent ended if this process is killed, since its proxy then ends too."""
        self._send(pid)

    def stop_and_explain(self, database: Path, say: Callable[[str], None]) -> bool:
        """Stop, and say what holds that up. Only from then on does Ctrl-C cut it short, as it may be for the agent."""
        from tapbench.record.leaving import wait_until_stored  # slow to import

        explained = False

        def explain(line: str) -> None:
            nonlocal explained
            explained = True
            say(line)

        assert self._process.stdin
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        while self._process.poll() is None:
            try:
                wait_until_stored(database, self._ended_within, explain)
            except KeyboardInterrupt:
                if explained:
                    self.was_hurried = True
                    self._process.send_signal(getattr(signal, "CTRL_BREAK_EVENT", signal.SIGINT))
                    break
        return self.stop()

    def stop(self) -> bool:
        """Wait until the proxy, the recorder and the UI have ended. Say whether all went well."""
        assert self._process.stdin and self._process.stdout
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        with contextlib.suppress(KeyboardInterrupt):  # agents quit on a second Ctrl-C, and people press a third
            self._process.wait()
        self._process.stdout.close()
        return self._process.wait() == 0

    def printed(self) -> list[str]:
        """Return the last of its warnings."""
        self._log.seek(0)
        return self._log.read().decode(errors="replace").splitlines()[-_MOST_LINES:]

    def _ended_within(self, seconds: float) -> bool:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return self._process.returncode is not None

    def _send(self, message: object) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError):  # its death shows in `stop`
            write_line(self._process.stdin, message)


@contextlib.contextmanager
def background_proxy() -> Iterator[BackgroundProxy]:
    """Start the process. It loads its modules while the caller looks for the server."""
    with tempfile.TemporaryFile() as log:
        proxy = BackgroundProxy(log)
        try:
            yield proxy
        finally:
            proxy.stop()
