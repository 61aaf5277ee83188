"""An ablation as a run: each candidate is a task, and each sample of it a trial.

The best result so far is kept in the run's settings, so a run that was killed can still be reported. To resume,
the search starts again, and is handed the stored samples of a candidate before any new one is paid for.
"""

import dataclasses
from collections import Counter, defaultdict

from replay import captures, edits
from replay.ablate import report
from replay.ablate.behaviour import Behaviour
from replay.ablate.minimise import Candidate, Ending, Search, TargetFailed
from replay.ablate.parts import SplitPrompt
from replay.ablate.settings import KIND, AblationSettings, BestSoFar, CandidateSpec, Kept, SampleDetail, was_seen
from tapbench.assess import findings_of
from tapbench.config import Target
from tapbench.errors import UsageError
from tapbench.runs.answer_judge import AnswerJudge
from tapbench.runs.lifecycle import NewRun, RunKind
from tapbench.runs.runner import Attempt, Runner, failure_result
from tapbench.runs.sender import Answer
from tapbench.runs.wording import format_answer
from tapbench.store import bodies, runs
from tapbench.store.database import Db
from tapbench.store.runs import Contender, Result, Task


def new_run(db: Db, exchange_id: int, target: Target, behaviour: Behaviour, max_requests: int) -> NewRun:
    """Check all that can be checked without sending, and return the run to store."""
    try:
        run = plan_run(db, exchange_id, target, behaviour, max_requests, scrubbed=False)
    except captures.Unsendable as error:
        raise UsageError(f"exchange {exchange_id} cannot be sent to {target.name}: {str(error).rstrip('.')}.") from None
    if not run.settings["parts"]:
        raise UsageError(f"exchange {exchange_id} has no system prompt, tools or earlier turns to take out.")
    return run


def plan_run(
    db: Db, exchange_id: int, target: Target, behaviour: Behaviour, max_requests: int, *, scrubbed: bool
) -> NewRun:
    """Return the run, or raise Unsendable. A request with no part to take out is only confirmed."""
    behaviour.check()
    contender = edits.contender(target)
    bodies.load_sent(db, exchange_id)  # a wrong id is not found, as in other commands
    capture = captures.load(db, exchange_id, scrubbed=scrubbed)
    edits.outgoing(capture, contender)
    parts = dict(Counter(part.kind for part in SplitPrompt(capture.request, capture.body).parts))
    settings = dataclasses.asdict(AblationSettings(exchange_id, behaviour, max_requests, parts, scrubbed=scrubbed))
    return NewRun((), [contender], 1, {k: v for k, v in settings.items() if k not in ("outcome", "server")})


async def _complete(runner: Runner) -> None:
    settings = runs.typed(runner.run.settings, AblationSettings)
    if settings.outcome.ending in ("unfinished", "target-failed"):
        [stored] = runs.contenders(runner.db, runner.run.id)
        async with runner.serving(stored) as contender:
            await _Ablation(runner, settings, contender or stored).run()


ABLATE = RunKind(KIND, _complete, lambda db, run_id, _: report.build(db, run_id), report.blocks)


