"""The `findings` table, and the facts about earlier exchanges that the rules need.

A muted code is stored like any other. It is left out only when findings are read.
"""

import sqlite3
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from itertools import takewhile

import orjson

from tapbench.diagnose.observation import EARLIER_LIMIT, SEVERITIES, EarlierExchange, Finding, Prefix, Severity
from tapbench.store import exchanges, prompts, transcript
from tapbench.store.database import Db, insert, json_list, update
from tapbench.store.selection import Selection, condition_in_id_order, pinned_to_ids, reporting_bad_where
from tapbench.wire.exchange import UNDATED
from tapbench.wire.model import Request, full_name

TOOL_USE_WINDOW = 20_000
_OF_OPEN_FAULT = """(client, upstream, code, cause) in
                    (select t.client, t.upstream, t.code, t.cause from faults t where state = 'open')"""


@dataclass(frozen=True, slots=True)
class Cause:
    """The findings of one code and cause on one upstream. The evidence and the fix are those of its latest exchange."""

    layer: int
    code: str
    severity: Severity
    cause: str
    inferred: bool
    evidence: str
    fix: str
    upstream: str
    clients: tuple[str, ...]
    count: int
    first_exchange_id: int
    last_exchange_id: int
    last_at: str
    undated: bool
    """`last_at` is a stand-in."""


def save(db: Db, exchange_id: int, found: Sequence[Finding]) -> None:
    """Replace an exchange's findings. One that it already had keeps its id."""
    rows = db.execute("select id, code, cause from findings where exchange_id = ?", (exchange_id,))
    old = {(row["code"], row["cause"]): row["id"] for row in rows}
    for finding in found:
        if kept := old.pop((finding.code, finding.cause), None):
            update(db, "findings", kept, asdict(finding))
        else:
            insert(db, "findings", asdict(finding) | {"exchange_id": exchange_id})
    db.executemany("delete from findings where id = ?", [(gone,) for gone in old.values()])


def latest_in_trials(db: Db, trial_ids: Collection[int], code: str, cause: str) -> int | None:
    """Return the id of these trials' latest exchange that has this finding."""
    sql = """select max(e.id) from exchanges e join findings f on f.exchange_id = e.id
             where e.trial_id in (select value from json_each(?)) and f.code = ? and f.cause = ?"""
    exchange_id: int | None = db.execute(sql, (json_list(trial_ids), code, cause)).fetchone()[0]
    return exchange_id


def of_exchange(db: Db, exchange_id: int, mute: Collection[str] = ()) -> list[Finding]:
    """List an exchange's findings, lowest layer first."""
    rows = db.execute("select * from findings where exchange_id = ? order by layer, id", (exchange_id,))
    return [_finding(row) for row in rows if row["code"] not in mute]


def by_cause(db: Db, selection: Selection, mute: Collection[str] = (), *, only_open: bool = False) -> list[Cause]:
    """Group findings by cause and upstream, and sort them by severity, then lowest layer, then frequency."""
    selection, codes = pinned_to_ids(db, selection), selection.findings
    where, values = condition_in_id_order(selection)
    proxied, is_open = (" and +origin = 'proxy'", _OF_OPEN_FAULT) if only_open else ("", "1")
    chosen = f"(select id as chosen, client, upstream from exchanges where {where}{proxied})"
    # Most exchanges have no finding, so the join starts from exchanges only if an index narrows them.
    narrowed = bool(selection.filters().keys() & {"ids", "sessions", "conversations", "runs", "since", "until"})
    joined = f"{chosen} cross join findings" if narrowed else f"findings not indexed cross join {chosen}"
    with reporting_bad_where(selection):
        rows = db.execute(
            f"""select layer, code, severity, cause, inferred, evidence, fix, upstream, clients, count,
                       first as first_exchange_id, last as last_exchange_id,
                       (select started_at from exchanges where id = g.last) as last_at,
                       (select writer = '{UNDATED}' from exchanges where id = g.last) as undated
                from (select code as g_code, cause as g_cause, upstream, json_group_array(distinct client) as clients,
                             count(*) as count, min(exchange_id) as first, max(exchange_id) as last
                      from {joined} on chosen = exchange_id where {is_open} group by code, cause, upstream) g
                cross join findings f on f.exchange_id = g.last and f.code = g_code and f.cause = g_cause""",
            values,
        ).fetchall()
    wanted = (row for row in rows if row["code"] not in mute and (not codes or row["code"] in codes))
    return sorted(map(_cause, wanted), key=lambda c: (SEVERITIES.index(c.severity), c.layer, -c.count, c.code, c.cause))


