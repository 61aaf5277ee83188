"""Clears up after an agent, also if tapbench is killed while the agent runs.

The agent's own tools are not confined, so it must not go on unwatched. A shell waits on a pipe from tapbench, and runs
this module only if the pipe closes without a word. Python would take CPU from the agent, which is being timed.
"""

import contextlib
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from tapbench.processes import kill_all, kill_tree

HOME = "home"
"""The agent's home, within its scratch folder."""

_DEATH_WAIT_S = 2


@contextlib.contextmanager
def swept_if_killed(what: int | Path) -> Iterator[None]:
    """Have an agent's process tree, or its scratch folder, removed if tapbench dies in the block. Not on Windows."""
    if sys.platform == "win32":
        yield
        return
    sweep = [sys.executable, "-P", "-m", __name__, "pid" if isinstance(what, int) else "folder", str(what)]
    shell = subprocess.Popen(
        ["/bin/sh", "-c", 'read -r _ || exec "$@"', "sh", *sweep],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield
    finally:
        shell.communicate(b"\n")


def kill_processes_at_home(home: Path) -> None:
    """Kill what the agent left running. A daemon leaves the process tree, but keeps the home that it was given."""
    for _ in range(3):  # one may start another just before it dies
        left = [each for each in psutil.process_iter() if _home_of(each) == str(home)]
        if not left:
            return
        kill_all(left)
        psutil.wait_procs(left, _DEATH_WAIT_S)


def _home_of(process: psutil.Process) -> str | None:
    with contextlib.suppress(psutil.Error, OSError):
        return process.environ().get("HOME")
    return None


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["pid", pid]:
            kill_tree(int(pid))
        case ["folder", folder]:
            kill_processes_at_home(Path(folder, HOME))
            shutil.rmtree(folder, ignore_errors=True)
