"""What the journal means for a removal: it is a second copy, from which the recorder would bring an exchange back."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from tapbench.record import locks, segments
from tapbench.record.reader import Gap, Reader

_PATIENCE_S = 5  # a writer lets go of its segment each second, unless a request that began in it is still open
_POLL_S = 0.1


def settle(database: Path, warn: Callable[[str], None]) -> None:
    """Have what is in the journal now stored and deleted: by the running recorder, or else by this process."""
    folder = segments.folder_of(database)
    waiting, deadline = segments.sizes(folder).keys(), time.monotonic() + _PATIENCE_S
    while waiting & segments.sizes(folder).keys() and time.monotonic() < deadline:
        with contextlib.ExitStack() as stack:
            if stack.enter_context(locks.holding(database, "recorder")):
                from tapbench.record.recorder import Recorder  # slow to import, and seldom needed

                recorder = Recorder(database, stack, warn)
                while not recorder.step():
                    pass
        time.sleep(_POLL_S)


def started(database: Path) -> dict[str, str]:
    """When each exchange in the journal started, by its uid."""
    reader = Reader(segments.folder_of(database))
    found: dict[str, str] = {}
    while not reader.caught_up:
        found |= {event.sent.uid: event.sent.started_at for event in reader.read() if not isinstance(event, Gap)}
    return found


def holders(database: Path, suffix: str, needles: Callable[[], Iterable[bytes]]) -> Iterator[Path]:
    """The journal's files with this suffix that hold any of the bytes."""
    for path in sorted(segments.folder_of(database).glob(f"*{suffix}")):
        with contextlib.suppress(FileNotFoundError):
            data = path.read_bytes()
            if any(needle in data for needle in needles()):
                yield path


def drop_leftovers(database: Path) -> None:
    """A run keeps working files here, named after its lock. One that was killed leaves them, with its tasks' text."""
    for path in segments.folder_of(database).glob("run-*"):
        if not locks.is_held(database, path.stem):
            path.unlink(missing_ok=True)
