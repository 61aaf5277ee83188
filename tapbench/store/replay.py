"""Queries for replay: the captures that it sends again, and the figures of both sides for its report."""

import heapq
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from tapbench.agents.registry import is_trailer
from tapbench.store.database import Db, json_list
from tapbench.store.selection import Selection, condition, condition_in_id_order, reporting_bad_where
from tapbench.wire.model import Dialect, full_name

_AMONG = "in (select value from json_each(?))"
_MEASURES = """select e.id, e.uid, e.trial_id, e.outcome = 'complete' and e.status / 100 is 2 and e.error is null,
                      e.served_model, ifnull(e.tool_calls_count, 0), e.completion_tokens, e.ttft_ms, e.latency_ms,
                      e.generation_ms, (select group_concat(code, ' ') from findings where exchange_id = e.id)
               from exchanges e"""


@dataclass(frozen=True, slots=True)
class Measure:
    """The figures of one exchange, without its text."""

    id: int
    uid: str
    trial_id: int | None
    succeeded: bool
    served_model: str | None
    calls: int
    completion_tokens: int | None
    ttft_ms: float | None
    latency_ms: float | None
    generation_ms: float | None
    codes: frozenset[str]


@dataclass(frozen=True, slots=True)
class CapturedServer:
    """A server and model that captures went to."""

    upstream_url: str
    path: str
    dialect: Dialect
    model: str | None
    served_model: str | None
    snapshot_id: int | None
    exchange_id: int = field(compare=False)
    """One of those captures."""


def captured_servers(db: Db, exchange_ids: Iterable[int]) -> list[CapturedServer]:
    sql = f"""select upstream_url, path, dialect, model, served_model, snapshot_id, min(id)
              from exchanges left join probes on exchange_id = id where id {_AMONG} group by 1, 2, 3, 4, 5, 6"""
    return [CapturedServer(*row) for row in db.execute(sql, (json_list(exchange_ids),))]


def conversations_of(db: Db, exchange_ids: Iterable[int]) -> dict[int, int | None]:
    """Map each exchange to its conversation, oldest exchange first."""
    sql = f"select id, conversation_id from exchanges where id {_AMONG} order by id"
    return dict(db.execute(sql, (json_list(exchange_ids),)))


def first_requests(db: Db, selection: Selection, most: int | None) -> list[int]:
    """List the first generation request of each matching conversation. `most` keeps only that many of the newest."""
    where, values = condition_in_id_order(selection)
    matching = f"select id, conversation_id from exchanges where {where} and conversation_id order by id desc"
    first = f"select min(id) from exchanges where conversation_id = ? and {condition(Selection(generation=True))[0]}"
    seen: set[int] = set()
    newest: list[int] = []
    with reporting_bad_where(selection):
        for exchange_id, conversation in db.execute(matching, values):
            if len(newest) == most and newest[0] > exchange_id:  # every remaining conversation began earlier
                break
            if conversation not in seen:
                seen.add(conversation)
                keep = heapq.heappushpop if len(newest) == most else heapq.heappush
                keep(newest, db.execute(first, (conversation,)).fetchone()[0])
    return sorted(newest)


def last_user_text(db: Db, exchange_id: int) -> str | None:
    sql = "select text from request_messages where exchange_id = ? and role = 'user' order by position desc limit 2"
    return min((text for (text,) in db.execute(sql, (exchange_id,))), key=is_trailer, default=None)


def tool_names(db: Db, exchange_ids: Iterable[int]) -> set[str]:
    """Return the names of the tools in these captures, each with and without its namespace."""
    lists = f"select tool_list_id from exchanges where id {_AMONG}"
    sql = f"select distinct namespace, name from tools where tool_list_id in ({lists})"
    rows = db.execute(sql, (json_list(exchange_ids),))
    return {each for namespace, name in rows for each in (name, full_name(namespace, name))}


def sources(db: Db, run_id: int) -> list[int]:
    """List the capture that each task of a run replays."""
    sql = "select source_exchange_id from tasks where run_id = ? and source_exchange_id is not null order by id"
    return [row[0] for row in db.execute(sql, (run_id,))]


def measures_of_captures(db: Db, keys: Collection[int | str]) -> dict[int | str, Measure]:
    """Load the figures of captures, each named by id or uid. A deleted capture is left out."""
    ids, uids = [key for key in keys if isinstance(key, int)], [key for key in keys if isinstance(key, str)]
    rows = db.execute(f"{_MEASURES} where e.id {_AMONG} or e.uid {_AMONG}", (json_list(ids), json_list(uids)))
    return {key: seen for seen in map(_measure, rows) for key in (seen.id, seen.uid) if key in keys}


def tools_of_captures(db: Db, ids: Collection[int]) -> set[tuple[Dialect, int]]:
    """Return the id of each tool list that these captures offer, with the dialect that it was sent in."""
    sql = f"select distinct dialect, tool_list_id from exchanges where id {_AMONG} and tool_list_id is not null"
    return {(dialect, list_id) for dialect, list_id in db.execute(sql, (json_list(ids),))}


def measures_of_run(db: Db, run_id: int) -> Iterator[Measure]:
    """Yield the figures of a run's exchanges, oldest first. If a trial was run again, only its last attempt counts."""
    sql = f"""{_MEASURES} join trials t on t.id = e.trial_id
              where t.run_id = ? and e.started_at >= t.started_at and e.outcome != 'running' order by e.id"""
    return map(_measure, db.execute(sql, (run_id,)))


def _measure(row: sqlite3.Row) -> Measure:
    exchange_id, uid, trial_id, succeeded, *figures, codes = row
    figures.append(frozenset((codes or "").split()))
    return Measure(exchange_id, uid, trial_id, bool(succeeded), *figures)
