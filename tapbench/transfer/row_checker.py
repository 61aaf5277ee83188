"""Checks an export's rows before any is stored, so that a bad file adds nothing."""

import itertools

import msgspec

from tapbench.diagnose.lookback import PromptComparison
from tapbench.diagnose.proof import Proof
from tapbench.record import redact
from tapbench.servers.base import Snapshot
from tapbench.store import merging
from tapbench.store.database import Db
from tapbench.store.snapshots import Probed
from tapbench.transfer import format
from tapbench.transfer.format import checked
from tapbench.transfer.merger import Merger
from tapbench.wire.exchange import Received, Sent
from tapbench.wire.shapes import Object
from tapbench.wire.write import present

_KEYS = {
    "exchange": ("uid",),
    "run": ("uid",),
    "contender": ("run", "name"),
    "task": ("run", "task"),
    "trial": ("run", "task", "contender", "repeat"),
}
_PLACE = ("conversation", "previous", "session", "parent", "kind", "compaction")


class RowChecker:
    """Checks each row's fields, and that what it names is on an earlier line or in the database. It writes nothing."""

    def __init__(self, db: Db) -> None:
        self._db, self._stored = db, Merger(db)
        self._earlier: set[tuple[object, ...]] = set()

    def prepare(self, given: Object) -> tuple[str, Object]:
        """Return a row's type, and the row as `Merger` takes it. Raise ValueError or UsageError if it is wrong."""
        kind = given.get("type")
        if not isinstance(kind, str) or kind not in format.ROWS:
            raise ValueError(f'"type" must be one of {", ".join(format.ROWS)}')
        row = checked(given, kind)
        for text in row.values():
            if isinstance(text, str):
                text.encode()  # SQLite would refuse a lone surrogate
        if kind == "contender":
            self._contender(row)
        elif kind == "score" and (row["trial"] is None) == (row["exchange"] is None):
            raise ValueError('a score needs "trial" or "exchange", and not both')
        self._check_references(kind, row)
        if kind in _KEYS:
            self._earlier.add((kind, *(row[name] for name in _KEYS[kind])))
        return kind, _exchange(row) if kind == "exchange" else row

    def _contender(self, row: Object) -> None:
        known = checked(row["target"], "target")
        known["url"] = known["url"] and redact.server_url(known["url"])
        row["target"] = present(**{name: known.get(name) for name in row["target"]})
        if run := merging.find(self._db, "runs", {"uid": row["run"]}):
            self._stored.refuse_other_settings(row | {"run_id": run["id"]})

    def _check_references(self, kind: str, row: Object) -> None:
        if "run" in row:
            self._need("run", row["run"])
        for uid in row["exchanges"] if kind == "trial" else filter(None, (row.get("source"), row.get("exchange"))):
            self._need("exchange", uid)
        if kind == "run" or row.get("source"):
            format.with_exchanges(row.get("settings") or row.get("spec"), lambda uid: self._need("exchange", str(uid)))
        if kind == "trial":
            self._need_task_and_contender(row)
        for key in (checked(row[name], "trial key") for name in ("a", "b", "trial") if row.get(name) is not None):
            if ("trial", *(key[name] for name in _KEYS["trial"])) not in self._earlier:
                self._stored.trial_id(key)

    def _need(self, kind: str, uid: str) -> None:
        if (kind, uid) not in self._earlier and not merging.find(self._db, f"{kind}s", {"uid": uid}):
            raise ValueError(f"the {kind} {uid} is on no earlier line")

    def _need_task_and_contender(self, trial: Object) -> None:
        for kind in ("task", "contender"):
            if (kind, trial["run"], trial[kind]) not in self._earlier and not (
                merging.find(self._db, "runs", {"uid": trial["run"]})
                and merging.find(self._db, f"{kind}s", self._stored.trial_key(trial) | {"name": trial["contender"]})
            ):
                raise ValueError("the trial's task or contender is on no earlier line")


def _exchange(row: Object) -> Object:
    request, received = checked(row.pop("request"), "request"), _received(checked(row.pop("response"), "response"))
    prepared = {name: row.pop(name) for name in _PLACE} | {"probed": _probed(row.pop("probe"))}
    prepared["past_faults"] = [checked(each, "past fault") for each in row.pop("past_faults") or ()]
    body, not_kept = format.body_of(request), format.not_kept_of(request)
    sent = Sent(**row, trial_id=None, headers=request["headers"], body=body, not_kept=not_kept)
    return prepared | {"sent": redact.sent(sent), "received": redact.received(received)}  # they wait in a file


def _received(response: Object) -> Received:
    body, sizes = format.body_of(response), [size for size, _ in response["chunks"]]
    if sum(sizes) != len(body):
        raise ValueError(f"the response's chunks add up to {sum(sizes):,} bytes, and its body has {len(body):,}")
    chunks = [body[start:end] for start, end in itertools.pairwise(itertools.accumulate(sizes, initial=0))]
    plain = {name: response[name] for name in ("outcome", "status", "headers", "latency_ms", "error")}
    chunk_ms = [ms for _, ms in response["chunks"]]
    return Received(**plain, chunks=chunks, chunk_ms=chunk_ms, not_kept=format.not_kept_of(response))


def _probed(given: Object | None) -> Probed | None:
    if given is None:
        return None
    probe = checked(given, "probe")
    snapshot, proof = probe.pop("snapshot"), msgspec.convert(probe.pop("proof"), Proof | None)
    probe["comparison"] = msgspec.convert(probe["comparison"], PromptComparison | None)
    # An export from 0.1.0 names no server, since only a llama-server had snapshots.
    return Probed(
        Snapshot(**checked({"server": "llama-server"} | snapshot, "snapshot")), proof=proof, imported=True, **probe
    )
