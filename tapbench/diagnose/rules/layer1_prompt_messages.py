"""Layer 1: does each message reach the prompt, with its reasoning and its images?

Where the server rendered or counted the request, `seen.proof` says. Elsewhere it is inferred from the reply's counts.
"""

import re
from collections.abc import Iterator, Sequence

from tapbench.diagnose import growth, remedies
from tapbench.diagnose.chances import Feature
from tapbench.diagnose.excerpts import listed, quote
from tapbench.diagnose.history import first_unreported
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.prompt_parts import PromptPart, items_as_sent, start_of_turn
from tapbench.diagnose.proof import parts_with_keys
from tapbench.diagnose.registry import Fix, Symptom, Trait, rule
from tapbench.wire.dialects import DIALECTS
from tapbench.wire.model import Request

_FEW_WORDS_CHARS = 120
_CLIENTS_IMAGE_ERROR = re.compile(
    r"\W{0,3}(?:error\W{1,3})?(?:(?:cannot|can't|unable to) (?:read|view|process) |image(?: content)? "
    r"(?:was |is )?(?:omitted|removed|not supported))[^\n]{0,200}(?:does not|doesn't|do not) support image",
    re.IGNORECASE,
)


@rule(
    "message-dropped",
    1,
    "error",
    needs=Feature.TURN | Feature.RESULT | Feature.FOLLOW_UP | Feature.PROMPT_CHECKED,
    expected="Each message reaches the prompt, or the request is refused.",
)
def message_dropped(seen: Observation, request: Request) -> Iterator[Symptom]:
    """A system, developer or user message, a call or a result never reached the prompt. Not when truncation explains
    it, or the server only moved it."""
    missing, why, inferred = _lost(seen, request, growth.unread_messages)
    calls = {(part.position, part.number) for part in missing if part.kind == "call"}
    missing = [
        part
        for part in missing
        if part.kind in ("system", "user", "call", "result")
        or (part.kind == "arguments" and (part.position, part.number) not in calls)
    ]
    if not missing:
        return
    kinds = list(dict.fromkeys(_plural(part) for part in missing))
    fixes: list[str | remedies.Remedy] = []
    if all("developer" in part.form for part in missing):
        fixes = [remedies.SendAsSystem(), "Or:"]
    elif all("later" in part.form for part in missing):
        fixes = [remedies.OneSystemMessage(), "Or:"]
    elif all("list" in part.form for part in missing):
        fixes = [remedies.ContentAsString(), "Or:"]
    fix: Fix = (*fixes, remedies.OtherTemplate(f"renders {' and '.join(kinds)}"))
    evidence = f"The model never saw {listed([part.label for part in missing])}. {why}"
    yield Symptom(evidence, fix, ", ".join(sorted(kinds)), inferred)


@rule(
    "reasoning-dropped",
    1,
    "warning",
    Trait.CALLS_STILL_RUN,
    Trait.COMPARES_REQUESTS,
    unless=("prompt-truncated",),
    needs=Feature.RESULT | Feature.FOLLOW_UP,
    expected="The reasoning that came with a call reaches the next prompt.",
)
def reasoning_dropped(seen: Observation, request: Request) -> Iterator[Symptom]:
    """Within one user turn, reasoning that came with a call is not sent back, or is sent back and not rendered. Not
    that of a finished turn, nor a few words."""
    if length := _reasoning_not_sent_back(seen, request):
        evidence = f"The model's last call came with {length:,} characters of reasoning, which this request lacks."
        yield Symptom(evidence, remedies.SendReasoningBack(), "not sent back")
    lost, why, inferred = _lost(seen, request, growth.unread_reasoning)
    missing = [part for part in lost if part.sort.startswith("reasoning current") and len(part.text) > _FEW_WORDS_CHARS]
    if missing:
        field = missing[0].form.partition(" ")[2] or None
        yield Symptom(
            f"The model never saw {listed([part.label for part in missing])} of the turn under way. {why}",
            (remedies.ReasoningField(field), "If it does:", remedies.OtherTemplate("renders this turn's reasoning")),
            "not rendered",
            inferred,
        )


def _reasoning_not_sent_back(seen: Observation, request: Request) -> int | None:
    previous = seen.previous
    if not previous or not previous.calls or previous.reasoning_chars <= _FEW_WORDS_CHARS or seen.server.hosted:
        return None
    ids = [(call.id, call.name) for call in previous.calls]
    turn = range(start_of_turn(request), len(request.messages))
    at = next((at for at in reversed(turn) if request.messages[at].calls), None)
    if at is None or request.previous_response_id:
        return None
    message = request.messages[at]
    is_that_call = any((call.id, call.name) in ids for call in message.calls)
    if not is_that_call or message.reasoning or message.attachments or len(message.text) >= previous.reasoning_chars:
        return None
    # Encrypted or redacted reasoning has no text that tapbench could read.
    sealed = re.search(r"'(encrypted_content|redacted_thinking|reasoning_details)'", repr(items_as_sent(request)[at]))
    return None if sealed else previous.reasoning_chars


@rule(
    "image-dropped",
    1,
    "error",
    Trait.CALLS_STILL_RUN,
    needs=Feature.IMAGE,
    expected="Each image reaches the model, or the request is refused.",
)
def image_dropped(seen: Observation, request: Request) -> Iterator[Symptom]:
    """An image never reached the model, went as Base64 text, or was replaced by the client's error line. Not when the
    count fits a picture."""
    for message in request.messages[first_unreported(seen, request, "image-dropped") :]:
        if message.role in ("user", "tool") and (line := _CLIENTS_IMAGE_ERROR.match(message.text)):
            evidence = f"In place of an image, the client sent {quote(message.text[: line.end() + 20])}."
            yield Symptom(evidence, remedies.DeclareImageInput(), "replaced by the client")
    proof = seen.proof
    if proof and (proof.saw_images or proof.images_as_text):
        as_text = bool(proof.images_as_text)
        images = [
            part for part in parts_with_keys(request, proof.images_as_text or proof.dropped) if part.kind == "image"
        ]
        why, inferred = proof.how_shown, not proof.confirmed
    elif found := growth.unread_images(seen, request):
        images, why, as_text, inferred = list(found[0].parts), found[0].figures, found[1], True
    else:
        return
    if images:
        what = "got only the Base64 text of" if as_text else "never saw"
        fix = _image_fix(request, images)
        evidence = f"The model {what} {listed([part.label for part in images])}. {why}"
        yield Symptom(evidence, fix, "as text" if as_text else "not rendered", inferred)


def _image_fix(request: Request, images: Sequence[PromptPart]) -> Fix:
    if all(part.form for part in images):
        return remedies.ImageInUserMessage()
    items = items_as_sent(request)[images[0].position]
    if any(item.get("images") for item in items) and not DIALECTS[request.dialect].only_server:
        misplaced = "This API does not read a message's images field: send each image as a part of its content."
        return misplaced, "If it goes on:", remedies.VisionModel()
    return remedies.VisionModel()


def _lost(seen: Observation, request: Request, infer: growth.Inference) -> tuple[list[PromptPart], str, bool]:
    """Return the parts that were left out, the sentence that says how that is known, and whether it is inferred."""
    if proof := seen.proof:
        return parts_with_keys(request, proof.dropped), proof.how_shown, not proof.confirmed
    unread = infer(seen, request)
    return (list(unread.parts), unread.figures, True) if unread else ([], "", True)


def _plural(part: PromptPart) -> str:
    role = "developer" if "developer" in part.form else part.kind
    return {"call": "calls", "arguments": "calls", "result": "tool results"}.get(part.kind, f"{role} messages")
