"""`prune` and `forget`: choose rows, confirm, delete them in one transaction, and rewrite the database file."""

import re
import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from tapbench.errors import TapbenchError, UsageError
from tapbench.output.commands import pasteable
from tapbench.output.document import Block, Table
from tapbench.output.text import counted, size, tally
from tapbench.record import locks, segments
from tapbench.retention import journal_copies
from tapbench.retention.journal_search import JournalMatches, search_journal
from tapbench.retention.rederive import rederive
from tapbench.retention.text_choice import TextChoice
from tapbench.retention.text_search import TextSearch
from tapbench.store import choosing, exchanges, fault_states, removal, text_removal
from tapbench.store.database import Db, opened, reading, timestamp, writing
from tapbench.store.selection import Selection

_IDS_SHOWN = 10


@dataclass(frozen=True, slots=True)
class ClientTotals:
    client: str
    exchanges: int
    first_at: str
    last_at: str


@dataclass(frozen=True, slots=True)
class Plan:
    rows: Mapping[str, int]
    traffic: Sequence[ClientTotals]
    kept: int = 0
    """Old exchanges that are rated or used by a run."""


@dataclass(frozen=True, slots=True)
class Removed:
    rows: Mapping[str, int]
    freed_bytes: int = 0
    also_in_exchanges: Sequence[int] = ()
    """Exchanges that were not selected, and hold some of the same messages."""
    also_in_runs: Sequence[int] = ()
    problems: Sequence[str] = ()
    """Each trace that could not be removed yet, and what to do."""


Confirm: TypeAlias = Callable[[Plan], None]
"""Shows the plan, and raises to cancel the removal."""


def prune(database: Path, before: str, confirm: Confirm, warn: Callable[[str], None]) -> Removed:
    with opened(database) as db:
        journal_copies.drain(database, warn)
        removal.start(db)
        last = removal.last_id(db)
        kept = removal.protect_from_prune(db, before, journal_copies.start_times(database))
        traffic = [ClientTotals(*row) for row in removal.old_by_client(db, before, last)]
        if traffic:
            confirm(Plan({"exchange": sum(each.exchanges for each in traffic)}, traffic, kept))
        elif not removal.has_space_to_give_back(db):  # as after a prune on a full disk
            return Removed({})
        size_before = _size(database)
        with writing(db):
            removal.protect_from_prune(db, before, ())  # something may have been rated while the user was deciding
            removal.choose_old(db, before, last)
            rows = _remove(db) if traffic else {}
        problems = [f"the space is not given back yet: {problem} Then prune again." for problem in _compact(db)]
    return Removed(rows, max(0, size_before - _size(database)), problems=problems)


def forget(
    database: Path, selection: Selection, containing: str | None, confirm: Confirm, warn: Callable[[str], None]
) -> Removed:
    """Remove the selection. The files are cleaned even if nothing matches, so a second call finishes the first."""
    search = None if containing is None else TextSearch(containing)
    filtered = bool(selection.filters())  # without filters, no copy of the text is left behind
    if not (search or filtered):
        raise UsageError("say what to forget, for example with --id N, --conversation N or --containing TEXT.")
    with opened(database) as db:
        asked_at, by_text = timestamp(), TextChoice(db, database, selection, search) if search else None
        journal_copies.drain(database, warn)
        _choose(db, selection, by_text)
        if is_confirmed := bool(removal.counts(db)):
            confirm(Plan(removal.counts(db), [ClientTotals(*row) for row in removal.by_client(db)]))
        # The user has agreed to lose what holds the text, and an agent may have sent it again in the meantime.
        again = by_text if by_text and by_text.takes_all and is_confirmed else None
        started_since = {uid for uid, at in journal_copies.start_times(database).items() if at > asked_at}
        if again or (started_since and removal.still_recording(db, started_since)):
            journal_copies.drain(database, warn)
        size_before, matches = _size(database), again.in_journal() if again else JournalMatches()
        with writing(db):
            if again:
                again.choose(matches)
            removal.choose_dependents(db)
            _refuse_if_running(db, database)
            problems = _journal_problems(db, database, search, asked_at)
            others, runs = (
                (removal.others_sharing_messages(db), removal.runs_keeping_prompts(db)) if filtered else ([], [])
            )
            if search and is_confirmed and not filtered:
                text_removal.judge_quoting_again(db, search.in_columns)
            rows = _remove(db)
            removal.forget_empty_faults(db)
        locks.delete_files_of_killed_runs(database)
        traces = [f"the database's files may still hold a trace: {why} Then forget again." for why in _compact(db)]
        if by_text and by_text.takes_all and not problems:
            problems = by_text.leftovers()
    return Removed(rows, max(0, size_before - _size(database)), others, runs, problems + traces)