class _Ablation:
    def __init__(self, runner: Runner, settings: AblationSettings, contender: Contender) -> None:
        self._settings = settings
        self._runner = runner
        self._contender = contender
        self._capture = captures.load(runner.db, settings.exchange_id, scrubbed=settings.scrubbed)
        self._prompt = SplitPrompt(self._capture.request, self._capture.body)
        self._search = Search(len(self._prompt.parts), settings.max_requests, self._sample)
        runner.sender.max_tries = settings.max_requests
        self._names: dict[Candidate, str] = {}
        self._repeats: Counter[str] = Counter()
        self._stored: dict[str, list[bool]] = defaultdict(list)
        """For each task, the samples from before a resume that the search has yet to be handed."""
        self._judge = AnswerJudge(runner.transport, contender.target)
        self._server = runner.run.settings.get("server")

    async def run(self) -> None:
        self._load_stored_samples()
        ending: Ending = "unfinished"
        try:
            ending = await self._search.run()
        finally:
            self._save(ending)

    def _load_stored_samples(self) -> None:
        db, run = self._runner.db, self._runner.run
        for unit in runs.units(db, run.id):
            [task] = runs.tasks_of(db, run.id, unit)
            self._names[runs.typed(task.spec, CandidateSpec)["parts"]] = task.key.removesuffix("-fresh")
        trials = list(runs.trials(db, run.id))
        for trial in (trial for trial in trials if trial.result.status not in runs.UNFINISHED):
            self._repeats[trial.task.key] = trial.repeat
            self._stored[trial.task.key] += [] if (seen := was_seen(trial.result)) is None else [seen]
        self._runner.sender.tries = max(len(trials), self._settings.outcome.requests)
        # The search counts each stored sample as it takes it.
        self._search.requests = self._runner.sender.tries - sum(map(len, self._stored.values()))

    async def _sample(self, candidate: Candidate, fresh: bool) -> bool | None:
        runner = self._runner
        if runner.abandoned:
            raise TargetFailed
        name = self._names.setdefault(candidate, f"candidate-{len(self._names)}" if self._names else "whole")
        key = f"{name}-fresh" if fresh else name
        if self._stored[key]:
            return self._stored[key].pop(0)
        runner.options.on_progress(runner.sender.tries, self._settings.max_requests)
        task = Task(key, key, source_exchange_id=self._capture.id, spec=CandidateSpec(parts=candidate))
        if not runs.tasks_of(runner.db, runner.run.id, key):
            runs.add_tasks(runner.db, runner.run.id, [task])
            self._save("unfinished")
        self._repeats[key] += 1
        outgoing = edits.outgoing(self._capture, self._contender, self._prompt.keeping(set(candidate)))
        result = await runner.trial(
            lambda attempt: self._perform(attempt, outgoing), task, self._contender, self._repeats[key], {}
        )
        self._search.requests = max(self._search.requests, runner.sender.tries)  # retries count too
        return was_seen(result)

    async def _perform(self, attempt: Attempt, outgoing: edits.Outgoing) -> Result:
        answer = await attempt.send(outgoing.dialect, outgoing.body, outgoing.headers)
        behaviour, reply = self._settings.behaviour, answer.reply
        found = await self._findings(outgoing, answer) if behaviour.finding and reply else {}
        reply = reply and edits.as_captured(reply, self._capture, outgoing)
        seen = behaviour.seen_in(dataclasses.replace(answer, reply=reply), found)
        result = Result(answer=format_answer(reply)) if reply and not answer.failure else failure_result(answer)
        if seen is None:
            return result
        return dataclasses.replace(result, reason=found.get(behaviour.finding or ""), detail=SampleDetail(seen=seen))

    async def _findings(self, outgoing: edits.Outgoing, answer: Answer) -> dict[str, str]:
        """Run the rules on an answer, and return the evidence by code. The recorder does so too, but later."""
        seen = await self._judge.observe(outgoing.dialect, outgoing.body, outgoing.headers, answer)
        if running := await self._judge.server(seen.request.model if seen.request else None):
            self._server = dataclasses.asdict(running.snapshot)
        return {finding.code: finding.evidence for finding in findings_of(seen)}

    def _save(self, ending: Ending) -> None:
        runner, search, parts = self._runner, self._search, self._prompt.parts
        kept = tuple(Kept(**dataclasses.asdict(parts[at]), undecided=at in search.undecided) for at in search.kept)
        best = BestSoFar(ending, self._names.get(search.kept), search.confirmed, runner.sender.tries, kept)
        learnt = {"outcome": dataclasses.asdict(best), "server": self._server}
        runs.set_settings(runner.db, runner.run.id, {**runner.run.settings, **learnt})
