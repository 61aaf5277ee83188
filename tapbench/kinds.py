"""The list of the kinds of run, which finds the report for a stored run of any kind."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from replay.ablate.engine import ABLATE
from replay.engine import REPLAY
from tapbench.ask.engine import ASK
from tapbench.bench.engine import BENCH
from tapbench.errors import TapbenchError
from tapbench.output.document import Block
from tapbench.ratings import default_rater, verdicts_shown
from tapbench.runs.lifecycle import RunKind, Viewer
from tapbench.store import runs
from tapbench.store.database import Db
from tapbench.verify.engine import VERIFY

KINDS: tuple[RunKind[Any], ...] = (ASK, REPLAY, ABLATE, BENCH, VERIFY)


@dataclass(frozen=True, slots=True)
class Reported:
    data: Any
    """The kind's own frozen dataclass, which is its JSON."""
    blocks: Iterable[Block]


def report(
    db: Db, run_id: int, rater: str | None = None, *, reveal: bool = False, mute: Collection[str] = ()
) -> Reported:
    """Build a run's report, and record which answers the rater can now trace to a contender."""
    name, viewer = runs.get(db, run_id).kind, Viewer(rater or default_rater(), reveal, mute)
    kind = next((kind for kind in KINDS if kind.name == name), None)
    if kind is None:
        raise TapbenchError(f"run {run_id} was made by `tapbench {name}`, which this version lacks. Upgrade it.")
    if kind.shows_verdicts:
        verdicts_shown(db, run_id, viewer.rater)
    data = kind.report(db, run_id, viewer)
    return Reported(data, kind.blocks(data))
