"""Moves the journal into the database. One recorder holds a database's lock, and any other waits to take over."""

import contextlib
import dataclasses
import functools
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from tapbench.errors import TapbenchError
from tapbench.files import open_private
from tapbench.record import ingest, leaving, locks, losses, segments
from tapbench.record.crash_marker import CrashMarker
from tapbench.record.ingest import Parsed
from tapbench.record.prober import Prober
from tapbench.record.reader import Ended, Event, Gap, JournalReader
from tapbench.store import bodies, exchanges, gaps
from tapbench.store.database import ReopeningConnection, is_storage_error, timestamp, writing
from tapbench.wire.exchange import Received

_IDLE_S = 0.1
_RETRY_S = 1
_KEPT_PARSED = 64  # a parsed request is twice the size of its bytes, so further open ones are parsed again at their end
_TRIES_AT_STOP = 2
_WAIT_FOR_OTHER_S = 45


class Recorder:
    """Stores the journal's events in batches. Create one only while holding the recorder lock."""

    def __init__(
        self, database: Path, stack: contextlib.ExitStack, warn: Callable[[str], None], prober: Prober | None = None
    ) -> None:
        folder = self._folder = segments.folder_of(database)
        self._file = stack.enter_context(contextlib.closing(ReopeningConnection(database)))
        self._crash_marker = stack.enter_context(contextlib.closing(CrashMarker(folder)))
        self._reader = JournalReader(folder)
        self._marking_wait = functools.partial(locks.holding, database, leaving.AWAITING_WRITE_LOCK)
        self._warn = warn
        self._prober = prober
        self._open: dict[str, Parsed] = {}
        self._batch: list[Parsed | Gap] = []
        self._orphans_ended = False
        self._found_newer_segment = False

    def step(self) -> bool:
        """Store one batch, and return whether none is left. After an error, the next step retries the batch."""
        self._store_losses()
        retrying = bool(self._batch)
        if not retrying:
            self._batch = self._parse_and_probe(self._reader.read())
        if self._reader.newer and not self._found_newer_segment:
            self._found_newer_segment = True
            self._warn(f"a newer tapbench wrote part of {self._folder}. That part waits there: upgrade to store it.")
        if retrying:
            self._was_replaced()  # a file that refuses writes may have been moved away since
        if self._batch:
            with contextlib.ExitStack() as transaction:
                with self._prober.noticing_delay() if self._prober else contextlib.nullcontext():
                    transaction.enter_context(writing(self._file.db, self._marking_wait))
                self._store(self._batch)
        if self._was_replaced():
            return False
        self._batch = []
        self._reader.release()
        if self._reader.caught_up and not (self._orphans_ended or self._found_newer_segment):
            self._end_orphans()
        return self._reader.caught_up and not retrying

    def _store_losses(self) -> None:
        """Move the notes of losses into `gaps`, in a transaction so small that a nearly full disk still takes it."""
        if notes := losses.notes_in(self._folder):
            self._was_replaced()
            with writing(self._file.db, self._marking_wait):
                for note in notes.values():
                    gaps.add(self._file.db, note.uid, timestamp(note.began_ms / 1000), note.exchanges, note.reason)
            for path in notes:
                path.unlink(missing_ok=True)

    def _was_replaced(self) -> bool:
        if replaced := self._file.reopen_if_replaced():
            self._warn("the database was deleted or replaced. Recording goes on in the new file; restart to see it.")
        return replaced

    def _parse_and_probe(self, events: list[Event]) -> list[Parsed | Gap]:
        """Parse the events and probe their servers, before the transaction, so that no other writer has to wait."""
        if not events:
            return []
        with self._crash_marker.processing() as mark:
            batch = [self._parse(event, mark) for event in events]
        allowed = {event.sent.uid for event in events if isinstance(event, Ended) and event.may_probe}
        if self._prober:
            self._prober.note_traffic([item for item in batch if isinstance(item, Parsed)])
        if not (self._prober and allowed):
            return batch
        found = self._prober.probe([item for item in batch if isinstance(item, Parsed) and item.sent.uid in allowed])
        return [
            dataclasses.replace(item, probed=found.get(item.sent.uid)) if isinstance(item, Parsed) else item
            for item in batch
        ]

    def _parse(self, event: Event, mark: Callable[[str], None]) -> Parsed | Gap:
        if isinstance(event, Gap):
            return event
        sent = event.sent
        if self._crash_marker.crashed_twice(sent.uid):
            received = event.received if isinstance(event, Ended) else None
            return Parsed(sent, received=received, problem="the recorder died twice on this exchange")
        mark(sent.uid)
        began = self._open.pop(sent.uid, None) or ingest.parse_sent(sent)
        if isinstance(event, Ended):
            return ingest.parse_received(began, event.received)
        if len(self._open) < _KEPT_PARSED:
            self._open[sent.uid] = began
        return began

    def _store(self, batch: Iterable[Parsed | Gap]) -> None:
        with self._crash_marker.processing() as mark:
            for item in batch:
                if isinstance(item, Parsed):
                    mark(item.sent.uid)
                    self._store_exchange(item)
                else:
                    gaps.add(self._file.db, item.uid, item.noted_at, item.exchanges, item.reason)
                    if not item.exchanges:
                        self._warn(item.reason)

    def _store_exchange(self, item: Parsed) -> None:
        try:
            ingest.store(self._file.db, item)
        except Exception as error:
            if is_storage_error(error) or isinstance(error, sqlite3.OperationalError):
                raise  # an OperationalError may be a dropped table
            self._set_aside(item, error)

    def _set_aside(self, item: Parsed, error: Exception) -> None:
        """Save to a file the bodies of an exchange that the database will never accept."""
        sent, path = item.sent, self._folder / (item.sent.uid + segments.DAMAGED)
        with os.fdopen(open_private(path, os.O_WRONLY | os.O_TRUNC), "wb") as file:
            file.writelines((sent.body, b"\n", item.received.body if item.received else b""))
        if item.received:
            why = f"the database refuses an exchange ({error}); its bodies are kept in {path}"
            gaps.add(self._file.db, sent.uid, sent.started_at, 1, why)
            self._warn(why)

    def _end_orphans(self) -> None:
        """Mark as interrupted each running exchange whose segment is gone, as after a power cut."""
        still_open = self._reader.open_uids()
        for uid, exchange_id in exchanges.running(self._file.db).items():
            if uid not in still_open:
                ending = Received("interrupted", error="the rest of this exchange is missing from the journal")
                self._store([Parsed(bodies.load_sent(self._file.db, exchange_id), received=ending)])
        self._orphans_ended = True


