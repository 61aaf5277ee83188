"""Narrows the rows that are chosen for removal to those that hold a text, and finds what still quotes it afterwards.

Each function takes `holds`, which says whether any of some columns contains the text.
"""

from collections.abc import Callable
from typing import TypeAlias

from tapbench.store.database import Db
from tapbench.store.removal import DELETIONS, fill
from tapbench.store.snapshots import prompt_in

Holds: TypeAlias = Callable[..., bool]

_TEXTS = {
    "chosen_trials": "select id from trials where holds(answer, error, reason, detail, task, contender)",
    "chosen_tasks": "select id from tasks where holds(task, unit, prompt, tags, spec)",
    "chosen_runs": """select id from runs where holds(settings)
                      union select run_id from contenders where holds(name, target, edits, server_failure)""",
}
_DERIVED = {
    "findings": "cause, evidence, fix",
    "cache_misses": "evidence, fix",
    "probes": "proof",
    "faults": "cause",
    "conversations": "title",
    "sessions": "title",
    "gaps": "reason",
}
_MESSAGES_OF_CHOSEN = "select j.value from requests, json_each(message_ids) j where exchange_id in chosen_exchanges"


def keep_matches(db: Db) -> None:
    """Remember the chosen exchanges, so that `narrow` checks them again although they are old."""
    fill(db, "earlier_matches", "select id from chosen_exchanges")


def narrow(db: Db, holds: Holds, bytes_hold: Callable[[int, str, bool], bool], searched_to: int | None) -> None:
    """Keep chosen only the rows that contain the text.

    `bytes_hold` gets an exchange's id, its uid, and whether it failed to parse. `searched_to` is the `end_order` up
    to which an earlier call has searched the exchanges.
    """
    db.create_function("holds", -1, holds)
    db.create_function("prompt_in", 1, prompt_in)
    fill(db, "noted_votes", f"select id from votes where ({DELETIONS['votes']}) and holds(note)")
    fill(db, "noted_scores", f"select id from scores where ({DELETIONS['scores']}) and holds(note)")
    if searched_to is not None:
        db.execute(
            """delete from chosen_exchanges where id not in earlier_matches and id not in (
                 select id from exchanges where end_order is null
                 union all select id from exchanges where end_order > ?)""",
            (searched_to,),
        )
    among = "1" if searched_to is None else f"id in ({_MESSAGES_OF_CHOSEN})"
    fill(db, "matching_messages", f"select id from messages where {among} and holds(text, reasoning, calls)")
    for table, holders in _TEXTS.items():
        db.execute(f"delete from {table} where id not in ({holders})")
    fill(
        db,
        "bytes_to_check",
        """select id from exchanges e where id in chosen_exchanges and not (
             holds(content, reasoning, error, parse_error, client, path, query, upstream, upstream_url)
             or exists (select 1 from probes join snapshots s on s.id = snapshot_id
                        where exchange_id = e.id and holds(model_file, build, prompt_in(prompt),
                          json_extract(comparison, '$.was'), json_extract(comparison, '$.now')))
             or exists (select 1 from tool_calls where exchange_id = e.id and holds(name, namespace, arguments))
             or exists (select 1 from requests, json_each(message_ids) j
                        where exchange_id = e.id and j.value in matching_messages))""",
    )
    unsure = db.execute("select id, uid, parse_error is not null from bytes_to_check cross join exchanges using (id)")
    db.executemany("delete from chosen_exchanges where id = ?", (row[:1] for row in unsure if not bytes_hold(*row)))
    db.execute("delete from bytes_to_check")
    db.execute("delete from matching_messages")


def judge_quoting_again(db: Db, holds: Holds) -> None:
    """Add to `removal.relinked` each exchange that stays, and whose diagnosis quotes the text from another."""
    db.create_function("holds", -1, holds)
    for table in ("findings", "cache_misses"):
        quoting = f"select exchange_id from {table} where holds({_DERIVED[table]})"
        fill(db, "relinked", f"{quoting} except select id from chosen_exchanges")


def tables_quoting(db: Db, holds: Holds) -> list[str]:
    """List the tables of derived text that contain the text."""
    db.create_function("holds", -1, holds)
    asked = {table: f"select 1 from {table} where holds({columns}) limit 1" for table, columns in _DERIVED.items()}
    return [table for table, sql in asked.items() if db.execute(sql).fetchall()]
