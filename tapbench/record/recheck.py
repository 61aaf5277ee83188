"""Parses and diagnoses stored exchanges again, with their old probe results. Ids, conversations and ratings stay.

Each batch is parsed before its transaction begins, so that a recorder beside this gets its turns at the database.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from tapbench.errors import NotFound, TapbenchError
from tapbench.record import ingest
from tapbench.record.arrival import Arrival
from tapbench.record.ingest import Parsed
from tapbench.record.placing import place_again
from tapbench.store import cache_misses, exchanges, fault_states, findings
from tapbench.store.database import Db, writing
from tapbench.store.selection import Selection, selected_ids

_BATCH = 100
_BATCH_BYTES = 4 * 2**20


@dataclass(frozen=True, slots=True)
class Rechecked:
    exchanges: int
    skipped: tuple[str, ...]
    """The error for each exchange that could not be read."""


def recheck(db: Db, selection: Selection, on_progress: Callable[[int, int], None]) -> Rechecked:
    """Recheck the selected exchanges, oldest first, since the rules read the findings of earlier turns."""
    waiting = deque(selected_ids(db, selection))
    total, done = len(waiting), 0
    skipped: list[str] = []
    on_progress(0, total)
    try:
        while waiting:
            batch = _next_batch(db, waiting, skipped)
            with writing(db):
                for exchange_id, parsed in batch.items():
                    done += _update(db, exchange_id, parsed)
            on_progress(total - len(waiting), total)
    finally:
        with writing(db):
            fault_states.recount(db)
    return Rechecked(done, tuple(skipped))


def _next_batch(db: Db, waiting: deque[int], skipped: list[str]) -> dict[int, Parsed]:
    batch: dict[int, Parsed] = {}
    size = 0
    while waiting and len(batch) < _BATCH and size < _BATCH_BYTES:
        exchange_id = waiting.popleft()
        try:
            parsed = ingest.load(db, exchange_id)
        except NotFound:
            continue
        except TapbenchError as error:
            skipped.append(str(error))
            continue
        if parsed.received:
            batch[exchange_id] = parsed
            size += len(parsed.sent.body) + sum(map(len, parsed.received.chunks))
    return batch


def _update(db: Db, exchange_id: int, parsed: Parsed) -> bool:
    """Store the new parse and findings. Return False if the exchange has been deleted since it was read."""
    sent, received = parsed.sent, parsed.received
    assert received
    if exchanges.find(db, sent.uid) is None:
        return False
    exchanges.reparse(db, exchange_id, sent, parsed.request, received, parsed.reply, parsed.problem)
    if sent.dialect:
        ingest.diagnose_again(db, place_again(Arrival(db, exchange_id, sent, parsed.request)))
    if not ingest.diagnose(db, exchange_id, parsed):
        findings.save(db, exchange_id, ())
        cache_misses.save(db, exchange_id, None)
    return True
