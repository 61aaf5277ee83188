"""What a conversation's page reads: a stretch of its exchanges, and each of their messages once."""

from collections.abc import Collection
from dataclasses import dataclass

import orjson

from tapbench.errors import NotFound
from tapbench.store.database import Db
from tapbench.wire.model import Message, ToolCall


@dataclass(frozen=True, slots=True)
class Conversation:
    id: int
    client: str
    started_at: str
    title: str | None
    exchange_ids: list[int]


def conversation(db: Db, conversation_id: int) -> Conversation:
    row = db.execute("select client, started_at, title from conversations where id = ?", (conversation_id,)).fetchone()
    if row is None:
        raise NotFound(f"there is no conversation {conversation_id}.")
    ids = db.execute("select id from exchanges where conversation_id = ? order by id", (conversation_id,))
    return Conversation(conversation_id, **row, exchange_ids=[exchange_id for (exchange_id,) in ids])


def next_id(db: Db, conversation_id: int | None, exchange_id: int) -> int | None:
    sql = "select min(id) from exchanges where conversation_id = ? and id > ?"
    found: int | None = db.execute(sql, (conversation_id, exchange_id)).fetchone()[0]
    return found


def message_ids(db: Db, exchange_id: int | None) -> list[int]:
    row = db.execute("select message_ids from requests where exchange_id = ?", (exchange_id,)).fetchone()
    return orjson.loads(row[0]) if row else []  # type: ignore[no-any-return]


def messages(db: Db, ids: Collection[int]) -> dict[int, Message]:
    rows = db.execute("select * from messages where id in (select value from json_each(?))", (str(list(ids)),))
    return {
        row["id"]: Message(
            row["role"],
            row["text"],
            row["reasoning"] or "",
            tuple(ToolCall(**call) for call in orjson.loads(row["calls"] or "[]")),
            row["call_id"],
            row["name"],
            tuple(orjson.loads(row["attachments"] or "[]")),
        )
        for row in rows
    }


def score_of(db: Db, exchange_id: int, rater: str) -> tuple[float, str | None] | None:
    """The rater's plain score of the exchange, and their note."""
    sql = "select score, note from scores where exchange_id = ? and dimension = 'overall' and rater = ?"
    row = db.execute(sql, (exchange_id, rater)).fetchone()
    return (row["score"], row["note"]) if row else None
