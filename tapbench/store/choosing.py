"""Lists the rows that an export or a removal works on. They go in temporary tables, so memory does not grow."""

import dataclasses

from tapbench.store.database import Db
from tapbench.store.selection import Selection, condition, pinned_to_ids, reporting_bad_where

_TABLES = ("chosen_exchanges", "chosen_trials", "chosen_tasks", "chosen_runs")
IS_CHOSEN = "id in chosen_exchanges"
TASK_OF_TRIAL = "trials t join tasks k on k.run_id = t.run_id and k.task = t.task"
# A `replay --follow` task refers to every exchange of its conversation, as `j.value` here.
FOLLOWED_EXCHANGES = "tasks k, json_each(k.spec, '$.exchanges') j where k.source_exchange_id is not null"
ABLATED_EXCHANGE = "json_extract(settings, '$.exchange_id')"


def start(db: Db) -> None:
    for table in _TABLES:
        db.execute(f"create temp table if not exists {table} (id integer primary key)")
        db.execute(f"delete from {table}")


def choose(db: Db, selection: Selection) -> None:
    """List the selected exchanges, and whole runs if the filters apply to runs: a trial may have no exchange."""
    selection = pinned_to_ids(db, selection)  # before the tables are emptied, since it may refer to them
    start(db)
    where, values = condition(selection)
    with reporting_bad_where(selection):
        db.execute(f"insert into chosen_exchanges select id from exchanges where {where}", values)
    if selection.filters().keys() <= {"runs", "origins", "since", "until"}:
        where, values = condition(dataclasses.replace(selection, ids=selection.runs, runs=()))
        described = "select id, kind as origin, started_at from runs"
        db.execute(f"insert into chosen_runs select id from ({described}) where {where}", values)
        where, values = condition(Selection(since=selection.since, until=selection.until))
        db.execute(f"insert into chosen_trials select id from trials where run_id in chosen_runs and {where}", values)
        db.execute("insert into chosen_tasks select id from tasks where run_id in chosen_runs")


def add_related(db: Db, rules: tuple[tuple[str, str], ...]) -> None:
    """Add each query's ids to its table, and repeat until no query adds any."""
    while sum(db.execute(f"insert or ignore into {table} {query}").rowcount for table, query in rules):
        pass
