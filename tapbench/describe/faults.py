"""Faults for people: open ones first, with their progress, and past ones in brief."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, fields

from tapbench.describe.findings import explanation, named, tally
from tapbench.describe.line import local_time
from tapbench.output.commands import pasteable
from tapbench.output.document import Block, Heading, Table
from tapbench.output.text import counted, one_line
from tapbench.store import faults, findings
from tapbench.store.database import Db
from tapbench.store.faults import Fault, FaultState
from tapbench.store.findings import Cause
from tapbench.store.selection import Selection

_PAST_SHOWN = 10


@dataclass(frozen=True, slots=True)
class FaultProgress:
    id: int
    client: str
    state: FaultState
    progress: str
    """Such as "not seen in 2 requests since", with what changed on the server. Empty if there is nothing to say."""


@dataclass(frozen=True, slots=True)
class CauseWithFaults(Cause):
    faults: tuple[FaultProgress, ...]
    """One for each client. Findings in a run's own traffic have none."""

    @property
    def is_open(self) -> bool:
        return any(fault.state == "open" for fault in self.faults)

    @property
    def is_past(self) -> bool:
        return bool(self.faults) and not self.is_open


def causes_with_faults(
    db: Db, selection: Selection, mute: Collection[str] = (), *, only_open: bool = False
) -> list[CauseWithFaults]:
    """Group findings by cause: those of open faults, then those in runs, then those of past faults."""
    own: dict[tuple[str, str, str], list[FaultProgress]] = defaultdict(list)
    for fault in faults.of_exchanges(db, selection, mute):
        if fault.state == "open" or not only_open:
            standing = FaultProgress(fault.id, fault.client, fault.state, progress(db, fault))
            own[fault.code, fault.cause, fault.upstream].append(standing)
    causes = findings.by_cause(db, selection, mute, only_open=only_open)
    joined = (CauseWithFaults(**asdict(c), faults=tuple(own[c.code, c.cause, c.upstream])) for c in causes)
    return sorted(joined, key=lambda cause: (cause.is_past, not cause.is_open))


def progress(db: Db, fault: Fault) -> str:
    """Say how far a fault is from being over, and what changed on its server after it last came."""
    words = []
    if fault.state == "fixed":
        words.append("verify sent its requests again, and it did not come")
    elif fault.clean and fault.state != "dismissed":
        more = f" ({fault.needed} make it gone)" if fault.state == "open" and fault.needed else ""
        words.append(f"not seen in {counted(fault.clean, 'request')} since{more}")
    if fault.state != "dismissed" and (changes := ", ".join(_server_changes(db, fault))):
        words.append(f"the server changed: {changes}")
    return "; ".join(words)


def _server_changes(db: Db, fault: Fault) -> Iterator[str]:
    later = faults.exchange_to_compare(db, fault)
    if later is None:
        return
    then, now = faults.server_at(db, fault.last_exchange_id), faults.server_at(db, later)
    has_files = then.model_file and now.model_file
    for name in (field.name for field in fields(then) if field.name != ("model" if has_files else "model_file")):
        was, has = getattr(then, name), getattr(now, name)
        if was and has and was != has:
            change = f"{name.removesuffix('_file')} {one_line(str(was), 60)} -> {one_line(str(has), 60)}"
            yield "another template" if name == "template" else change


def fault_lines(cause: CauseWithFaults) -> list[str]:
    """Give the number, the state and the progress of each of a cause's faults."""
    return [
        f"Fault {fault.id}{f' ({fault.client})' if len(cause.clients) > 1 else ''} is {fault.state}"
        + (f": {fault.progress}." if fault.progress else ".")
        for fault in cause.faults
    ]


def progress_note(cause: CauseWithFaults) -> str:
    """Return the progress of a cause's first open fault, to follow its tally."""
    return next((f"; {each.progress}" for each in cause.faults if each.state == "open" and each.progress), "")


def past_in_one_line(causes: Sequence[CauseWithFaults]) -> str:
    states = dict.fromkeys(f"{cause.code} ({fault.state})" for cause in causes for fault in cause.faults)
    return f"Past faults: {', '.join(states)}."


def causes_page(causes: Sequence[CauseWithFaults], *, unfold: bool = False, only_open: bool = False) -> list[Block]:
    blocks: list[Block] = []
    past = [cause for cause in causes if cause.is_past and not unfold]
    for cause in (cause for cause in causes if unfold or not cause.is_past):
        when = "undated" if cause.undated else f"last at {local_time(cause.last_at)}"
        where = f"{', '.join(cause.clients)} -> {cause.upstream}, {when}"
        lines = [explanation(cause), f"{tally(cause)}; {where}", *fault_lines(cause)]
        blocks += [Heading(named(cause)), "\n".join(lines)]
    if any(cause.is_open for cause in causes):
        blocks.append(f"After a change to the server, check it with: {pasteable('verify')}")
    opening = _open_in_one_line(causes) if causes or only_open else "No findings."
    return [opening, *blocks, *_past_blocks(past)]


def _open_in_one_line(causes: Sequence[CauseWithFaults]) -> str:
    """Say how many faults are open, and which comes first."""
    opened = [cause for cause in causes for fault in cause.faults if fault.state == "open"]
    if len(opened) > 1:
        return f"{len(opened):,} faults are open. Start with {opened[0].code}."
    if opened:
        return f"1 fault is open: {opened[0].code}."
    in_runs = " The findings below came from tapbench's own requests." * any(not cause.faults for cause in causes)
    return f"No fault is open.{in_runs}"


def _past_blocks(past: Sequence[CauseWithFaults]) -> Iterator[Block]:
    rows = [
        (str(fault.id), fault.state, named(cause), f"{fault.client} -> {cause.upstream}", fault.progress)
        for cause in sorted(past, key=lambda cause: cause.last_at, reverse=True)
        for fault in cause.faults
    ]
    if rows:
        yield Heading(counted(len(rows), "past fault") + (f", the latest {_PAST_SHOWN}" if rows[_PAST_SHOWN:] else ""))
        yield Table(("fault", "state", "finding", "traffic", "since then"), rows[:_PAST_SHOWN])
        yield "--finding CODE shows a past fault in full."
