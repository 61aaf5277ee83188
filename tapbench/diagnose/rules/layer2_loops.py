"""Layer 2: does the model get anywhere, or does it repeat a call?"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from tapbench.diagnose.chances import Feature
from tapbench.diagnose.excerpts import clip, quote
from tapbench.diagnose.history import PairedCall, pair_up
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.registry import Symptom, Trait, rule
from tapbench.wire.calls import call_key
from tapbench.wire.model import Request
from tapbench.wire.offered_tools import TOOL_CHANGES

_LOOP_CALLS = 3


@rule(
    "tool-loop",
    2,
    "warning",
    Trait.ABOUT_EARLIER_CALLS,
    needs=Feature.RESULT,
    expected="The model goes on once it has a call's result.",
)
def tool_loop(seen: Observation, request: Request) -> Iterator[Symptom]:
    """Three or more equal calls got equal results in one user turn, in a row or not. Ids and timings in a result make
    no difference. Not if another call between them, such as an edit, changed something.

    It is raised on the request that brings the third result, so not if a cap on turns stops the agent before that.
    """
    if sum(message.role == "tool" for message in request.messages) < _LOOP_CALLS:
        return
    new = _first_new(seen, request)
    for run in _equal_calls(seen, request, new):
        by_result: dict[str, list[PairedCall]] = defaultdict(list)
        for step in run:
            by_result[seen.habits.stable_result(request.messages[step.result_index or 0].text)].append(step)
        for text, loop in by_result.items():
            if len(loop) >= _LOOP_CALLS and (loop[_LOOP_CALLS - 1].result_index or 0) >= new:
                yield _symptom(request, loop, text)


def _equal_calls(seen: Observation, request: Request, new: int) -> list[list[PairedCall]]:
    """Group the equal calls of one turn that have no other change between them. Keep groups that may be a new loop."""
    steps = pair_up(request)[0]
    made = Counter((step.turn, step.call.full_name) for step in steps)
    recent = {(step.turn, step.call.full_name) for step in steps if (step.result_index or -1) >= new}
    suspect = {tool for tool in recent if made[tool] >= _LOOP_CALLS}
    runs: list[list[PairedCall]] = []
    unbroken: dict[tuple[int, str], list[PairedCall]] = {}
    for step in steps if suspect else ():
        counts = (step.turn, step.call.full_name) in suspect and _has_comparable_result(request, step)
        key = (step.turn, call_key(step.call, request.tools) if counts else "")
        if seen.habits.changes_something(step.call):  # the same edit again and again is still a loop
            unbroken = {key: unbroken[key]} if key in unbroken else {}
        if counts:
            if key not in unbroken:
                runs.append(unbroken.setdefault(key, []))
            unbroken[key].append(step)
    return [run for run in runs if len(run) >= _LOOP_CALLS]


def _has_comparable_result(request: Request, step: PairedCall) -> bool:
    """Tell whether the call has a result with no image or file, in which it might differ from another."""
    return step.result_index is not None and set(request.messages[step.result_index].attachments) <= set(TOOL_CHANGES)


def _first_new(seen: Observation, request: Request) -> int:
    """Return the position in the history from which no earlier request has brought the results."""
    previous, messages = seen.previous, request.messages
    if previous is None:  # a summary, a side call or a sub-agent may open with another conversation's history
        inherited = seen.is_chore or (seen.kind == "subagent" and messages[-1].role == "user")
        return len(messages) if inherited else 0
    latest = max((index for index, message in enumerate(messages) if message.role == "assistant"), default=0)
    count = previous.messages_count or 0
    carried = {call.id for call in messages[latest].calls}
    brings_reply = any(call.id in carried for call in previous.calls)
    if len(messages) > count and (brings_reply or not seen.compaction):
        # The latest reply may stand earlier than the count, where a client ends each request with a note of its own.
        is_old = "tool-loop" in previous.codes and latest < count and not brings_reply
        return count if is_old else min(latest, count or latest)
    # In a retry, or a history that was cut or summarised, positions say nothing.
    was_raised = any("tool-loop" in each.codes for each in seen.earlier)
    return latest if brings_reply and not was_raised else len(messages)


def _symptom(request: Request, loop: list[PairedCall], text: str) -> Symptom:
    call = loop[0].call
    differ = len({request.messages[step.result_index or 0].text for step in loop}) > 1
    return Symptom(
        f"In one user turn, {clip(call.full_name or 'a tool', 80)} was called {len(loop)} times with "
        f"{quote(call.arguments)}, and each time returned {quote(text)}{', apart from ids and timings' * differ}.",
        "Make the result say what to do next, and have the framework stop repeated calls. "
        "Check that the chat template renders tool results.",
        call.full_name,
    )
