"""Queries for the page that lists runs and starts them."""

from dataclasses import dataclass

from tapbench.store import grid, runs
from tapbench.store.database import Db
from tapbench.wire import jsontext

_LOOKED_AT = 200


@dataclass(frozen=True, slots=True)
class RunSummary:
    prompt: str | None
    """The start of the first task's prompt."""
    tags: list[str]
    tasks: int
    contenders: list[str]
    failures: int
    missing: int
    """The trials that a resume would run."""


def summary(db: Db, run_id: int) -> RunSummary:
    [(first, tasks)] = db.execute("select min(id), count(*) from tasks where run_id = ?", (run_id,))
    sql = "select substr(prompt, 1, 300), tags from tasks where id = ?"
    prompt, tags = db.execute(sql, (first,)).fetchone() or (None, "[]")
    names = [name for (name,) in db.execute("select name from contenders where run_id = ? order by rowid", (run_id,))]
    finished, total = runs.progress(db, run_id)
    return RunSummary(prompt, jsontext.loads(tags), tasks, names, grid.failures(db, run_id), total - finished)


def latest_model(db: Db, upstream: str) -> str | None:
    """Return the model of the upstream's latest proxied request for a reply that succeeded."""
    row = db.execute(
        """select model from (select * from exchanges where upstream = ? order by id desc limit ?)
           where origin = 'proxy' and status = 200 and dialect is not null and model is not null order by id desc""",
        (upstream, _LOOKED_AT),
    ).fetchone()
    return row[0] if row else None
