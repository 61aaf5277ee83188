"""The `exchanges` table: a row is added when its request starts, and filled in when it ends."""

import sqlite3
import threading
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

from tapbench.diagnose.observation import Compaction
from tapbench.store import bodies, prompts
from tapbench.store.database import Db, insert, update
from tapbench.store.playback import request_key
from tapbench.store.selection import Selection, condition, selected_ids
from tapbench.wire import jsontext
from tapbench.wire.exchange import UNDATED, Received, Sent
from tapbench.wire.model import Dialect, Outcome, Reply, Request, ToolCall


@dataclass(frozen=True, slots=True)
class Exchange:
    id: int
    uid: str
    trial_id: int | None
    started_at: str
    undated: bool
    """Its imported file does not say when it started, so `started_at` is a stand-in."""
    client: str
    upstream: str
    upstream_url: str
    origin: str
    method: str
    path: str
    dialect: Dialect | None
    model: str | None
    served_model: str | None
    server: str | None
    stream: int | None
    status: int | None
    outcome: Outcome
    conversation_id: int | None
    previous_id: int | None
    session_id: int | None
    compaction: Compaction | None
    system_chars: int | None
    has_tools: int | None
    tools_count: int | None
    tools_chars: int | None
    tool_list_id: int | None
    messages_count: int | None
    tool_calls_count: int | None
    content: str | None
    reasoning: str | None
    finish_reason: str | None
    prompt_tokens: int | None
    cached_tokens: int | None
    completion_tokens: int | None
    ttft_ms: float | None
    latency_ms: float | None
    prompt_ms: float | None
    generation_ms: float | None
    wait_ms: float | None
    gap_ms: float | None
    cost_usd: float | None
    request_bytes: int
    response_bytes: int | None
    request_not_kept: str | None
    request_sha256: str | None
    response_not_kept: str | None
    response_sha256: str | None
    error: str | None
    parse_error: str | None
    end_order: int | None
    calls: tuple[ToolCall, ...]


_FOLLOW_BATCH = 200
_FOLLOW_S = 0.1
_COMPUTED = {
    "session_id": "(select session_id from conversations c where c.id = conversation_id) as session_id",
    "undated": f"writer = '{UNDATED}' as undated",
}
_COLUMNS = ", ".join(_COMPUTED.get(field.name, field.name) for field in fields(Exchange) if field.name != "calls")


def add(db: Db, sent: Sent, request: Request | None, parse_error: str | None) -> int:
    row = {name: getattr(sent, name) for name in bodies.SENT_COLUMNS}
    row |= {"outcome": "running", "request_bytes": len(sent.body)} | bodies.not_kept_row("request", sent.not_kept)
    exchange_id = insert(db, "exchanges", row | _request_columns(db, sent, request, parse_error))
    message_ids = prompts.save_messages(db, exchange_id, request.messages) if request else []
    bodies.save_request(db, exchange_id, sent, message_ids, split=request is not None)
    return exchange_id


def finish(db: Db, exchange_id: int, received: Received, reply: Reply | None, parse_error: str | None) -> None:
    [(end_order,)] = db.execute("update counters set value = value + 1 where name = 'end_order' returning value")
    columns = {
        "outcome": received.outcome,
        "status": received.status,
        "latency_ms": received.latency_ms,
        "response_bytes": None if received.status is None else sum(map(len, received.chunks)),
        "end_order": end_order,
    }
    columns |= _reply_columns(received, reply, parse_error) | bodies.not_kept_row("response", received.not_kept)
    if parse_error is None:
        del columns["parse_error"]  # keep the request's parse error, if it had one
    update(db, "exchanges", exchange_id, columns)
    bodies.save_response(db, exchange_id, received)
    _add_calls(db, exchange_id, reply)


