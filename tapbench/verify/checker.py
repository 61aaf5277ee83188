"""Sends a fault's requests to one running server, and judges the answers."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence

from replay import edits
from replay.captures import Capture, Unsendable
from tapbench.assess import diagnoses_of
from tapbench.diagnose.chances import Feature, features_of
from tapbench.diagnose.counting_clean import Occasion, Watched, lies_behind
from tapbench.diagnose.known_codes import muted
from tapbench.diagnose.observation import Finding, Observation
from tapbench.output.text import with_full_stop
from tapbench.runs.answer_judge import AnswerJudge
from tapbench.runs.runner import Attempt, Runner, failure_result
from tapbench.runs.sender import Answer
from tapbench.runs.wording import format_answer
from tapbench.store import faults, findings, runs
from tapbench.store.faults import ServerState
from tapbench.store.runs import Contender, Result, Task
from tapbench.verify.outcomes import Conclusion, Sample, conclude, is_decided, stored_sample
from tapbench.verify.recorded import JudgedCapture, load_original
from tapbench.verify.stored import TRY_UNIT, AnswerDetail, Case, FaultSpec, Noted, RequestSpec, VerifySettings

_KEY_ADVICE = "No key is recorded: give a target in tapbench.toml this url and an api_key_env."
_LACKS = {
    Feature.CALL: "The model made no call, so the answer could not show it.",
    Feature.SAME_TOOL: "The model called another tool, so the answer could not show it.",
    Feature.CONTEXT_KNOWN: "The server did not give the size of its context.",
    Feature.PROMPT_CHECKED: "The server did not show its prompt, and the model made no call.",
}


class Checker:
    """Make a new one for each start of a server."""

    def __init__(self, runner: Runner, contender: Contender) -> None:
        self.judge = AnswerJudge(runner.transport, contender.target)
        self._runner = runner
        self._contender = contender
        self._limit = runner.sender.max_tries = runs.typed(runner.run.settings, VerifySettings).max_requests
        self._muted = muted(runner.options.config)

    @property
    def can_send(self) -> bool:
        return self._contender.name not in self._runner.abandoned and self._runner.sender.tries < self._limit

    async def check(self, case: Case, edit: Callable[[Capture], bytes] | None = None, label: str = "") -> Conclusion:
        """Send a fault's requests in turn until it is decided. Samples that the run already has are used first.

        With a `label`, the trials go under tasks of their own, which count in no verdict and change no state.
        """
        tasks = [self.labelled(task, label) for task in case.tasks] if label else case.tasks
        samples = self.stored_samples(tasks)
        turns = itertools.islice(itertools.cycle(tasks), len(samples), None)
        while self.can_send and not (case.fault.not_sent or is_decided(case.fault, samples)):
            samples.append(await self.sample(next(turns), edit))
            if samples[-1].other_model and case.fault.is_own_upstream and not label:
                break
        return conclude(case.fault, samples)

    def stored_samples(self, tasks: Sequence[Task]) -> list[Sample]:
        return [stored_sample(result) for task in tasks for result in self._finished(task)]

    async def sample(self, task: Task, edit: Callable[[Capture], bytes] | None = None) -> Sample:
        """Send a task's request once, as a trial. `edit` gives the body to send in place of the recorded one."""
        runner, fault = self._runner, runs.typed(task.spec, RequestSpec).fault
        sampled: list[Sample] = []

        async def perform(attempt: Attempt) -> Result:
            try:
                original = load_original(runner.db, task.source_exchange_id)
                sent = edits.outgoing(original.capture, self._contender, edit(original.capture) if edit else None)
            except Unsendable as error:
                return Result("skipped", reason=f"Its request cannot be sent: {error}")
            answer = await attempt.send(sent.dialect, sent.body, sent.headers)
            seen = original.from_same_sender(await self.judge.observe(sent.dialect, sent.body, sent.headers, answer))
            sampled.append(await self._judged(fault, original, seen, answer))
            return _as_result(sampled[0], answer)

        runner.options.on_progress(runner.sender.tries, self._limit)
        result = await runner.trial(perform, task, self._contender, len(self._finished(task)) + 1, {})
        return sampled[0] if sampled else stored_sample(result)

    async def _judged(
        self, fault: FaultSpec | None, original: JudgedCapture, seen: Observation, answer: Answer
    ) -> Sample:
        if why := _no_answer(answer):
            return Sample(None, why)
        other_model = await self._other_model(original, seen)
        if other_model and fault and fault.is_own_upstream:
            return Sample(None, other_model, other_model=other_model)
        diagnoses = tuple(diagnoses_of(seen))
        found = [diagnosis.finding for diagnosis in diagnoses]
        known = self._known(original)
        noted = tuple(
            Noted(f.code, f.cause, f.severity, f.evidence, f.fix, (f.code, f.cause) not in known)
            for f in found
            if f.code not in self._muted or (fault and f.code == fault.code)
        )
        came, why = _came(fault, original, seen, found, answer) if fault else (None, None)
        return Sample(came, why, noted, other_model, diagnoses, seen)

    def _known(self, original: JudgedCapture) -> set[tuple[str, str]]:
        """Return the code and cause of what was wrong before: in this exchange, or in its client's other traffic."""
        db, sent = self._runner.db, original.capture.sent
        own = (f for f in faults.listed(db) if (f.client, f.upstream) == (sent.client, sent.upstream))
        known = {(fault.code, fault.cause) for fault in own if fault.state in ("open", "dismissed")}
        return known | {(f.code, f.cause) for f in (*original.findings, *findings.of_exchange(db, original.capture.id))}

    async def _other_model(self, original: JudgedCapture, seen: Observation) -> str | None:
        """Compare the model's file where both times have one, since a name is only an alias."""
        then = faults.server_at(self._runner.db, original.capture.id)
        running = await self.judge.server(seen.request.model if seen.request else None)
        now = ServerState(seen.reply.model, faults.file_name(running.snapshot.model_file) if running else None)
        was, has = (then.model_file, now.model_file) if then.model_file and now.model_file else (then.model, now.model)
        return f"The server has another model: {has}, and not {was}." if was and has and was != has else None

    def _finished(self, task: Task) -> list[Result]:
        own = (t for t in runs.trials(self._runner.db, self._runner.run.id) if t.task.key == task.key)
        return [t.result for t in own if t.contender == self._contender.name and t.result.status not in runs.UNFINISHED]

    def labelled(self, task: Task, label: str) -> Task:
        """Store a copy of a task, whose trials count in no verdict."""
        db, run_id = self._runner.db, self._runner.run.id
        copy = dataclasses.replace(task, key=f"{TRY_UNIT}{label}-{task.key}", unit=f"{TRY_UNIT}{label}")
        if all(each.key != copy.key for each in runs.tasks_of(db, run_id, copy.unit)):
            runs.add_tasks(db, run_id, [copy])
        return copy


