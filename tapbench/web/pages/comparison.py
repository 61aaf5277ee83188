"""/-/run/ID/task/TASK: the replies to one task side by side, with the arguments that differ from the first's marked."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from datasette import Response

from replay.follow import follow_detail
from replay.verdicts import pair_calls
from tapbench.errors import NotFound, TapbenchError
from tapbench.store import exchanges, findings, grid, prompts, ratings, runs
from tapbench.store.database import Db
from tapbench.store.exchanges import Exchange
from tapbench.store.runs import Trial
from tapbench.web.visit import Visit
from tapbench.wire import jsontext
from tapbench.wire.calls import Difference, arguments_of
from tapbench.wire.model import Tool, ToolCall
from tapbench.wire.plain_tools import original_call


@dataclass(slots=True)
class ComparedCall:
    call: ToolCall
    unmatched: bool = False
    """The first column has no such call."""
    differences: list[Difference] = field(default_factory=list)
    paths: set[str] = field(default_factory=set)
    """The paths of the arguments that differ. In the first column, those that differ in any other."""

    @property
    def arguments(self) -> list[tuple[str, str, bool]]:
        """List each argument's name, value and whether it differs. Text that is not a JSON object has no name."""
        with contextlib.suppress(ValueError):
            if isinstance(parsed := arguments_of(self.call), dict):
                return [(name, jsontext.dumps(value), self._differs(name)) for name, value in parsed.items()]
        return [("", self.call.arguments, bool(self.paths))]

    def _differs(self, name: str) -> bool:
        return any(path in ("", name) or path.startswith((f"{name}.", f"{name}[")) for path in self.paths)


@dataclass(slots=True)
class ReplyColumn:
    trial: Trial | None
    """None for the original."""
    replies: list[tuple[Exchange, list[ComparedCall]]]
    missing: list[ToolCall] = field(default_factory=list)
    """The first column's calls that it did not make."""

    @property
    def calls(self) -> list[ComparedCall]:
        return [call for _, calls in self.replies for call in calls]


def page(visit: Visit) -> Response:
    db = visit.db
    run, line = runs.get(db, visit.id), grid.line(db, visit.id, int(visit.path["task"]))
    answered = [cell.trial_id for cell in line.cells if cell.status == "done"]
    if run.kind == "ask" and not (answered and all(ratings.was_revealed(db, each, visit.rater) for each in answered)):
        raise TapbenchError("the names behind these answers are hidden until they are rated.")
    visit.mark_revealed(answered)
    order = {contender.name: at for at, contender in enumerate(runs.contenders(db, run.id))}
    trials = [runs.trial(db, cell.trial_id) for cell in sorted(line.cells, key=lambda cell: order[cell.contender])]
    columns = [_column(trial, exchanges.of_trial(db, trial.id)) for trial in trials]
    if originals := _originals(db, trials):
        columns.insert(0, _column(None, originals))
    if columns:
        first = columns[0]
        tools = prompts.load_tools(db, first.replies[0][0].tool_list_id) if first.replies else ()
        for column in columns[1:]:
            if column.trial and column.trial.result.status == "done":
                _compare(first, column, tools)
    shown = [exchange.id for column in columns for exchange, _ in column.replies]
    found = {each: findings.of_exchange(db, each, visit.site.config.mute) for each in shown}
    return visit.page("comparison.html", run=run, line=line, columns=columns, findings=found)


def _column(trial: Trial | None, replies: Sequence[Exchange]) -> ReplyColumn:
    return ReplyColumn(trial, [(each, [ComparedCall(call) for call in each.calls]) for each in replies if each.dialect])


def _originals(db: Db, trials: Sequence[Trial]) -> list[Exchange]:
    """Load the exchange that was replayed, or all those of a followed conversation, unless they were deleted."""
    uids = {uid for trial in trials if (detail := follow_detail(trial.result)) for uid in detail["captures"]}
    ids = {found[0] for uid in uids if (found := exchanges.find(db, uid))}
    ids |= {source for trial in trials if (source := trial.task.source_exchange_id)}
    originals = []
    for exchange_id in sorted(ids):
        with contextlib.suppress(NotFound):
            originals.append(exchanges.get(db, exchange_id))
    return originals


def _compare(first: ReplyColumn, other: ReplyColumn, tools: Sequence[Tool]) -> None:
    theirs, ours = first.calls, other.calls
    if {each.dialect for each, _ in first.replies} != {each.dialect for each, _ in other.replies}:
        for each in ours:  # the request was converted, and its tools with it
            each.call = original_call(each.call, tools)
    pairs = pair_calls([each.call for each in theirs], [each.call for each in ours], tools)
    for each in ours:
        each.unmatched = True
    for at, (own, differences) in pairs.items():
        paths = {difference.path for difference in differences}
        ours[own].unmatched, ours[own].differences, ours[own].paths = False, differences, paths
        theirs[at].paths |= paths
    other.missing = [each.call for at, each in enumerate(theirs) if at not in pairs]
