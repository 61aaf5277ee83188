"""Anthropic's hosted API."""

from tapbench.diagnose.advice import Advice
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.remedies import PromptCacheOn, Remedy
from tapbench.servers.hosted import HostedServer
from tapbench.wire.jsontext import dumps
from tapbench.wire.model import Request


class Anthropic(HostedServer):
    name = "anthropic"
    title = "Anthropic"
    host = "api.anthropic.com"
    headers = (("anthropic-organization-id", ""),)
    errors = (
        ("overflow", r"prompt is too long: \d|exceed context limit"),
        ("schema-limit", r"schemas contains? too many|schema is too complex for compilation|too many strict tools"),
    )

    def cache_switch(self, request: Request) -> str | None:
        return None if '"cache_control":' in dumps(request.as_sent) else "marks nothing with cache_control"

    def advise(self, remedy: Remedy, seen: Observation) -> Advice | None:
        if isinstance(remedy, PromptCacheOn):
            return Advice(
                'Have the framework put cache_control: {"type": "ephemeral"} on the last block that it sends.'
            )
        return super().advise(remedy, seen)


SERVER = Anthropic()