def _no_answer(answer: Answer) -> str | None:
    """Say why an answer tells nothing of any fault."""
    if answer.received.outcome == "unreachable":
        return with_full_stop(f"The server is down: {answer.failure}")
    if answer.received.status in (401, 403):
        return f"The server answered {answer.received.status}. {_KEY_ADVICE}"
    if answer.timed_out or answer.busy:
        return with_full_stop(f"The server gave no answer: {answer.failure}")
    return None


def _came(
    fault: FaultSpec, original: JudgedCapture, seen: Observation, found: Sequence[Finding], answer: Answer
) -> tuple[bool | None, str | None]:
    """Return whether the fault came, or None and the reason why the answer could not have shown it."""
    causes = {each.cause for each in original.findings if each.code == fault.code}
    causes = {fault.cause} if fault.cause in causes else causes  # an earlier release may have named it otherwise
    if any(each.code == fault.code and each.cause in causes for each in found):
        return True, None
    features = features_of(original.seen) & (features_of(seen) | Feature.CONTEXT_KNOWN | Feature.PROMPT_CHECKED)
    codes = [each.code for each in found if not lies_behind(fault.code, fault.cause, each)]
    watched, occasion = Watched(fault.code, fault.cause, features, 0), Occasion.of(seen, codes)
    if watched.is_absent_from(occasion):
        return False, None
    if not seen.answered:
        return None, f"The server failed in another way: {answer.failure}"
    if fault.code in occasion.codes:
        return None, f"The answer has {fault.code} with another cause."
    if hiding := watched.hidden_by(occasion):
        return None, f"The answer has {hiding[0]}, which would hide it."
    lacking = watched.lacking_in(occasion)
    return None, next((why for each, why in _LACKS.items() if each in lacking), "The answer could not show it.")


def _as_result(sample: Sample, answer: Answer) -> Result:
    result = (
        Result(answer=format_answer(answer.reply)) if answer.reply and not answer.failure else failure_result(answer)
    )
    passed = None if sample.came is None else not sample.came
    detail = dataclasses.asdict(AnswerDetail(sample.came, sample.findings, sample.other_model))
    return dataclasses.replace(result, passed=passed, reason=sample.why, detail=detail)
