"""What an export reads. The chosen rows are listed in temporary tables, so memory does not grow with their number."""

import contextlib
import dataclasses
import itertools
import sqlite3
from collections.abc import Iterator

from tapbench.store.database import Db
from tapbench.store.selection import Selection, blaming_where, condition, selected_ids

CHOSEN = ("chosen_exchanges", "chosen_trials", "chosen_tasks", "chosen_runs")
IS_CHOSEN = "id in chosen_exchanges"
TASK_OF_TRIAL = "trials t join tasks k on k.run_id = t.run_id and k.task = t.task"
# Besides its source, a task that follows a conversation names all of that conversation's exchanges.
FOLLOWED = "tasks k, json_each(k.spec, '$.exchanges') j where k.source_exchange_id is not null"
ABLATED = "json_extract(settings, '$.exchange_id')"
CONVERSATION_UID = """ifnull(conversations.uid,
  (select uid from exchanges where conversation_id = conversations.id order by id limit 1))"""

_NEEDS = (
    ("chosen_trials", "select trial_id from exchanges where id in chosen_exchanges and trial_id is not null"),
    ("chosen_trials", "select trial_a from votes where trial_b in chosen_trials"),
    ("chosen_trials", "select trial_b from votes where trial_a in chosen_trials"),
    ("chosen_tasks", f"select k.id from {TASK_OF_TRIAL} where t.id in chosen_trials"),
    ("chosen_runs", "select run_id from tasks where id in chosen_tasks"),
    ("chosen_exchanges", "select id from exchanges where trial_id in chosen_trials"),
    ("chosen_exchanges", "select source_exchange_id from tasks where id in chosen_tasks and source_exchange_id"),
    ("chosen_exchanges", f"select j.value from {FOLLOWED} and k.id in chosen_tasks"),
    ("chosen_exchanges", f"select {ABLATED} from runs where id in chosen_runs and {ABLATED}"),
)
_ROWS = {
    "run": "select * from runs where id in chosen_runs order by id",
    "contender": """select c.*, r.uid as run from contenders c join runs r on r.id = c.run_id
                    where r.id in chosen_runs order by c.run_id, c.rowid""",
    "task": """select k.*, r.uid as run from tasks k cross join runs r on r.id = k.run_id
               where k.id in chosen_tasks order by k.id""",
    "trial": "select * from trials where id in chosen_trials order by id",
    "vote": "select * from votes where trial_a in chosen_trials and trial_b in chosen_trials order by id",
    "score": "select * from scores where trial_id in chosen_trials or exchange_id in chosen_exchanges order by id",
    "reveal": "select * from reveals where trial_id in chosen_trials order by trial_id, rater",
    "gap": "select * from gaps order by noted_at, uid",
}


@contextlib.contextmanager
def snapshot(db: Db) -> Iterator[None]:
    """Everything read inside is of one moment, and no writer waits for it."""
    db.execute("begin")
    try:
        yield
    finally:
        db.commit()


def filters(selection: Selection) -> set[str]:
    """The names of the filters that are set."""
    return {name for name, value in dataclasses.asdict(selection).items() if value and name != "seed"}


def start_choosing(db: Db) -> None:
    for table in CHOSEN:
        db.execute(f"create temp table if not exists {table} (id integer primary key)")
        db.execute(f"delete from {table}")


def choose(db: Db, selection: Selection) -> None:
    """An agent's trial may have no exchange, so filters that make sense for a run choose whole runs as well."""
    start_choosing(db)
    if selection.sample or selection.limit:
        db.executemany("insert into chosen_exchanges values (?)", zip(selected_ids(db, selection), strict=True))
        return
    where, values = condition(selection)
    with blaming_where(selection):
        db.execute(f"insert into chosen_exchanges select id from exchanges where {where}", values)
    if filters(selection) <= {"runs", "origins", "since", "until"}:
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


def add_what_is_needed(db: Db) -> None:
    grow(db, _NEEDS)


def chosen_exchanges(db: Db) -> Iterator[sqlite3.Row]:
    return db.execute(
        """select e.id, e.outcome, e.conversation_id, (select uid from exchanges where id = e.previous_id) as previous
           from exchanges e where e.id in chosen_exchanges order by e.id"""
    )