def reparse(
    db: Db,
    exchange_id: int,
    sent: Sent,
    request: Request | None,
    received: Received,
    reply: Reply | None,
    parse_error: str | None,
) -> None:
    """Replace all that was derived from an ended exchange's bytes."""
    blank = dict.fromkeys(_request_columns(db, sent, Request("chat"), None) | _reply_columns(received, Reply(), None))
    columns = _request_columns(db, sent, request, parse_error) | _reply_columns(received, reply, parse_error)
    update(db, "exchanges", exchange_id, blank | columns | {"outcome": received.outcome})
    message_ids = prompts.save_messages(db, exchange_id, request.messages) if request else []
    update(db, "requests", exchange_id, {"message_ids": jsontext.dumps(message_ids)})
    if calls_of(db, exchange_id) != (reply.calls if reply else ()):
        db.execute("delete from tool_calls where exchange_id = ?", (exchange_id,))
        _add_calls(db, exchange_id, reply)


def set_server(db: Db, exchange_id: int, server: str | None, reply: Reply) -> None:
    """Store which program answered, and the reply's figures as that program means them."""
    update(db, "exchanges", exchange_id, {"server": server} | _figure_columns(reply))


def set_waits(db: Db, exchange_id: int) -> None:
    """Fill `wait_ms` and `gap_ms` from the stored times.

    Neither is below 0: two clocks never quite agree, and a client may go on before a reply's last byte.
    """
    db.execute(
        """update exchanges
           set wait_ms = round(max(0, ifnull(latency_ms - generation_ms, ttft_ms) - prompt_ms), 3),
               gap_ms = (select round(max(0, round((julianday(exchanges.started_at) - julianday(p.started_at)) * 864e5)
                                             - p.latency_ms), 3)
                         from exchanges p where p.id = exchanges.previous_id
                           and ? not in (p.writer, exchanges.writer))
           where id = ?""",
        (UNDATED, exchange_id),
    )


def set_parse_error(db: Db, exchange_id: int, parse_error: str) -> None:
    update(db, "exchanges", exchange_id, {"parse_error": parse_error})


def calls_of(db: Db, exchange_id: int) -> tuple[ToolCall, ...]:
    sql = "select call_id, name, arguments, freeform, namespace from tool_calls where exchange_id = ? order by position"
    return tuple(
        ToolCall(call[0], call[1], call[2], bool(call[3]), call[4]) for call in db.execute(sql, (exchange_id,))
    )


def _add_calls(db: Db, exchange_id: int, reply: Reply | None) -> None:
    calls = enumerate(reply.calls if reply else ())
    db.executemany(
        """insert into tool_calls (exchange_id, position, call_id, name, arguments, freeform, namespace)
           values (?, ?, ?, ?, ?, ?, ?)""",
        [(exchange_id, at, call.id, call.name, call.arguments, call.freeform, call.namespace) for at, call in calls],
    )


def _request_columns(db: Db, sent: Sent, request: Request | None, parse_error: str | None) -> dict[str, Any]:
    key = request_key(sent.method, sent.path, sent.body_or_hash, request)
    columns: dict[str, Any] = {"dialect": sent.dialect, "parse_error": parse_error, "request_key": key}
    if request is None:
        return columns
    return columns | {
        "model": request.model,
        "stream": request.stream,
        "system_chars": request.system_chars,
        "has_tools": bool(request.tools),
        "tools_count": len(request.tools),
        "tools_chars": request.tools_chars,
        "tool_list_id": prompts.save_tools(db, request.tools),
        "messages_count": len(request.messages),
    }


def _reply_columns(received: Received, reply: Reply | None, parse_error: str | None) -> dict[str, Any]:
    columns: dict[str, Any] = {"error": received.error, "parse_error": parse_error}
    if reply is None:
        return columns
    if reply.interlude == "compaction" and not (reply.content or reply.calls):  # the server wrote the summary itself
        columns["compaction"] = "summary"
    answered = (received.status or 0) // 100 == 2 and (reply.streamed or not reply.unreadable)
    return columns | {
        "error": reply.error.message if reply.error else received.error,
        "served_model": reply.model,
        "reply_id": reply.id,
        "content": reply.content or None,
        "reasoning": reply.reasoning or None,
        "tool_calls_count": len(reply.calls) if answered or reply.calls else None,
        "finish_reason": reply.finish_reason,
        "prompt_tokens": reply.usage.prompt_tokens,
        "completion_tokens": reply.usage.completion_tokens,
        "cost_usd": reply.usage.cost_usd,
        "ttft_ms": received.ttft_ms(reply),
        "thinking_ms": received.thinking_ms(reply),
        **_figure_columns(reply),
    }


