"""llama-cpp-python's server.

Its /v1/models and its tokenizer wait for the model's lock, and that wait ends any reply that is streaming. So it is
asked about before anything asks for /v1/models, and by a route that takes no lock.
"""

from tapbench.diagnose import remedies
from tapbench.diagnose.advice import Advice, Flag
from tapbench.diagnose.observation import Observation
from tapbench.servers.asking import Asker, listed_models
from tapbench.servers.base import Running, Server, Sign, Snapshot
from tapbench.wire.model import Request

_OWN_FORMAT = (Flag(("--chat_format",), "NAME", remove=True),)
_CALLS = "--chat_format chatml-function-calling"
_CALLING_FORMAT = (Flag(("--chat_format",), "chatml-function-calling"),)


class LlamaCppPython(Server):
    name = title = "llama-cpp-python"
    option_values = ("chatml-function-calling",)
    usual_ports = (8000,)
    command = r"\bllama_cpp\.server\b"
    context_flags = ("--n_ctx",)
    asking_order = 40
    listing_interrupts = True

    def sign_in(self, seen: Observation) -> Sign:
        is_own = seen.headers.get("server") == "uvicorn" and "openai-processing-ms" in seen.headers
        return Sign.SHAPE if is_own else Sign.NONE

    async def describe(self, asker: Asker, model: str | None, before: Running | None) -> Running | None:
        # The route takes only POST. A server that refuses every GET so also refuses one for a route that is not there.
        has_route = (await asker.ask("/extras/tokenize/count")).status == 405 != (await asker.ask("/props")).status
        if has_route or any(entry.get("owned_by") == "me" for entry in await listed_models(asker)):
            return Running(self, asker, model, Snapshot(server=self.name), settled=True)
        return None

    def advise(self, remedy: remedies.Remedy, seen: Observation) -> Advice | None:
        match remedy:
            case remedies.MoreContext(size=size):
                wanted = f"--n_ctx {size} or more" if size else "a larger --n_ctx"
                return Advice(
                    f"Restart llama-cpp-python with {wanted}.", (Flag(self.context_flags, str(size)),) if size else ()
                )
            case remedies.ToolTemplate() | remedies.CallParser() | remedies.TurnToolsOn():
                return _calling_format(seen.request)
            case remedies.OtherTemplate(that=that):
                return Advice(f"Restart llama-cpp-python with a --chat_format that {that}.", _OWN_FORMAT)
        return None


def _calling_format(request: Request | None) -> Advice:
    """Advise the chat format that parses calls, unless the reply is streamed, for which that format raises an error."""
    if request and request.stream and not isinstance(request.settings.get("tool_choice"), dict):
        return Advice(
            f"llama-cpp-python's {_CALLS} parses calls, but fails on one in a streamed reply. "
            "Serve the same GGUF with llama-server, or use that format and have the framework turn streaming off."
        )
    return Advice(
        f'Run llama-cpp-python with {_CALLS}, and send tool_choice "auto" and a system message: '
        "without them that format shows no tools.",
        _CALLING_FORMAT,
        fields={} if request and "tool_choice" in request.settings else {"tool_choice": "auto"},
    )


SERVER = LlamaCppPython()