def chosen_rows(db: Db, kind: str) -> Iterator[dict[str, object]]:
    return map(dict, db.execute(_ROWS[kind]))


def exchange_uid(db: Db, exchange_id: int | None) -> str | None:
    """None unless it has ended."""
    row = db.execute("select uid from exchanges where id = ? and outcome != 'running'", (exchange_id,)).fetchone()
    return row[0] if row else None


def conversation_uid(db: Db, conversation_id: int | None) -> str | None:
    row = db.execute(f"select {CONVERSATION_UID} from conversations where id = ?", (conversation_id,)).fetchone()
    return row[0] if row else None


def trial_key(db: Db, trial_id: int) -> sqlite3.Row:
    sql = f"""select r.uid as run, t.task, t.contender, t.repeat, k.source_exchange_id
              from {TASK_OF_TRIAL} join runs r on r.id = t.run_id where t.id = ?"""
    row: sqlite3.Row = db.execute(sql, (trial_id,)).fetchone()
    return row


def uids_of_trial(db: Db, trial_id: int) -> list[str]:
    sql = "select uid from exchanges where trial_id = ? and outcome != 'running' order by id"
    return [uid for (uid,) in db.execute(sql, (trial_id,))]


def chosen_by_conversation(db: Db) -> Iterator[list[int]]:
    """Each conversation's chosen exchanges that have ended, newest first."""
    rows = db.execute(
        """select conversation_id, id from exchanges where id in chosen_exchanges
           and conversation_id is not null and outcome != 'running'
           order by conversation_id, started_at desc, id desc"""
    )
    return ([row[1] for row in group] for _, group in itertools.groupby(rows, lambda row: row[0]))


def chosen_votes(db: Db) -> Iterator[sqlite3.Row]:
    """Each pair of which either side is chosen, with its votes for a, for b, and for neither."""
    grow(db, _NEEDS[:1])
    return db.execute(
        """select trial_a, trial_b, sum(choice = 'a'), sum(choice = 'b'), sum(choice not in ('a', 'b')) from votes
           where exists (select 1 from trials where id in (trial_a, trial_b)
                         and (id in chosen_trials or source_exchange_id in chosen_exchanges))
           group by trial_a, trial_b"""
    )


def earlier_response(db: Db, exchange_id: int, response_id: str) -> int | None:
    sql = "select max(id) from exchanges where dialect = 'responses' and reply_id = ? and id < ?"
    found: int | None = db.execute(sql, (response_id, exchange_id)).fetchone()[0]
    return found


def ended_between(db: Db, selection: Selection, after: int, last: int, most: int) -> list[sqlite3.Row]:
    """The id and `end_order` of selected exchanges that belong to a conversation."""
    where, values = condition(selection)
    sql = f"""select id, end_order from exchanges indexed by exchanges_by_end
              where end_order > ? and end_order <= ? and conversation_id is not null and {where}
              order by end_order limit ?"""
    with blaming_where(selection):
        return db.execute(sql, (after, last, *values, most)).fetchall()


def extent_if_first(db: Db, selection: Selection, exchange_id: int) -> tuple[str, str, float] | None:
    """If it is its conversation's first selected exchange to end: the first start, and the last start and latency."""
    where, values = condition(selection)
    conversation, end_order = db.execute(
        "select conversation_id, end_order from exchanges where id = ?", (exchange_id,)
    ).fetchone()
    among = f"from exchanges indexed by exchanges_by_conversation where conversation_id = ? and {where}"
    if db.execute(f"select 1 {among} and end_order < ?", (conversation, *values, end_order)).fetchone():
        return None
    [(first,)] = db.execute(f"select min(started_at) {among}", (conversation, *values))
    [(last, latency_ms)] = db.execute(f"select max(started_at), latency_ms {among}", (conversation, *values))
    return first, last, latency_ms or 0


def bookmark(db: Db, name: str, since: str | None) -> int:
    """It is void for a selection that reaches further back than the one that set it."""
    row = db.execute("select end_order from bookmarks where name = ? and since <= ?", (name, since or "")).fetchone()
    return row[0] if row else 0


def set_bookmark(db: Db, name: str, since: str | None, end_order: int) -> None:
    db.execute("insert or replace into bookmarks values (?, ?, ?)", (name, since or "", end_order))
