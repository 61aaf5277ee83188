"""`verify --try-fixes`: tries the remedies of each fault that is not fixed, and stores what worked.

A try's trials count in no verdict, so a fault stays open until the user's own server is fixed.
"""

import contextlib
import dataclasses
from collections.abc import Collection, Iterator, Sequence

from replay import captures
from tapbench.config import Target
from tapbench.runs.runner import Runner
from tapbench.runs.started.server import ServerFailed, StartedServer
from tapbench.runs.started.variants import from_settings
from tapbench.store import runs
from tapbench.store.database import path_of
from tapbench.store.runs import Contender
from tapbench.verify import cures
from tapbench.verify.changes import Changes, EnvChange, changed_target, combined, edited, edits_in, offered_by
from tapbench.verify.checker import Checker
from tapbench.verify.cures import Edit, Searched, SearchEnding, Worked
from tapbench.verify.outcomes import Conclusion, Sample
from tapbench.verify.search import CureSearch, OutOfTries, Tried
from tapbench.verify.stored import TRY_UNIT, Case, RequestSpec, healthy_tasks_of
from tapbench.wire.jsontext import clean_all, dumps, loads
from tapbench.wire.model import Json

_LONGEST_FIELD = 300


async def try_fixes(runner: Runner, stored: Contender, checked: Sequence[tuple[Case, Conclusion]], limit: int) -> None:
    """Search for a cure of each fault, with at most `limit` tries each, and then try the cures together."""
    done, found = cures.searches_of(runner.db, runner.run.id), {}
    with contextlib.closing(_Trier(runner, stored, limit)) as trier:
        for case, conclusion in checked:
            if conclusion.result != "fixed" and case.fault.id not in done:
                searched, found[case.fault.id] = await trier.search(case, conclusion)
                cures.save(runner.db, runner.run.id, case, searched)
        cured = [(case, conclusion) for case, conclusion in checked if found.get(case.fault.id)]
        differ = len({frozenset(changes) for changes in found.values() if changes}) > 1
        if differ and len(runs.contenders(runner.db, runner.run.id)) == 1:
            union = tuple(change for changes in found.values() for change in changes)
            if worked := await trier.together(cured, union):
                cures.save(runner.db, runner.run.id, cured[0][0], Searched(None, SearchEnding(1), worked))


