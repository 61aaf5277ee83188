"""A recorded conversation as a script: what the user said in each turn, and the result that each call got.

It is read from one request to the next, since frameworks rewrite history. A request that failed is passed over, and of
equal requests the last one counts. Where the recording cannot be read for sure, the script stops.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from replay.captures import Capture
from tapbench.diagnose.history import pair_up
from tapbench.wire.calls import call_key
from tapbench.wire.model import Message, Request, ToolCall


@dataclass(frozen=True, slots=True)
class RecordedStep:
    """One recorded request and its reply."""

    uid: str
    frame_id: int
    """The capture that lends its system text, tools and settings: this one, unless its history was rewritten."""
    calls: tuple[ToolCall, ...]
    said: tuple[Message, ...] = ()
    """What the user or the framework added since the step before, other than results."""
    trailer: Message | None = None
    """A last user message that is gone from the next request. OpenClaw moves one along."""
    results: tuple[Message, ...] = ()
    """One for each call. The script's last step has none."""


@dataclass(frozen=True, slots=True)
class Script:
    turns: tuple[tuple[RecordedStep, ...], ...]
    """A turn ends with a reply that makes no call."""
    opening: int
    """How many messages of a request come before the first reply."""
    broken: str | None
    """Why the script stops before the recording does."""


def read(recorded: Iterable[Capture]) -> Script | None:
    """Read a conversation's captures as a script. Return None if the original never answered."""
    steps: list[RecordedStep] = []
    before: Request | None = None
    opening: Sequence[Message] = ()
    broken = None
    for capture in recorded:
        reply, request = capture.reference, capture.request
        if reply is None:
            continue
        step = RecordedStep(capture.sent.uid, capture.id, reply.calls)
        if before is None:
            opening = request.messages
        elif request.messages == before.messages and request.previous_response_id == before.previous_response_id:
            step = replace(steps.pop(), uid=step.uid, calls=step.calls)  # the framework threw the earlier reply away
        else:
            added, moved = _added(before, request, steps[-1].calls)
            steps[-1] = _with_trailer(steps[-1], before.messages[-1] if moved else None)
            opening = opening[:-1] if moved and len(steps) == 1 else opening
            results = _results(steps[-1].calls, added, request)
            said = tuple(message for message in added if message.role in ("user", "system"))
            if broken := _why_unreadable(steps[-1], results, said):
                broken = f"exchange {capture.id} {broken}"
                break
            steps[-1] = replace(steps[-1], results=results)
            step = replace(
                step, said=said, frame_id=capture.id if _opens_with(request, opening) else steps[-1].frame_id
            )
            step = _with_trailer(step, said[-1] if moved and len(said) > (0 if results else 1) else None)
        steps.append(step)
        before = request
    return Script(_turns(steps), len(opening), broken) if steps else None


def _added(before: Request, request: Request, calls: Sequence[ToolCall]) -> tuple[list[Message], bool]:
    """Return the messages from the last reply on, and whether the earlier request's last message has moved."""
    if request.previous_response_id:
        return [Message("assistant", calls=tuple(calls)), *(m for m in request.messages if m.role != "system")], False
    then = [message for message in before.messages if message.role != "system"]
    now = [at for at, message in enumerate(request.messages) if message.role != "system"]
    replies = [at for at in now if request.messages[at].role == "assistant"]
    may_move = len(then) > 1 and before.messages[-1].role == "user"
    for count in (len(then), len(then) - 1) if may_move else (len(then),):
        if (
            0 < count < len(now)
            and now[count] in replies
            and request.messages[now[count - 1]].role == then[count - 1].role
        ):
            return list(request.messages[now[count] :]), count < len(then)
    return list(request.messages[replies[-1] :]) if replies else [], False


def _with_trailer(step: RecordedStep, trailer: Message | None) -> RecordedStep:
    """Set whether a step's last message is a trailer, which only the next request can show."""
    said = (*step.said, step.trailer) if step.trailer else step.said
    return replace(step, said=said[:-1] if trailer else said, trailer=trailer)


def _results(calls: Sequence[ToolCall], added: Sequence[Message], request: Request) -> tuple[Message, ...]:
    """Find the results of these calls, as far as they are there. A framework may change a call's id or spelling."""
    paired = pair_up(replace(request, messages=tuple(added)))[0]
    answered = [(each.call, added[each.result_index]) for each in paired if each.result_index is not None]
    found = []
    for call in calls:
        key = call_key(call, request.tools)
        equal = [pair for pair in answered if call_key(pair[0], request.tools) == key]
        named = [pair for pair in answered if call.id and (pair[0].id, pair[0].name) == (call.id, call.name)]
        if likely := [pair for pair in equal if pair in named] or equal or named:
            answered.remove(likely[0])
            found.append(likely[0][1])
    return tuple(found)


def _why_unreadable(step: RecordedStep, results: Sequence[Message], said: Sequence[Message]) -> str | None:
    if len(results) < len(step.calls):
        return "lacks the result of a call"
    if not step.calls and not said:
        return "has no new user turn"
    kinds = [kind for message in (*results, *said) for kind in message.attachments]
    return f"adds an attachment ({kinds[0]}), and only text is carried over" if kinds else None


def _opens_with(request: Request, opening: Sequence[Message]) -> bool:
    def outline(messages: Sequence[Message]) -> list[tuple[str, str]]:
        return [(message.role, message.text if message.role == "user" else "") for message in messages]

    return not request.previous_response_id and outline(request.messages[: len(opening)]) == outline(opening)


def _turns(steps: Sequence[RecordedStep]) -> tuple[tuple[RecordedStep, ...], ...]:
    ends = [at for at, step in enumerate(steps, 1) if not step.calls or at == len(steps)]
    return tuple(tuple(steps[start:end]) for start, end in zip([0, *ends], ends, strict=False))
