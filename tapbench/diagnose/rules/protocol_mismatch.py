"""Layer 2: does the model call tools in the text protocol that the prompt teaches?"""

from collections.abc import Iterator
from dataclasses import replace

from tapbench.diagnose.excerpts import clip, quote
from tapbench.diagnose.markup import calls_in_text
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.protocols import TextProtocol, taught_protocol
from tapbench.diagnose.quoting import outside_thinking
from tapbench.diagnose.registry import Symptom, rule
from tapbench.diagnose.reply_remedies import NativeToolCalls
from tapbench.wire.model import Reply, Request


@rule("protocol-mismatch", 2, "error", expected="The model writes its call in the form that the prompt teaches.")
def protocol_mismatch(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The request has no tools, its prompt teaches a text protocol for them, and the model calls one in another
    format."""
    if request.tools or not seen.answered or not (protocol := taught_protocol(request)):
        return
    answer = outside_thinking(seen.reply.content)
    if any(mark in answer for mark in protocol.marks):
        return
    if other := _other_call(seen.reply, answer, replace(request, tools=protocol.tools), protocol):
        tool, form, text = other
        yield Symptom(
            f"The request has no tools, and its prompt teaches calls as {protocol.form}. The model called "
            f"{clip(tool or 'a tool', 80)} {form}, which the framework does not read: {quote(text, 200)}.",
            NativeToolCalls(),
            protocol.form,
        )


def _other_call(
    reply: Reply, answer: str, request: Request, protocol: TextProtocol
) -> tuple[str | None, str, str] | None:
    """Return the tool, the form and the text of a call that is not in the protocol."""
    if reply.calls and not protocol.is_native:
        return (
            reply.calls[0].name,
            "in its native format, and the server returned a structured call",
            reply.calls[0].arguments,
        )
    text = answer or reply.reasoning
    for call in calls_in_text(text, request):
        # JSON has many shapes, and clients that teach it read most of them.
        if call.native or (answer and call.family and protocol.marks):
            return call.tool, f"in {call.family} form", text[call.start :]
    return None
