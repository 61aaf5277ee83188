"""Reports what an ablation found, from the stored run alone."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from replay.ablate.behaviour import Behaviour
from replay.ablate.minimise import Ending
from replay.ablate.parts import PartKind
from replay.ablate.settings import KIND, AblationSettings, Kept, was_seen
from tapbench.describe.curl import curl_for
from tapbench.output.commands import pasteable
from tapbench.output.document import Block, Heading
from tapbench.output.text import counted, one_line, percent
from tapbench.runs import state
from tapbench.runs.stats import Rate, rate
from tapbench.store import bodies, exchanges, runs
from tapbench.store.database import Db
from tapbench.store.runs import Trial

PART_NOUNS: dict[PartKind, str] = {"paragraph": "system paragraph", "tool": "tool", "turn": "earlier turn"}
_LONGEST_SHOWN = 1000


@dataclass(frozen=True, slots=True)
class AblationReport(state.RunHeader):
    source_exchange_id: int | None
    contender: str
    behaviour: Behaviour
    ending: Ending
    requests: int
    max_requests: int
    failures: int
    """The requests that gave no evidence."""
    last_error: str | None
    whole: Rate | None
    """How often the whole prompt gave the behaviour."""
    fresh: Rate | None
    """How often the kept parts did, in samples that had no say in choosing them."""
    confirmed: bool
    parts: Mapping[PartKind, int]
    kept: Sequence[Kept]
    """Empty also if the behaviour was never seen; `curl` is None then."""
    example_exchange_id: int | None
    """An exchange in which the kept parts gave the behaviour."""
    curl: str | None


def build(db: Db, run_id: int) -> AblationReport:
    run = state.current(db, run_id, KIND)
    settings, trials = runs.typed(run.settings, AblationSettings), list(runs.trials(db, run_id))
    outcome = settings.outcome

    def samples(task: str | None) -> list[Trial]:
        return [trial for trial in trials if trial.task.key == task and trial.result.detail]

    fresh = samples(f"{outcome.task}-fresh")
    hits = [trial for trial in samples(outcome.task) + fresh if was_seen(trial.result)]
    example = next((each.id for trial in reversed(hits) for each in exchanges.of_trial(db, trial.id)[-1:]), None)
    errors = [trial for trial in trials if trial.result.error and not trial.result.detail]
    return AblationReport(
        **state.header_fields(run),
        source_exchange_id=settings.exchange_id,
        contender=runs.contenders(db, run_id)[0].name,
        behaviour=settings.behaviour,
        ending=outcome.ending,
        requests=max(len(trials), outcome.requests),  # a run that was killed has not saved its latest count
        max_requests=settings.max_requests,
        failures=len(errors),
        last_error=max(errors, key=lambda trial: trial.id).result.error if errors else None,
        whole=_rate(samples("whole")),
        fresh=_rate(fresh),
        confirmed=outcome.confirmed,
        parts={kind: settings.parts.get(kind, 0) for kind in PART_NOUNS},
        kept=list(outcome.kept) if hits else [],
        example_exchange_id=example,
        curl=curl_for(bodies.load_sent(db, example)) if example else None,
    )


def problem(report: AblationReport) -> str | None:
    """Say in one line why the run failed, or return None. Stopping at the limit is not a failure."""
    if report.ending == "not-reproduced":
        seen = "too seldom to explain" if report.whole and report.whole.successes else _count(report.whole)
        return f"the behaviour does not reproduce on {report.contender}: it appeared {seen}."
    if report.ending == "target-failed":
        return f"gave up on {report.contender}: {one_line(report.last_error or 'it does not answer', 300)}"
    again = f"Go on with: {pasteable('ablate', '--resume', report.run_id)}"
    return f"run {report.run_id} did not finish. {again}" if report.ending == "unfinished" else None


def blocks(report: AblationReport) -> list[Block]:
    title = f"Run {report.run_id}: why {report.contender} {report.behaviour} in exchange {report.source_exchange_id}"
    shown: list[Block] = [Heading(title), "\n".join(_summary(report))]
    for part in report.kept:
        label = f"{PART_NOUNS[part.kind].capitalize()} {part.number}" + (f": {part.name}" if part.name else "")
        shown.append(Heading(label + (" (undecided: the server failed without it)" if part.undecided else "")))
        if part.text:
            shown.append(part.text if len(part.text) <= _LONGEST_SHOWN else part.text[:_LONGEST_SHOWN] + "…")
    if report.curl:
        shown += [Heading(f"The request (exchange {report.example_exchange_id})"), report.curl]
    return shown


def _summary(report: AblationReport) -> Iterator[str]:
    if report.whole:
        yield f"With the whole prompt the behaviour appeared {_count(report.whole)}."
    if report.whole and report.whole.successes:
        kept = Counter(part.kind for part in report.kept)
        shares = (
            f"{kept[kind]} of {counted(count, PART_NOUNS[kind])}" for kind, count in report.parts.items() if count
        )
        yield f"Kept: {', '.join(shares)}."
        if report.fresh:
            interval = f"95% interval {percent(report.fresh.low)} to {percent(report.fresh.high)}"
            yield f"With only those it appeared {_count(report.fresh)}, on fresh samples ({interval})."
        if not report.confirmed:
            yield "Fresh samples have not confirmed this result."
        yield _conclusion(report)
    failures = f" {report.failures} failed, which is no evidence either way." if report.failures else ""
    yield f"Sent {counted(report.requests, 'request')}.{failures}"


def _conclusion(report: AblationReport) -> str:
    if report.ending == "limit":
        return f"Stopped at --max-requests {report.max_requests}: this is the best so far, and fewer parts may do."
    if report.ending != "minimal":
        return "The search ended early: this is the best so far, and fewer parts may do."
    if not report.kept:
        return "No part is needed: the last turn alone gives it."
    if any(part.undecided for part in report.kept):
        return "Fewer parts may do: the server failed without those marked undecided."
    return "Without any one of them it appeared less often, or never."


def _rate(samples: Sequence[Trial]) -> Rate | None:
    return rate((bool(was_seen(trial.result)), 1) for trial in samples)


def _count(seen: Rate | None) -> str:
    return f"in {seen.successes:.0f} of {counted(seen.trials, 'reply', 'replies')}" if seen else "in no reply"
