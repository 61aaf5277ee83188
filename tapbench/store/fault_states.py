"""Moves faults from `open` to `gone` as clean traffic comes. Triggers count the findings, and reopen a fault."""

import functools
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import TypeAlias

from tapbench.diagnose.chances import MOST_CLEAN, Feature, clean_needed, combined
from tapbench.diagnose.counting_clean import Occasion, Watched
from tapbench.diagnose.observation import Observation
from tapbench.store import exchanges
from tapbench.store.database import Db, update
from tapbench.wire.exchange import UNDATED, Sent

_Stored: TypeAlias = tuple[str, int, Occasion]
"""An exchange's start, its id, and what matters of it."""

_RATE_WINDOW = 200
_CATCH_UP_WINDOW = 1_000
_WATCHED = f"clean < {MOST_CLEAN} and state in ('open', 'gone')"  # as in the index faults_watched
_COLUMNS = """e.id, e.started_at, e.has_tools, e.tool_calls_count, e.stream, e.previous_id, e.compaction,
  e.request_bytes, e.outcome = 'complete' and e.status < 300 and e.error is null and e.parse_error is null as answered,
  (select kind from conversations where id = e.conversation_id) as kind,
  (select tool_calls_count from exchanges where id = e.previous_id) as calls_before,
  (select context from probes join snapshots s on s.id = snapshot_id where exchange_id = e.id) as context,
  (select group_concat(code) from findings where exchange_id = e.id) as codes"""
_OWN_TRAFFIC = f"""select {_COLUMNS} from exchanges e indexed by exchanges_by_client
  where client = :client and +upstream = :upstream and origin = 'proxy' and messages_count is not null"""
_FINDINGS_OF_STALE = """select t.id, started_at, e.id from findings f cross join exchanges e on e.id = exchange_id
  cross join faults t on (t.client, t.upstream, t.code, t.cause) = (e.client, e.upstream, f.code, f.cause)
  where f.code in (select code from faults where stale) and stale and origin = 'proxy'"""
_FROM_COLUMNS = Feature.TURN | Feature.TOOLS | Feature.CALL | Feature.STREAM | Feature.FOLLOW_UP | Feature.RESULT
_FROM_COLUMNS |= Feature.PAIRED | Feature.CONTEXT_KNOWN | Feature.COMPACTION


def note_exchange(db: Db, exchange_id: int, sent: Sent, seen: Observation, codes: Collection[str]) -> None:
    """Count a judged exchange toward each fault that it could have shown. Doing so again changes nothing."""
    if sent.origin != "proxy":
        return
    sql = f"select * from faults indexed by faults_watched where client = ? and upstream = ? and {_WATCHED}"
    watched = db.execute(sql, (sent.client, sent.upstream)).fetchall()
    if not watched:
        return
    occasion = Occasion.of(seen, codes)
    at, is_dated = sent.started_at, sent.writer != UNDATED  # an undated exchange may be older than the fault
    for fault in watched:
        if fault["last_exchange_id"] == exchange_id:
            update(db, "faults", fault["id"], {"features": occasion.features.value})
        elif is_dated and _is_later(fault, exchange_id, at) and _watched(db, fault).is_absent_from(occasion):
            _add_clean(db, fault, exchange_id, at)


def clean_needed_for(db: Db, fault_id: int) -> int:
    """Work out how many clean chances show that a fault is over, from how often it came when it could."""
    fault = db.execute("select * from faults where id = ?", (fault_id,)).fetchone()
    if fault["needed"] or fault["last_exchange_id"] is None:
        return int(fault["needed"] or clean_needed(0, 0))
    # One finding has no rate of its own, so the traffic before it is read too.
    start = fault["first_exchange_id"] if fault["count"] > 1 else 0
    rows = db.execute(
        f"{_OWN_TRAFFIC} and id between :start and :last_exchange_id order by id desc limit {_RATE_WINDOW}",
        {**fault, "start": start},
    )
    occasions = [_occasion(db, row) for row in rows.fetchall()]
    known = _watched(db, fault)
    by_columns = Watched(known.code, known.cause, known.features & _FROM_COLUMNS, known.request_bytes)
    faulty = sum(known.code in each.codes for each in occasions)
    return clean_needed(faulty, sum(map(by_columns.is_absent_from, occasions)))


