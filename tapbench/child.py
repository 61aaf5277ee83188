"""A helper process that is started again if it dies, and ends when its parent does, however that happens.

The parent writes the child's settings to its standard input, as a line of JSON, and later changes as further lines.
A thread does the writing, so a stuck child holds up nobody. The pipe's end is the only order to stop: the child ignores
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
from collections.abc import Iterator, Mapping
from typing import Any

from tapbench.output.warning import warn

_LONGEST_PAUSE_S = 30
_IGNORED = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


class Child:
    def __init__(self, name: str, module: str, settings: Mapping[str, Any]) -> None:
        self._name = name
        self._module = module
        self._settings = dict(settings)
        self._outbox: queue.SimpleQueue[Mapping[str, Any] | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._status = 1
        self._process = self._spawn(restarted=False)
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def tell(self, name: str, value: Any) -> None:
        """Add to the child's settings, and to those of any that replaces it. This never waits."""
        if self._settings.get(name) != value:
            self._settings[name] = value
            self._outbox.put({name: value})

    def stop(self) -> int:
        """Tell the child to finish, wait for it, and return its exit status."""
        with self._lock:
            self._stopping.set()
            self._hang_up()
        self._watcher.join()
        return self._status

    def _spawn(self, *, restarted: bool) -> subprocess.Popen[bytes]:
        # -P keeps the working folder off the import path, where a user's own replay.py would shadow ours.
        with _signals_held():
            process = subprocess.Popen([sys.executable, "-P", "-m", self._module], stdin=subprocess.PIPE)
        outbox = self._outbox = queue.SimpleQueue()  # first, so that whatever the copy below misses is in it
        first = {**self._settings, "restarted": restarted, "spawned_at": time.time()}
        threading.Thread(target=_feed, args=(process, first, outbox), daemon=True).start()
        return process

    def _hang_up(self) -> None:
        self._outbox.put(None)

    def _watch(self) -> None:
        pause, tries_at_stop = 0.1, 3
        while tries_at_stop:
            started = time.monotonic()
            self._status = self._process.wait()
            if self._stopping.is_set() and self._status >= 0:
                return
            how = f"signal {-self._status}" if self._status < 0 else f"status {self._status}"
            warn(f"the {self._name} ended with {how}. Traffic still flows; starting it again.")
            pause = 0.1 if time.monotonic() - started > _LONGEST_PAUSE_S else min(pause * 2, _LONGEST_PAUSE_S)
            self._stopping.wait(pause)
            with self._lock, contextlib.suppress(OSError):
                tries_at_stop -= self._stopping.is_set()
                self._hang_up()
                self._process = self._spawn(restarted=True)
                if self._stopping.is_set():
                    self._hang_up()
        self._status = self._process.wait()


@contextlib.contextmanager
def _signals_held() -> Iterator[None]:
    """A child inherits the mask, so a Ctrl-C cannot end it while it is still importing."""
    with contextlib.ExitStack() as stack:
        if hasattr(signal, "pthread_sigmask"):
            before = signal.pthread_sigmask(signal.SIG_BLOCK, _IGNORED)
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def _feed(
    process: subprocess.Popen[bytes], first: Mapping[str, Any], outbox: queue.SimpleQueue[Mapping[str, Any] | None]
) -> None:
    assert process.stdin
    with contextlib.suppress(OSError), process.stdin:
        for settings in itertools.chain([first], iter(outbox.get, None)):
            process.stdin.write(json.dumps(settings).encode() + b"\n")
            process.stdin.flush()


def _ignore_signals() -> None:
    for number in _IGNORED:
        signal.signal(number, signal.SIG_IGN)


def _ignore_signals_alone() -> None:
    """A program inherits an ignored signal and a blocked one, but not a handler."""
    for number in _IGNORED:
        signal.signal(number, lambda *_: None)
    atexit.register(_ignore_signals)  # Python drops its handlers before it has finished exiting
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _IGNORED)


def meet_parent(*, runs_agents: bool = False) -> tuple[dict[str, Any], threading.Event]:
    """In the child: its settings, kept up to date, and an event that is set when it should finish.

    A child yields the processor to the traffic, unless it runs agents, which would inherit that and are timed.
    """
    _ignore_signals()
    if runs_agents:
        _ignore_signals_alone()
    elif hasattr(os, "nice"):
        os.nice(10)
    pipe = os.fdopen(os.dup(0), "rb")  # not sys.stdin, whose lock would be held at interpreter exit
    settings = json.loads(pipe.readline() or sys.exit(1))
    stop = threading.Event()

    def listen() -> None:
        with contextlib.suppress(ValueError):  # a line cut short by the parent's death
            for line in pipe:
                settings.update(json.loads(line))
        stop.set()

    threading.Thread(target=listen, daemon=True).start()
    return settings, stop
