"""Merges an export into a database, in one transaction. Exchanges go through the recorder's code, with no network.

That transaction keeps every other writer waiting. The recorder can wait, but a run cannot, so a long import yields.
"""

import contextlib
import io
import itertools
import re
import shutil
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

import msgspec

from tapbench.diagnose.lookback import Comparison
from tapbench.diagnose.proof import Proof
from tapbench.errors import TapbenchError, UsageError
from tapbench.files import reason
from tapbench.output.text import tally
from tapbench.record import ingest, locks
from tapbench.record.placing import Place
from tapbench.servers.base import Snapshot
from tapbench.store import exchanges, faults, merging
from tapbench.store.database import Db, opened, writing
from tapbench.store.merging import Row
from tapbench.store.snapshots import Probed
from tapbench.transfer import format, import_lines
from tapbench.transfer.format import checked
from tapbench.wire import jsontext
from tapbench.wire.exchange import Received, Sent
from tapbench.wire.shapes import Object
from tapbench.wire.write import present

_RUNS_WAIT_S = 15  # half of what a writer waits for the lock


@dataclass(frozen=True, slots=True)
class Imported:
    added: Mapping[str, int]
    """Counts by the type of row. A later rating or a later attempt that replaces an earlier one counts here."""
    known: Mapping[str, int]


def import_file(database: Path, path: Path | None) -> Imported:
    """Merge an export into the database. A `path` of None means standard input."""
    name = str(path or "standard input")
    added: Counter[str] = Counter()
    known: Counter[str] = Counter()
    with _opened(path) as given, opened(database, create=True) as db, _spooled(given, database) as file, writing(db):
        merger, began = _Merger(db), time.monotonic()
        under_way = [run_id for run_id in merging.running_runs(db) if locks.is_held(database, locks.of_run(run_id))]
        for number, row in import_lines.numbered_rows(file, name):
            if under_way and time.monotonic() - began >= _RUNS_WAIT_S:
                raise TapbenchError(
                    f"run {under_way[0]} is under way and this import would block it for too long. "
                    "Nothing was imported. Import again once it has ended."
                )
            try:
                (added if merger.merge(row) else known)[row["type"]] += 1
            except (ValueError, UsageError, sqlite3.IntegrityError) as error:
                raise import_lines.bad_line(name, number, error) from None
        for key, past in merger.past_faults.items():
            faults.adopt_state(db, key, past["state"], past["settled_at"])
    return Imported(dict(added), dict(known))


def summary(imported: Imported) -> str:
    return f"Added {tally(imported.added)}." + (f" Already here: {tally(imported.known)}." if imported.known else "")


@contextlib.contextmanager
def _opened(path: Path | None) -> Iterator[io.BufferedReader]:
    try:
        with path.open("rb") if path else contextlib.nullcontext(sys.stdin.buffer) as file:
            yield cast(io.BufferedReader, file)
    except OSError as error:
        raise UsageError(f"cannot read {path or 'standard input'}: {reason(error)}.") from None


@contextlib.contextmanager
def _spooled(file: io.BufferedReader, database: Path) -> Iterator[io.BufferedReader]:
    """Copy a pipe to a temporary file, so that a stalled pipe cannot hold the database's write lock."""
    if file.seekable():
        yield file
        return
    with tempfile.TemporaryFile(dir=database.resolve().parent) as copy:
        shutil.copyfileobj(file, copy)
        copy.seek(0)
        yield cast(io.BufferedReader, copy)


