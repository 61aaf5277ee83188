"""A helper process that is started again if it dies, and ends when its parent does, however that happens.

The parent writes the child's settings to its standard input, as a line of JSON, and later API keys as further lines.
A thread does the writing, so a stuck child blocks nothing. The child stops only when the pipe closes: it ignores
Ctrl-C and SIGTERM, which reach a whole process group, so that it can finish its work after the parent has finished.
"""

import atexit
import contextlib
import itertools
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Generic, TypeAlias, TypeVar

import msgspec

from tapbench import descriptors
from tapbench.output import commands
from tapbench.output.warning import warn

_LONGEST_PAUSE_S = 30
_IGNORED = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]
_Settings = TypeVar("_Settings")
KeysByUrl: TypeAlias = dict[str, list[tuple[str, str]]]
"""For each upstream's URL, the headers that carry its API key."""


@dataclass(frozen=True)
class FromParent(Generic[_Settings]):
    settings: _Settings
    keys: KeysByUrl
    """Grows while the child runs."""
    restarted: bool
    spawned_at: float
    file_options: dict[str, str]


class Child:
    """Runs `python -m module`, which reads `settings`, a dataclass, with `connect_to_parent`."""

    def __init__(self, name: str, module: str, settings: object) -> None:
        self._name = name
        self._module = module
        self._settings = settings
        self._keys: KeysByUrl = {}
        self._outbox: queue.SimpleQueue[KeysByUrl | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._killed = False
        self._status = 1
        self._process = self._spawn(restarted=False)
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def send_key(self, upstream_url: str, headers: list[tuple[str, str]]) -> None:
        """Give an upstream's key to the child, and to any child that replaces it. This never waits."""
        if self._keys.get(upstream_url) != headers:
            self._keys[upstream_url] = headers
            self._outbox.put({upstream_url: headers})

    def stop(self, timeout_s: float | None = None) -> int | None:
        """Close the pipe so that the child finishes, and return its exit status, or None if it is still running."""
        with self._lock:
            self._stopping.set()
            self._outbox.put(None)
        self._watcher.join(timeout_s)
        return None if self._watcher.is_alive() else self._status

    def kill(self) -> None:
        """End the child at once, if it is still running, and do not start it again."""
        with self._lock:
            self._killed = True
            self._process.kill()
        self.stop()

    def _spawn(self, *, restarted: bool) -> subprocess.Popen[bytes]:
        with _signals_blocked():
            process = subprocess.Popen(
                _command_for(self._module), stdin=subprocess.PIPE, preexec_fn=descriptors.restorer()
            )
        outbox = self._outbox = queue.SimpleQueue()  # first, so that whatever the copy below misses is in it
        first = FromParent(self._settings, dict(self._keys), restarted, time.time(), commands.file_options)
        threading.Thread(target=_write_lines, args=(process, first, outbox), daemon=True).start()
        return process

    def _watch(self) -> None:
        pause, tries_at_stop = 0.1, 3
        while tries_at_stop:
            started = time.monotonic()
            self._status = self._process.wait()
            if self._killed or (self._stopping.is_set() and self._status >= 0):
                return
            how = f"signal {-self._status}" if self._status < 0 else f"status {self._status}"
            warn(f"the {self._name} ended with {how}. Traffic still flows; starting it again.")
            pause = 0.1 if time.monotonic() - started > _LONGEST_PAUSE_S else min(pause * 2, _LONGEST_PAUSE_S)
            self._stopping.wait(pause)
            with self._lock, contextlib.suppress(OSError):
                if self._killed:
                    return
                tries_at_stop -= self._stopping.is_set()
                self._outbox.put(None)
                self._process = self._spawn(restarted=True)
                if self._stopping.is_set():
                    self._outbox.put(None)
        self._status = self._process.wait()


@contextlib.contextmanager
def _signals_blocked() -> Iterator[None]:
    """Block the signals. A child inherits the mask, so Ctrl-C cannot end it while it is still importing."""
    with contextlib.ExitStack() as stack:
        if hasattr(signal, "pthread_sigmask"):
            before = signal.pthread_sigmask(signal.SIG_BLOCK, _IGNORED)
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def start_detached(module: str, stderr: IO[bytes]) -> subprocess.Popen[bytes]:
    """Run `python -m module` once, on two pipes, and in a session of its own that the terminal's keys do not reach."""
    return subprocess.Popen(
        _command_for(module),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        bufsize=0,
        start_new_session=True,
        preexec_fn=descriptors.restorer(),
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # Windows' way to keep Ctrl-C away
    )


def _command_for(module: str) -> list[str]:
    # -P keeps the working folder off the import path, where a user's own replay.py would shadow ours.
    return [sys.executable, "-P", "-m", module]


def write_line(pipe: IO[bytes], message: object) -> None:
    """Send a message to another process, as one line of JSON."""
    # msgspec's own JSON encoder refuses a path that is not UTF-8.
    pipe.write(json.dumps(msgspec.to_builtins(message, enc_hook=os.fspath)).encode() + b"\n")
    pipe.flush()


def _write_lines(process: subprocess.Popen[bytes], first: object, outbox: queue.SimpleQueue[KeysByUrl | None]) -> None:
    assert process.stdin
    with contextlib.suppress(OSError), process.stdin:
        for message in itertools.chain([first], iter(outbox.get, None)):
            write_line(process.stdin, message)


def _ignore_signals() -> None:
    for number in _IGNORED:
        signal.signal(number, signal.SIG_IGN)


def _ignore_signals_in_this_process_only() -> None:
    """Ignore the signals with a handler, since a subprocess would inherit an ignored or a blocked signal."""
    for number in _IGNORED:
        signal.signal(number, lambda *_: None)
    atexit.register(_ignore_signals)  # Python drops its handlers before it has finished exiting
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _IGNORED)


def connect_to_parent(
    message_type: type[FromParent[_Settings]], *, runs_agents: bool = False
) -> tuple[FromParent[_Settings], threading.Event]:
    """Return, in the child, what its parent sent and an event that is set when the child should finish.

    The child's priority is lowered, unless it runs agents, which would inherit that and are timed.
    """
    _ignore_signals()
    if runs_agents:
        _ignore_signals_in_this_process_only()
    elif hasattr(os, "nice"):
        os.nice(10)
    pipe = os.fdopen(os.dup(0), "rb")  # not sys.stdin, whose lock would be held at interpreter exit
    first = json.loads(pipe.readline() or sys.exit(1))
    parent = msgspec.convert(first, message_type, dec_hook=lambda _, text: Path(text))
    commands.file_options.update(parent.file_options)
    stop = threading.Event()

    def read_keys() -> None:
        with contextlib.suppress(ValueError):  # a line cut short by the parent's death
            for line in pipe:
                parent.keys.update(msgspec.json.decode(line, type=KeysByUrl))
        stop.set()

    threading.Thread(target=read_keys, daemon=True).start()
    return parent, stop
