"""Reads single key presses from a terminal, or single characters from a pipe.

The terminal stays in one mode for the whole session, so that no key typed ahead is lost. An arrow key arrives as
ESC [ A, which must not count as a vote for A.
"""

import contextlib
import os
import select
import sys
from collections.abc import Iterator

_QUITS = ("", "\x03", "\x04")


def key() -> str:
    """Read the next key, in lower case. The end of the input, Ctrl-C and Ctrl-D are all `q`."""
    while True:
        pressed = _read_key() if os.isatty(0) else os.read(0, 1).decode("latin-1")
        if pressed in _QUITS:
            return "q"
        if os.isatty(0) or not pressed.isspace():
            return pressed.lower()


def line() -> str:
    typed = b""
    with mode(lines=True):
        while (byte := os.read(0, 1)) not in (b"", b"\n"):
            typed += byte
    return typed.decode(os.device_encoding(0) or "utf-8", errors="replace").strip()


if sys.platform == "win32":
    import msvcrt

    @contextlib.contextmanager
    def mode(*, lines: bool) -> Iterator[None]:
        yield

    def _read_key() -> str:
        while (pressed := msvcrt.getwch()) in "\x00\xe0":  # the first half of a special key
            msvcrt.getwch()
        return pressed

else:
    import termios

    @contextlib.contextmanager
    def mode(*, lines: bool) -> Iterator[None]:
        """Make the terminal echo and edit whole lines, or else hand over each key at once."""
        if not os.isatty(0):
            yield
            return
        before, wanted = termios.tcgetattr(0), termios.tcgetattr(0)
        editing = termios.ICANON | termios.ECHO
        wanted[3] = wanted[3] | editing if lines else wanted[3] & ~editing
        wanted[6][termios.VMIN], wanted[6][termios.VTIME] = 1, 0
        termios.tcsetattr(0, termios.TCSANOW, wanted)
        try:
            yield
        finally:
            with contextlib.suppress(termios.error):  # the terminal may have been closed
                termios.tcsetattr(0, termios.TCSANOW, before)

    def _read_key() -> str:
        while (byte := os.read(0, 1)) == b"\x1b":
            if _read_if_ready() in (b"[", b"O"):
                while b" " <= _read_if_ready() < b"@":  # parameters, up to the sequence's final letter
                    pass
        return byte.decode("latin-1")

    def _read_if_ready() -> bytes:
        return os.read(0, 1) if select.select([0], [], [], 0.05)[0] else b""
