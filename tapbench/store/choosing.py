"""The rows that an export or a removal works on. They are listed in temporary tables, so memory does not grow."""

import dataclasses

from tapbench.store.database import Db
from tapbench.store.selection import Selection, blaming_where, condition, selected_ids

_TABLES = ("chosen_exchanges", "chosen_trials", "chosen_tasks", "chosen_runs")
IS_CHOSEN = "id in chosen_exchanges"
TASK_OF_TRIAL = "trials t join tasks k on k.run_id = t.run_id and k.task = t.task"
# Besides its source, a task that follows a conversation names all of that conversation's exchanges.
FOLLOWED = "tasks k, json_each(k.spec, '$.exchanges') j where k.source_exchange_id is not null"
ABLATED = "json_extract(settings, '$.exchange_id')"


def start(db: Db) -> None:
    for table in _TABLES:
        db.execute(f"create temp table if not exists {table} (id integer primary key)")
        db.execute(f"delete from {table}")


def choose(db: Db, selection: Selection) -> None:
    """An agent's trial may have no exchange, so filters that make sense for a run choose whole runs as well."""
    start(db)
    if selection.sample or selection.limit:
        db.executemany("insert into chosen_exchanges values (?)", zip(selected_ids(db, selection), strict=True))
        return
    where, values = condition(selection)
    with blaming_where(selection):
        db.execute(f"insert into chosen_exchanges select id from exchanges where {where}", values)
    if selection.filters().keys() <= {"runs", "origins", "since", "until"}:
        where, values = condition(dataclasses.replace(selection, ids=selection.runs, runs=()))
        described = "select id, kind as origin, started_at from runs"
        db.execute(f"insert into chosen_runs select id from ({described}) where {where}", values)
        where, values = condition(Selection(since=selection.since, until=selection.until))
        db.execute(f"insert into chosen_trials select id from trials where run_id in chosen_runs and {where}", values)
        db.execute("insert into chosen_tasks select id from tasks where run_id in chosen_runs")


def grow(db: Db, rules: tuple[tuple[str, str], ...]) -> None:
    """Add each query's ids to its table, until none adds any."""
    while sum(db.execute(f"insert or ignore into {table} {query}").rowcount for table, query in rules):
        pass
