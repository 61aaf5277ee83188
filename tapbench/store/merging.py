"""Writes imported rows. A row is found by its uid or natural key, and adding returns whether anything changed."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from tapbench.store.database import Db, insert, update

Row: TypeAlias = Mapping[str, Any]

_KEYS = {
    "runs": ("uid",),
    "contenders": ("run_id", "name"),
    "tasks": ("run_id", "task"),
    "trials": ("run_id", "task", "contender", "repeat"),
    "votes": ("trial_a", "trial_b", "rater"),
    "scores": ("trial_id", "exchange_id", "dimension", "rater"),
    "reveals": ("trial_id", "rater"),
    "gaps": ("uid",),
    "exchanges": ("uid",),
}


def find(db: Db, table: str, row: Row) -> Row | None:
    """Return the stored row that has the same key, if there is one."""
    key = {name: row[name] for name in _KEYS[table] if row[name] is not None}
    found = db.execute(f"select * from {table} where {' and '.join(f'{name} = :{name}' for name in key)}", key)
    return next(map(dict, found), None)


def add(db: Db, table: str, row: Row) -> bool:
    if find(db, table, row):
        return False
    insert(db, table, row)
    return True


def add_or_update(db: Db, table: str, row: Row, time: str) -> bool:
    """Insert a row, or replace the one with the same key if the new row's `time` column is later."""
    stored = find(db, table, row)
    if stored is None:
        insert(db, table, row)
    elif (row[time] or "") > (stored[time] or ""):
        if table == "trials" and row["started_at"] != stored["started_at"]:
            _drop_ratings(db, stored["id"])
        update(db, table, stored["id"], row)
    else:
        return False
    return True


def _drop_ratings(db: Db, trial_id: int) -> None:
    """Delete a trial's ratings, which were given to the answer of an earlier attempt."""
    db.execute("delete from votes where trial_a = ?1 or trial_b = ?1", (trial_id,))
    for table in ("scores", "reveals"):
        db.execute(f"delete from {table} where trial_id = ?", (trial_id,))


def mark_imported(db: Db, run_id: int) -> None:
    update(db, "runs", run_id, {"imported": True})


def conversation_with_uid(db: Db, uid: str) -> int | None:
    [(found,)] = db.execute(
        """select ifnull((select id from conversations where uid = ?1),
                         (select conversation_id from exchanges where uid = ?1))""",
        (uid,),
    )
    return None if found is None else int(found)


def set_conversation_uid(db: Db, exchange_id: int, uid: str) -> None:
    db.execute(
        "update conversations set uid = ? where id = (select conversation_id from exchanges where id = ?)",
        (uid, exchange_id),
    )


def link_to_trial(db: Db, exchange_id: int, trial_id: int) -> None:
    """Link an exchange to its trial, and drop its marks: made without the trial, they would match other traffic."""
    sql = "update exchanges set trial_id = ? where id = ? and trial_id is null returning conversation_id"
    for (conversation_id,) in db.execute(sql, (trial_id, exchange_id)).fetchall():
        db.execute("delete from thread_marks where conversation_id = ?", (conversation_id,))
        db.execute(
            "update sessions set mark = null where id = (select session_id from conversations where id = ?)",
            (conversation_id,),
        )
