"""Performs a replay's trials. It needs only the stored run, so starting, resuming and adding a contender are alike."""

from replay import baseline, captures, report, script
from replay.captures import Capture, Unsendable
from replay.edits import as_captured, outgoing
from replay.follow import follow
from replay.plan import KIND, FollowSpec, follows, includes_refused
from replay.trial import judged
from replay.verdicts import compare_calls
from tapbench.runs.lifecycle import RunKind
from tapbench.runs.runner import Attempt
from tapbench.store.runs import Result, typed


async def _perform(attempt: Attempt) -> Result:
    try:
        exchanges = typed(attempt.task.spec, FollowSpec)["exchanges"] if follows(attempt.runner.run) else ()
        found = script.read(_load(attempt, each) for each in exchanges) if exchanges else None
        return await follow(attempt, found) if found else await _one_turn(attempt)
    except Unsendable as reason:
        return Result("skipped", reason=str(reason))


def _load(attempt: Attempt, exchange_id: int | None) -> Capture:
    return captures.load(attempt.runner.db, exchange_id, include_refused=includes_refused(attempt.runner.run))


async def _one_turn(attempt: Attempt) -> Result:
    capture = _load(attempt, attempt.task.source_exchange_id)
    request = outgoing(capture, attempt.contender)
    answer = await attempt.send(request.dialect, request.body, request.headers)
    reference, reply = capture.reference, answer.reply and as_captured(answer.reply, capture, request)
    compared = compare_calls(reference.calls, reply.calls, capture.request.tools) if reference and reply else None
    return judged(attempt.answers, compared, has_reference=reference is not None)


REPLAY = RunKind(
    KIND,
    lambda runner: runner.complete(baseline.guarded(_perform)),
    lambda db, run_id, viewer: report.build(db, run_id, viewer.mute),
    report.blocks,
    shows_verdicts=True,
)
