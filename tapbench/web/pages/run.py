"""/-/runs, and /-/run/ID: a run's progress, its report, and its grid of tasks and contenders.

An `ask` has no grid until its names are shown, since a cell would tell whose answer is whose.
"""

from collections.abc import Iterable

from datasette import Response

from tapbench import kinds
from tapbench.bench.loading import bundled_names
from tapbench.output.document import Block, Heading
from tapbench.runs.stats import Rate
from tapbench.store import grid, runs
from tapbench.web.visit import Visit

_LISTED = 50
_TASKS = 100
# For each kind, the title of each chart and the field of a contender's standing that it draws.
_CHARTS = {
    "replay": (("Agreement with the original", "agreement"), ("Valid calls", "valid_calls")),
    "bench": (("Tasks passed", "pass_rate"),),
}


def listing(visit: Visit) -> Response:
    config = visit.site.config
    return visit.page(
        "runs.html",
        runs=runs.latest(visit.db, _LISTED),
        targets=list(config.targets.values()),
        contenders=config.contenders,
        batteries=bundled_names(),
    )


def page(visit: Visit) -> Response:
    db, skip = visit.db, visit.number("skip") or 0
    run, progress = runs.get(db, visit.id), visit.site.jobs.progress(db, visit.id)
    ended = progress.status != "running"
    reveal, mute = "reveal" in visit.query, visit.site.config.mute
    reported = kinds.report(db, run.id, visit.rater, reveal=reveal, mute=mute) if ended else None
    blind = run.kind == "ask" and (
        reported is None or any(side.identity is None for prompt in reported.data.prompts for side in prompt.answers)
    )
    lines = [] if blind or run.kind == "ablate" else grid.lines(db, run.id, skip, _TASKS + 1)
    return visit.page(
        "run.html",
        run=run,
        progress=progress,
        stoppable=visit.site.jobs.is_going(run.id),
        reported=reported,
        blocks=_without_grid(reported.blocks) if reported else [],
        blind=blind,
        charts=_charts(run.kind, reported) if reported else [],
        contenders=[contender.name for contender in runs.contenders(db, run.id)],
        lines=lines[:_TASKS],
        earlier=max(0, skip - _TASKS) if skip else None,
        later=skip + _TASKS if len(lines) > _TASKS else None,
    )


def _without_grid(blocks: Iterable[Block]) -> list[Block]:
    """A bench's report has a grid of its own, for the terminal."""
    kept, skipping = [], False
    for block in blocks:
        skipping = block.text == "Tasks" if isinstance(block, Heading) else skipping
        if not skipping:
            kept.append(block)
    return kept


def _charts(kind: str, reported: kinds.Reported) -> list[tuple[str, list[tuple[str, Rate | None]]]]:
    if kind == "ablate":
        found = reported.data
        return [("The behaviour shows", [("whole prompt", found.whole), ("kept parts", found.fresh)])]
    return [
        (title, [(standing.name, getattr(standing, field)) for standing in reported.data.contenders])
        for title, field in _CHARTS.get(kind, ())
    ]
