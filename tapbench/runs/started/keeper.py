"""The process that runs a started server, and ends it when tapbench has ended, however that happened.

It prints one byte when it is ready, reads a `KeeperOrder` as one line of JSON, and stops the server when its standard
input closes. The server writes to this process's standard error. At the end it prints a `ServerEnding` as JSON.
"""

import contextlib
import ctypes
import json
import os
import signal
import subprocess
import sys
import threading

import msgspec
import psutil

from tapbench.files import reason
from tapbench.processes import ask_to_end, how_it_ended, kill_all, kill_group

_SAMPLE_S = 0.25
_GRACE_S = 10
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


class KeeperOrder(msgspec.Struct, frozen=True):
    arguments: list[str]
    env: dict[str, str]
    cwd: str | None


class ServerEnding(msgspec.Struct, frozen=True):
    how: str | None
    """How the server ended by itself, as in "exited with status 1". None if it was stopped."""
    peak_memory_bytes: int | None = None


def _die_with_parent() -> None:
    """Have Linux kill the server if the keeper itself is killed, as by `pkill -9 -f tapbench`."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _note_descendants(known: set[psutil.Process]) -> None:
    with contextlib.suppress(psutil.Error):
        known.update(psutil.Process().children(recursive=True))


def _resident_bytes(known: set[psutil.Process]) -> int:
    total = 0
    for process in list(known):
        try:
            total += process.memory_info().rss
        except psutil.Error:
            known.discard(process)
    return total


def _end(server: psutil.Popen, known: set[psutil.Process]) -> None:
    """Ask the server to stop, so that it frees the GPU in good order. Then kill all that is left."""
    ask_to_end([server], _GRACE_S)
    _note_descendants(known)
    kill_all(known)
    kill_group(server.pid)
    psutil.wait_procs(known, _GRACE_S)


def _keep(order: KeeperOrder) -> ServerEnding:
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    if sys.platform == "linux":  # a worker whose server has died then stays a descendant of this process
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    try:
        server = psutil.Popen(
            order.arguments,
            env=os.environ | order.env,
            cwd=order.cwd,
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            start_new_session=True,
            preexec_fn=_die_with_parent if sys.platform == "linux" else None,
        )
    except OSError as error:
        return ServerEnding(f"could not be run ({error.filename}: {reason(error)})")
    except ValueError as error:
        return ServerEnding(f"could not be run ({error})")

    def stop_when_closed() -> None:
        os.read(sys.stdin.fileno(), 1)
        stop.set()

    threading.Thread(target=stop_when_closed, daemon=True).start()
    known: set[psutil.Process] = {server}
    peak, stopping = 0, False
    while (status := server.poll()) is None and not stopping:
        stopping = stop.wait(_SAMPLE_S)
        _note_descendants(known)
        peak = max(peak, _resident_bytes(known))
    _end(server, known)
    return ServerEnding(None if status is None else how_it_ended(status), peak or None)


if __name__ == "__main__":
    os.write(sys.stdout.fileno(), b" ")  # so that the server's load time does not count this process's own start
    ending = _keep(msgspec.convert(json.loads(sys.stdin.buffer.readline() or sys.exit(1)), KeeperOrder))
    with contextlib.suppress(BrokenPipeError):  # tapbench may have been killed
        os.write(sys.stdout.fileno(), json.dumps(msgspec.to_builtins(ending)).encode())