class _Trier:
    def __init__(self, runner: Runner, stored: Contender, limit: int) -> None:
        self._runner = runner
        self._stored = stored
        self._limit = limit
        self._target = from_settings(stored.target, runner.options.config)
        self._server = contextlib.ExitStack()
        self._running: tuple[Target, Checker] | None = None

    def close(self) -> None:
        self._running = None
        self._server.close()

    async def search(self, case: Case, before: Conclusion) -> tuple[Searched, Changes]:
        tries = 0

        async def attempt(changes: Changes) -> Tried:
            nonlocal tries
            if tries >= self._limit:
                raise OutOfTries(f"--max-tries {self._limit} was reached")
            tries += 1
            self._say(f"Fault {case.fault.id}, try {tries} of at most {self._limit}: {_listed(changes)}")
            return await self._try(case, before, changes)

        search, stopped, samples = CureSearch(attempt), None, before.samples
        try:
            if any(sample.findings and not sample.diagnoses for sample in samples):  # they are from before a resume
                await search.run(dataclasses.replace(await attempt(()), is_cured=False))
            else:
                await search.run(Tried(False, offers=self._offers(case, (), samples, ())))
        except OutOfTries as why:
            stopped = str(why)
        worked = self._worked(case, search.best, search.uncovered) if search.best else None
        has_flags = any(not edits_in(offer) for offer in _offered(case, samples, ()))
        ending = SearchEnding(tries, stopped, needs_start=has_flags and not self._target.start)
        return Searched(case.fault.id, ending, worked), search.best or ()

    async def together(self, cured: Sequence[tuple[Case, Conclusion]], union: Changes) -> Worked | None:
        changes, uncovered = combined((), union, self._target), frozenset[str]()
        self._say(f"Trying the cures together: {_listed(changes)}")
        try:
            for case, before in cured:
                if not (tried := await self._try(case, before, changes)).is_cured:
                    return None
                uncovered |= tried.uncovered
        except OutOfTries:
            return None
        return self._worked(cured[0][0], changes, uncovered)

    async def _try(self, case: Case, before: Conclusion, changes: Changes) -> Tried:
        """Send the fault's requests with these changes and, if all is well, the healthy ones too."""
        runner = self._runner
        self._raise_if_spent()
        try:
            checker = await self._checker_for(changed_target(self._target, changes))
        except ServerFailed as failure:
            self._say(f"  With that, {failure}")
            return Tried(False)

        def edit(capture: captures.Capture) -> bytes:
            return edited(capture, changes)[0]

        label = str(1 + sum(unit.startswith(TRY_UNIT) for unit in runs.units(runner.db, runner.run.id)))
        conclusion = await checker.check(case, edit, label)
        samples, is_cured = list(conclusion.samples), conclusion.result == "fixed"
        is_complete = is_cured or any(sample.came for sample in samples)
        if is_cured and not _uncovered(samples, before):
            for task in healthy_tasks_of(runner.db, runner.run.id):
                if runs.typed(task.spec, RequestSpec).contender == self._stored.name:
                    if not (is_complete := checker.can_send):
                        break
                    samples.append(await checker.sample(checker.labelled(task, label), edit))
        if self._target.start and runner.abandoned.pop(self._stored.name, None):
            self.close()
            self._say("  With that, the server stopped answering.")
            return Tried(False)
        if not is_complete:
            self._raise_if_spent()
        uncovered = _uncovered(samples, before)
        if is_cured:
            left = cures.uncovered_in_words(uncovered, case.fault.code)
            self._say(f"  Cured, and that uncovers {left}." if left else "  Cured.")
        else:
            self._say(f"  Not cured. {conclusion.why}")
        return Tried(is_cured, uncovered, self._offers(case, changes, samples, uncovered if is_cured else ()))

    def _raise_if_spent(self) -> None:
        if self._stored.name in self._runner.abandoned:
            raise OutOfTries("the server stopped answering")
        if self._runner.sender.tries >= self._runner.sender.max_tries:
            raise OutOfTries("--max-requests was reached")

    async def _checker_for(self, target: Target) -> Checker:
        """Return a checker for the target. Its server is started again only if its command has changed."""
        if self._running is None or self._running[0] != target:
            self.close()
            served = target
            if target.start:
                server = StartedServer(target, path_of(self._runner.db), self._say)
                served = await self._server.enter_context(server).start()
            self._running = target, Checker(self._runner, dataclasses.replace(self._stored, target=served))
        return self._running[1]

    def _offers(self, case: Case, changes: Changes, samples: Sequence[Sample], codes: Collection[str]) -> list[Changes]:
        return [combined(changes, offer, self._target) for offer in _offered(case, samples, codes)]

    def _worked(self, case: Case, changes: Changes, uncovered: frozenset[str]) -> Worked:
        start = changed_target(self._target, changes).start
        _, fields = edited(captures.load(self._runner.db, case.tasks[0].source_exchange_id), changes)
        edits = [
            Edit(str(edit.remedy.__struct_config__.tag), edit.words, {name: _short(new[name]) for name in new})
            for edit, new in zip(edits_in(changes), fields, strict=True)
        ]
        env = {change.name: change.value for change in changes if isinstance(change, EnvChange)}
        on_server = [str(change) for change in changes if change not in edits_in(changes)]
        return Worked(list(start) if start else None, edits, env, on_server, sorted(uncovered))

    def _say(self, line: str) -> None:
        self._runner.options.on_notice(line)


def _uncovered(samples: Sequence[Sample], before: Conclusion) -> frozenset[str]:
    """Return the codes that `verify` would call newly broken, or that the fault had hidden until now."""
    old = {(f.code, f.cause) for sample in before.samples for f in sample.findings}
    found = [(f, sample.came is not None) for sample in samples for f in sample.findings if f.severity != "note"]
    return frozenset(f.code for f, is_own in found if f.is_new or (is_own and (f.code, f.cause) not in old))


def _offered(case: Case, samples: Sequence[Sample], uncovered: Collection[str]) -> Iterator[Changes]:
    """Yield the changes for what was uncovered, or else for the fault, or else for whatever kept it from showing."""
    codes = uncovered or ([case.fault.code] if any(sample.came for sample in samples) else ())
    for sample in samples:
        for diagnosis in sample.diagnoses:
            if sample.observation and (diagnosis.finding.code in codes if codes else sample.came is None):
                yield from offered_by(diagnosis, sample.observation)


def _short(value: Json) -> Json:
    """Return a field's new value, unless it is a whole history or list of tools."""
    text = dumps(value)
    return clean_all(loads(text)) if len(text) <= _LONGEST_FIELD else cures.REWRITTEN


def _listed(changes: Changes) -> str:
    return ", ".join(map(str, changes)) or "no change"
