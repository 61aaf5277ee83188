"""`prune` and `forget`: choose, show, remove in one transaction, and write the database anew without what went."""

import dataclasses
import functools
import itertools
import shlex
import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from tapbench.errors import TapbenchError, UsageError
from tapbench.output.document import Block, Table
from tapbench.output.text import counted, size, tally
from tapbench.record import locks, segments
from tapbench.retention import journal_copies
from tapbench.retention.rederive import mend
from tapbench.retention.text_search import Needle
from tapbench.store import choosing, exchanges, removal
from tapbench.store.database import Db, opened, reading, timestamp, writing
from tapbench.store.selection import Selection, selected_ids

_IDS_SHOWN = 10


@dataclass(frozen=True, slots=True)
class Traffic:
    client: str
    exchanges: int
    first_at: str
    last_at: str


@dataclass(frozen=True, slots=True)
class Plan:
    rows: Mapping[str, int]
    traffic: Sequence[Traffic]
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
"""Raises to call the removal off."""


def prune(database: Path, before: str, confirm: Confirm, warn: Callable[[str], None]) -> Removed:
    with opened(database) as db:
        journal_copies.settle(database, warn)
        removal.start(db)
        last = removal.last_id(db)
        kept = removal.set_aside(db, before, journal_copies.started(database))
        traffic = [Traffic(*row) for row in removal.old_by_client(db, before, last)]
        if not traffic:
            return Removed({})
        confirm(Plan({"exchange": sum(each.exchanges for each in traffic)}, traffic, kept))
        size_before = _size(database)
        with writing(db):
            removal.set_aside(db, before, ())  # something may have been rated while the question waited
            removal.choose_old(db, before, last)
            rows = _remove(db)
        problems = [f"the space is not given back yet: {problem}" for problem in _compact(db)]
    return Removed(rows, max(0, size_before - _size(database)), problems=problems)


def forget(
    database: Path, selection: Selection, containing: str | None, confirm: Confirm, warn: Callable[[str], None]
) -> Removed:
    """The files are cleaned even if nothing matches, so that a second call finishes what the first could not."""
    needle = None if containing is None else Needle(containing)
    partial = bool(selection.filters())  # a text that is sought everywhere is in nothing that stays
    if not (needle or partial):
        raise UsageError("say what to forget, for example with --id N, --conversation N or --containing TEXT.")
    with opened(database) as db:
        asked_at = timestamp()
        journal_copies.settle(database, warn)
        with reading(db):
            _choose(db, selection, needle)
        if removal.counts(db):
            confirm(_plan(db))
        latecomers = {uid for uid, at in journal_copies.started(database).items() if at > asked_at}
        if latecomers and removal.unsettled(db, latecomers):
            journal_copies.settle(database, warn)
        size_before, in_journal = _size(database), journal_copies.started(database)
        with writing(db):
            removal.add_consequences(db)
            _refuse_if_running(db, database)
            problems = _journal_problems(db, database, needle, in_journal, asked_at)
            if needle and not (partial or problems) and _in_open_segment(database, needle):
                problems.append(
                    "the text is in traffic that is still being recorded. Forget again once that has ended."
                )
            others, runs = (removal.other_holders(db), removal.runs_keeping_prompts(db)) if partial else ([], [])
            rows = _remove(db)
        journal_copies.drop_leftovers(database)
        problems += [f"the database's files may still hold a trace: {why} Then forget again." for why in _compact(db)]
    return Removed(rows, max(0, size_before - _size(database)), others, runs, problems)


def _choose(db: Db, selection: Selection, needle: Needle | None) -> None:
    removal.start(db)
    if needle is None:
        choosing.choose(db, selection)
    else:
        choosing.choose(db, dataclasses.replace(selection, sample=None, limit=None))
        removal.narrow_to_holders(db, needle.in_columns, functools.partial(needle.in_exchange, db))
        if selection.sample or selection.limit:
            drawn = Selection(
                where=choosing.IS_CHOSEN, sample=selection.sample, seed=selection.seed, limit=selection.limit
            )
            removal.narrow_to(db, selected_ids(db, drawn))
    removal.add_consequences(db)


def _plan(db: Db) -> Plan:
    return Plan(removal.counts(db), [Traffic(*row) for row in removal.by_client(db)])


def _refuse_if_running(db: Db, database: Path) -> None:
    for run_id in removal.affected_runs(db):
        if locks.is_held(database, locks.of_run(run_id)):
            raise TapbenchError(
                f"run {run_id} is under way and uses the selection, so nothing was removed. Stop it first."
            )


def _journal_problems(
    db: Db, database: Path, needle: Needle | None, in_journal: Mapping[str, str], asked_at: str
) -> list[str]:
    """Also takes out of the choice what the journal still holds, so that a second call can find it."""

    def telltales() -> Iterable[bytes]:
        own = (
            bytes.fromhex(uid)
            for uid in removal.chosen_uids(db)
            if len(uid) == 32 and not uid.strip("0123456789abcdef")
        )
        return itertools.chain(needle.spellings if needle else (), own)

    problems = [
        f"{path} is a damaged part of the journal that holds some of it, and perhaps traffic never stored. Delete it."
        for path in journal_copies.holders(database, segments.DAMAGED, telltales)
    ]
    if held := removal.unsettled(db, in_journal):
        removal.spare(db, held)
        problems.append(
            f"{counted(len(held), 'exchange')} cannot be removed yet: the journal is in use for a request still "
            f"open. Once that has ended, run: tapbench forget --id {','.join(map(str, held))} "
            f"--db {shlex.quote(str(database.absolute()))}"
        )
    if waiting := sum(at <= asked_at and not exchanges.find(db, uid) for uid, at in in_journal.items()):
        problems.append(
            f"the recorder has yet to store {counted(waiting, 'exchange')}, which may match. Forget again later."
        )
    return problems


def _in_open_segment(database: Path, needle: Needle) -> bool:
    """A reply reaches the database only when it ends."""
    return any(journal_copies.holders(database, segments.SUFFIX, lambda: needle.spellings))


def _remove(db: Db) -> dict[str, int]:
    rows = removal.counts(db)
    removal.delete_chosen(db)
    mend(db)
    return rows


def _compact(db: Db) -> list[str]:
    try:
        removal.compact(db)
        if removal.empty_wal(db):
            return []
    except sqlite3.OperationalError as error:
        return [f"it cannot be written anew ({error}). That takes free space of twice its size, and no other writer."]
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
