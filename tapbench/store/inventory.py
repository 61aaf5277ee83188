"""What a database holds, in counts."""

from dataclasses import dataclass

from tapbench.store.database import Db


@dataclass(frozen=True, slots=True)
class Inventory:
    exchanges: int = 0
    running: int = 0
    conversations: int = 0
    findings: int = 0
    runs: int = 0
    ratings: int = 0
    unrecorded: int = 0
    """Exchanges that were relayed while the journal could not take them."""
    first_at: str | None = None
    last_at: str | None = None


def inventory(db: Db) -> Inventory:
    row = db.execute(
        """select (select count(*) from exchanges), (select count(*) from exchanges where end_order is null),
                  (select count(*) from conversations), (select count(*) from findings), (select count(*) from runs),
                  (select count(*) from votes) + (select count(*) from scores),
                  (select ifnull(sum(exchanges), 0) from gaps),
                  (select min(started_at) from exchanges), (select max(started_at) from exchanges)"""
    ).fetchone()
    return Inventory(*row)


def clients(db: Db) -> dict[str, int]:
    return dict(db.execute("select client, count(*) from exchanges group by client order by 2 desc, 1"))
