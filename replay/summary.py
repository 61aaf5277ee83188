"""Works out the figures of a stored replay. These dataclasses are the report's JSON."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from replay import figures
from replay.baseline import is_baseline
from replay.edits import Edits
from replay.figures import FindingChange, Sides, Speed
from replay.follow import FollowDetail, follow_detail
from replay.plan import KIND, ReplaySettings, follows
from replay.switching import SwitchAnswer, can_switch
from replay.verdicts import VERDICTS
from tapbench.runs import state
from tapbench.runs.started.comparison import VariantFigures, compare
from tapbench.runs.stats import Comparison, Rate, clusters, rate
from tapbench.runs.usage import total
from tapbench.store import replay as stored
from tapbench.store import runs
from tapbench.store.database import Db
from tapbench.store.prompts import load_tools
from tapbench.store.replay import Measure
from tapbench.store.runs import Contender, Trial
from tapbench.wire.convert import dialect_to_send
from tapbench.wire.convert_tools import is_hosted
from tapbench.wire.model import Json


@dataclass(frozen=True, slots=True)
class Original:
    """The captures' own figures, measured when they were recorded."""

    served_models: tuple[str, ...]
    valid_calls: Rate | None
    speed: Speed


@dataclass(frozen=True, slots=True)
class ReplayFigures:
    name: str
    baseline: bool
    served_models: tuple[str, ...]
    """The names in its replies."""
    edits: Mapping[str, Json]
    verdicts: Mapping[str, int]
    failures: int
    """Trials that ended in an error or a timeout, whether or not the original had answered."""
    skipped: Mapping[str, int]
    """How many trials were not sent, for each reason."""
    tools_left_out: tuple[str, ...]
    """The captures' tools that only their provider can run, and that a converted request therefore lacks."""
    missing: int
    agreement: Rate | None
    call_agreement: Rate | None
    """Agreement without the trials in which neither side made a call."""
    against_baseline: Comparison | None
    valid_calls: Rate | None
    reached_end: Rate | None
    """With --follow, the conversations that it took to their end."""
    finding_changes: tuple[FindingChange, ...]
    speed: Speed
    cost_usd: float | None
    can_switch: SwitchAnswer | None
    """None for the baseline."""


@dataclass(frozen=True, slots=True)
class Disagreement:
    trial_id: int
    source_exchange_id: int | None
    contender: str
    repeat: int
    verdict: str | None
    reason: str | None


@dataclass(frozen=True, slots=True)
class Journey:
    """How far a contender got in one conversation, with --follow."""

    trial_id: int
    task: str
    contender: str
    repeat: int
    ending: str
    turns: int
    recorded_turns: int
    calls: int
    recorded_calls: int
    reason: str | None


@dataclass(frozen=True, slots=True)
class ReplayReport(state.RunHeader):
    follow: bool
    tasks: int
    conversations: int
    repeats: int
    original: Original
    contenders: tuple[ReplayFigures, ...]
    disagreements: tuple[Disagreement, ...]
    journeys: tuple[Journey, ...]
    variants: tuple[VariantFigures, ...]
    left_out: int = 0
    """The requests that matched, and that the server had not accepted from a web page."""


def build(db: Db, run_id: int, mute: Collection[str] = ()) -> ReplayReport:
    """Build the report. A muted code is left out of the findings, but still makes a call invalid."""
    run, contenders = state.current(db, run_id, KIND), runs.contenders(db, run_id)
    trials = [_without_text(trial) for trial in runs.trials(db, run_id) if trial.result.status not in runs.UNFINISHED]
    units = {key: trial.task.unit for trial in trials for key in _covered(trial)}
    originals = stored.measures_of_captures(db, units)
    own: dict[int | None, list[Measure]] = defaultdict(list)
    for seen in stored.measures_of_run(db, run_id):
        own[seen.trial_id].append(seen)
    sides: dict[str, list[Sides]] = defaultdict(list)
    for trial in trials:
        sides[trial.contender].append(_sides(trial, own[trial.id], originals))
    each = runs.progress(db, run_id)[1] // max(1, len(contenders))
    baseline = next(([s.trial for s in sides[c.name]] for c in contenders if is_baseline(c)), None)
    each_one = tuple(_figures_of(db, c, sides[c.name], each, baseline, mute) for c in contenders)
    return ReplayReport(
        **state.header_fields(run),
        follow=follows(run),
        left_out=runs.typed(run.settings, ReplaySettings).get("left_out", 0),
        tasks=each // run.repeats,
        conversations=len(runs.units(db, run_id)),
        repeats=run.repeats,
        original=Original(
            _models(list(originals.values())),
            figures.valid_calls((units[key], seen) for key, seen in originals.items()),
            figures.speed(originals.values()),
        ),
        contenders=each_one,
        variants=compare(db, run_id, {c.name: (c.agreement, c.speed.latency_ms) for c in each_one}),
        disagreements=tuple(_disagreement(trial) for trial in trials if trial.result.passed is False),
        journeys=tuple(_journey(trial, detail) for trial in trials if (detail := follow_detail(trial.result))),
    )


