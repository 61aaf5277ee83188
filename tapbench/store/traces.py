"""Queries for the OTLP export, and its bookmarks: how far each selection has been sent to each receiver."""

import sqlite3

from tapbench.store.database import Db
from tapbench.store.selection import Selection, condition, reporting_bad_where
from tapbench.wire.exchange import UNDATED


def ended_between(db: Db, selection: Selection, after: int, last: int, most: int) -> list[sqlite3.Row]:
    """List the id and `end_order` of the selected exchanges that belong to a conversation."""
    where, values = condition(selection)
    sql = f"""select id, end_order from exchanges indexed by exchanges_by_end
              where end_order > ? and end_order <= ? and conversation_id is not null and {where}
              order by end_order limit ?"""
    with reporting_bad_where(selection):
        return db.execute(sql, (after, last, *values, most)).fetchall()


def root_span_times(db: Db, selection: Selection, exchange_id: int) -> tuple[str, str, float] | None:
    """Return the times of a conversation's root span: its first start, and its last start and latency.

    Return None unless this is the first of the conversation's selected exchanges to end. Stand-ins for starts
    give the span no length.
    """
    where, values = condition(selection)
    conversation, end_order = db.execute(
        "select conversation_id, end_order from exchanges where id = ?", (exchange_id,)
    ).fetchone()
    among = f"from exchanges indexed by exchanges_by_conversation where conversation_id = ? and {where}"
    if db.execute(f"select 1 {among} and end_order < ?", (conversation, *values, end_order)).fetchone():
        return None
    dated = f"{among} and writer != '{UNDATED}'"
    [(first,)] = db.execute(f"select min(started_at) {dated}", (conversation, *values))
    if first is None:
        [(filed_at,)] = db.execute(f"select min(started_at) {among}", (conversation, *values))
        return filed_at, filed_at, 0
    [(last, latency_ms)] = db.execute(f"select max(started_at), latency_ms {dated}", (conversation, *values))
    return first, last, latency_ms or 0


def bookmark(db: Db, name: str, since: str | None) -> int:
    """Return the last `end_order` that was sent, or 0 if `since` reaches further back than it did then."""
    row = db.execute("select end_order from bookmarks where name = ? and since <= ?", (name, since or "")).fetchone()
    return row[0] if row else 0


def set_bookmark(db: Db, name: str, since: str | None, end_order: int) -> None:
    sql = "insert or replace into bookmarks (name, since, end_order) values (?, ?, ?)"
    db.execute(sql, (name, since or "", end_order))
