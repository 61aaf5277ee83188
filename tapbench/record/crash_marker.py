"""Remembers which exchange the recorder crashed on, so that it is not parsed again at every restart."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from tapbench.files import open_private

_NO_UID = b"-" * 32
_MAX_CRASHES = 2  # one crash may be a kill from outside; two point to the exchange
_MAX_LINES = 100


class CrashMarker:
    """A file whose first line is the uid being processed. Each later line was being processed during a crash."""

    def __init__(self, folder: Path) -> None:
        self._descriptor = open_private(folder / "suspects", os.O_RDWR)
        lines = os.read(self._descriptor, 33 * _MAX_LINES).split()
        self._crashes = [uid for uid in lines if uid != _NO_UID]
        self._write(b"\n".join((_NO_UID, *self._crashes)))

    def crashed_twice(self, uid: str) -> bool:
        return self._crashes.count(uid.encode()) >= _MAX_CRASHES

    @contextlib.contextmanager
    def processing(self) -> Iterator[Callable[[str], None]]:
        """Yield a function to call with each exchange's uid as its turn comes. The last mark goes with the block."""
        try:
            yield lambda uid: self._write(uid.encode())
        finally:
            self._write(_NO_UID)

    def close(self) -> None:
        os.close(self._descriptor)

    def _write(self, text: bytes) -> None:
        with contextlib.suppress(OSError):  # a full disk is reported where it matters
            os.lseek(self._descriptor, 0, os.SEEK_SET)
            os.write(self._descriptor, text)
