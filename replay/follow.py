"""Lets a contender drive a whole conversation. Its calls get recorded results, and the recorded user turns follow.

A result is never made up: at a call that the recording does not hold, the conversation stops. Within a user turn the
order of the calls, and how they are spread over replies, make no difference.
"""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, TypedDict

from replay import captures
from replay.edits import as_captured, outgoing
from replay.script import RecordedStep, Script
from replay.trial import judged
from replay.verdicts import Compared, agrees, compare_calls
from tapbench.output.text import one_line
from tapbench.runs.runner import Attempt
from tapbench.runs.wording import format_call
from tapbench.store.runs import Result, typed
from tapbench.wire.calls import call_key
from tapbench.wire.edit import Body
from tapbench.wire.model import Message, Reply, Tool, ToolCall

Ending: TypeAlias = Literal["finished", "diverged", "looped", "error", "recording-breaks"]
# How many more times than the original a contender may make one call in a user turn, before it counts as a loop.
_EXTRA_ANSWERS = 2


class FollowDetail(TypedDict):
    ending: Ending
    turns: int
    recorded_turns: int
    calls: int
    recorded_calls: int
    captures: list[str]
    """By uid, since an import into another database changes the ids."""


def follow_detail(result: Result) -> FollowDetail | None:
    return typed(result.detail, FollowDetail) if "ending" in (result.detail or {}) else None


@dataclass(frozen=True, slots=True, eq=False)
class _KnownCall:
    turn: int
    step: int
    call: ToolCall
    result: Message | None


@dataclass(frozen=True, slots=True)
class _Stop:
    ending: Ending
    compared: Compared | None = None
    why: str | None = None


async def follow(attempt: Attempt, script: Script) -> Result:
    driver, turns = _Driver(attempt, script), script.turns
    first: tuple[int, Compared] | None = None
    done, stop = 0, _Stop("recording-breaks", why=script.broken) if script.broken else _Stop("finished")
    for number in range(len(turns)):
        outcome = await driver.turn(number)
        if isinstance(outcome, _Stop):
            stop, first = outcome, (number, outcome.compared) if outcome.compared else first
            break
        done += 1
        if first is None and not agrees(outcome.verdict):
            first = number, outcome
    compared = first[1] if first else Compared("same-call" if driver.calls else "both-text")
    result = judged(attempt.answers, compared, has_reference=True)
    reason = "; ".join(filter(None, [first and f"turn {first[0] + 1}: {compared.reason}", stop.why]))
    detail: FollowDetail = {
        "ending": stop.ending,
        "turns": done,
        "recorded_turns": len(turns),
        "calls": driver.calls,
        "recorded_calls": len(driver.recorded),
        "captures": [step.uid for turn in turns[: done + 1] for step in turn],
    }
    return dataclasses.replace(result, reason=reason or None, detail=(result.detail or {}) | detail)


class _Driver:
    def __init__(self, attempt: Attempt, script: Script) -> None:
        self._attempt = attempt
        self._script = script
        self._history: list[Message] = []
        self._tools: Sequence[Tool] = ()
        self.calls = 0
        self.recorded = [
            _KnownCall(number, at, call, step.results[position] if step.results else None)
            for number, turn in enumerate(script.turns)
            for at, step in enumerate(turn)
            for position, call in enumerate(step.calls)
        ]

    async def turn(self, number: int) -> Compared | _Stop:
        """Play one user turn. Return how its calls compare, or why it did not end."""
        steps = self._script.turns[number]
        pending = [each for each in self.recorded if each.turn == number]
        expected = [each.call for each in pending]
        made: list[ToolCall] = []
        extra: Counter[_KnownCall] = Counter()
        at = 0
        self._history += steps[0].said
        while reply := await self._ask(steps[at]):
            self._history.append(reply.as_message())
            self.calls += len(reply.calls)
            made += reply.calls
            matches = [self._match(call, number, pending, extra) for call in reply.calls]
            found = [match for match in matches if match]
            if unrecorded := [call for call, match in zip(reply.calls, matches, strict=True) if match is None]:
                return self._diverged(unrecorded, pending)
            if looping := next((match for match in found if extra[match] > _EXTRA_ANSWERS), None):
                why = f"it kept calling {one_line(format_call(looping.call), 200)}"
                return _Stop("looped", compare_calls([], [looping.call]), why)
            results = [match.result for match in found if match.result]
            if not found or len(results) < len(found):  # only the script's last calls have no result
                return compare_calls(expected, made, self._tools)
            self._history += map(_result_for, reply.calls, results)
            reached = max([at, *(match.step + 1 for match in found if match.turn == number)])
            self._history += [message for step in steps[at + 1 : reached + 1] for message in step.said]
            at = reached
        return _Stop("error")

    async def _ask(self, step: RecordedStep) -> Reply | None:
        frame = captures.load(self._attempt.runner.db, step.frame_id, include_refused=True)  # checked with the script
        self._tools, body = frame.request.tools, None
        if self._history:
            opening = Body.parse(frame.request.dialect, frame.body).keeping_messages(range(self._script.opening))
            body = opening.appending([*self._history, step.trailer] if step.trailer else self._history).encode()
        request = outgoing(frame, self._attempt.contender, body)
        answer = await self._attempt.send(request.dialect, request.body, request.headers)
        return None if answer.failure or not answer.reply else as_captured(answer.reply, frame, request)

    def _match(
        self, call: ToolCall, turn: int, pending: list[_KnownCall], extra: Counter[_KnownCall]
    ) -> _KnownCall | None:
        """Find an equal recorded call: the turn's next, else the latest so far, else the first to come."""
        key = call_key(call, self._tools)
        equal = [
            e for e in self.recorded if e.call.full_name == call.full_name and call_key(e.call, self._tools) == key
        ]
        if due := next((each for each in equal if each in pending), None):
            pending.remove(due)
            return due
        answered = [each for each in equal if each.result]
        others = [each for each in reversed(answered) if each.turn <= turn] or answered
        extra.update(others[:1])
        return others[0] if others else None

    def _diverged(self, unrecorded: Sequence[ToolCall], pending: Sequence[_KnownCall]) -> _Stop:
        due = [each.call for each in pending if each.step == pending[0].step]
        why = f"no recorded result for {one_line(format_call(unrecorded[0]), 200)}"
        return _Stop("diverged", compare_calls(due, unrecorded, self._tools), why)


def _result_for(call: ToolCall, result: Message) -> Message:
    """Address a recorded result to this call: by its id, or by name if it has none."""
    return dataclasses.replace(result, call_id=call.id, name=result.name if call.id else call.name)
