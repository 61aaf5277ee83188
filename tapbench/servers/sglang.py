"""SGLang. It is never asked for /health, which may generate."""

from tapbench.diagnose import remedies
from tapbench.diagnose.advice import Advice, Flag
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.proof import Rendering
from tapbench.servers.as_chat import Reading, as_chat
from tapbench.servers.asking import Asker
from tapbench.servers.base import Running, Server, Sign
from tapbench.servers.counting import render_by_counts
from tapbench.servers.vllm import THINKING_OFF, describe_by_listing, thinking_off, tokens_of
from tapbench.wire.model import Request
from tapbench.wire.shapes import as_text
from tapbench.wire.write import present

_PARSERS = {
    "hermes": "qwen",
    "qwen3_coder": "qwen3_coder",
    "llama3_json": "llama3",
    "llama4_pythonic": "pythonic",
    "pythonic": "pythonic",
    "mistral": "mistral",
    "openai": "gpt-oss",
    "glm45": "glm",
    "glm47": "glm47",
    "gemma4": "gemma4",
    "deepseek_v3": "deepseekv3",
    "deepseek_v31": "deepseekv31",
    "deepseek_v32": "deepseekv32",
    "deepseek_v4": "deepseekv4",
    "deepseek_v41": "deepseekv41",
    "kimi_k2": "kimi_k2",
    "kimi_k3": "kimi_k3",
    "minimax_m2": "minimax-m2",
    "minimax_m3": "minimax-m3",
    "lfm2": "lfm2",
    "muse_glimmer": "muse",
    "apertus": "apertus2509",
}
_OWN_TEMPLATE = (Flag(("--chat-template",), "FILE", remove=True),)


class Sglang(Server):
    name = "sglang"
    option_values = ("auto", THINKING_OFF, *_PARSERS.values())
    title = "SGLang"
    usual_ports = (30000,)
    command = r"\bsglang\b"
    context_flags = ("--context-length",)
    draft_fields = ("spec_num_proposed_drafts", "spec_num_correct_drafts")
    counts_tokens = True
    # The most that it names is its context. OpenAI has the same words, with a space between, for a limit on output.
    errors = (("overflow", r"max_completion_tokens is too large: \d+\.this model"),)

    def sign_in(self, seen: Observation) -> Sign:
        """Older vLLMs wrote their errors in the same flat shape."""
        error = seen.reply.error
        if "sglext" in seen.reply.timings.raw:
            return Sign.SHAPE
        is_flat = error and error.kind == "BadRequestError" and error.fields.get("object") == "error"
        return Sign.USUAL_PORT if is_flat else Sign.NONE

    async def describe(self, asker: Asker, model: str | None, before: Running | None) -> Running | None:
        return await describe_by_listing(self, asker, model)

    async def count_text(self, running: Running, text: str) -> int | None:
        tokens = await tokens_of(running, {"prompt": text, "add_special_tokens": False})
        return None if tokens is None else len(tokens)

    async def render(self, running: Running, request: Request, counted: int | None) -> Rendering | None:
        tokens = await tokens_of(running, as_chat(request, Reading())) if request.dialect != "ollama" else None
        if request.dialect == "messages" and counted and len(tokens or ()) != counted:
            return await render_by_counts(running.asker, "/v1/messages/count_tokens", request)
        if not tokens or not (text := await self._text_of(running, tokens)):
            return None
        context, exact = running.snapshot.context, request.dialect == "chat"
        if context and counted and counted <= context < len(tokens):  # --allow-auto-truncate keeps the start
            return Rendering(await self._text_of(running, tokens[:counted]) or None, counted, exact, text, len(tokens))
        return Rendering(text, len(tokens), exact)

    async def _text_of(self, running: Running, tokens: list[int]) -> str:
        body = present(model=running.model, tokens=tokens, skip_special_tokens=False)
        return as_text((await running.asker.ask("/detokenize", body)).fields.get("text"))

    def advise(self, remedy: remedies.Remedy, seen: Observation) -> Advice | None:
        match remedy:
            case remedies.MoreContext(size=size):
                wanted = f"--context-length {size} or more" if size else "a larger --context-length"
                return Advice(
                    f"Restart SGLang with {wanted}, up to the model's own length.",
                    (Flag(self.context_flags, str(size)),) if size else (),
                )
            case remedies.CallParser() | remedies.TurnToolsOn() | remedies.ForcedCalls():
                parser = _PARSERS.get(getattr(remedy, "call_format", None) or "", "auto")
                return Advice(
                    f"Restart SGLang with --tool-call-parser {parser}.", (Flag(("--tool-call-parser",), parser),)
                )
            case remedies.ToolTemplate():
                return Advice("Restart SGLang with --chat-template set to the model's tool template.", _OWN_TEMPLATE)
            case remedies.OtherTemplate(that=that):
                return Advice(f"Restart SGLang with --chat-template set to a template that {that}.", _OWN_TEMPLATE)
            case remedies.ReasoningParser():
                return Advice("Restart SGLang with the --reasoning-parser for this model.")
            case remedies.ThinkingOff():
                return thinking_off(self.title, seen)
            case remedies.PromptCacheOn():
                return Advice(
                    "Restart SGLang without --disable-radix-cache.", (Flag(("--disable-radix-cache",), remove=True),)
                )
        return None


SERVER = Sglang()
