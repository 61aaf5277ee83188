"""Ends another program with all that it started: an agent, or a server that tapbench runs."""

import contextlib
import os
import signal
import sys
from collections.abc import Collection

import psutil


def tree_of(root: psutil.Process) -> list[psutil.Process]:
    """List a process and its descendants, or nothing if it has ended. psutil is not misled by a reused id."""
    with contextlib.suppress(psutil.Error):
        return [root, *root.children(recursive=True)]
    return []


def ask_to_end(processes: Collection[psutil.Process], grace_s: float) -> None:
    """Send each process SIGTERM, also a stopped one, and wait this long for all to end."""
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.terminate()
            process.resume()
    psutil.wait_procs(processes, grace_s)


def kill_all(processes: Collection[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()


def kill_tree(leader_pid: int) -> None:
    """Kill the leader of a session, its descendants and its process group.

    Neither holds the other: agents start tools in new sessions, and a process whose parent has exited is no descendant.
    """
    with contextlib.suppress(psutil.Error):
        leader = psutil.Process(leader_pid)
        leader.suspend()  # so that it starts nothing more
        kill_all(tree_of(leader))
    kill_group(leader_pid)


def kill_group(leader_pid: int) -> None:
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(leader_pid, signal.SIGKILL)


def how_it_ended(status: int) -> str:
    """Word a `returncode`, to follow the program's name."""
    return f"ended with signal {-status}" if status < 0 else f"exited with status {status}"
