"""Queries for showing a conversation or an exchange."""

from dataclasses import dataclass

import orjson

from tapbench.errors import NotFound
from tapbench.output.commands import pasteable
from tapbench.store.database import Db
from tapbench.store.undated import is_stand_in


@dataclass(frozen=True, slots=True)
class Conversation:
    id: int
    client: str
    started_at: str
    undated: bool
    title: str | None
    exchange_ids: list[int]


def conversation(db: Db, conversation_id: int) -> Conversation:
    columns = f"client, started_at, {is_stand_in('c.started_at')} as undated, title"
    row = db.execute(f"select {columns} from conversations c where id = ?", (conversation_id,)).fetchone()
    if row is None:
        raise NotFound(
            f"there is no conversation {conversation_id}. `{pasteable('show', 'ID')}` shows which one holds ID."
        )
    ids = db.execute("select id from exchanges where conversation_id = ? order by id", (conversation_id,))
    return Conversation(conversation_id, **row, exchange_ids=[exchange_id for (exchange_id,) in ids])


def next_id(db: Db, conversation_id: int | None, exchange_id: int) -> int | None:
    sql = "select min(id) from exchanges where conversation_id = ? and id > ?"
    found: int | None = db.execute(sql, (conversation_id, exchange_id)).fetchone()[0]
    return found


def place_in_journal(db: Db, exchange_id: int) -> tuple[str, str]:
    """Return the writer and the uid under which the journal holds an exchange."""
    writer, uid = db.execute("select writer, uid from exchanges where id = ?", (exchange_id,)).fetchone()
    return writer, uid


def message_ids(db: Db, exchange_id: int | None) -> list[int]:
    row = db.execute("select message_ids from requests where exchange_id = ?", (exchange_id,)).fetchone()
    return orjson.loads(row[0]) if row else []


def score_of(db: Db, exchange_id: int, rater: str) -> tuple[float | None, str | None] | None:
    """Return the rater's overall score of an exchange, and their note."""
    sql = "select score, note from scores where exchange_id = ? and dimension = 'overall' and rater = ?"
    row = db.execute(sql, (exchange_id, rater)).fetchone()
    return (row["score"], row["note"]) if row else None
