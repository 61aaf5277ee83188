"""Stores the rows of an import. Exchanges go through the recorder's code, with no network."""

import re
from dataclasses import dataclass, field, replace

from tapbench.record import ingest
from tapbench.record.placing import Place
from tapbench.store import exchanges, faults, merging
from tapbench.store.database import Db
from tapbench.store.merging import Row
from tapbench.transfer import format
from tapbench.transfer.format import checked
from tapbench.wire import jsontext
from tapbench.wire.shapes import Object


@dataclass(slots=True)
class Merger:
    """Has a method for each type of row, which stores the row and returns whether it was new."""

    db: Db
    outdated: set[int] = field(default_factory=set)
    """Trials that have been run again since the file was written. The file's ratings are of their old answers."""
    past_faults: dict[tuple[str, str, str, str], Object] = field(default_factory=dict)
    """Their states are set last, since each finding that is added may open its fault."""

    def merge(self, kind: str, row: Object) -> bool:
        """Store a row that `RowChecker` has prepared."""
        return bool(getattr(self, kind)(row))

    def settle_faults(self) -> None:
        for key, past in self.past_faults.items():
            faults.adopt_state(self.db, key, past["state"], past["settled_at"])

    def call(self, row: Object) -> bool:
        """Store an exchange from another tool's recording, which says nothing of its conversation."""
        if exchanges.find(self.db, row["sent"].uid):
            return False
        self._store(row, None)
        return True

    def exchange(self, row: Object) -> bool:
        sent, conversation, previous, parent = row["sent"], row["conversation"], row["previous"], row["parent"]
        for past in row["past_faults"]:
            self.past_faults[sent.client, sent.upstream, past["code"], past["cause"]] = past
        if exchanges.find(self.db, sent.uid):
            return False
        conversation_id = merging.conversation_with_uid(self.db, conversation) if conversation else None
        before = merging.find(self.db, "exchanges", {"uid": previous}) if previous and conversation_id else None
        previous_id = before["id"] if before and before["conversation_id"] == conversation_id else None
        parent_id = merging.conversation_with_uid(self.db, parent) if parent else None
        place = Place(conversation_id, previous_id, row["session"], parent_id, row["kind"] or "main", row["compaction"])
        exchange_id = self._store(row, place)
        if conversation and not conversation_id:
            merging.set_conversation_uid(self.db, exchange_id, conversation)
        return True

    def run(self, row: Object) -> bool:
        row |= {"settings": format.with_exchanges(row["settings"], self._exchange_id), "imported": True}
        return merging.add_or_update(self.db, "runs", _as_columns(row), "ended_at")

    def contender(self, row: Object) -> bool:
        row["run_id"] = self._row_with_uid("run", row.pop("run"))["id"]
        self.refuse_other_settings(row)
        return self._add_to_run("contenders", row)

    def refuse_other_settings(self, row: Object) -> None:
        stored = merging.find(self.db, "contenders", row)
        if stored and stored["fingerprint"] != row["fingerprint"]:
            raise ValueError(f"run {row['run_id']} has a contender named {row['name']} with other settings")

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
        row |= self.trial_key(row)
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
        a, b = self.trial_id(row.pop("a")), self.trial_id(row.pop("b"))
        if a > b:
            a, b, row["choice"] = b, a, {"a": "b", "b": "a"}.get(row["choice"], row["choice"])
        row |= {"trial_a": a, "trial_b": b}
        return not {a, b} & self.outdated and merging.add_or_update(self.db, "votes", row, "rated_at")

    def score(self, row: Object) -> bool:
        trial, exchange = row.pop("trial"), row.pop("exchange")
        row |= {
            "trial_id": None if exchange else self.trial_id(trial),
            "exchange_id": exchange and self._exchange_id(exchange),
        }
        return row["trial_id"] not in self.outdated and merging.add_or_update(self.db, "scores", row, "rated_at")

    def reveal(self, row: Object) -> bool:
        row["trial_id"] = self.trial_id(row.pop("trial"))
        return row["trial_id"] not in self.outdated and merging.add(self.db, "reveals", row)

    def gap(self, row: Object) -> bool:
        return merging.add(self.db, "gaps", row)

    def _store(self, row: Object, place: Place | None) -> int:
        began = replace(ingest.parse_sent(row["sent"]), probed=row.get("probed"))
        exchange_id = ingest.store(self.db, ingest.parse_received(began, row["received"]), place)
        exchanges.mark_imported(self.db, exchange_id)
        return exchange_id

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

    def trial_key(self, given: Object) -> Object:
        key = checked(given, "trial key")
        return key | {"run_id": self._row_with_uid("run", key["run"])["id"], "task": self._local_key(key["task"])}

    def trial_id(self, given: Object) -> int:
        found = merging.find(self.db, "trials", self.trial_key(given))
        if found is None:
            raise ValueError("the trial that it names is on no earlier line")
        return int(found["id"])


def _as_columns(row: Object) -> Object:
    written = {name: jsontext.dumps(row[name]) for name in format.JSON_COLUMNS & row.keys()}
    return row | {name: text for name, text in written.items() if name != "detail" or row[name] is not None}
