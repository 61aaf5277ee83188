"""Builds the report of a bench run, from the database alone. `BenchReport` is its JSON."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from tapbench.bench import plan
from tapbench.bench.report.figures import BenchFigures, Outcome, contender_figures, outcome, pass_rate
from tapbench.bench.report.frameworks import Pairing, pairings
from tapbench.config import Target
from tapbench.output.commands import pasteable
from tapbench.output.text import counted, percent
from tapbench.runs import state
from tapbench.runs.started.comparison import VariantFigures, compare
from tapbench.runs.stats import Rate
from tapbench.store import bench, runs
from tapbench.store.bench import TrialRequest
from tapbench.store.database import Db
from tapbench.store.runs import Trial


@dataclass(frozen=True, slots=True)
class TrialExchange:
    id: int
    findings: Sequence[str]


@dataclass(frozen=True, slots=True)
class TrialRow:
    id: int
    task: str
    contender: str
    repeat: int
    outcome: Outcome
    passed: bool | None
    reason: str | None
    """Why it passed, failed or has no score."""
    n_tools: int | None
    duplicate_calls: int | None
    parse_ok: bool | None
    hit_cap: bool | None
    latency_ms: float | None
    exchanges: Sequence[TrialExchange]


@dataclass(frozen=True, slots=True)
class BenchReport(state.RunHeader):
    repeats: int
    max_turns: int
    batteries: Mapping[str, Mapping[str, Rate | None]]
    """Each contender's pass rate on each battery."""
    contenders: Sequence[BenchFigures]
    matrix: Sequence[Pairing]
    trials: Sequence[TrialRow]
    notes: Sequence[str]
    variants: Sequence[VariantFigures]


def build(db: Db, run_id: int, mute: Collection[str] = ()) -> BenchReport:
    run = state.current(db, run_id, plan.KIND)
    settings, trials = runs.typed(run.settings, plan.BenchSettings), list(runs.trials(db, run_id))
    traffic = {
        trial_id: [replace(each, findings=tuple(c for c in each.findings if c not in mute)) for each in own]
        for trial_id, own in bench.requests_by_trial(db, run_id).items()
    }
    targets = [contender.target for contender in runs.contenders(db, run_id)]
    own = {target.name: [trial for trial in trials if trial.contender == target.name] for target in targets}
    all_figures = [contender_figures(name, theirs, traffic) for name, theirs in own.items()]
    finished, planned = runs.progress(db, run_id)
    notes = [f"Only {finished:,} of {counted(planned, 'trial')} have ended."] * (finished < planned)
    for target, figures in zip(targets, all_figures, strict=True):
        notes += [*_unscored_notes(figures, own[target.name]), *_setup_notes(target, own[target.name])]
    return BenchReport(
        **state.header_fields(run),
        repeats=run.repeats,
        max_turns=settings["max_turns"],
        batteries={
            battery: {name: pass_rate(t for t in own[name] if plan.battery_of(t.task) == battery) for name in own}
            for battery in settings["batteries"]
        },
        contenders=all_figures,
        matrix=[pairing for target in targets for pairing in pairings(db, target, own[target.name], traffic)],
        trials=[_row(trial, traffic.get(trial.id, ())) for trial in trials],
        notes=notes,
        variants=compare(db, run_id, {each.name: (each.pass_rate, each.latency_ms) for each in all_figures}),
    )


def _row(trial: Trial, traffic: Sequence[TrialRequest]) -> TrialRow:
    result = trial.result
    return TrialRow(
        id=trial.id,
        task=trial.task.key,
        contender=trial.contender,
        repeat=trial.repeat,
        outcome=outcome(result),
        passed=result.passed,
        reason=result.reason if result.status in ("done", "skipped") else result.error,
        n_tools=result.n_tools,
        duplicate_calls=result.duplicate_calls,
        parse_ok=result.parse_ok,
        hit_cap=result.hit_cap,
        latency_ms=result.latency_ms,
        exchanges=[TrialExchange(each.id, each.findings) for each in traffic],
    )


def _unscored_notes(figures: BenchFigures, trials: Sequence[Trial]) -> Iterator[str]:
    name, scored = figures.name, figures.pass_rate
    if broken := figures.outcomes["timeout"] + figures.outcomes["error"]:
        said = f"{name}: {counted(broken, 'trial')} ended in a timeout or an error, which the pass rate leaves out."
        worst = percent(scored.successes / (scored.trials + broken)) if scored else None
        yield f"{said} With them as failures it would be {worst}." if worst else said
    unseen = [trial.result.reason for trial in trials if outcome(trial.result) == "unscored"]
    for reason in dict.fromkeys(unseen):
        yield f"{name}: {counted(unseen.count(reason), 'trial')} could not be scored: {reason}"
    if skipped := figures.outcomes["not run"]:
        yield f"{name}: the pass rate leaves out {counted(skipped, 'trial')} not run."


def _setup_notes(target: Target, trials: Sequence[Trial]) -> Iterator[str]:
    """Point out faults in how an agent is set up, which would otherwise look like wrong answers."""
    counts = [runs.typed(trial.result.detail, plan.AgentDetail) for trial in trials if trial.result.detail]
    if counts and not any(count["mcp_calls"] for count in counts):
        called = any(count["battery_calls"] for count in counts)
        saw = "its model called the battery's tools, but no call" if called else "no call to the battery's tools"
        advice = "" if target.agent else f" Check that the agent starts `{pasteable('mcp', 'BATTERY')}`."
        yield f"{target.name}: {saw} reached this run.{advice}"
    has_later_turns = any(trial.task.key != trial.task.unit for trial in trials)
    if has_later_turns and target.command and not any("{session}" in word for word in target.command):
        yield f"{target.name}: its command has no {{session}}, so it may not remember a conversation's earlier tasks."