def recount(db: Db) -> None:
    """Count again each fault that lost findings. One with none left is deleted, unless it was dismissed."""
    stale = db.execute("select * from faults indexed by faults_stale where stale").fetchall()
    exchanges_of: dict[int, list[tuple[str, int]]] = defaultdict(list)
    for fault_id, started_at, exchange_id in db.execute(_FINDINGS_OF_STALE) if stale else ():
        exchanges_of[fault_id].append((started_at, exchange_id))
    latest_of = functools.cache(functools.partial(_latest_answered, db))
    for fault in stale:
        found = sorted(exchanges_of[fault["id"]])
        first_at, first = found[0] if found else (fault["first_at"], None)
        last_at, last = found[-1] if found else (fault["last_at"], None)
        changes = {"count": len(found), "first_exchange_id": first, "first_at": first_at, "stale": 0}
        has_moved = last != fault["last_exchange_id"]
        if has_moved:
            changes |= {"last_exchange_id": last, "last_at": last_at, "features": None, "needed": None}
        update(db, "faults", fault["id"], changes)
        if not found:
            db.execute("delete from clean_chances where fault_id = ?", (fault["id"],))
            db.execute("delete from faults where id = ? and state != 'dismissed'", (fault["id"],))
        elif has_moved and fault["state"] == "open":
            _catch_up(db, fault["id"], latest_of(fault["client"], fault["upstream"]))


def _catch_up(db: Db, fault_id: int, latest: Sequence[_Stored]) -> None:
    """Count the stored traffic that came after a fault. It goes by columns, since parsing each would take too long."""
    fault = db.execute("select * from faults where id = ?", (fault_id,)).fetchone()
    watched = _watched(db, fault)
    if fault["code"] in ("tool-choice-ignored", "tools-dropped"):  # no column shows their needs, but a call meets them
        watched = Watched("unparsed-tool-call", "", watched.features, 0)
    for started_at, exchange_id, occasion in latest:
        is_candidate = _is_later(fault, exchange_id, started_at) and fault["code"] not in occasion.codes
        is_clean = is_candidate and watched.is_absent_from(occasion)
        if is_clean and _add_clean(db, fault, exchange_id, started_at) >= MOST_CLEAN:
            return


def _latest_answered(db: Db, client: str, upstream: str) -> list[_Stored]:
    """List the dated, answered ones among a client's latest exchanges with an upstream, oldest first."""
    sql = f"{_OWN_TRAFFIC} and writer != '{UNDATED}' order by id desc limit {_CATCH_UP_WINDOW}"
    rows = db.execute(sql, {"client": client, "upstream": upstream}).fetchall()
    return [(row["started_at"], row["id"], _occasion(db, row)) for row in reversed(rows) if row["answered"]]


def _is_later(fault: sqlite3.Row, exchange_id: int, started_at: str) -> bool:
    return bool((started_at, exchange_id) > (fault["last_at"], fault["last_exchange_id"] or 0))


def _add_clean(db: Db, fault: sqlite3.Row, exchange_id: int, started_at: str) -> int:
    """Record a clean chance, and return how many the fault now has."""
    added = db.execute("insert or ignore into clean_chances values (?, ?, ?)", (fault["id"], exchange_id, started_at))
    [(clean,)] = db.execute(
        """update faults set clean = clean + :added, needed = :needed,
             settled_at = iif(state = 'open' and clean + :added >= :needed, :at, settled_at),
             state = iif(state = 'open' and clean + :added >= :needed, 'gone', state)
           where id = :id returning clean""",
        {"id": fault["id"], "added": added.rowcount, "needed": clean_needed_for(db, fault["id"]), "at": started_at},
    )
    return int(clean)


def _watched(db: Db, fault: sqlite3.Row) -> Watched:
    columns = _COLUMNS if fault["features"] is None else "request_bytes"
    last = db.execute(f"select {columns} from exchanges e where id = ?", (fault["last_exchange_id"],)).fetchone()
    features = _occasion(db, last).features if fault["features"] is None else Feature(fault["features"])
    return Watched(fault["code"], fault["cause"], features, last["request_bytes"])


def _occasion(db: Db, row: sqlite3.Row) -> Occasion:
    """Describe a stored exchange as far as its columns do."""
    features = combined(
        {
            Feature.TURN: row["kind"] != "side" and row["compaction"] != "summary",
            Feature.TOOLS: row["has_tools"],
            Feature.CALL | Feature.PROMPT_CHECKED: row["tool_calls_count"],
            Feature.RESULT | Feature.PAIRED: row["calls_before"],
            Feature.FOLLOW_UP: row["previous_id"],
            Feature.STREAM: row["stream"],
            Feature.CONTEXT_KNOWN: row["context"],
            Feature.COMPACTION: row["compaction"] == "resumed",
        }
    )
    called = {call.full_name for call in exchanges.calls_of(db, row["id"])} if row["tool_calls_count"] else set()
    return Occasion(features, bool(row["answered"]), row["request_bytes"], called, (row["codes"] or "").split(","))
