"""`verify` as a run: each request of a fault is a task, and each time that it is sent a trial."""

from tapbench.errors import NotFound
from tapbench.runs.lifecycle import RunKind
from tapbench.runs.runner import Runner
from tapbench.store import faults, runs
from tapbench.store.database import writing
from tapbench.store.runs import Contender
from tapbench.verify import report
from tapbench.verify.checker import Checker
from tapbench.verify.outcomes import Conclusion
from tapbench.verify.stored import KIND, Case, RequestSpec, VerifySettings, cases_of, healthy_tasks_of
from tapbench.verify.trying import try_fixes


async def _complete(runner: Runner) -> None:
    checked = [(stored, await _check_on(runner, stored)) for stored in runs.contenders(runner.db, runner.run.id)]
    _set_states(runner)
    if max_tries := runs.typed(runner.run.settings, VerifySettings).max_tries:
        for stored, conclusions in checked:
            if conclusions and stored.name not in runner.abandoned:
                await try_fixes(runner, stored, conclusions, max_tries)


VERIFY = RunKind(KIND, _complete, lambda db, run_id, _: report.build(db, run_id), report.blocks)


async def _check_on(runner: Runner, stored: Contender) -> list[tuple[Case, Conclusion]]:
    db, run_id = runner.db, runner.run.id
    cases = [case for case in cases_of(db, run_id) if case.contender == stored.name and not case.fault.not_sent]
    if not cases:
        return []
    async with runner.serving(stored) as contender:
        if contender is None:
            return []
        checker = Checker(runner, contender)
        conclusions = [await checker.check(case) for case in cases]
        if all(each.came is None and not each.findings for conclusion in conclusions for each in conclusion.samples):
            return []  # The server told nothing, or has another model, so healthy requests would not either.
        for task in healthy_tasks_of(db, run_id):
            is_missing = runs.typed(task.spec, RequestSpec).contender == stored.name
            if is_missing and checker.can_send and not checker.stored_samples([task]):
                await checker.sample(task)
    return list(zip(cases, conclusions, strict=True))


def _set_states(runner: Runner) -> None:
    """Mark the faults that their own upstream no longer has, and open the past ones that it has again."""
    db = runner.db
    own = {case.fault.id for case in cases_of(db, runner.run.id) if case.fault.is_own_upstream}
    with writing(db):
        for each in (each for each in report.build(db, runner.run.id).faults if each.id in own):
            try:
                state = faults.get(db, each.id).state
            except NotFound:
                continue
            if each.result == "fixed":
                faults.mark_fixed(db, each.id, runner.run.started_at)
            elif each.result == "still-there" and state in ("gone", "fixed"):
                faults.reopen(db, each.id)
