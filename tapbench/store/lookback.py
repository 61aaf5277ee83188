"""Queries for what a server, or a client, did shortly before an exchange."""

from tapbench.diagnose.lookback import OtherRequest
from tapbench.store.database import Db
from tapbench.wire.exchange import UNDATED

REACH = 1000
"""How many exchanges back these queries read."""
_MOST_LISTED = 64
_TIMEOUT_MEMORY_MS = 3_600_000
_DATED = f"'{UNDATED}' not in (e.writer, this.writer)"
_IDLE_MS = f"iif({_DATED}, round((julianday(this.started_at) - julianday(e.started_at)) * 864e5) - e.latency_ms, null)"
_SAME_SERVER = "replace(e.upstream_url, '/v1', '') = replace(this.upstream_url, '/v1', '')"
# A server with one model answers to any name, and some repeat the name that they were given.
_SAME_MODEL = """ifnull(e.model is this.model or e.served_model = this.served_model
  or (select count(model_file) = 2 and min(model_file) = max(model_file)
      from probes cross join snapshots s on s.id = snapshot_id where exchange_id in (e.id, this.id)), 0)"""
_RAN_MODEL = """e.method = 'POST' and ifnull(e.status, 200) < 300 and e.outcome != 'unreachable'
  and (e.dialect is not null or e.path like '%/completion%' or e.path like '%/generate'
       or e.path like '%/infill' or e.path like '%/embed%')"""
_OTHERS = f"""select e.id, e.model, e.dialect is null or {_SAME_MODEL},
    ifnull(c.session_id = (select session_id from conversations where id = this.conversation_id), 0),
    c.kind, e.prompt_tokens, {_IDLE_MS}, {_DATED}
  from exchanges this cross join exchanges e left join conversations c on c.id = e.conversation_id
  where this.id = :id and {_SAME_SERVER} and (e.started_at <= this.started_at or not {_DATED})"""


def since(db: Db, exchange_id: int, start_id: int) -> list[OtherRequest]:
    """List `start_id` and the later requests that ran a model on an exchange's server before it, oldest first.

    The list is empty if `start_id` went to another server. The conversation's own failed tries are left out.
    No request is known to have come between undated ones, and an undated one is not known to have come between any.
    """
    values = {"id": exchange_id, "start": start_id}
    start = db.execute(f"{_OTHERS} and e.id = :start", values).fetchall()
    sql = f"""{_OTHERS} and e.id > max(:start, :id - {REACH}) and e.id < :id and {_RAN_MODEL}
              and (e.conversation_id is not this.conversation_id or e.prompt_tokens is not null)
              and e.started_at >= (select started_at from exchanges where id = :start and writer != '{UNDATED}')
              and {_DATED} order by e.id limit {_MOST_LISTED}"""
    rows = start and start + db.execute(sql, values).fetchall()
    return [OtherRequest(r[0], r[1], bool(r[2]), bool(r[3]), r[4], r[5], r[6], bool(r[7])) for r in rows]


def last_use_of_model(db: Db, exchange_id: int) -> int | None:
    """Find the latest earlier exchange in which the same server ran the same model."""
    sql = f"""{_OTHERS} and e.id between :id - {REACH} and :id - 1 and e.dialect is not null and {_RAN_MODEL}
              and {_SAME_MODEL} and {_DATED} order by e.id desc limit 1"""
    return next((row[0] for row in db.execute(sql, {"id": exchange_id})), None)


def body_key(db: Db, exchange_id: int) -> tuple[bytes, str]:
    """Return the hash of a request's body, and its API. Requests with one key parse alike."""
    sql = "select sha256, dialect from exchanges cross join requests on exchange_id = id where id = ?"
    digest, dialect = db.execute(sql, (exchange_id,)).fetchone()
    return digest, dialect


def ever_cached(db: Db, exchange_id: int) -> bool:
    """Say whether this exchange, or a recent one on its server, counts any cached tokens."""
    sql = f"""select 1 from exchanges this cross join exchanges e
              where this.id = ?1 and e.id between ?1 - {_MOST_LISTED} and ?1 and {_SAME_SERVER} and e.cached_tokens > 0
              order by e.id desc limit 1"""
    return db.execute(sql, (exchange_id,)).fetchone() is not None


def unanswered_waits(db: Db, exchange_id: int) -> tuple[float, ...]:
    """List how long the client waited on this upstream, each time that it lately left before any output.

    Requests that were open together are left out, since one interrupt ends them all after the same wait.
    """
    sql = f"""select e.latency_ms from exchanges this cross join exchanges e
              where this.id = ?1 and e.id between ?1 - {REACH} and ?1 - 1 and e.outcome = 'client-left'
              and e.client = this.client and e.upstream = this.upstream and e.dialect is not null and e.ttft_ms is null
              and ifnull(e.status, 200) < 300 and {_IDLE_MS} between -e.latency_ms / 2 and {_TIMEOUT_MEMORY_MS}"""
    return tuple(wait for (wait,) in db.execute(sql, (exchange_id,)))
