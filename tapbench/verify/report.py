"""The report of a run of `verify`, built from its stored trials."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tapbench.diagnose.observation import Severity
from tapbench.output.commands import pasteable, with_pasteable_commands
from tapbench.output.document import Block, Heading
from tapbench.output.text import counted
from tapbench.store import findings, runs
from tapbench.store.database import Db
from tapbench.store.runs import Trial
from tapbench.verify.cures import SearchEnding, Worked, search_lines, searches_of, worked_lines
from tapbench.verify.outcomes import Sample, Verdict, conclude, stored_sample
from tapbench.verify.stored import FAULT_UNIT, HEALTHY_UNIT, Case, cases_of

_VERDICTS: dict[Verdict, str] = {"fixed": "fixed", "still-there": "still there", "unclear": "unclear"}


@dataclass(frozen=True, slots=True)
class FaultResult:
    id: int
    code: str
    cause: str
    client: str
    upstream: str
    sent_to: str | None
    """The contender. None if the fault is not one that could be sent."""
    is_own_upstream: bool
    result: Verdict
    why: str
    requests: int
    evidence: str | None
    """With `fix`, from the answer in which it came again."""
    fix: str | None
    worked: Worked | None = None
    """What cured it, with --try-fixes."""
    search: SearchEnding | None = None
    shown_in: int | None = None
    """The exchange of this run in which it came again."""


@dataclass(frozen=True, slots=True)
class NewlyBroken:
    code: str
    cause: str
    severity: Severity
    evidence: str
    fix: str
    exchange_id: int | None
    """The recorded exchange whose request got it."""
    was_healthy: bool
    shown_in: int | None = None
    """The exchange of this run in which it came."""


@dataclass(frozen=True, slots=True)
class VerifyReport:
    run: int | None
    """None if there was nothing to verify."""
    faults: Sequence[FaultResult]
    newly_broken: Sequence[NewlyBroken]
    healthy_requests: int
    worked_for_all: Worked | None = None
    """The faults' cures together, if they differ and were seen to work so."""


def build(db: Db, run_id: int) -> VerifyReport:
    trials = [t for t in runs.trials(db, run_id) if t.task.unit.startswith((FAULT_UNIT, HEALTHY_UNIT))]
    trials.sort(key=lambda trial: trial.id)
    by_contender: dict[str, list[Trial]] = defaultdict(list)
    broken: dict[tuple[str, str], NewlyBroken] = {}
    for trial in trials:
        by_contender[trial.contender].append(trial)
        source = (trial.task.source_exchange_id, trial.task.unit.startswith(HEALTHY_UNIT))
        for f in (f for f in stored_sample(trial.result).new if f.severity != "note"):
            broken.setdefault((f.code, f.cause), NewlyBroken(f.code, f.cause, f.severity, f.evidence, f.fix, *source))
    starts = runs.server_starts(db, run_id)
    results = [
        _result(
            case,
            by_contender[case.contender],
            starts[case.contender].server_failure if case.contender in starts else None,
        )
        for case in cases_of(db, run_id)
    ]
    searches = searches_of(db, run_id)
    results = [replace(r, worked=s.worked, search=s.search) if (s := searches.get(r.id)) else r for r in results]
    again = {(each.code, each.cause) for each in results if each.result == "still-there"}
    healthy = sum(t.task.unit.startswith(HEALTHY_UNIT) and t.result.status in ("done", "error") for t in trials)

    def shown_in(each: FaultResult | NewlyBroken, among: Sequence[Trial]) -> int | None:
        return findings.latest_in_trials(db, [trial.id for trial in among], each.code, each.cause)

    results = [replace(r, shown_in=shown_in(r, by_contender[r.sent_to])) if r.sent_to else r for r in results]
    newly_broken = [replace(each, shown_in=shown_in(each, trials)) for key, each in broken.items() if key not in again]
    return VerifyReport(run_id, results, newly_broken, healthy, searches[None].worked if None in searches else None)


