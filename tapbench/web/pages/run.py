"""/-/runs, and /-/run/ID: a run's progress, its report, and its grid of tasks and contenders.

An `ask` has no grid until its names are shown, since a cell would tell whose answer is whose.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from datasette import Response

from replay.report import CAN_SWITCH
from replay.summary import Disagreement
from tapbench import kinds
from tapbench.bench.loading import bundled_names
from tapbench.bench.report.layout import GRID
from tapbench.config import FILE_NAME
from tapbench.output.document import Block, Heading, Table
from tapbench.ratings import verdicts_shown, waiting
from tapbench.ratings.dimensions import dimension_tables, mean_scores
from tapbench.ratings.history import history
from tapbench.runs import state
from tapbench.runs.stats import Rate
from tapbench.store import grid, past_ratings, ratings, run_list, runs
from tapbench.store.database import Db
from tapbench.web.continuing import needs_terminal, servers_to_start
from tapbench.web.targets import offered
from tapbench.web.visit import Visit

_LISTED_RUNS = 50
_TASKS_PER_PAGE = 100
_LISTED_DIFFERENCES = 20
# For each kind, the title of each chart and the field of a contender's standing that it draws.
_CHARTS = {
    "replay": (("Agreement with the original", "agreement"), ("Valid calls", "valid_calls")),
    "bench": (("Tasks passed", "pass_rate"),),
}


def listing(visit: Visit) -> Response:
    config = visit.site.config
    return visit.page(
        "runs.html",
        runs=[(run, run_list.summary(visit.db, run.id)) for run in state.latest(visit.db, _LISTED_RUNS)],
        targets=list(offered(visit).values()),
        settings_file=None if config.targets else str((config.path or Path(FILE_NAME)).absolute()),
        contenders=config.contenders,
        batteries=bundled_names(),
    )


def page(visit: Visit) -> Response:
    """Show a run. With `skip` or `failed`, show only its grid, so that paging does not compute a large report."""
    db, query, skip = visit.db, visit.query, visit.number("skip") or 0
    run, progress = runs.get(db, visit.id), visit.site.jobs.progress(db, visit.id)
    grid_alone = run.kind not in ("ask", "ablate") and ("skip" in query or "failed" in query)
    reported = None
    if progress.status != "running" and not grid_alone:
        reported = kinds.report(db, run.id, visit.rater, reveal="reveal" in query, mute=visit.site.config.mute)
    prompts = reported.data.prompts if reported and run.kind == "ask" else ()
    blind = run.kind == "ask" and (
        reported is None or any(side.identity is None for prompt in prompts for side in prompt.answers)
    )
    has_grid, only_failed = not blind and run.kind != "ablate", "failed" in query
    tasks, failed = grid.counts(db, run.id) if has_grid else (0, 0)
    if has_grid and not reported:
        verdicts_shown(db, run.id, visit.rater)
    total = len(prompts) or (failed if only_failed else tasks)
    contenders, replayed = runs.contenders(db, run.id), reported.data if reported and run.kind == "replay" else None
    wanted = past_ratings.RatingFilter(run.id)
    return visit.page(
        "run.html",
        run=run,
        progress=progress,
        stoppable=visit.site.jobs.is_running(run.id),
        reported=reported,
        only_terminal=needs_terminal(visit.site.config, contenders),
        servers=servers_to_start(contenders),
        replayed=replayed,
        differences=_with_tasks(db, replayed.disagreements[:_LISTED_DIFFERENCES]) if replayed else [],
        pairs_waiting=waiting(db, visit.rater, run.id) if reported else 0,
        past=history(db, visit.rater, wanted, reveal="reveal" in query) if reported else None,
        rubric=_rubric_tables(db, run.id) if reported and not blind else [],
        blocks=_without_own_tables(reported.blocks) if reported and run.kind != "ask" else [],
        blind=blind,
        prompts=prompts[skip : skip + _TASKS_PER_PAGE],
        charts=_charts(run.kind, reported) if reported else [],
        contenders=[contender.name for contender in contenders],
        lines=grid.lines(db, run.id, skip, _TASKS_PER_PAGE, only_failed=only_failed) if has_grid else [],
        tasks=tasks,
        failed=failed,
        only_failed=only_failed,
        grid_alone=grid_alone,
        rows_shown=range(skip, min(skip + _TASKS_PER_PAGE, total)),
        total=total,
        step=_TASKS_PER_PAGE,
        address=partial(visit.address, kept=("rater", "reveal", "failed")),
    )


def _with_tasks(db: Db, differences: Sequence[Disagreement]) -> list[tuple[int, Disagreement]]:
    return [(ratings.round_of_trial(db, each.trial_id).task_id, each) for each in differences]


def _rubric_tables(db: Db, run_id: int) -> list[Table]:
    scores = past_ratings.dimension_scores_in_run(db, run_id)
    return dimension_tables({name: mean_scores(answers) for name, answers in scores.items()})


def _without_own_tables(blocks: Iterable[Block]) -> list[Block]:
    """Drop a bench's grid and a replay's answer and differences from the terminal's report: the page has its own."""
    kept, skipping = [], False
    for block in blocks:
        skipping = block.text in (GRID, CAN_SWITCH, "Differences") if isinstance(block, Heading) else skipping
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
