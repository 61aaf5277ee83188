"""The remedies for time that is lost to a prompt cache, a model's load or a client that gives up."""

from collections.abc import Mapping

from tapbench.diagnose.remedies import Remedy
from tapbench.wire.model import Json, Request
from tapbench.wire.switches import with_setting


class KeepMorePrompts(Remedy, frozen=True):
    """Another request took the cache's place."""

    def general_words(self) -> str:
        return "Give the server room to cache more than one prompt, or send the other requests to another server."


class KeepReasoning(Remedy, frozen=True):
    """The template leaves out the reasoning of finished turns, which it had rendered while they went on."""

    def general_words(self) -> str:
        return (
            "If the template has a switch that keeps earlier reasoning, send it, as in chat_template_kwargs: "
            '{"preserve_thinking": true}.'
        )

    def request_edits(self, request: Request) -> Mapping[str, Json]:
        return with_setting(request, "chat_template_kwargs.preserve_thinking", True)


class RewindCache(Remedy, frozen=True):
    """The server read again far more than had changed."""

    def general_words(self) -> str:
        return ""


class KeepLoaded(Remedy, frozen=True):
    def general_words(self) -> str:
        return "Have the server keep the model loaded between requests."


class KeepBothLoaded(Remedy, frozen=True):
    def general_words(self) -> str:
        return "Use one model for all of these requests, or let the server keep both loaded if memory allows."


class SteadySetting(Remedy, frozen=True):
    name: str

    def general_words(self) -> str:
        return f"Have the framework send the same {self.name} with every request."


class LongerTimeout(Remedy, frozen=True):
    agent_setting = "timeout"

    def general_words(self) -> str:
        return "Raise the client's timeout to well above the time that the server needs to load and read a prompt."
