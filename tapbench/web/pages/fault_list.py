"""The overview's list of faults: the open ones by stage, and the past ones in brief."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import partial

from tapbench.describe.faults import progress
from tapbench.diagnose.stages import STAGES, Stage, stage_of
from tapbench.store import faults
from tapbench.store.database import Db
from tapbench.store.faults import Fault


@dataclass(frozen=True, slots=True)
class FaultList:
    open: dict[Stage, list[list[Fault]]]
    """For each stage, a group for each code, worst first. A group starts with its latest fault."""
    past: list[Fault]
    """Latest first."""
    muted: list[str]
    """The muted codes that have an open fault."""
    progress: Callable[[Fault], str]


def fault_list(db: Db, mute: Collection[str]) -> FaultList:
    listed = faults.listed(db)
    by_code: dict[str, list[Fault]] = defaultdict(list)
    for fault in (each for each in listed if each.state == "open"):
        by_code[fault.code].append(fault)
    groups = [_latest_first(group) for code, group in by_code.items() if code not in mute]
    return FaultList(
        {stage: [group for group in groups if stage_of(group[0]) == stage] for stage in STAGES},
        _latest_first(each for each in listed if each.state != "open" and each.code not in mute),
        sorted(by_code.keys() & mute),
        partial(progress, db),
    )


def _latest_first(listed: Iterable[Fault]) -> list[Fault]:
    return sorted(listed, key=lambda fault: (fault.last_at, fault.last_exchange_id), reverse=True)