@dataclass(slots=True)
class _Merger:
    """Has a method for each type of row, which stores the row and returns whether it was new."""

    db: Db
    outdated: set[int] = field(default_factory=set)
    """Trials that have been run again since the file was written. The file's ratings are of their old answers."""
    past_faults: dict[tuple[str, str, str, str], Object] = field(default_factory=dict)
    """Their states are set last, since each finding that is added may open its fault."""

    def merge(self, row: Object) -> bool:
        kind = row.get("type")
        if not isinstance(kind, str) or kind not in format.ROWS:
            raise ValueError(f'"type" must be one of {", ".join(format.ROWS)}')
        return bool(getattr(self, kind)(checked(row, kind)))

    def exchange(self, row: Object) -> bool:
        request, received = checked(row.pop("request"), "request"), _received(checked(row.pop("response"), "response"))
        probed, conversation, previous = _probed(row.pop("probe")), row.pop("conversation"), row.pop("previous")
        session, parent, kind, compaction = map(row.pop, ("session", "parent", "kind", "compaction"))
        for past in (checked(each, "past fault") for each in row.pop("past_faults") or ()):
            self.past_faults[row["client"], row["upstream"], past["code"], past["cause"]] = past
        sent = Sent(**row, trial_id=None, headers=request["headers"], body=format.body_of(request))
        if exchanges.find(self.db, sent.uid):
            return False
        conversation_id = merging.conversation_with_uid(self.db, conversation) if conversation else None
        before = merging.find(self.db, "exchanges", {"uid": previous}) if previous and conversation_id else None
        previous_id = before["id"] if before and before["conversation_id"] == conversation_id else None
        parent_id = merging.conversation_with_uid(self.db, parent) if parent else None
        place = Place(conversation_id, previous_id, session, parent_id, kind or "main", compaction)
        parsed = ingest.parse_received(replace(ingest.parse_sent(sent), probed=probed), received)
        exchange_id = ingest.store(self.db, parsed, place)
        exchanges.mark_imported(self.db, exchange_id)
        if conversation and not conversation_id:
            merging.set_conversation_uid(self.db, exchange_id, conversation)
        return True

    def run(self, row: Object) -> bool:
        row |= {"settings": format.with_exchanges(row["settings"], self._exchange_id), "imported": True}
        return merging.add_or_update(self.db, "runs", _as_columns(row), "ended_at")

    def contender(self, row: Object) -> bool:
        known = checked(row["target"], "target")
        row["target"] = present(**{name: known.get(name) for name in row["target"]})
        row["run_id"] = self._row_with_uid("run", row.pop("run"))["id"]
        stored = merging.find(self.db, "contenders", row)
        if stored and stored["fingerprint"] != row["fingerprint"]:
            raise ValueError(f"run {row['run_id']} has a contender named {row['name']} with other settings")
        return self._add_to_run("contenders", row)

    def task(self, row: Object) -> bool:
        row["run_id"], source = self._row_with_uid("run", row.pop("run"))["id"], row.pop("source")
        if source:
            row |= {name: self._local_key(row[name]) for name in ("task", "unit")}
            row |= {
                "source_exchange_id": self._exchange_id(source),
                "spec": format.with_exchanges(row["spec"], self._exchange_id),
            }
        return self._add_to_run("tasks", row)

    def trial(self, row: Object) -> bool:
        row |= self._trial_key(row)
        _, exchange_uids = row.pop("run"), row.pop("exchanges")
        task = merging.find(self.db, "tasks", row)
        if task is None or merging.find(self.db, "contenders", row | {"name": row["contender"]}) is None:
            raise ValueError("the trial's task or contender is on no earlier line")
        row["source_exchange_id"] = task["source_exchange_id"]
        changed = merging.add_or_update(self.db, "trials", _as_columns(row), "ended_at")
        stored = merging.find(self.db, "trials", row)
        assert stored is not None
        if stored["started_at"] != row["started_at"]:
            self.outdated.add(stored["id"])
        for uid in exchange_uids:
            merging.link_to_trial(self.db, self._exchange_id(uid), stored["id"])
        return changed

    def vote(self, row: Object) -> bool:
        a, b = self._trial_id(row.pop("a")), self._trial_id(row.pop("b"))
        if a > b:
            a, b, row["choice"] = b, a, {"a": "b", "b": "a"}.get(row["choice"], row["choice"])
        row |= {"trial_a": a, "trial_b": b}
        return not {a, b} & self.outdated and merging.add_or_update(self.db, "votes", row, "rated_at")

    def score(self, row: Object) -> bool:
        trial, exchange = row.pop("trial"), row.pop("exchange")
        if (trial is None) == (exchange is None):
            raise ValueError('a score needs "trial" or "exchange", and not both')
        row |= {
            "trial_id": None if exchange else self._trial_id(trial),
            "exchange_id": exchange and self._exchange_id(exchange),
        }
        return row["trial_id"] not in self.outdated and merging.add_or_update(self.db, "scores", row, "rated_at")

    def reveal(self, row: Object) -> bool:
        row["trial_id"] = self._trial_id(row.pop("trial"))
        return row["trial_id"] not in self.outdated and merging.add(self.db, "reveals", row)

    def gap(self, row: Object) -> bool:
        return merging.add(self.db, "gaps", row)

    def _add_to_run(self, table: str, row: Object) -> bool:
        """Add a contender or a task. Its run then counts as imported, since a file gave it something to execute."""
        if added := merging.add(self.db, table, _as_columns(row)):
            merging.mark_imported(self.db, row["run_id"])
        return added

    def _row_with_uid(self, kind: str, uid: object) -> Row:
        found = merging.find(self.db, f"{kind}s", {"uid": str(uid)})
        if found is None:
            raise ValueError(f"the {kind} {uid} is on no earlier line")
        return found

    def _exchange_id(self, uid: object) -> int:
        return int(self._row_with_uid("exchange", uid)["id"])

    def _local_key(self, key: str) -> str:
        def local(found: re.Match[str]) -> str:
            if found[1] == "conversation":
                return f"conversation-{merging.conversation_with_uid(self.db, found[2]) or found[2]}"
            return f"exchange-{(exchanges.find(self.db, found[2]) or (found[2],))[0]}"

        return format.KEY_REFERENCE.sub(local, key)

    def _trial_key(self, given: Object) -> Object:
        key = checked(given, "trial key")
        return key | {"run_id": self._row_with_uid("run", key["run"])["id"], "task": self._local_key(key["task"])}

    def _trial_id(self, given: Object) -> int:
        found = merging.find(self.db, "trials", self._trial_key(given))
        if found is None:
            raise ValueError("the trial that it names is on no earlier line")
        return int(found["id"])


def _as_columns(row: Object) -> Object:
    written = {name: jsontext.dumps(row[name]) for name in format.JSON_COLUMNS & row.keys()}
    return row | {name: text for name, text in written.items() if name != "detail" or row[name] is not None}


def _received(response: Object) -> Received:
    body, sizes = format.body_of(response), [size for size, _ in response["chunks"]]
    if sum(sizes) != len(body):
        raise ValueError(f"the response's chunks add up to {sum(sizes):,} bytes, and its body has {len(body):,}")
    chunks = [body[start:end] for start, end in itertools.pairwise(itertools.accumulate(sizes, initial=0))]
    plain = {name: response[name] for name in ("outcome", "status", "headers", "latency_ms", "error")}
    return Received(**plain, chunks=chunks, chunk_ms=[ms for _, ms in response["chunks"]])


def _probed(given: Object | None) -> Probed | None:
    if given is None:
        return None
    probe = checked(given, "probe")
    snapshot, proof = probe.pop("snapshot"), msgspec.convert(probe.pop("proof"), Proof | None)
    probe["comparison"] = msgspec.convert(probe["comparison"], Comparison | None)
    # An export from 0.1.0 names no server, since only a llama-server had snapshots.
    return Probed(
        Snapshot(**checked({"server": "llama-server"} | snapshot, "snapshot")), proof=proof, imported=True, **probe
    )
