"""Counts the exchanges that the journal could not take, in a way that a full disk cannot stop.

Each run of losses has a note in the journal's folder: an empty file, whose name holds the count. A rename needs neither
space nor a descriptor, and outlasts any death of the process. The recorder moves each note into `gaps`.

    uid + when it began + how many + why, percent-encoded + .lost
"""

import contextlib
import os
import re
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote, unquote

from tapbench.files import open_private
from tapbench.output.text import counted
from tapbench.store import gaps
from tapbench.store.database import Db, timestamp

_NAME = re.compile(r"([0-9a-f]{32})\+(\d{1,13})\+(\d{1,12})\+([\w%.~-]*)\.lost", re.ASCII)
_LONGEST_REASON = 160  # a file's name may have 255 bytes
_RESERVE = "reserve"
_RESERVE_BYTES = 256 * 1024


@dataclass(frozen=True, slots=True)
class LossNote:
    uid: str
    began_ms: int
    exchanges: int
    reason: str

    @property
    def noted_at(self) -> str:
        return timestamp(self.began_ms / 1000)

    @property
    def file_name(self) -> str:
        return f"{self.uid}+{self.began_ms}+{self.exchanges}+{quote(self.reason, safe='')[:_LONGEST_REASON]}.lost"


def notes_in(folder: Path) -> dict[Path, LossNote]:
    """Return the losses that wait to be stored. `gaps` may already have the same uid, with a lower count."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        names = filter(None, map(_NAME.fullmatch, os.listdir(folder)))  # noqa: PTH208
        return {folder / name[0]: LossNote(name[1], int(name[2]), int(name[3]), unquote(name[4])) for name in names}
    return {}


def lost_since(db: Db, folder: Path, since: str = "") -> int:
    """Count the lost exchanges, whether or not they have reached `gaps`."""
    notes = [note for note in notes_in(folder).values() if note.noted_at >= since]  # first, since they move there
    stored = gaps.counts(db, since)
    return sum((stored | {note.uid: max(note.exchanges, stored.get(note.uid, 0)) for note in notes}).values())


class Losses:
    """One writer's losses. Like the journal, it never raises."""

    def __init__(self, folder: Path, warn: Callable[[str], None]) -> None:
        self.total = 0
        self._folder = folder
        self._warn = warn
        self._current: LossNote | None = None
        self._written: LossNote | None = None

    def count(self, why: str) -> None:
        if self._current is None:
            self._warn(f"{why}. Traffic still flows, but is not being recorded.")
            self._current = LossNote(secrets.token_hex(16), int(time.time() * 1000), 0, why)
        self._current = replace(self._current, exchanges=self._current.exchanges + 1)
        self.total += 1
        self.save()

    def save(self) -> None:
        """Bring the note up to date, if it is not."""
        if self._current is not None and self._current != self._written:
            with contextlib.suppress(OSError):
                self._name_a_file(self._folder / self._current.file_name)
                self._written = self._current

    def end_if_room(self, try_writing: Callable[[], object]) -> None:
        """End the run of losses if the disk has more than a scrap of room, and `try_writing` raises no OSError."""
        if self._current is not None:
            with contextlib.suppress(OSError):
                if shutil.disk_usage(self._folder.parent).free >= _RESERVE_BYTES:
                    try_writing()
                    self.save()
                    if self._written == self._current:
                        lost = counted(self._current.exchanges, "exchange")
                        self._warn(f"the journal has room again; {lost} went unrecorded.")
                        self._current = self._written = None

    def _name_a_file(self, path: Path) -> None:
        if self._written is not None:
            with contextlib.suppress(FileNotFoundError):  # the recorder has stored the count so far
                (self._folder / self._written.file_name).rename(path)
                return
        try:
            path.touch(0o600)
        except OSError:  # out of inodes or descriptors
            (self._folder / _RESERVE).rename(path)


@contextlib.contextmanager
def room_set_aside(folder: Path) -> Iterator[None]:
    """Hold a little of the disk, and give it back at the end, so that the losses reach `gaps` even if it is full."""
    path, is_own = folder / _RESERVE, False
    with contextlib.suppress(OSError), os.fdopen(open_private(path, os.O_WRONLY | os.O_EXCL), "wb") as file:
        is_own = True
        file.write(os.urandom(_RESERVE_BYTES))  # some file systems store zeros in no room at all
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            if is_own or shutil.disk_usage(folder).free < _RESERVE_BYTES:
                path.unlink()