def history_of(db: Db, exchange_id: int, request: Request | None) -> tuple[tuple[EarlierExchange, ...], Prefix | None]:
    """Load `Observation.earlier` and `Observation.previous_prefix` for an exchange."""
    rows = db.execute(
        """with recursive chain (id, depth) as (
             select ?, 0 union all
             select previous_id, depth + 1 from chain join exchanges using (id) where depth < ?)
           select id, status, outcome, messages_count, request_bytes, prompt_tokens, tool_list_id, tool_calls_count,
                  model, upstream, compaction, ifnull(length(reasoning), 0) as reasoning_chars,
                  (select group_concat(code) from findings where exchange_id = chain.id) as codes
           from chain cross join exchanges using (id) order by depth desc""",
        (exchange_id, EARLIER_LIMIT),
    ).fetchall()
    *older, this = rows
    earlier = tuple(
        EarlierExchange(
            row["status"],
            row["messages_count"],
            row["request_bytes"],
            row["prompt_tokens"],
            exchanges.calls_of(db, row["id"]) if row is older[-1] and row["tool_calls_count"] else (),
            frozenset(row["codes"].split(",") if row["codes"] else ()),
            row["outcome"],
            compaction=row["compaction"],
            reasoning_chars=row["reasoning_chars"],
            went_elsewhere=(row["model"], row["upstream"]) != (this["model"], this["upstream"]),
            exchange_id=row["id"],
        )
        for row in older
    )
    return earlier, _changed_prefix(db, older[-1], this, request) if older and request else None


def tool_use(db: Db, client: str) -> tuple[int, set[str], set[str]]:
    """Return, for a client's latest exchanges, how many offer tools, the tools always offered, and those called."""
    latest = f"(select id, tool_list_id from exchanges where client = ? order by id desc limit {TOOL_USE_WINDOW})"
    sql = f"select tool_list_id, count(*) from {latest} where tool_list_id is not null group by 1"
    lists = db.execute(sql, (client,)).fetchall()
    offered = [{tool.full_name for tool in prompts.load_tools(db, list_id)} for list_id, _ in lists]
    sql = f"select distinct namespace, name from {latest} cross join tool_calls on exchange_id = id"
    called = {full_name(namespace, name) for namespace, name in db.execute(sql, (client,)) if name}
    return sum(count for _, count in lists), set.intersection(*offered or [set()]), called


def _changed_prefix(db: Db, previous: sqlite3.Row, this: sqlite3.Row, request: Request) -> Prefix | None:
    """Return the previous request's system text and tools, or None if the stored ids show them unchanged."""
    opening = sum(1 for _ in takewhile(lambda message: message.role == "system", request.messages))
    then, now = (transcript.message_ids(db, row["id"])[: opening + 1] for row in (previous, this))
    same_tools = previous["tool_list_id"] == this["tool_list_id"]
    if previous["messages_count"] is None or (same_tools and then == now):
        return None
    tools = request.tools if same_tools else prompts.load_tools(db, previous["tool_list_id"])
    return Prefix.of(Request(request.dialect, messages=tuple(prompts.load_messages(db, previous["id"])), tools=tools))


def _finding(row: sqlite3.Row) -> Finding:
    return Finding(
        row["layer"], row["code"], row["severity"], row["evidence"], row["fix"], bool(row["inferred"]), row["cause"]
    )


def _cause(row: sqlite3.Row) -> Cause:
    fields = dict(row)
    fields.update(inferred=bool(row["inferred"]), clients=tuple(sorted(orjson.loads(row["clients"]))))
    fields.update(undated=bool(row["undated"]))
    return Cause(**fields)
