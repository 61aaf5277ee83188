"""Remembers which exchange the recorder died on, so that one which kills it is not parsed again for ever."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from tapbench.files import open_private

_NOBODY = b"-" * 32
_STRIKES = 2  # one death may be a kill from outside; two are that exchange's doing
_REMEMBERED = 100


class Suspects:
    """The file's first line is the uid in hand. Each later line is one that was in hand at a death."""

    def __init__(self, folder: Path) -> None:
        self._descriptor = open_private(folder / "suspects", os.O_RDWR)
        lines = os.read(self._descriptor, 33 * _REMEMBERED).split()
        self._deaths = [uid for uid in lines if uid != _NOBODY]
        self._write(b"\n".join((_NOBODY, *self._deaths)))

    def is_guilty(self, uid: str) -> bool:
        return self._deaths.count(uid.encode()) >= _STRIKES

    @contextlib.contextmanager
    def watching(self, uid: str) -> Iterator[None]:
        self._write(uid.encode())
        try:
            yield
        finally:
            self._write(_NOBODY)

    def close(self) -> None:
        os.close(self._descriptor)

    def _write(self, text: bytes) -> None:
        with contextlib.suppress(OSError):  # a full disk is reported where it matters
            os.lseek(self._descriptor, 0, os.SEEK_SET)
            os.write(self._descriptor, text)
