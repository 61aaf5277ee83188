"""Deletes the rows that are listed in choosing.py's temporary tables, and repairs those that stay.

Public ids come from `autoincrement`, so a removed one is never given out again.
"""

import sqlite3
from collections.abc import Collection, Iterator

from tapbench.store import choosing, conversations, sessions
from tapbench.store.choosing import ABLATED_EXCHANGE, FOLLOWED_EXCHANGES, TASK_OF_TRIAL
from tapbench.store.database import Db, json_list
from tapbench.store.lookback import REACH
from tapbench.store.selection import Selection, condition

SEARCH_INDEXES = ("search_messages", "search_replies", "search_tools")
_CHECKPOINT_WAIT_MS = 5000
_DEPENDENTS = (
    ("chosen_runs", f"select id from runs where {ABLATED_EXCHANGE} in chosen_exchanges"),
    ("chosen_tasks", "select id from tasks where source_exchange_id in chosen_exchanges or run_id in chosen_runs"),
    ("chosen_tasks", f"select k.id from {FOLLOWED_EXCHANGES} and j.value in chosen_exchanges"),
    (  # the turns of a scenario are stored with its first task
        "chosen_tasks",
        """select other.id from tasks k cross join tasks other on other.run_id = k.run_id and other.unit = k.unit
           where k.id in chosen_tasks and k.source_exchange_id is null""",
    ),
    ("chosen_trials", "select trial_id from exchanges where id in chosen_exchanges and trial_id is not null"),
    ("chosen_trials", f"select t.id from {TASK_OF_TRIAL} where k.id in chosen_tasks"),
    ("chosen_exchanges", "select id from exchanges where trial_id in chosen_trials"),
    (
        "chosen_tasks",
        f"""select k.id from {TASK_OF_TRIAL} where t.run_id in (select run_id from trials where id in chosen_trials)
            group by k.id having min(t.id in chosen_trials)""",
    ),
    ("chosen_runs", "select run_id from tasks group by run_id having min(id in chosen_tasks)"),
)
_STILL_RECORDING = """select id from exchanges where end_order is null
                union select id from exchanges where uid in (select value from json_each(?))"""
_OLD = "+started_at < ? and +id <= ? and id not in staying"
_BY_CLIENT = """select client, count(*), min(started_at), max(started_at) from exchanges
                where {} group by client order by 2 desc, 1"""
# A miss is compared with the latest turn that has a count, which may lie behind one that failed.
_COMPARED_WITH_CHOSEN = """select e.id from cache_misses cross join exchanges e on e.id = exchange_id
  cross join exchanges p on p.id = e.previous_id where e.conversation_id in touched and p.prompt_tokens is null"""
_NAMING_CHOSEN = f"""select exchange_id from cache_misses where evicted_by in chosen_exchanges
  union select exchange_id from findings f where code = 'model-reloaded'
  and exists (select 1 from chosen_exchanges where id between f.exchange_id - {REACH} and f.exchange_id)"""
_OF_EXCHANGES = "exchange_id in chosen_exchanges"
DELETIONS = {
    "votes": "trial_a in chosen_trials or trial_b in chosen_trials",
    "scores": f"trial_id in chosen_trials or {_OF_EXCHANGES}",
    "reveals": "trial_id in chosen_trials",
    "trials": "id in chosen_trials",
    "tasks": "id in chosen_tasks",
    "contenders": "run_id in chosen_runs",
    "runs": "id in chosen_runs",
    **dict.fromkeys(("findings", "cache_misses", "probes", "tool_calls"), _OF_EXCHANGES),
    **dict.fromkeys(("requests", "responses", "thread_marks", "clean_chances", "imported_exchanges"), _OF_EXCHANGES),
    "exchanges": "id in chosen_exchanges",
    "conversations": "id in touched and not exists (select 1 from exchanges where conversation_id = conversations.id)",
    "sessions": "id in touched_sessions and not exists (select 1 from conversations where session_id = sessions.id)",
    "messages": "id not in (select id from first_uses)",
    "pieces": "id not in (select j.value from requests, json_each(piece_ids) j)",
    "tool_lists": "id not in (select tool_list_id from exchanges where tool_list_id is not null)",
    "snapshots": "id not in (select snapshot_id from probes)",
}


