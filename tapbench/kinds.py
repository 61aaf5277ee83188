"""The kinds of run, by the name in `runs.kind`: how each is performed, and how it is reported.

The modules are imported when they are needed, so that one kind does not wait for the others to load.
"""

import importlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any

from tapbench.errors import TapbenchError
from tapbench.output.document import Block
from tapbench.runs.ratings import default_rater, verdicts_shown
from tapbench.store import runs
from tapbench.store.database import Db
from tapbench.store.runs import Run

if TYPE_CHECKING:
    from tapbench.runs.runner import Kind

# The module with `kind_for(db, run)`, where the runner alone can complete the run.
_PERFORMERS = {"ask": "tapbench.ask", "replay": "replay.engine", "bench": "tapbench.bench.engine"}
# The module with `build(db, run_id)` and `blocks(report)`.
_REPORTS = {
    "ask": "tapbench.ask.report",
    "replay": "replay.report",
    "ablate": "replay.ablate.report",
    "bench": "tapbench.bench.report",
}


@dataclass(frozen=True, slots=True)
class Reported:
    data: Any
    """The kind's own frozen dataclass, which is its JSON."""
    blocks: Iterable[Block]


def kind_for(db: Db, run: Run) -> "Kind":
    kind: Kind = _module(_PERFORMERS, run, "resumed here").kind_for(db, run)
    return kind


def report(
    db: Db, run_id: int, rater: str | None = None, *, reveal: bool = False, mute: Collection[str] = ()
) -> Reported:
    """Only an `ask` hides its names, and only a replay and a bench list findings."""
    run = runs.get(db, run_id)
    module = _module(_REPORTS, run, "reported")
    taken: dict[str, dict[str, Any]] = {
        "ask": {"rater": rater, "reveal": reveal},
        "replay": {"mute": mute},
        "bench": {"mute": mute},
    }
    if run.kind in ("replay", "bench"):
        verdicts_shown(db, run_id, rater or default_rater())
    data = module.build(db, run_id, **taken.get(run.kind, {}))
    return Reported(data, module.blocks(data))


def _module(table: dict[str, str], run: Run, verb: str) -> ModuleType:
    if run.kind not in table:
        raise TapbenchError(f"run {run.id} was made by `tapbench {run.kind}`, and cannot be {verb}.")
    return importlib.import_module(table[run.kind])