def _try_to_become_recorder(
    database: Path, stack: contextlib.ExitStack, warn: Callable[[str], None], prober: Prober
) -> Recorder | None:
    with contextlib.ExitStack() as attempt:
        if not attempt.enter_context(locks.holding(database, "recorder")):
            return None
        recorder = Recorder(database, attempt, warn, prober)
        stack.push(attempt.pop_all())
        return recorder


def record(database: Path, writer: str, stop: threading.Event, warn: Callable[[str], None], prober: Prober) -> bool:
    """Record until `stop` is set and this writer's traffic is stored. Return False if some is left in the journal."""
    folder = segments.folder_of(database)
    recorder, failing, tries_left, waits_left = None, False, _TRIES_AT_STOP, _WAIT_FOR_OTHER_S / _IDLE_S
    with contextlib.ExitStack() as stack:
        while tries_left and waits_left > 0:
            stopping = stop.is_set()
            try:
                recorder = recorder or _try_to_become_recorder(database, stack, warn, prober)
                done = recorder.step() if recorder else not any(writer in name for name in segments.sizes(folder))
            except (sqlite3.DatabaseError, OSError, TapbenchError) as error:
                if not failing:
                    warn(f"cannot store traffic: {str(error).rstrip('.')}. It waits in the journal; trying again.")
                failing, tries_left = True, tries_left - stop.is_set()
                with prober.noticing_delay():
                    time.sleep(_RETRY_S)
                continue
            if failing:
                warn("storing works again.")
                failing = False
            if done and stopping:
                return True
            if recorder is None:
                waits_left -= stopping
                time.sleep(_IDLE_S)
            elif done:
                with prober.noticing_delay():
                    stop.wait(_IDLE_S)
    return False
