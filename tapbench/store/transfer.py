"""Queries for an export, over the rows that choosing.py has listed."""

import itertools
import sqlite3
from collections.abc import Iterator

from tapbench.store.choosing import ABLATED_EXCHANGE, FOLLOWED_EXCHANGES, TASK_OF_TRIAL, add_related
from tapbench.store.database import Db

_REFERENCES = (
    ("chosen_trials", "select trial_id from exchanges where id in chosen_exchanges and trial_id is not null"),
    ("chosen_trials", "select trial_a from votes where trial_b in chosen_trials"),
    ("chosen_trials", "select trial_b from votes where trial_a in chosen_trials"),
    ("chosen_tasks", f"select k.id from {TASK_OF_TRIAL} where t.id in chosen_trials"),
    ("chosen_runs", "select run_id from tasks where id in chosen_tasks"),
    ("chosen_exchanges", "select id from exchanges where trial_id in chosen_trials"),
    ("chosen_exchanges", "select source_exchange_id from tasks where id in chosen_tasks and source_exchange_id"),
    ("chosen_exchanges", f"select j.value from {FOLLOWED_EXCHANGES} and k.id in chosen_tasks"),
    ("chosen_exchanges", f"select {ABLATED_EXCHANGE} from runs where id in chosen_runs and {ABLATED_EXCHANGE}"),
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


def choose_referenced_rows(db: Db) -> None:
    add_related(db, _REFERENCES)


def chosen_exchanges(db: Db) -> Iterator[sqlite3.Row]:
    return db.execute(
        """select e.id, e.outcome, e.conversation_id, (select uid from exchanges where id = e.previous_id) as previous,
                  s.uid as session, c.parent_id, c.kind, e.compaction
           from exchanges e left join conversations c on c.id = e.conversation_id
           left join sessions s on s.id = c.session_id where e.id in chosen_exchanges order by e.id"""
    )


def chosen_rows(db: Db, kind: str) -> Iterator[dict[str, object]]:
    return map(dict, db.execute(_ROWS[kind]))


def exchange_uid(db: Db, exchange_id: int | None) -> str | None:
    """Return an exchange's uid, or None if it is gone or still running."""
    row = db.execute("select uid from exchanges where id = ? and outcome != 'running'", (exchange_id,)).fetchone()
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
    """Yield the ids of each conversation's chosen exchanges that have ended, newest first."""
    rows = db.execute(
        """select conversation_id, id from exchanges where id in chosen_exchanges
           and conversation_id is not null and outcome != 'running'
           order by conversation_id, started_at desc, id desc"""
    )
    return ([row[1] for row in group] for _, group in itertools.groupby(rows, lambda row: row[0]))


def chosen_votes(db: Db) -> Iterator[sqlite3.Row]:
    """Yield each pair of trials of which either is chosen, with its votes for a, for b, and for neither."""
    add_related(db, _REFERENCES[:1])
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
