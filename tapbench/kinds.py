"""The kinds of run, by the name in `runs.kind`. The commands, the UI and the bot complete and report a run from here.

The modules are imported when they are needed, so that one kind does not wait for the others to load.
"""

import importlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tapbench.errors import TapbenchError
from tapbench.output.document import Block
from tapbench.ratings import default_rater, verdicts_shown
from tapbench.store import runs
from tapbench.store.database import Db
from tapbench.store.runs import Run

if TYPE_CHECKING:
    from tapbench.runs.runner import Options, Runner


class _Modules(NamedTuple):
    engine: str
    """It has `async complete(runner)`."""
    report: str
    """It has `build(db, run_id)` and `blocks(report)`."""


_KINDS = {
    "ask": _Modules("tapbench.ask.run", "tapbench.ask.report"),
    "replay": _Modules("replay.engine", "replay.report"),
    "ablate": _Modules("replay.ablate.engine", "replay.ablate.report"),
    "bench": _Modules("tapbench.bench.engine", "tapbench.bench.report"),
}


@dataclass(frozen=True, slots=True)
class Reported:
    data: Any
    """The kind's own frozen dataclass, which is its JSON."""
    blocks: Iterable[Block]


def complete(database: Path, run_id: int, options: "Options") -> list[str]:
    """Do what a stored run is missing. Returns a sentence for each thing that had to be given up on."""
    from tapbench.runs.runner import execute  # a report does without the network's modules

    async def work(runner: "Runner") -> None:
        await importlib.import_module(_modules(runner.run).engine).complete(runner)

    given_up = execute(database, run_id, options, work)
    return [f"gave up on {name}: {why}{'' if why.endswith(('.', '?')) else '.'}" for name, why in given_up.items()]


def report(
    db: Db, run_id: int, rater: str | None = None, *, reveal: bool = False, mute: Collection[str] = ()
) -> Reported:
    """What it tells of who gave an answer is noted as seen by the rater. `reveal` is for an `ask`."""
    run = runs.get(db, run_id)
    module = importlib.import_module(_modules(run).report)
    if run.kind == "ask":
        data = module.build(db, run_id, rater, reveal=reveal)
    elif run.kind == "ablate":
        data = module.build(db, run_id)
    else:
        verdicts_shown(db, run_id, rater or default_rater())
        data = module.build(db, run_id, mute)
    return Reported(data, module.blocks(data))


def _modules(run: Run) -> _Modules:
    if run.kind not in _KINDS:
        raise TapbenchError(f"run {run.id} was made by `tapbench {run.kind}`, which this version lacks. Upgrade it.")
    return _KINDS[run.kind]
