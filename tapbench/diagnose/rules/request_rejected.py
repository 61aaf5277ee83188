"""Layer 1: which part of the request does the server refuse?"""

from collections.abc import Iterator
from dataclasses import replace

from tapbench.diagnose.chances import Feature
from tapbench.diagnose.complaints import complaint_in
from tapbench.diagnose.excerpts import quote
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.refused_messages import refused_message
from tapbench.diagnose.refused_settings import refused_setting
from tapbench.diagnose.registry import Symptom, Trait, rule
from tapbench.diagnose.server_errors import failure_of
from tapbench.wire.model import Request

_REFUSALS = (200, 400, 404, 415, 422, 500, 501)
"""Some servers refuse with a 500, with a 404, or with an error inside a 200."""


@rule(
    "request-rejected",
    1,
    "error",
    Trait.EXPLAINS_FAILURE,
    needs=Feature.TURN | Feature.TOOLS | Feature.RESULT | Feature.IMAGE | Feature.FORMAT | Feature.TOOL_CHOICE,
    expected="The server takes the request.",
)
def request_rejected(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The server's error speaks of a message or a setting that the request has. The finding names it, and its
    rewrite."""
    failure, reply = failure_of(seen), seen.reply
    if not (failure and reply.error) or seen.status not in _REFUSALS or reply.content or reply.reasoning or reply.calls:
        return
    complaint = complaint_in(failure.message, reply.error.message)
    said = (
        f"The server answered {seen.status}: {quote(complaint.text, 300)}"
        if complaint.is_validation
        else failure.summary
    )
    # A validation error repeats the request, so its meaning may have been read from the request's own words.
    is_mine = failure.meaning in ("refused", "unknown") or (
        complaint.is_validation and not any(word in complaint.text for word in ("tools", "arguments", "context"))
    )
    if found := refused_message(seen, request, complaint, failure.exact_meaning):
        shape, name = found
        if is_mine or (failure.meaning == "template" and _trips_a_template(shape.cause, complaint.text, request)):
            fix = (shape.better, "Or:", shape.rewrite) if shape.better else shape.rewrite
            yield Symptom(f"{said}. {name} {shape.has}.", fix, shape.cause, shape.inferred)
            return
    symptom = refused_setting(seen, request, complaint.text)
    # Where the request offers no tools, an error about them is not that they are refused.
    if symptom and (is_mine or (symptom.cause in ("tools", "tool_choice") and not request.tools)):
        yield replace(symptom, evidence=f"{said}. {symptom.evidence}")


def _trips_a_template(cause: str, error: str, request: Request) -> bool:
    """Tell whether a template's error comes from a spelling that the server passed on to it as it was sent."""
    if cause == "developer role":  # as a second system message it would be refused again
        return [message.role for message in request.messages].count("system") == 1
    # A template takes a part with the key image_url for an image, whatever its value.
    return cause == "null image_url" and "image" in error
