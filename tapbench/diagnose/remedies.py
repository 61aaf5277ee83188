"""What would cure a fault, said without naming any program.

A rule returns remedies. A server's or an agent's file turns each into `Advice`: its own words, and the edit that tries
them. Where no file has words for a remedy, its `general_words` stand. As JSON, a remedy has its class name in kebab
case under "remedy".
"""

import re
from collections.abc import Mapping
from typing import ClassVar

import msgspec

from tapbench.diagnose.advice import Advice
from tapbench.diagnose.excerpts import listed
from tapbench.wire import rewriting
from tapbench.wire.jsontext import dumps
from tapbench.wire.model import Json, Request
from tapbench.wire.shapes import as_object
from tapbench.wire.switches import with_setting


class Remedy(
    msgspec.Struct, frozen=True, tag_field="remedy", tag=lambda name: re.sub(r"\B(?=[A-Z])", "-", name).lower()
):
    agent_setting: ClassVar[str | None] = None
    """The key of `Agent.setting_names` under which an agent may have its own name for this."""

    def general_words(self) -> str:
        """Say what to do, in whole sentences that hold for any server and any agent."""
        raise NotImplementedError

    def request_edits(self, request: Request) -> Mapping[str, Json]:
        """Return the top-level fields that would try it on any server. None takes a field away."""
        return {}

    def general_advice(self, request: Request | None) -> Advice:
        return Advice(self.general_words(), fields=self.request_edits(request) if request else {})


class MoreContext(Remedy, frozen=True):
    at_least: int | None = None
    """The tokens that the request needs, where that is known."""

    @property
    def size(self) -> int | None:
        """Round the need up to a power of two, which leaves the conversation room to grow."""
        return 1 << self.at_least.bit_length() if self.at_least else None

    def general_words(self) -> str:
        wanted = f"a context of {self.size} tokens or more" if self.size else "a larger context"
        return f"Give the server {wanted}, or send less."


class FewerAtOnce(Remedy, frozen=True):
    """Requests that ran at the same time filled a context that they share."""

    def general_words(self) -> str:
        return "Send fewer requests at a time, or give the server a larger context: parallel requests share it."


class MoreOutput(Remedy, frozen=True):
    """The server's own limit on a reply applied, and not one in the request."""

    above: int | None = None

    def general_words(self) -> str:
        return "Set a larger max_tokens in the request: the server's own limit applied."


class ToolTemplate(Remedy, frozen=True):
    def general_words(self) -> str:
        return "Give the server a chat template that renders tools, or use a model that is trained for tools."


class OtherTemplate(Remedy, frozen=True):
    that: str = "fits the model"
    """What the template must do, to follow "a template that"."""

    def general_words(self) -> str:
        return f"Give the server a chat template that {self.that}."


class TurnToolsOn(Remedy, frozen=True):
    def general_words(self) -> str:
        return "Turn tool calling on in the server, and choose a model that supports tools."


class CallParser(Remedy, frozen=True):
    call_format: str | None = None
    """The format that the model writes its calls in, as `formats.py` names it."""

    def general_words(self) -> str:
        return "Update the server, turn on its tool-call parser for this model, and use the model's own chat template."


class ReasoningParser(Remedy, frozen=True):
    def general_words(self) -> str:
        return "Set the server's reasoning parser to the one for this model, and use the model's own chat template."


class ThinkingOff(Remedy, frozen=True):
    def general_words(self) -> str:
        return (
            "Turn thinking off with this server's own switch (most read chat_template_kwargs.enable_thinking false, "
            'or reasoning_effort "none"), or use a model that does not think.'
        )


class ForcedCalls(Remedy, frozen=True):
    by_name: bool = True
    """The request named a tool. Otherwise it already sent "required"."""

    def general_words(self) -> str:
        if self.by_name:
            return 'This server does not enforce a named tool_choice: try "required" with only the wanted tool.'
        return (
            "This server does not enforce tool_choice. Ask for the call in the prompt and retry a reply that has none, "
            "or use a server that does enforce it."
        )


class StartBackend(Remedy, frozen=True):
    def general_words(self) -> str:
        return "A gateway got no answer from the server behind it: start that server, or correct its address there."


class LessMemory(Remedy, frozen=True):
    def general_words(self) -> str:
        return "Give the server a smaller context, load a smaller model or quantisation, or free some memory."


class PromptCacheOn(Remedy, frozen=True):
    def general_words(self) -> str:
        return "Turn the server's prompt cache on."


class PlainFunctionTools(Remedy, frozen=True):
    kinds: tuple[str, ...] = ()
    """The types of the entries that the server leaves out, such as "namespace"."""

    def general_words(self) -> str:
        return (
            f"Have the framework send these tools as plain function tools, not as {' or '.join(self.kinds)}; "
            "or turn them off, or use a server that reads them."
        )


