"""The Telegram bot's state: which updates it has received, and which chats wait for an answer."""

import time

from tapbench.store.database import Db, timestamp

_REMEMBERED_S = 2 * 86400  # Telegram keeps an update for 24 hours


def record_update(db: Db, chat_id: int, update_id: int) -> bool:
    """Record an update. Return False if it was received before."""
    old = timestamp(time.time() - _REMEMBERED_S)
    db.execute("delete from telegram_updates where run_id is null and received_at < ?", (old,))
    sql = "insert or ignore into telegram_updates (chat_id, update_id, received_at) values (?, ?, ?)"
    return db.execute(sql, (chat_id, update_id, timestamp())).rowcount == 1


def mark_waiting(db: Db, chat_id: int, update_id: int, run_id: int) -> None:
    sql = "update telegram_updates set run_id = ? where chat_id = ? and update_id = ?"
    db.execute(sql, (run_id, chat_id, update_id))


def waiting_chats(db: Db) -> list[tuple[int, int]]:
    """List each chat that waits for an answer, with its run, oldest first."""
    rows = db.execute("select chat_id, run_id from telegram_updates where run_id is not null order by id")
    return [(chat_id, run_id) for chat_id, run_id in rows]


def mark_answered(db: Db, run_id: int) -> None:
    db.execute("update telegram_updates set run_id = null where run_id = ?", (run_id,))
