"""The `conversations` table, and the hashes (marks) by which a new request finds the conversation it continues."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from tapbench.store.database import Db, insert, json_list, update

_CANDIDATES = 32
UID = """ifnull(conversations.uid,
  (select uid from exchanges where conversation_id = conversations.id order by id limit 1))"""


@dataclass(frozen=True, slots=True)
class Marks:
    """64-bit hashes of a request; record/conversations.py says what they mean."""

    scope: int
    head: int | None
    stem: int | None
    tail: int | None
    system: int
    last_call: int | None
    before_last_call: int | None


@dataclass(frozen=True, slots=True)
class LatestExchange:
    """A conversation, as its latest exchange left it."""

    conversation_id: int
    exchange_id: int
    started_at: str
    tail: int | None
    system: int
    before_last_call: int | None
    usable: int | None
    """None while the exchange runs."""
    failed: int | None
    tools_count: int | None
    request_bytes: int
    content: str | None
    call_id: str | None
    """The id of the reply's first tool call."""


def latest_with(db: Db, mark: Literal["scope", "head", "stem", "last_call"], value: int) -> list[LatestExchange]:
    """List the conversations that have this mark, the most recently active first."""
    rows = db.execute(
        f"""select m.conversation_id, m.exchange_id, e.started_at, m.tail, m.system, m.before_last_call, m.usable,
                   e.status >= 400 or e.error is not null, e.tools_count, e.request_bytes, substr(e.content, 1, 400),
                   (select call_id from tool_calls c where c.exchange_id = e.id and position = 0)
            from thread_marks m cross join exchanges e on e.id = m.exchange_id
            where m.{mark} = ? order by m.exchange_id desc limit {8 if mark == "scope" else _CANDIDATES}""",
        (value,),
    )
    return [LatestExchange(*row) for row in rows]


def known_marks(db: Db, values: Sequence[int]) -> set[int]:
    """Return the values that are some conversation's head or stem mark."""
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


def begin(db: Db, exchange_id: int, client: str, started_at: str, title: str | None) -> int:
    row = {"client": client, "started_at": started_at, "title": title}
    return insert(db, "conversations", row | {"exchanges_count": 0, "latest_exchange_id": exchange_id})


def extend(db: Db, conversation_id: int, exchange_id: int, previous_id: int | None, marks: Marks) -> None:
    update(db, "exchanges", exchange_id, {"conversation_id": conversation_id, "previous_id": previous_id})
    db.execute(
        "update conversations set exchanges_count = exchanges_count + 1, latest_exchange_id = ? where id = ?",
        (exchange_id, conversation_id),
    )
    mark(db, conversation_id, exchange_id, marks)


def mark(db: Db, conversation_id: int, exchange_id: int, marks: Marks) -> None:
    hashes = (marks.scope, marks.head, marks.stem, marks.tail, marks.system, marks.last_call, marks.before_last_call)
    db.execute(
        """insert or replace into thread_marks
           (conversation_id, exchange_id, scope, head, stem, tail, system, last_call, before_last_call)
           values (?, ?, ?, ?, ?, ?, ?, ?, ?)""",
        (conversation_id, exchange_id, *hashes),
    )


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
