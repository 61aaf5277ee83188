"""Where the database is, what it holds, and whether each target answers. Nothing here generates or runs an agent."""

import asyncio
import os
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tapbench.config import Target
from tapbench.discovery import default_upstream
from tapbench.errors import UsageError
from tapbench.files import is_missing
from tapbench.output.commands import pasteable
from tapbench.output.document import Block, Table
from tapbench.output.text import counted, number, one_line, size
from tapbench.ratings.pairs import waiting
from tapbench.ratings.votes import default_rater
from tapbench.record import locks, losses, segments
from tapbench.record.probes import Address
from tapbench.runs import state
from tapbench.runs.sender import key_headers
from tapbench.servers.asking import NoAnswer, NotReady
from tapbench.servers.identifying import find_server
from tapbench.store import faults, full_disk, inventory, runs
from tapbench.store.database import opened_even_if_full
from tapbench.store.inventory import Inventory
from tapbench.transport import Transport

_TIMEOUT_S = 5
_LATEST_RUNS = 5


@dataclass(frozen=True, slots=True)
class TargetCheck:
    name: str
    answers: bool
    detail: str


@dataclass(frozen=True, slots=True)
class RunLine:
    id: int
    kind: str
    started_at: str
    status: str
    finished: int
    trials: int


@dataclass(frozen=True, slots=True)
class Status:
    database: Path
    config: Path | None
    targets: Sequence[TargetCheck]
    recording: bool
    journal_bytes: int
    database_bytes: int | None = None
    """None if there is no database yet."""
    holds: Inventory = field(default_factory=Inventory)
    clients: Mapping[str, int] = field(default_factory=dict)
    pairs_waiting: int = 0
    runs: Sequence[RunLine] = ()
    loss_reasons: Sequence[str] = ()
    """Why exchanges were lost, for the losses that have yet to reach `gaps`. `holds` counts those too."""
    open_faults: int = 0


def status(database: Path, config_path: Path | None, targets: Sequence[Target], mute: Collection[str] = ()) -> Status:
    folder = segments.folder_of(database)
    journal_bytes = sum(segments.sizes(folder).values())
    found = Status(
        database.absolute(),
        config_path,
        asyncio.run(_check_all(targets)) if targets else _check_default(),
        locks.is_held(database, "recorder"),
        journal_bytes,
    )
    if is_missing(database):
        return found
    with opened_even_if_full(database) as db:
        latest = state.latest(db, _LATEST_RUNS)
        return replace(
            found,
            database_bytes=database.stat().st_size,
            holds=replace(inventory.inventory(db), unrecorded=losses.lost_since(db, folder)),
            loss_reasons=sorted({note.reason for note in losses.notes_in(folder).values()}),
            open_faults=sum(fault.state == "open" for fault in faults.listed(db, mute)),
            clients=inventory.clients(db),
            pairs_waiting=waiting(db, default_rater()),
            runs=[RunLine(r.id, r.kind, r.started_at, r.status, *runs.progress(db, r.id)) for r in latest],
        )


def _check_default() -> list[TargetCheck]:
    target, absence = default_upstream()
    return [TargetCheck(target.name, False, absence)] if absence else asyncio.run(_check_all([target]))


async def _check_all(targets: Sequence[Target]) -> list[TargetCheck]:
    async with Transport() as transport:
        return list(await asyncio.gather(*(_check(transport, target) for target in targets)))


async def _check(transport: Transport, target: Target) -> TargetCheck:
    if words := target.command or target.start:
        program = shutil.which(os.path.expanduser(words[0]))  # noqa: PTH111  a Path would drop a leading ./
        detail = f"{program} is there (not run)" if program else f"{words[0]} is not on PATH"
        return TargetCheck(target.name, program is not None, detail)
    root = target.endpoint.root
    try:
        address = Address(transport, target.endpoint, key_headers(target), _TIMEOUT_S)
        running = await find_server(address, target.model)
        models = [] if running.server.listing_interrupts else await running.models()
        if not (models or running.server.name):
            code = (await address.ask("/v1/models")).status
            return TargetCheck(target.name, code in (200, 404, 405), f"{root} says HTTP {code} to /v1/models")
    except UsageError as error:
        return TargetCheck(target.name, False, str(error))
    except NotReady as absent:
        return TargetCheck(
            target.name, False, f"{root} says HTTP {absent.status}" if absent.status else f"cannot reach {root}"
        )
    except NoAnswer:
        return TargetCheck(target.name, False, f"{root} gave no answer within {_TIMEOUT_S} s")
    context = running.snapshot.context and f"context {number(running.snapshot.context)}"
    about = ", ".join(filter(None, (running.server.name and running.server.title, context or None)))
    serves = f"serves {one_line(', '.join(models))}" if models else "answers"
    return TargetCheck(target.name, True, f"{root} {serves}" + (f" ({about})" if about else ""))


def _answer(found: Status) -> str:
    """Say whether the targets answer, and whether any fault is open."""
    silent = [target.name for target in found.targets if not target.answers]
    targets = f"No answer from {one_line(', '.join(silent))}." if silent else "Every target answers."
    if not found.holds.exchanges:
        return f"{targets} Nothing is stored yet."
    if not found.open_faults:
        return f"{targets} No fault is open."
    return f"{targets} {counted(found.open_faults, 'fault is', 'faults are')} open: {pasteable('findings')}"


def status_page(found: Status) -> Iterator[Block]:
    yield _answer(found)
    yield "\n".join(f"{label:10}{value}" for label, value in _summary_rows(found))
    if found.runs:
        rows = [
            (str(r.id), r.kind, r.started_at[:19] + "Z", r.status, f"{r.finished} of {r.trials}") for r in found.runs
        ]
        yield Table(("run", "kind", "started", "status", "trials"), rows)
    yield Table(("target", "answers", ""), [(t.name, "yes" if t.answers else "NO", t.detail) for t in found.targets])


def _summary_rows(found: Status) -> Iterator[tuple[str, str]]:
    holds, made = found.holds, found.database_bytes
    yield "Database", f"{found.database} ({'not made yet' if made is None else size(made)})"
    yield "Settings", str(found.config or "none")
    yield "Recorder", "running" if found.recording else "not running"
    if full_disk.is_full(found.database):
        yield "Disk", "full, so nothing more can be recorded"
    if found.journal_bytes and not found.recording:
        yield "Journal", f"{size(found.journal_bytes)} is not stored yet; the next `{pasteable('serve')}` stores it"
    if holds.first_at and holds.last_at:
        traffic = f"{counted(holds.exchanges, 'exchange')} in {counted(holds.conversations, 'conversation')}"
        under_way = f", {holds.running} running" if holds.running else ""
        yield "Holds", f"{traffic}{under_way}, from {holds.first_at[:10]} to {holds.last_at[:10]}"
        yield (
            "",
            f"{counted(holds.findings, 'finding')}, {counted(holds.runs, 'run')}, {counted(holds.ratings, 'rating')}",
        )
        yield "Clients", one_line(", ".join(f"{name} ({count:,})" for name, count in found.clients.items()), 200)
    if holds.unrecorded:
        why = one_line("; ".join(found.loss_reasons), 200) or "the gaps table says why"
        yield "Lost", f"{counted(holds.unrecorded, 'exchange')} relayed but not recorded; {why}"
    if found.pairs_waiting:
        yield "To rate", f"{counted(found.pairs_waiting, 'pair')}; run `{pasteable('rate')}`"
