"""The `cache_misses` table."""

import sqlite3
from collections.abc import Collection
from dataclasses import asdict

from tapbench.diagnose.cache_miss import CacheMiss
from tapbench.store.database import Db, insert, json_list


def save(db: Db, exchange_id: int, miss: CacheMiss | None) -> None:
    """Replace an exchange's miss, or with None take it away."""
    db.execute("delete from cache_misses where exchange_id = ?", (exchange_id,))
    if miss:
        insert(db, "cache_misses", asdict(miss) | {"exchange_id": exchange_id})


def of_exchange(db: Db, exchange_id: int) -> CacheMiss | None:
    return of_exchanges(db, [exchange_id]).get(exchange_id)


def of_exchanges(db: Db, exchange_ids: Collection[int]) -> dict[int, CacheMiss]:
    """Map those of the exchanges that have a miss to it."""
    sql = "select * from cache_misses where exchange_id in (select value from json_each(?))"
    return {row["exchange_id"]: _miss(row) for row in db.execute(sql, (json_list(exchange_ids),))}


def _miss(row: sqlite3.Row) -> CacheMiss:
    figures = row["lost_tokens"], row["lost_ms"], bool(row["inferred"]), row["evicted_by"]
    return CacheMiss(row["cause"], row["evidence"], row["fix"], *figures)
