"""Sums over a selection of exchanges."""

from dataclasses import dataclass

from tapbench.store.database import Db
from tapbench.store.selection import Selection, condition


@dataclass(frozen=True, slots=True)
class Totals:
    """All but `other_requests` count only the requests for a generation. A sum that no reply gave is None."""

    generations: int
    failed: int
    prompt_tokens: int | None
    cached_tokens: int | None
    completion_tokens: int | None
    latency_ms: float | None
    other_requests: int
    session_ids: tuple[int, ...]


def totals(db: Db, selection: Selection) -> Totals:
    where, values = condition(selection)
    row = db.execute(
        f"""select count(*), count(*) filter (where outcome != 'complete' or status >= 400 or error is not null),
                   sum(prompt_tokens), sum(cached_tokens), sum(completion_tokens), sum(latency_ms)
            from exchanges where {where} and dialect is not null""",
        values,
    ).fetchone()
    others = db.execute(f"select count(*) from exchanges where {where} and dialect is null", values).fetchone()[0]
    sessions = db.execute(
        f"""select distinct session_id from conversations
            where id in (select conversation_id from exchanges where {where}) order by session_id""",
        values,
    )
    return Totals(row[0], row[1], row[2], row[3], row[4], row[5], others, tuple(each[0] for each in sessions))
