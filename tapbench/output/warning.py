"""Warnings on standard error, from processes that a stuck terminal must not hold up."""

import contextlib
import sys
import threading

from tapbench.output.text import safe


def warn(message: str, wait_s: float = 1) -> None:
    """A paused terminal or a full pipe blocks whoever writes to it, so the caller waits only briefly."""

    def write() -> None:
        with contextlib.suppress(OSError, ValueError):
            print(f"tapbench: {safe(message)}\n", end="", file=sys.stderr, flush=True)

    writer = threading.Thread(target=write)
    writer.start()
    writer.join(wait_s)


def warn_without_waiting(message: str) -> None:
    """For the traffic's path."""
    warn(message, wait_s=0)