def protect_from_prune(db: Db, before: str, journalled: Collection[str]) -> int:
    """List what a prune must keep. Return how many old exchanges are kept as rated or used by a run."""
    rated, _ = condition(Selection(rating="rated"))
    fill(db, "staying", _STILL_RECORDING, json_list(journalled))
    fill(
        db,
        "in_use",
        f"""select * from (
              select id from exchanges where trial_id is not null union all select id from exchanges where {rated}
              union all select source_exchange_id from tasks
              union all select j.value from {FOLLOWED_EXCHANGES}
              union all select {ABLATED_EXCHANGE} from runs) where id is not null""",
    )
    db.execute("insert or ignore into staying select id from in_use")
    sql = "select count(*) from in_use cross join exchanges using (id) where started_at < ? and end_order is not null"
    return int(db.execute(sql, (before,)).fetchone()[0])


def last_id(db: Db) -> int:
    return int(db.execute("select ifnull(max(id), 0) from exchanges").fetchone()[0])


def old_by_client(db: Db, before: str, last: int) -> list[sqlite3.Row]:
    """Return what `by_client` would after `choose_old`, without the time that it takes to list a year's ids."""
    return db.execute(_BY_CLIENT.format(_OLD), (before, last)).fetchall()


def choose_old(db: Db, before: str, last: int) -> None:
    """Choose the old exchanges. `last` keeps out those that were imported after the preview."""
    choosing.start(db)
    db.execute(f"insert into chosen_exchanges select id from exchanges where {_OLD}", (before, last))


def start(db: Db) -> None:
    for table in ("noted_votes", "noted_scores"):
        fill(db, table, "select 0 where 0")
        db.execute(f"delete from {table}")


def choose_dependents(db: Db) -> None:
    """Also choose the rows that repeat a chosen one: a replay repeats its source, and a trial its exchanges."""
    choosing.add_related(db, _DEPENDENTS)


def counts(db: Db) -> dict[str, int]:
    row = db.execute(
        f"""select (select count(*) from chosen_exchanges) as exchange, (select count(*) from chosen_runs) as run,
                   (select count(*) from chosen_tasks) as task, (select count(*) from chosen_trials) as trial,
                   (select count(*) from votes where {DELETIONS["votes"]})
                   + (select count(*) from scores where {DELETIONS["scores"]}) as rating,
                   (select count(*) from votes where id in noted_votes and not ({DELETIONS["votes"]}))
                   + (select count(*) from scores where id in noted_scores and ({DELETIONS["scores"]}) is not true)
                   as note"""
    ).fetchone()
    return {noun: count for noun, count in dict(row).items() if count}


def by_client(db: Db) -> list[sqlite3.Row]:
    return db.execute(_BY_CLIENT.format("id in chosen_exchanges")).fetchall()


def affected_runs(db: Db) -> list[int]:
    sql = """select id from chosen_runs union select run_id from tasks where id in chosen_tasks
             union select run_id from trials where id in chosen_trials"""
    return [run_id for (run_id,) in db.execute(sql)]


def chosen_uids(db: Db) -> Iterator[str]:
    return (uid for (uid,) in db.execute("select uid from exchanges where id in chosen_exchanges"))


def still_recording(db: Db, journalled: Collection[str]) -> list[int]:
    """List the chosen exchanges that are still running or still in the journal."""
    sql = f"select id from chosen_exchanges where id in ({_STILL_RECORDING}) order by id"
    return [exchange_id for (exchange_id,) in db.execute(sql, (json_list(journalled),))]


def unchoose(db: Db, exchange_ids: Collection[int]) -> None:
    db.executemany("delete from chosen_exchanges where id = ?", zip(exchange_ids, strict=True))


def others_sharing_messages(db: Db) -> list[int]:
    """List the exchanges that stay, but share a chosen one's messages (system text aside) or continue it."""
    rows = db.execute(
        """select exchange_id from requests, json_each(message_ids) j where j.value in (
             select m.id from requests, json_each(message_ids) i cross join messages m on m.id = i.value
             where exchange_id in chosen_exchanges and m.role != 'system')
           union select id from exchanges where previous_id in chosen_exchanges
           except select id from chosen_exchanges order by 1"""
    )
    return [exchange_id for (exchange_id,) in rows]


def runs_keeping_prompts(db: Db) -> list[int]:
    """List the runs in which a chosen trial's prompt stays, since other trials answered it too."""
    sql = f"""select distinct k.run_id from {TASK_OF_TRIAL} where t.id in chosen_trials and k.id not in chosen_tasks
              and k.source_exchange_id is null order by 1"""
    return [run_id for (run_id,) in db.execute(sql)]


