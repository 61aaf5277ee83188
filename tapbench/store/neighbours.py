"""The exchanges that a client made just before a given one, among which a new request may find its session."""

from collections.abc import Iterable
from typing import NamedTuple

from tapbench.diagnose.observation import Compaction, ConversationKind
from tapbench.store.database import Db, json_list
from tapbench.wire.exchange import UNDATED, Sent

RECENT_S = 900  # a local model can take minutes over one reply, and so can a tool
_LOOK_BACK = 64
# A call may start a sub-agent, a request without tools may ask for a title, and the rest may be summaries.
_IS_LEAD = """(e.tool_calls_count > 0 or e.tool_list_id is null
               or e.messages_count > :messages or e.compaction = 'summary' or c.kind = 'side')"""


class Neighbour(NamedTuple):
    """An earlier exchange, with the facts of its conversation."""

    exchange_id: int
    conversation_id: int
    session_id: int
    session_mark: int | None
    parent_id: int | None
    kind: ConversationKind
    title: str | None
    exchanges_count: int
    is_latest: bool
    """It is the latest exchange of its conversation."""
    age_s: float
    """From its start to the start of the later request."""
    messages_count: int | None
    tool_list_id: int | None
    tool_calls_count: int | None
    compaction: Compaction | None
    reply_end: str | None
    """The last few hundred characters of the reply's text."""


def before(db: Db, exchange_id: int, sent: Sent, *, leads_for: int | None = None) -> list[Neighbour]:
    """List the client's proxied calls to a model, in the same trial, that began or ended lately, newest first.

    With `leads_for`, the number of messages in the later request, list only those that could have led to it.
    An undated exchange is a neighbour only of other undated ones, since it may be filed under the time of its import.
    """
    rows = db.execute(
        f"""select e.id, c.id, s.id, s.mark, c.parent_id, c.kind, c.title, c.exchanges_count,
                   c.latest_exchange_id = e.id, (julianday(:at) - julianday(e.started_at)) * 86400 as age_s,
                   e.messages_count, e.tool_list_id, e.tool_calls_count, e.compaction, substr(e.content, -300)
            from (select id from exchanges indexed by exchanges_by_client
                  where client = :client and id < :id order by id desc limit {_LOOK_BACK}) recent
            cross join exchanges e on e.id = recent.id
            cross join conversations c on c.id = e.conversation_id cross join sessions s on s.id = c.session_id
            where {"true" if leads_for is None else _IS_LEAD}
            and e.trial_id is :trial and e.origin = 'proxy' and (e.writer = '{UNDATED}') = (:writer = '{UNDATED}')
            and age_s between -1 and {RECENT_S} + ifnull(e.latency_ms, 0) / 1000 order by e.id desc""",
        {
            "id": exchange_id,
            "client": sent.client,
            "trial": sent.trial_id,
            "at": sent.started_at,
            "writer": sent.writer,
            "messages": leads_for,
        },
    )
    return [Neighbour(*row) for row in rows]


def with_call_holding(db: Db, exchange_ids: Iterable[int], word: str) -> set[int]:
    """Return those of the exchanges whose reply has a call with this word in its arguments."""
    sql = """select exchange_id from tool_calls
             where exchange_id in (select value from json_each(?)) and instr(arguments, ?)"""
    return {exchange_id for (exchange_id,) in db.execute(sql, (json_list(exchange_ids), word))}
