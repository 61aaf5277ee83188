"""The exchanges that were relayed and not recorded."""

from tapbench.store.database import Db


def add(db: Db, uid: str, noted_at: str, count: int, reason: str) -> None:
    """Store a gap. One that is still growing comes again under the same uid, with a higher count."""
    db.execute(
        """insert into gaps (uid, noted_at, exchanges, reason) values (?, ?, ?, ?)
           on conflict (uid) do update set exchanges = max(exchanges, excluded.exchanges)""",
        (uid, noted_at, count, reason),
    )


def counts(db: Db, since: str) -> dict[str, int]:
    """Return how many exchanges each gap from that time on has, by its uid."""
    return dict(db.execute("select uid, exchanges from gaps where noted_at >= ?", (since,)))
