"""Waits for an agent's own model calls to end and be recorded.

An agent may go on after it has answered, to title or compact the session. The database lags behind the proxy, so
silence there proves nothing: the journal is read too, since whatever has left the journal is in the database.
"""

import asyncio
import time

from tapbench.record import segments
from tapbench.record.reader import Began, JournalReader
from tapbench.store import exchanges
from tapbench.store.database import Db, path_of
from tapbench.store.exchanges import Exchange

_QUIET_S = 1
_POLL_S = 0.1
MAX_WAIT_S = 300


def model_calls(db: Db, trial_id: int) -> list[Exchange]:
    return [found for found in exchanges.of_trial(db, trial_id) if found.origin == "proxy" and found.dialect]


async def wait_until_quiet(db: Db, trial_id: int, label: str) -> bool:
    """Wait until the label's calls have stopped and are all recorded. Return False if the time ran out first."""
    reader = JournalReader(segments.folder_of(path_of(db)))
    unrecorded: set[str] = set()
    count = len(model_calls(db, trial_id))
    started = quiet_since = time.monotonic()
    while (now := time.monotonic()) - started < MAX_WAIT_S:
        began = (event.sent for event in reader.read() if isinstance(event, Began))
        unrecorded |= {sent.uid for sent in began if sent.client == label and sent.dialect}
        unrecorded = {uid for uid in unrecorded if exchanges.find(db, uid) is None}
        calls = model_calls(db, trial_id)
        if unrecorded or len(calls) != count or any(call.outcome == "running" for call in calls):
            count, quiet_since = len(calls), now
        elif reader.caught_up and now - quiet_since >= _QUIET_S:
            return True
        await asyncio.sleep(_POLL_S if reader.caught_up else 0)
    return False