def delete_chosen(db: Db) -> None:
    """Delete the chosen rows. In the same transaction, repair what `shortened_conversations` and `relinked` list."""
    fill(db, "touched", "select conversation_id from exchanges where id in chosen_exchanges and conversation_id")
    fill(db, "touched_sessions", "select session_id from conversations where id in touched and session_id")
    fill(
        db, "relinked", "select id from exchanges where previous_id in chosen_exchanges and id not in chosen_exchanges"
    )
    fill(db, "relinked", f"select * from ({_COMPARED_WITH_CHOSEN}) except select id from chosen_exchanges")
    db.execute("update probes set comparison = null where exchange_id in relinked")
    fill(db, "relinked", f"select * from ({_NAMING_CHOSEN}) except select id from chosen_exchanges")
    db.execute(f"update or ignore conversations set uid = {conversations.UID} where id in touched")
    skip_one = """update exchanges
                  set previous_id = (select previous_id from exchanges e where e.id = exchanges.previous_id)
                  where id in relinked and previous_id in chosen_exchanges"""
    while db.execute(skip_one).rowcount:
        pass
    db.execute("update exchanges set trial_id = null where trial_id in chosen_trials and id not in chosen_exchanges")
    db.execute("update telegram_updates set run_id = null where run_id in chosen_runs")
    db.execute("update votes set note = null where id in noted_votes")
    db.execute("update scores set note = null where id in noted_scores")
    db.execute("create temp table first_uses (id integer primary key, exchange_id integer)")
    db.execute(
        """insert or ignore into first_uses
           select j.value, exchange_id from requests cross join json_each(message_ids) j
           where exchange_id not in chosen_exchanges order by exchange_id"""
    )
    for table, where in DELETIONS.items():
        db.execute(f"delete from {table} where {where}")
    db.execute(
        """update messages set first_exchange_id = (select exchange_id from first_uses u where u.id = messages.id)
           where first_exchange_id in chosen_exchanges"""
    )
    db.execute("drop table first_uses")
    db.execute(
        """update conversations set parent_id = null
           where parent_id in (select id from touched except select id from conversations where id in touched)"""
    )
    db.execute(
        """update conversations set (exchanges_count, latest_exchange_id, started_at) =
             (select count(*), max(id), min(started_at) from exchanges where conversation_id = conversations.id)
           where id in touched"""
    )


def forget_empty_faults(db: Db) -> None:
    """Delete the dismissed faults that have no finding left. A prune keeps them, but their cause is recorded text."""
    db.execute("delete from faults where count = 0")


def shortened_conversations(db: Db) -> list[sqlite3.Row]:
    """List each conversation that lost exchanges: its id, its first exchange, and any turn that needs hashes."""
    return db.execute(
        """select id, (select min(id) from exchanges where conversation_id = c.id),
                  iif(id in (select conversation_id from thread_marks), null,
                      (select id from exchanges where conversation_id = c.id
                       order by compaction is 'summary', id desc limit 1))
           from conversations c where id in touched"""
    ).fetchall()


def refresh_sessions(db: Db) -> None:
    """Take the start and the title of each session that lost exchanges from the conversations that it has left."""
    db.execute(f"update sessions set {sessions.SUMMARY_FROM_CONVERSATIONS} where id in touched_sessions")


def relinked(db: Db) -> list[int]:
    """List the exchanges whose previous exchange was deleted, or another that their diagnosis names."""
    return [exchange_id for (exchange_id,) in db.execute("select id from relinked")]


def has_space_to_give_back(db: Db) -> bool:
    """Return whether a twentieth or more of the file is free pages."""
    sql = "select 20 * freelist_count >= page_count from pragma_freelist_count, pragma_page_count"
    return bool(db.execute(sql).fetchone()[0])


def compact(db: Db) -> None:
    """Rebuild the search indexes and then the whole file, since both keep deleted text until it is overwritten."""
    for index in SEARCH_INDEXES:
        db.execute(f"insert into {index} ({index}) values ('rebuild')")
    db.execute("vacuum")


def empty_wal(db: Db) -> bool:
    """Empty the write-ahead log. Return False if a reader still needs its pages."""
    db.execute(f"pragma busy_timeout = {_CHECKPOINT_WAIT_MS}")
    return not db.execute("pragma wal_checkpoint(truncate)").fetchone()[0]


def fill(db: Db, table: str, query: str, *values: object) -> None:
    """Add a query's ids to a temporary table, which is made if it is missing."""
    db.execute(f"create temp table if not exists {table} (id integer primary key)")
    db.execute(f"insert or ignore into {table} {query}", values)