def _result(case: Case, trials: Sequence[Trial], server_failure: str | None) -> FaultResult:
    fault, unit = case.fault, case.tasks[0].unit
    samples = [stored_sample(trial.result) for trial in trials if trial.task.unit == unit]
    requests = len(samples)
    if not samples:  # Its turn never came, so whatever stopped the others is the reason.
        down = next((t.result.reason for t in trials if t.result.status == "unreachable"), None)
        samples = [Sample(None, f"The server did not start: {server_failure}" if server_failure else down)]
    conclusion = conclude(fault, samples)
    result, why = conclusion.result, conclusion.why
    noted = [f for sample in samples if sample.came for f in sample.findings if f.code == fault.code]
    others = (f for trial in trials for f in stored_sample(trial.result).findings)
    if result == "fixed" and (noted := [f for f in others if (f.code, f.cause) == (fault.code, fault.cause)]):
        result, why = "still-there", "Its own requests were clean, but it came in the answer to another."
    if result != "unclear" and (other_model := next(filter(None, (each.other_model for each in samples)), None)):
        why += f" {other_model}"
    words = (noted[0].evidence, noted[0].fix) if noted else (None, None)
    names = (fault.id, fault.code, fault.cause, fault.client, fault.upstream)
    sent_to = None if fault.not_sent else case.contender
    return FaultResult(*names, sent_to, fault.is_own_upstream, result, why, requests, *words)


def answer(report: VerifyReport) -> str:
    """Say in a line or two what is fixed, what has a cure, and whether anything new broke."""
    if not report.faults:
        return "No fault is open."
    if len(report.faults) == 1:
        [only] = report.faults
        elsewhere = f" on {only.sent_to}" if only.sent_to and not only.is_own_upstream else ""
        sentences = [f"Fault {only.id}, {only.code}, is {_VERDICTS[only.result]}{elsewhere}."]
    else:
        counts = Counter(each.result for each in report.faults)
        parts = [f"{n} {'is' if n == 1 else 'are'} {words}" for key, words in _VERDICTS.items() if (n := counts[key])]
        sentences = [f"Of {len(report.faults)} faults, {', '.join(parts)}."]
    for each in report.faults:
        if each.worked:
            steps = [*each.worked.changes, *(edit.words.removesuffix(".") for edit in each.worked.edits)]
            left = " Another fault then shows." if each.worked.uncovered else ""
            sentences.append(f"A cure for fault {each.id} was found: {'; '.join(steps)}.{left}")
    if report.newly_broken:
        sentences.append(f"New since the fault was recorded: {', '.join(map(_named, report.newly_broken))}.")
    return "\n".join(sentences)


def blocks(report: VerifyReport) -> Iterator[Block]:
    yield answer(report)
    for each in report.faults:
        yield Heading(f"fault {each.id}, {_named(each)}: {_VERDICTS[each.result]}")
        lines = [f"{each.client} -> {each.sent_to or each.upstream}. {each.why}"]
        if each.evidence:
            lines.append(with_pasteable_commands(f"{each.evidence}\nFix: {each.fix}", each.shown_in))
        if each.result == "fixed" and not each.is_own_upstream:
            lines.append(f"Its state has not changed, since that is not its own upstream, {each.upstream}.")
        yield "\n".join(lines)
        if each.search:
            yield "\n".join(search_lines(each.id, each.code, each.search, each.worked))
    if report.worked_for_all:
        yield from (Heading("The cures together"), "\n".join(worked_lines(report.worked_for_all)))
    for new in report.newly_broken:
        was = "was healthy" if new.was_healthy else "did not have it"
        yield Heading(f"newly broken, {new.severity}: {_named(new)}")
        explained = with_pasteable_commands(f"{new.evidence}\nFix: {new.fix}", new.shown_in)
        yield f"It came for the request of #{new.exchange_id}, which {was}.\n{explained}"
    if not report.newly_broken and report.healthy_requests:
        yield f"Nothing new broke in {counted(report.healthy_requests, 'healthy request')}."
    cures = [each.worked for each in report.faults if each.worked]
    if any(not cure.edits for cure in cures):
        yield f"Next, make the change on your own server, and then run: {pasteable('verify')}"
    if any(cure.edits for cure in cures):  # verify would send the recorded request, which lacks the change
        yield f"Next, make the change to the request in your agent, run it again, and see: {pasteable('findings')}"


def only_cures_are_left(report: VerifyReport) -> bool:
    """Say whether the command fails for no other reason than that the cures it found have yet to be applied."""
    left = [each for each in report.faults if each.sent_to and each.result != "fixed"]
    return bool(left) and all(each.worked for each in left) and not report.newly_broken


def problem(report: VerifyReport) -> str | None:
    """Say why the command fails. A fault that cannot be sent fails it only if no other could be."""
    tried = [each for each in report.faults if each.sent_to] or report.faults
    counts = Counter(each.result for each in tried if each.result != "fixed")
    parts = [f"{counted(n, 'fault is', 'faults are')} {_VERDICTS[result]}" for result, n in counts.items()]
    parts += [f"{counted(len(report.newly_broken), 'new fault')}"] if report.newly_broken else []
    return f"{'; '.join(parts)}." if parts else None


def _named(each: FaultResult | NewlyBroken) -> str:
    return each.code + (f" ({each.cause})" if each.cause else "")