def _figure_columns(reply: Reply) -> dict[str, Any]:
    return {
        "cached_tokens": reply.usage.cached_tokens,
        "prompt_ms": reply.timings.prompt_ms,
        "generation_ms": reply.timings.generation_ms,
        "server_timings": jsontext.dumps(dict(reply.timings.raw)) if reply.timings.raw else None,
    }


def find(db: Db, uid: str) -> tuple[int, Outcome] | None:
    row = db.execute("select id, outcome from exchanges where uid = ?", (uid,)).fetchone()
    return (row["id"], row["outcome"]) if row else None


def mark_imported(db: Db, exchange_id: int) -> None:
    db.execute("insert into imported_exchanges values (?)", (exchange_id,))


def is_imported(db: Db, exchange_id: int) -> bool:
    """Return whether an exchange came from a file, so that its address must not be trusted."""
    return db.execute("select 1 from imported_exchanges where exchange_id = ?", (exchange_id,)).fetchone() is not None


def latest_post_to(db: Db, upstream_url: str) -> int | None:
    sql = "select id from exchanges where upstream_url = ? and method = 'POST' order by id desc limit 1"
    return next((row["id"] for row in db.execute(sql, (upstream_url,))), None)


def running(db: Db) -> dict[str, int]:
    """Map the uid of each exchange that has not ended to its id."""
    return dict(db.execute("select uid, id from exchanges where end_order is null"))


def get(db: Db, exchange_id: int) -> Exchange:
    row = db.execute(f"select {_COLUMNS} from exchanges where id = ?", (exchange_id,)).fetchone()
    if row is None:
        raise bodies.no_such_exchange(exchange_id)
    return _exchange(db, row)


def of_trial(db: Db, trial_id: int) -> list[Exchange]:
    """List a trial's exchanges. If the trial was run again, only its last attempt counts."""
    rows = db.execute(
        f"""select {_COLUMNS} from exchanges
            where trial_id = ?1 and started_at >= (select started_at from trials where id = ?1) order by id""",
        (trial_id,),
    )
    return [_exchange(db, row) for row in rows.fetchall()]


def last_end_order(db: Db) -> int:
    return int(db.execute("select value from counters where name = 'end_order'").fetchone()[0])


def follow(db: Db, selection: Selection, stop: threading.Event, after: int | None = None) -> Iterator[Exchange]:
    """Yield the selected exchanges as they end, from `after` (by default from now) until `stop` is set."""
    where, values = condition(selection)
    sql = f"""select {_COLUMNS} from exchanges indexed by exchanges_by_end
              where end_order > ? and end_order <= ? and {where} order by end_order"""
    after = last_end_order(db) if after is None else after
    while True:
        stopping, last = stop.is_set(), last_end_order(db)
        while after < last:
            until = min(last, after + _FOLLOW_BATCH)
            yield from [_exchange(db, row) for row in db.execute(sql, (after, until, *values))]
            after = until
        if stopping:
            return
        stop.wait(_FOLLOW_S)


def recent_then_new(db: Db, selection: Selection) -> Iterator[Exchange]:
    """Yield the selected exchanges that have ended, and then each new one as it ends, without stopping."""
    after = last_end_order(db)
    recent = (get(db, exchange_id) for exchange_id in selected_ids(db, selection))
    yield from (exchange for exchange in recent if exchange.end_order and exchange.end_order <= after)
    yield from follow(db, selection, threading.Event(), after)


def _exchange(db: Db, row: sqlite3.Row) -> Exchange:
    calls = calls_of(db, row["id"]) if row["tool_calls_count"] else ()
    columns = dict(zip(row.keys(), row, strict=True))  # `dict(row)` would search all the names for each one
    columns["undated"] = bool(columns["undated"])
    return Exchange(**columns, calls=calls)