def _choose(db: Db, selection: Selection, by_text: TextChoice | None) -> None:
    in_journal = by_text.in_journal() if by_text else JournalMatches()
    with reading(db):
        removal.start(db)
        if by_text:
            by_text.choose(in_journal)
        else:
            choosing.choose(db, selection)
            removal.choose_dependents(db)


def _refuse_if_running(db: Db, database: Path) -> None:
    for run_id in removal.affected_runs(db):
        if locks.is_held(database, locks.of_run(run_id)):
            raise TapbenchError(
                f"run {run_id} is under way and uses the selection, so nothing was removed. Stop it first."
            )


def _journal_problems(db: Db, database: Path, search: TextSearch | None, asked_at: str) -> list[str]:
    """Describe what the journal keeps from being removed. Those exchanges stay, so that a second call finds them."""

    def uids() -> Iterable[bytes]:
        return (bytes.fromhex(uid) for uid in removal.chosen_uids(db) if re.fullmatch("[0-9a-f]{32}", uid))

    in_journal = journal_copies.start_times(database)
    damaged = {*journal_copies.files_containing(database, segments.DAMAGED, uids)}
    damaged.update(search_journal(database, segments.DAMAGED, search).files if search else ())
    problems = [
        f"{path} is a damaged part of the journal that holds some of this, and perhaps unstored traffic. Delete it."
        for path in sorted(damaged)
    ]
    if held := removal.still_recording(db, in_journal):
        removal.unchoose(db, held)
        problems.append(
            f"{counted(len(held), 'exchange')} cannot be removed yet: the journal is in use for a request still "
            f"open. Once that has ended, run: {pasteable('forget', '--id', ','.join(map(str, held)))}"
        )
    if waiting := sum(at <= asked_at and not exchanges.find(db, uid) for uid, at in in_journal.items()):
        problems.append(
            f"the recorder has yet to store {counted(waiting, 'exchange')}, which may match. Forget again later."
        )
    return problems


def _remove(db: Db) -> dict[str, int]:
    rows = removal.counts(db)
    removal.delete_chosen(db)
    fault_states.recount(db)  # judging an exchange again reads the last exchange of each fault
    rederive(db)
    fault_states.recount(db)
    return rows


def _compact(db: Db) -> list[str]:
    try:
        removal.compact(db)
        if removal.empty_wal(db):
            return []
    except sqlite3.OperationalError as error:
        return [f"the file cannot be rewritten ({error}). That takes up to 3 times its size free, and no other writer."]
    return ["another program is reading the old pages. Let it finish, or close it."]


def _size(database: Path) -> int:
    files = (database.resolve(), Path(f"{database.resolve()}-wal"))
    return sum(file.stat().st_size for file in files if file.exists())


def plan_blocks(plan: Plan) -> list[Block]:
    rows = [(t.client, f"{t.exchanges:,}", t.first_at[:16] + "Z", t.last_at[:16] + "Z") for t in plan.traffic]
    kept = f" It keeps {counted(plan.kept, 'old exchange')}: rated, or used by a run." if plan.kept else ""
    table: list[Block] = [Table(("client", "exchanges", "first", "last"), rows)] if rows else []
    return [*table, f"This removes {tally(plan.rows)}.{kept}"]


def removed_blocks(removed: Removed) -> list[Block]:
    freed = f", and gave back {size(removed.freed_bytes)}" if removed.rows and removed.freed_bytes else ""
    blocks: list[Block] = [f"Removed {tally(removed.rows)}{freed}."]
    if others := removed.also_in_exchanges:
        blocks.append(
            f"Some of the same messages are still in {counted(len(others), 'other exchange')}: {_listed(others)}. "
            "To remove a text wherever it is, use --containing TEXT alone."
        )
    if removed.also_in_runs:
        blocks.append(f"The prompt stays with other contenders' trials, in run {_listed(removed.also_in_runs)}.")
    return blocks


def _listed(ids: Sequence[int]) -> str:
    return ", ".join(map(str, ids[:_IDS_SHOWN])) + (", …" if len(ids) > _IDS_SHOWN else "")
