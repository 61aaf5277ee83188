"""Warnings on standard error, from processes that a stuck terminal must not hold up."""

import contextlib
import sys
import threading

from tapbench.output.text import safe


def warn(message: str, wait_s: float = 1) -> None:
    """Print a warning, and wait at most `wait_s` for it: a paused terminal or a full pipe blocks its writer."""

    def write() -> None:
        with contextlib.suppress(OSError, ValueError):
            print(f"tapbench: {safe(message)}\n", end="", file=sys.stderr, flush=True)

    writer = threading.Thread(target=write)
    writer.start()
    writer.join(wait_s)


def warn_without_waiting(message: str) -> None:
    """Print a warning from code that relays traffic, which must never wait."""
    warn(message, wait_s=0)
