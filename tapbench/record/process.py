"""The recorder as a process of its own, and the journal that feeds it. Every command that sends traffic uses this."""

import asyncio
import contextlib
import functools
import gc
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tapbench.child import Child, FromParent, connect_to_parent
from tapbench.errors import TapbenchError
from tapbench.output.text import counted
from tapbench.output.warning import warn, warn_without_waiting
from tapbench.record import keys, leaving, losses
from tapbench.record.journal import Journal
from tapbench.store.database import opened, timestamp
from tapbench.store.exchanges import last_end_order
from tapbench.store.write_lock import second_ctrl_c


@dataclass(frozen=True, slots=True)
class RecorderSettings:
    database: Path
    writer: str
    end_order: int
    """That of the last exchange to end before this recording started."""
    started_at: str
    mute: Sequence[str]


@contextlib.contextmanager
def recording(
    database: Path, *, probe: bool = True, module: str = __name__, mute: Sequence[str] = ()
) -> Iterator[Journal]:
    """Start a recorder, and yield its journal. On exit, all that was written is stored and diagnosed.

    `module` is the child's entry point, for a child that also prints findings. It leaves out the codes in `mute`.
    A long migration is left to the recorder, and the traffic waits in the journal.
    """
    with opened(database, create=True, in_a_hurry=True) as db:
        end_order = last_end_order(db)
    journal = Journal(database, warn_without_waiting)
    child = Child("recorder", module, RecorderSettings(database, journal.writer, end_order, timestamp(), mute))
    if probe:
        journal.pass_key = functools.partial(keys.send_to_recorder, child)
    try:
        with losses.room_set_aside(journal.folder), contextlib.closing(journal):
            yield journal
    finally:
        stored = _stop_recorder(child, database)
        if journal.losses.total:
            warn(f"{counted(journal.losses.total, 'exchange')} could not be recorded.")
    if not stored:
        raise TapbenchError(f"some traffic is not stored yet. It is safe in {journal.folder} until the next start.")


def _stop_recorder(child: Child, database: Path) -> bool:
    """Wait for the recorder, or kill it if the user will not wait, which loses nothing. Say whether it stored all."""
    try:
        leaving.wait_until_stored(database, lambda seconds: child.stop(seconds) is not None, warn)
    except KeyboardInterrupt:
        second_ctrl_c.set()
        raise
    finally:
        child.kill()
    return child.stop() == 0


@contextlib.contextmanager
def journal_upkeep(journal: Journal) -> Iterator[None]:
    """Call `journal.tend` every second on the running event loop, which must be the one that writes to it."""

    async def tend() -> None:
        while True:
            await asyncio.sleep(1)
            journal.tend()

    task = asyncio.create_task(tend())
    try:
        yield
    finally:
        task.cancel()


def run_recorder(parent: FromParent[RecorderSettings], stop: threading.Event) -> int:
    from tapbench.record.prober import Prober  # the parent has no use for the parsers and the rules
    from tapbench.record.recorder import record

    # A batch makes thousands of objects, and no cycles: at its default pace the collector would go over them in vain.
    gc.freeze()
    gc.set_threshold(50_000)
    with contextlib.closing(Prober(keys.Keys(parent.keys, parent.settings.writer), parent.spawned_at)) as prober:
        return 0 if record(parent.settings.database, parent.settings.writer, stop, warn, prober) else 1


if __name__ == "__main__":
    sys.exit(run_recorder(*connect_to_parent(FromParent[RecorderSettings])))
