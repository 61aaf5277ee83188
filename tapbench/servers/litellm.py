"""LiteLLM's gateway. Its token counter only estimates. Its backend's fingerprint passes through."""

from tapbench.diagnose import remedies
from tapbench.diagnose.advice import Advice
from tapbench.diagnose.observation import Observation
from tapbench.servers.asking import Asker
from tapbench.servers.base import Running, Server, Snapshot


class LiteLlm(Server):
    name = "litellm"
    title = "LiteLLM"
    is_gateway = True
    usual_ports = (4000,)
    asking_order = 60
    headers = (("x-litellm-version", ""),)
    errors = (
        ("tools-off", r"^litellm\..{0,200}unexpected keyword argument 'tool"),
        (
            "no-backend",
            r"^litellm\..{0,200}(connection (error|refused)|cannot connect|actively refused|attempts failed)",
        ),
    )

    async def describe(self, asker: Asker, model: str | None, before: Running | None) -> Running | None:
        """Ask for its liveliness. Its /health would send a request to every model."""
        is_alive = (await asker.ask("/health/liveliness")).status == 200 != (await asker.ask("/props")).status
        return Running(self, asker, model, Snapshot(gateway=self.name), ready=False, settled=True) if is_alive else None

    def advise(self, remedy: remedies.Remedy, seen: Observation) -> Advice | None:
        if isinstance(remedy, remedies.StartBackend):
            return Advice("LiteLLM got no answer from the model's server: start it, or correct the model's api_base.")
        if isinstance(remedy, remedies.TurnToolsOn | remedies.ToolTemplate):
            behind = seen.server.advise(remedy, seen) or Advice(remedy.general_words())
            provider = "In LiteLLM's config, give the model a provider that takes tools, such as openai/MODEL."
            return Advice(f"{provider} If it has one: {behind.words}", fields=behind.fields)
        return None


SERVER = LiteLlm()
