"""Finds the journal's copies of what is being removed. The recorder would bring an exchange back from them."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from tapbench.record import locks, segments
from tapbench.record.reader import Gap, JournalReader

_DRAIN_TIMEOUT_S = 5  # a writer closes its segment each second, unless a request that began in it is still open
_POLL_S = 0.1


def drain(database: Path, warn: Callable[[str], None]) -> None:
    """Wait until the journal's current files are stored and deleted. If no recorder is running, do that here."""
    folder = segments.folder_of(database)
    waiting, deadline = segments.sizes(folder).keys(), time.monotonic() + _DRAIN_TIMEOUT_S
    while waiting & segments.sizes(folder).keys() and time.monotonic() < deadline:
        with contextlib.ExitStack() as stack:
            if stack.enter_context(locks.holding(database, "recorder")):
                from tapbench.record.recorder import Recorder  # slow to import, and seldom needed

                recorder = Recorder(database, stack, warn)
                while not recorder.step():
                    pass
        time.sleep(_POLL_S)


def start_times(database: Path) -> dict[str, str]:
    """Map the uid of each exchange in the journal to its start time."""
    reader = JournalReader(segments.folder_of(database))
    found: dict[str, str] = {}
    while not reader.caught_up:
        found |= {event.sent.uid: event.sent.started_at for event in reader.read() if not isinstance(event, Gap)}
    return found


def files_containing(database: Path, suffix: str, patterns: Callable[[], Iterable[bytes]]) -> Iterator[Path]:
    """Yield the journal's files that have this suffix and contain any of the byte strings."""
    for path in sorted(segments.folder_of(database).glob(f"*{suffix}")):
        with contextlib.suppress(FileNotFoundError):
            data = path.read_bytes()
            if any(pattern in data for pattern in patterns()):
                yield path