class SendAsSystem(Remedy, frozen=True):
    def general_words(self) -> str:
        return "Have the framework send its instructions with the role system, not developer."

    def request_edits(self, request: Request) -> Mapping[str, Json]:
        return rewriting.rewritten_items(request, lambda items: rewriting.rename_role(items, "developer", "system"))


class OneSystemMessage(Remedy, frozen=True):
    def general_words(self) -> str:
        return "Have the framework merge its system text into one system message, first."


class ContentAsString(Remedy, frozen=True):
    def general_words(self) -> str:
        return "Have the framework send that content as one string, not as a list of parts."

    def request_edits(self, request: Request) -> Mapping[str, Json]:
        return rewriting.rewritten_items(request, rewriting.parts_as_text)


class SendReasoningBack(Remedy, frozen=True):
    def general_words(self) -> str:
        return (
            "Have the framework send the reasoning back with the call that it came with, in the field that it came "
            "in (in chat completions, reasoning_content or reasoning)."
        )


class ReasoningField(Remedy, frozen=True):
    """The reasoning is sent back, and something on the way does not read the field that holds it."""

    sent_as: str | None = None

    def general_words(self) -> str:
        field = f" ({self.sent_as})" if self.sent_as else ""
        return f"Check that the server, and any gateway before it, reads the field that holds the reasoning{field}."


class DeclareImageInput(Remedy, frozen=True):
    def general_words(self) -> str:
        return "Declare image input for this model in the framework's model settings."


class ImageInUserMessage(Remedy, frozen=True):
    def general_words(self) -> str:
        return "Have the framework send the image in a user message after the tool's result, or update the server."

    def request_edits(self, request: Request) -> Mapping[str, Json]:
        return rewriting.rewritten_items(request, rewriting.images_after_results)


class VisionModel(Remedy, frozen=True):
    def general_words(self) -> str:
        return "Load a vision model, with a chat template that has a place for images."


class RemoveSetting(Remedy, frozen=True):
    name: str
    """A field of the request. `a.b` is `b` in the object `a`."""

    def general_words(self) -> str:
        return f"Have the framework leave {self.name} out of the request."

    def request_edits(self, request: Request) -> Mapping[str, Json]:
        return with_setting(request, self.name, None)


class SendSetting(Remedy, frozen=True):
    name: str
    """A field of the request. `a.b` is `b` in the object `a`."""
    value: str | bool | float

    def general_words(self) -> str:
        return f"Have the framework set {self.name} to {dumps(self.value)}."

    def request_edits(self, request: Request) -> Mapping[str, Json]:
        return with_setting(request, self.name, self.value)


class RaiseRequestLimit(Remedy, frozen=True):
    """The request's own limit on the reply applied."""

    agent_setting = "output-limit"
    field: str
    above: int

    def general_words(self) -> str:
        return f"Raise {self.field} above {self.above:,} in the framework's model settings."

    def request_edits(self, request: Request) -> Mapping[str, Json]:
        return _with_limit(request, self.field, 4 * self.above)


class LowerRequestLimit(Remedy, frozen=True):
    """The server keeps the request's whole limit free, and the prompt does not fit beside it."""

    agent_setting = "output-limit"
    field: str
    to: int

    def general_words(self) -> str:
        return f"Lower {self.field} to {self.to} in the framework's model settings."

    def request_edits(self, request: Request) -> Mapping[str, Json]:
        return _with_limit(request, self.field, self.to)


def _with_limit(request: Request, field: str, tokens: int) -> Mapping[str, Json]:
    if field in request.settings:
        return {field: tokens}
    return {name: group | {field: tokens} for name, group in request.settings.items() if field in as_object(group)}


class DeclareContext(Remedy, frozen=True):
    agent_setting = "context"
    tokens: int | None

    def general_words(self) -> str:
        size = f"{self.tokens} tokens" if self.tokens else "that of the server"
        return f"Set the framework's context window to {size}, so that it compacts its history in time."


class FewerTools(Remedy, frozen=True):
    agent_setting = "fewer-tools"
    largest: tuple[str, ...]

    def general_words(self) -> str:
        return f"Send fewer tools (the largest: {listed(self.largest)}); `tapbench show ID --budget` sizes each."


class AllToolsAtStart(Remedy, frozen=True):
    agent_setting = "all-tools"

    def general_words(self) -> str:
        return "Turn the framework's tool search off, so that it sends all of its tools from the start."


class StablePrompt(Remedy, frozen=True):
    agent_setting = "stable-prompt"

    def general_words(self) -> str:
        return (
            "Keep the system prompt the same from turn to turn: move what changes, such as a clock, "
            "into the latest message."
        )
