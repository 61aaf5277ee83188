"""Queries for the overview page. Each reads at most the latest WINDOW exchanges, however large the database is."""

from collections.abc import Collection
from typing import NamedTuple

from tapbench.store.database import Db, json_list
from tapbench.wire.exchange import UNDATED

WINDOW = 5_000
_MOST_RUNNING = 50
_TURNED_AWAY = "(outcome = 'unreachable' or ifnull(status, 0) in (401, 403, 404, 405))"


class Figures(NamedTuple):
    id: int
    started_at: str
    client: str
    system_chars: int
    tools_count: int
    tool_calls_count: int | None
    prompt_tokens: int | None
    cached_tokens: int | None
    ttft_ms: float | None
    latency_ms: float | None
    """None unless the reply came whole and was no error."""
    previous_id: int | None
    undated: bool
    proxied: bool
    """False for what tapbench sent itself, in a run."""


def window(db: Db) -> tuple[int, int]:
    """Return the id of the window's first exchange, and how many exchanges it holds."""
    sql = "select ifnull(min(id), 0), count(*) from (select id from exchanges order by id desc limit ?)"
    [(first, count)] = db.execute(sql, (WINDOW,))
    return first, count


def figures(db: Db, first: int) -> list[Figures]:
    """List the figures of each generation request, from the id `first` on."""
    rows = db.execute(
        f"""select id, started_at, client, system_chars, tools_count, tool_calls_count, prompt_tokens, cached_tokens,
                  ttft_ms, iif(outcome = 'complete' and status < 300, latency_ms, null), previous_id,
                  writer = '{UNDATED}', origin = 'proxy'
           from exchanges where id >= ? and messages_count is not null""",
        (first,),
    )
    return [Figures(*row) for row in rows]


def connected_clients(db: Db, first: int) -> set[str]:
    """Return the clients whose request for a reply has reached a route of a server, or is on its way."""
    sql = f"""select distinct client from exchanges where id >= ? and not {_TURNED_AWAY}
              and (dialect is not null or (method = 'POST' and status < 300 and path glob '*/embed*'))"""
    return {client for (client,) in db.execute(sql, (first,))}


def turned_away(db: Db, first: int) -> list[tuple[str, int]]:
    """List each client's last request that found no server, route or access, newest first.

    One that asks for a reply is preferred, since agents try many other routes as they start.
    """
    sql = f"""select client, ifnull(max(iif(method = 'POST' and path not glob '*/api/show', id, null)), max(id)) as last
              from exchanges where id >= ? and origin = 'proxy' and {_TURNED_AWAY} and path != '/favicon.ico'
              group by client order by last desc"""
    return [(client, last) for client, last in db.execute(sql, (first,))]


def has_tool_result(db: Db, exchange_ids: Collection[int]) -> bool:
    sql = "select 1 from request_messages where exchange_id in (select value from json_each(?)) and role = 'tool'"
    return db.execute(sql, (json_list(exchange_ids),)).fetchone() is not None


def ids_with_findings(db: Db, first: int, muted: Collection[str]) -> set[int]:
    rows = db.execute("select exchange_id, code from findings where exchange_id >= ?", (first,))
    return {exchange_id for exchange_id, code in rows if code not in muted}


def latest_ids(db: Db, count: int) -> list[int]:
    """List the latest exchanges, newest first, and any older ones that are still running."""
    rows = db.execute(
        """select id from (select id from exchanges order by id desc limit ?)
           union select id from (select id from exchanges where end_order is null order by id desc limit ?)
           order by id desc""",
        (count, _MOST_RUNNING),
    )
    return [exchange_id for (exchange_id,) in rows]


def unrecorded(db: Db, since: str) -> int:
    return int(db.execute("select ifnull(sum(exchanges), 0) from gaps where noted_at >= ?", (since,)).fetchone()[0])