def _figures_of(
    db: Db,
    contender: Contender,
    sides: Sequence[Sides],
    expected: int,
    baseline: Sequence[Trial] | None,
    mute: Collection[str],
) -> ReplayFigures:
    trials = [side.trial for side in sides]
    results = [trial.result for trial in trials]
    verdicts = Counter(result.verdict for result in results)
    ended = ((t.task.unit, _ending(t) == "finished") for t in trials if _ending(t) not in (None, "recording-breaks"))
    missing, agreement = expected - len(trials), figures.agreement(trials)
    call_agreement = figures.agreement(trial for trial in trials if trial.result.verdict != "both-text")
    against = None if baseline is None or is_baseline(contender) else figures.against(trials, baseline)
    return ReplayFigures(
        name=contender.name,
        baseline=is_baseline(contender),
        served_models=_models([seen for side in sides for seen in side.own]),
        edits=Edits.of(contender).stored(),
        verdicts={verdict: verdicts[verdict] for verdict in VERDICTS},
        failures=sum(result.status in runs.NO_ANSWER for result in results),
        skipped=dict(Counter(result.reason or "" for result in results if result.status == "skipped")),
        tools_left_out=_tools_left_out(db, contender, trials),
        missing=missing,
        agreement=agreement,
        call_agreement=call_agreement,
        against_baseline=against,
        valid_calls=figures.valid_calls((side.trial.task.unit, seen) for side in sides for seen in side.own),
        reached_end=rate(clusters(ended).values()),
        finding_changes=figures.finding_changes(sides, mute, follow=any(map(_ending, trials))),
        speed=figures.speed(seen for side in sides for seen in side.own[1 if side.trial.result.warm_up else 0 :]),
        cost_usd=total(result.cost_usd for result in results if result.status == "done"),
        can_switch=None if is_baseline(contender) else can_switch(missing, agreement, call_agreement, against),
    )


def _tools_left_out(db: Db, contender: Contender, trials: Sequence[Trial]) -> tuple[str, ...]:
    sent = {
        source for trial in trials if trial.result.status != "skipped" and (source := trial.task.source_exchange_id)
    }
    lists = stored.tools_of_captures(db, sent) if contender.target.dialect else ()
    converted = (list_id for dialect, list_id in lists if dialect_to_send(dialect, contender.target.dialect) != dialect)
    return tuple(sorted({tool.name for each in converted for tool in load_tools(db, each) if is_hosted(tool)}))


def _sides(trial: Trial, tries: Sequence[Measure], originals: Mapping[int | str, Measure]) -> Sides:
    own = [seen for seen in tries if seen.succeeded or seen is tries[-1]]
    original = [originals[key] for key in _covered(trial) if key in originals]
    return Sides(
        trial, own, original, trial.result.status == "done" and _ending(trial) in (None, "finished", "recording-breaks")
    )


def _without_text(trial: Trial) -> Trial:
    return replace(trial, task=replace(trial.task, prompt=None), result=replace(trial.result, answer=None))


def _covered(trial: Trial) -> list[int | str]:
    """List the captures that a trial is compared with, by id or uid."""
    source = trial.task.source_exchange_id
    return list(detail["captures"]) if (detail := follow_detail(trial.result)) else [source] if source else []


def _ending(trial: Trial) -> str | None:
    return detail["ending"] if (detail := follow_detail(trial.result)) else None


def _models(exchanges: Sequence[Measure]) -> tuple[str, ...]:
    return tuple(sorted({seen.served_model for seen in exchanges if seen.served_model}))


def _disagreement(trial: Trial) -> Disagreement:
    result, source = trial.result, trial.task.source_exchange_id
    return Disagreement(trial.id, source, trial.contender, trial.repeat, result.verdict, result.error or result.reason)


def _journey(trial: Trial, detail: FollowDetail) -> Journey:
    counts = detail["turns"], detail["recorded_turns"], detail["calls"], detail["recorded_calls"]
    reason = trial.result.error or trial.result.reason
    return Journey(trial.id, trial.task.key, trial.contender, trial.repeat, detail["ending"], *counts, reason)
