"""The `conversations` table, and the hashes by which a new request finds the conversation it continues."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from tapbench.diagnose.observation import Compaction, ConversationKind
from tapbench.store.database import Db, insert, json_list, update
from tapbench.wire.exchange import Sent

_CANDIDATES = 64
UID = """ifnull(conversations.uid,
  (select uid from exchanges where conversation_id = conversations.id order by id limit 1))"""


class HistoryHashes(NamedTuple):
    """64-bit hashes of a request; record/history_hashes.py says what they mean."""

    scope: int
    head: int | None
    stem: int | None
    tail: int | None
    system: int
    last_call: int | None
    before_last_call: int | None


class LatestTurn(NamedTuple):
    """A conversation, as its latest turn left it."""

    conversation_id: int
    kind: ConversationKind
    latest_exchange_id: int
    """The turn's own exchange, or a request for a summary that came after it."""
    exchange_id: int
    started_at: str
    tail: int | None
    system: int
    before_last_call: int | None
    usable: int | None
    """None while the exchange runs."""
    failed: int | None
    tool_list_id: int | None
    tool_calls_count: int | None
    request_bytes: int
    content: str | None
    call_id: str | None
    """The id of the reply's first tool call."""


_LATEST_TURNS = """select c.id, c.kind, c.latest_exchange_id, e.id, e.started_at, m.tail, m.system, m.before_last_call,
    m.usable, e.status >= 400 or e.error is not null, e.tool_list_id, e.tool_calls_count, e.request_bytes,
    substr(e.content, 1, 400), (select call_id from tool_calls where exchange_id = e.id and position = 0)
  from thread_marks m cross join conversations c on c.id = m.conversation_id
  cross join exchanges e on e.id = m.exchange_id"""


def latest_with(db: Db, name: Literal["scope", "head", "stem", "last_call"], value: int) -> list[LatestTurn]:
    """List the conversations that have this hash, the most recently active first."""
    limit = 8 if name == "scope" else _CANDIDATES
    rows = db.execute(f"{_LATEST_TURNS} where m.{name} = ? order by m.exchange_id desc limit {limit}", (value,))
    return [LatestTurn(*row) for row in rows]


def leading_in(db: Db, scope: int) -> LatestTurn | None:
    """Return the latest conversation under an agent's id that is not a side call. A main one comes first."""
    for kind in ("main", "subagent"):
        sql = f"{_LATEST_TURNS} where m.scope = ? and c.kind = ? order by m.exchange_id desc limit 1"
        if row := db.execute(sql, (scope, kind)).fetchone():
            return LatestTurn(*row)
    return None


def latest_turn(db: Db, conversation_id: int | None) -> LatestTurn | None:
    row = db.execute(f"{_LATEST_TURNS} where m.conversation_id = ?", (conversation_id,)).fetchone()
    return LatestTurn(*row) if row else None


def known_hashes(db: Db, values: Sequence[int]) -> set[int]:
    """Return the values that are some conversation's head or stem."""
    rows = db.execute(
        """select value from json_each(?) where exists (select 1 from thread_marks where head = value)
           or exists (select 1 from thread_marks where stem = value)""",
        (json_list(values),),
    )
    return {value for (value,) in rows}


def answered_by(db: Db, response_id: str, client: str) -> tuple[int, int] | None:
    """Return the ids of the conversation and the exchange whose reply had this Responses API id."""
    row = db.execute(
        """select conversation_id, id from exchanges indexed by exchanges_by_response_id
           where dialect = 'responses' and reply_id = ? and client = ? and conversation_id is not null
           order by id desc limit 1""",
        (response_id, client),
    ).fetchone()
    return (row[0], row[1]) if row else None


def first_exchange_id(db: Db, conversation_id: int) -> int:
    return int(db.execute("select min(id) from exchanges where conversation_id = ?", (conversation_id,)).fetchone()[0])


def messages_in_turn(db: Db, exchange_id: int | None) -> int:
    """Count an exchange's messages or, if it asks for a summary, those of the turn before it. Return 0 for no turn."""
    sql = "select messages_count, compaction, previous_id from exchanges where id = ?"
    while (row := db.execute(sql, (exchange_id,)).fetchone()) and row["compaction"] == "summary":
        exchange_id = row["previous_id"]
    return (row["messages_count"] or 0) if row else 0


def begin(db: Db, exchange_id: int, sent: Sent, columns: Mapping[str, object]) -> int:
    row = {"client": sent.client, "started_at": sent.started_at, **columns}
    return insert(db, "conversations", row | {"exchanges_count": 0, "latest_exchange_id": exchange_id})


def extend(
    db: Db, conversation_id: int, exchange_id: int, previous_id: int | None, compaction: Compaction | None
) -> None:
    columns = {"conversation_id": conversation_id, "previous_id": previous_id, "compaction": compaction}
    update(db, "exchanges", exchange_id, columns)
    db.execute(
        "update conversations set exchanges_count = exchanges_count + 1, latest_exchange_id = ? where id = ?",
        (exchange_id, conversation_id),
    )


def set_hashes(db: Db, conversation_id: int, exchange_id: int, hashes: HistoryHashes) -> None:
    db.execute(
        """insert or replace into thread_marks
           (conversation_id, exchange_id, scope, head, stem, tail, system, last_call, before_last_call)
           values (?, ?, ?, ?, ?, ?, ?, ?, ?)""",
        (conversation_id, exchange_id, *hashes),
    )


def role_of(db: Db, exchange_id: int) -> tuple[ConversationKind, Compaction | None]:
    """Return the kind of an exchange's conversation, and the exchange's step in a compaction."""
    kind, compaction = db.execute(
        """select ifnull(c.kind, 'main'), e.compaction
           from exchanges e left join conversations c on c.id = e.conversation_id where e.id = ?""",
        (exchange_id,),
    ).fetchone()
    return kind, compaction


def set_compaction(db: Db, exchange_id: int, compaction: Compaction) -> None:
    update(db, "exchanges", exchange_id, {"compaction": compaction})


def set_reply_usable(db: Db, exchange_id: int, usable: bool) -> None:
    db.execute(
        """update thread_marks set usable = ?1
           where conversation_id = (select conversation_id from exchanges where id = ?2) and exchange_id = ?2""",
        (usable, exchange_id),
    )


def set_title(db: Db, conversation_id: int, title: str | None) -> None:
    update(db, "conversations", conversation_id, {"title": title})


def uid_of(db: Db, conversation_id: int | None) -> str | None:
    """Return the uid that names a conversation across databases, which is that of its first exchange."""
    row = db.execute(f"select {UID} from conversations where id = ?", (conversation_id,)).fetchone()
    return row[0] if row else None
