"""Builds the rows of a lossless export. Whatever import can derive from the bytes is left out."""

import dataclasses
import hashlib
import re
import sqlite3
from collections.abc import Iterator

import msgspec

from tapbench.record import redact
from tapbench.store import bodies, choosing, conversations, faults, snapshots, transfer
from tapbench.store.database import Db
from tapbench.store.selection import Selection
from tapbench.transfer import format, scrub
from tapbench.transfer.omissions import Omissions
from tapbench.wire import jsontext
from tapbench.wire.shapes import Object


def rows(db: Db, selection: Selection, omissions: Omissions, *, scrubbed: bool) -> Iterator[Object]:
    choosing.choose(db, selection)
    transfer.choose_referenced_rows(db)
    yield {"type": "header", "format": format.NAME, "version": format.VERSION, "scrubbed": scrubbed}
    writer, count = _Writer(db, scrubbed), 0
    for chosen in transfer.chosen_exchanges(db):
        if chosen["outcome"] == "running":
            omissions.left_out["still running"] += 1
            continue
        try:
            yield writer.exchange(chosen)
            count += 1
        except bodies.DamagedBody as damage:
            omissions.skip(damage)
            writer.skipped.add(transfer.exchange_uid(db, chosen["id"]))
    for kind in format.ROWS:
        if kind != "exchange" and (kind != "gap" or not selection.filters()):
            for stored in transfer.chosen_rows(db, kind):
                if row := writer.row(kind, stored):
                    yield row
                    count += 1
    yield {"type": "end", "rows": count}


@dataclasses.dataclass(frozen=True, slots=True)
class _Writer:
    db: Db
    scrubbed: bool
    skipped: set[str | None] = dataclasses.field(default_factory=set)
    """The uids of damaged exchanges, which no later row may name."""

    def exchange(self, chosen: sqlite3.Row) -> Object:
        exchange_id = chosen["id"]
        sent, received = bodies.load_sent(self.db, exchange_id), bodies.load_received(self.db, exchange_id)
        sent, received = redact.sent(sent), redact.received(received)  # an import by 0.1.0 stored keys
        if self.scrubbed:
            sent, received = scrub.sent(sent), scrub.received(received)
        probed = snapshots.of_exchange(self.db, exchange_id)
        if self.scrubbed and probed and probed.comparison:  # an excerpt may cut a secret so that no pattern finds it
            probed = dataclasses.replace(probed, comparison=dataclasses.replace(probed.comparison, was="", now=""))
        response = {name: getattr(received, name) for name in ("outcome", "status", "latency_ms", "error", "headers")}
        row = {
            "type": "exchange",
            **{name: getattr(sent, name, None) for name in format.ROWS["exchange"]},
            "conversation": conversations.uid_of(self.db, chosen["conversation_id"]),
            "parent": conversations.uid_of(self.db, chosen["parent_id"]),
            **{name: chosen[name] for name in ("previous", "session", "kind", "compaction")},
            "request": {"headers": sent.headers},
            "response": response | {"chunks": list(zip(map(len, received.chunks), received.chunk_ms, strict=True))},
            "probe": probed and {name: msgspec.to_builtins(getattr(probed, name)) for name in format.PARTS["probe"]},
            "past_faults": faults.past_in_exchange(self.db, exchange_id) or None,
        }
        described: Object = scrub.value(row) if self.scrubbed else row
        described["request"] |= format.body_fields(sent.body, sent.not_kept)
        described["response"] |= format.body_fields(received.body, received.not_kept)
        return described

    def row(self, kind: str, stored: Object) -> Object | None:
        """Build the row for a stored one. Return None for the score of an exchange that is not exported."""
        values = stored | {name: jsontext.loads(stored[name] or "null") for name in format.JSON_COLUMNS & stored.keys()}
        values |= self._references(kind, values)
        if kind == "score" and not (values["trial"] or values["exchange"]):
            return None
        if "rater" in values:
            values["rater"] = self._name(values["rater"])
        row = {"type": kind} | {name: values[name] for name in format.ROWS[kind]}
        return dict(scrub.value(row)) if self.scrubbed else row

    def _references(self, kind: str, values: Object) -> Object:
        source = values.get("source_exchange_id")
        match kind:
            case "run":
                return {"settings": format.with_exchanges(values["settings"], self._uid)}
            case "contender":
                return {"name": self._name(values["name"])}
            case "task":
                keys = {name: self._key(values[name], source) for name in ("task", "unit")}
                spec = format.with_exchanges(values["spec"], self._uid) if source else values["spec"]
                return keys | {"source": self._uid(source), "spec": spec}
            case "trial":
                uids = [uid for uid in transfer.uids_of_trial(self.db, values["id"]) if uid not in self.skipped]
                return self._trial(values["id"]) | {"exchanges": uids}
            case "vote":
                return {"a": self._trial(values["trial_a"]), "b": self._trial(values["trial_b"])}
            case "score" | "reveal":
                trial = values["trial_id"] and self._trial(values["trial_id"])
                return {"trial": trial, "exchange": self._uid(values.get("exchange_id"))}
        return {}

    def _trial(self, trial_id: int) -> Object:
        run, task, contender, repeat, source = transfer.trial_key(self.db, trial_id)
        return {"run": run, "task": self._key(task, source), "contender": self._name(contender), "repeat": repeat}

    def _uid(self, exchange_id: int | None) -> str | None:
        uid = transfer.exchange_uid(self.db, exchange_id)
        return None if uid in self.skipped else uid

    def _key(self, key: str, source: int | None) -> str:
        def portable(found: re.Match[str]) -> str:
            look_up = transfer.exchange_uid if found[1] == "exchange" else conversations.uid_of
            return f"{found[1]}-{(found[2].isdecimal() and look_up(self.db, int(found[2]))) or found[2]}"

        return self._name(format.KEY_REFERENCE.sub(portable, key) if source else key)

    def _name(self, name: str) -> str:
        """Mask a name if scrubbing. Names are keys, so a hash keeps two that are masked alike apart."""
        masked = scrub.value(name) if self.scrubbed else name
        return name if masked == name else f"{masked}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"
