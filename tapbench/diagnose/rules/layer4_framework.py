"""Layer 4: does the framework run the call and send the result back?"""

import re
from collections.abc import Iterator

from tapbench.diagnose.chances import Feature
from tapbench.diagnose.excerpts import clip, quote
from tapbench.diagnose.history import first_unreported, pair_up
from tapbench.diagnose.lost_output import SeparateCalls, glued_objects, is_glued_from
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.prompt_parts import items_as_sent
from tapbench.diagnose.registry import Fix, Symptom, Trait, codes_with, rule
from tapbench.diagnose.server_errors import failure_of
from tapbench.wire.calls import arguments_of, broken_arguments
from tapbench.wire.model import REFERENCE, Request, ToolCall

_START_AFRESH = "Start a new conversation, or remove that message: every retry will fail the same way."
_CALLS_KEY = re.compile(r"(?i)(?:tool|function)[_-]?calls?")
_SEND_CALLS_BACK = (
    "Have the framework send back the assistant's message with its calls and their ids unchanged, "
    "and trim a call and its result from the history together."
)
_SEND_EVERY_RESULT = (
    "Have the framework send one result for every call, an error if the tool failed or was refused. "
    "If it runs only one call a turn, set parallel_tool_calls to false."
)


@rule(
    "result-missing",
    4,
    "error",
    Trait.CALLS_STILL_RUN,
    Trait.ABOUT_HISTORY,
    needs=Feature.PAIRED,
    expected="Each call in the history has a result.",
)
def result_missing(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The conversation goes on without a call's result."""
    is_fork = seen.kind == "subagent" and seen.previous is None  # it may have the call that started it
    if (seen.is_chore or is_fork) and not _refusal(seen):
        return
    steps = pair_up(request)[0]
    unanswered = [step for step in steps if step.result_index is None]
    new = _first_to_report(seen, request, "result-missing") if unanswered else 0
    for step in unanswered:
        if step.index >= new:
            evidence = f"Message {step.index + 1} calls {_named(step.call)}, and no result for it follows."
            evidence += _refusal(seen)
            yield Symptom(evidence, _SEND_EVERY_RESULT, step.call.full_name)
    previous = seen.previous
    if seen.answered and previous and len(previous.calls) > 1:
        for step in steps:
            if step.index >= (previous.messages_count or 0) and is_glued_from(step.call, previous.calls):
                evidence = f"Message {step.index + 1} has one call to {_named(step.call)}.{_gluing(seen, step.call)}"
                yield Symptom(evidence, SeparateCalls(), step.call.full_name)
    for call in _forgotten_calls(seen, request):
        evidence = f"The previous reply called {_named(call)}, and this request goes on without the call or its result."
        yield Symptom(evidence, _SEND_EVERY_RESULT, call.full_name, inferred=not request.previous_response_id)


def _forgotten_calls(seen: Observation, request: Request) -> list[ToolCall]:
    """Return the calls of the previous reply that the request does not bring back in any form."""
    previous = seen.previous
    if seen.at_compaction or not (previous and previous.calls and previous.outcome == "complete"):
        return []
    if not previous.codes <= codes_with(Trait.CALLS_STILL_RUN):
        return []
    if request.previous_response_id:
        answered = {message.call_id for message in request.messages}
        return [call for call in previous.calls if call.id not in answered]
    if previous.messages_count is None or len(request.messages) <= previous.messages_count:
        return []
    added = request.messages[max(0, previous.messages_count - 1) :]
    since = request.messages[previous.messages_count :]
    # Some clients turn a call and its result into plain text, or take the arguments as the answer.
    if any(message.calls for message in added) or any(
        message.role == "tool" or (message.role == "assistant" and message.text.strip()) for message in since
    ):
        return []
    text = " ".join(message.text for message in since)
    return [call for call in previous.calls[:32] if call.name and call.name not in text]


@rule(
    "orphan-result",
    4,
    "error",
    Trait.ABOUT_HISTORY,
    needs=Feature.PAIRED,
    expected="Each tool result answers a call in the history.",
)
def orphan_result(seen: Observation, request: Request) -> Iterator[Symptom]:
    """A tool result answers no call."""
    orphans = [index for index in pair_up(request)[1] if not _call_may_be_held(seen, request, index)]
    new = _first_to_report(seen, request, "orphan-result") if orphans and not request.previous_response_id else 0
    for index in (index for index in orphans if index >= new):
        result = request.messages[index]
        label = " ".join(clip(part, 80) for part in (result.name, result.call_id) if part)
        evidence = (
            f"Message {index + 1} is a tool result{f' ({label})' if label else ''}, "
            f"but no call before it is waiting for one: {quote(result.text, 80)}.{_refusal(seen)}"
        )
        fix = _SEND_CALLS_BACK
        if key := _unread_calls_key(request, index):
            evidence += f" The assistant's message has {key}, a field that this API does not read."
            fix = f"Have the framework send the calls back just as they came (in chat, as tool_calls), not as {key}."
        yield Symptom(evidence, fix, result.name or "")


def _unread_calls_key(request: Request, index: int) -> str | None:
    """Return the misspelt field that holds the calls, in the assistant's message before a result."""
    at = next((at for at in reversed(range(index)) if request.messages[at].role != "tool"), None)
    if at is None or request.messages[at].role != "assistant" or request.messages[at].calls:
        return None
    fields = (field for item in items_as_sent(request)[at] for field in item.items())
    return next((key for key, value in fields if value and key != "tool_calls" and _CALLS_KEY.fullmatch(key)), None)


def _call_may_be_held(seen: Observation, request: Request, index: int) -> bool:
    """Tell whether the server may hold the call, as the Responses API allows, in an earlier response or an item."""
    if request.previous_response_id:
        return not seen.previous or request.messages[index].call_id in {call.id for call in seen.previous.calls}
    return any(REFERENCE in message.attachments for message in request.messages[max(0, index - 64) : index])


@rule(
    "poisoned-history",
    4,
    "error",
    Trait.EXPLAINS_FAILURE,
    unless=("request-rejected",),
    needs=Feature.RESULT,
    expected="A broken call does not end the conversation.",
)
def poisoned_history(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The framework sends a broken call back, and the server now refuses the conversation."""
    failure, reply = failure_of(seen), seen.reply
    if not failure or failure.meaning not in ("arguments", "template", "unknown") or reply.content or reply.calls:
        return
    blamed = failure.meaning == "arguments"
    if not blamed and seen.status not in (400, 422, 500):
        return
    if failure.meaning == "template" and not re.search(r"(?i)argument|items|mapping|json", failure.message):
        return
    # A broken call that the server has already accepted once is not why it refuses now.
    accepted = [each.messages_count or 0 for each in seen.earlier if each.status == 200]
    start = 0 if blamed else max(accepted, default=1) - 1
    for step in pair_up(request)[0]:
        call = step.call
        empty = blamed and not call.arguments.strip()
        if step.index >= start and (empty or not call.name or not _takes_an_object(call)):
            defect = (
                f"whose arguments are no JSON object: {quote(call.arguments)}" if call.name else "which has no name"
            )
            evidence = f"Message {step.index + 1} sends back the call {_named(call)}, {defect}.{_gluing(seen, call)}"
            mend = "Have the framework replace broken arguments with {} before it stores a call."
            fix: Fix = _START_AFRESH, SeparateCalls() if glued_objects(call) else mend
            yield Symptom(f"{evidence} {failure.summary}.", fix, call.full_name, inferred=not blamed)
            return


def _gluing(seen: Observation, call: ToolCall) -> str:
    if not (glued := glued_objects(call)):
        return ""
    was_apart = seen.previous and is_glued_from(call, seen.previous.calls)
    whose = "calls that came apart in the previous reply" if was_apart else "calls"
    return f" Its arguments are those of {len(glued)} {whose}, glued together."


def _takes_an_object(call: ToolCall) -> bool:
    return call.freeform or (not broken_arguments(call) and isinstance(arguments_of(call), dict))


def _first_to_report(seen: Observation, request: Request, code: str) -> int:
    """Return the first position to report. An old problem counts again when the server refuses the request for it."""
    return 0 if _refusal(seen) else first_unreported(seen, request, code)


def _refusal(seen: Observation) -> str:
    failure = failure_of(seen)
    return f" {failure.summary}." if failure and failure.meaning == "pairing" else ""


def _named(call: ToolCall) -> str:
    name = clip(call.full_name or "a tool", 80)
    return f"{name} (id {clip(call.id, 60)})" if call.id else name
