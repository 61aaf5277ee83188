"""mlx-lm's server. It has no route that describes it, renders or counts, so its replies alone show what it is."""

from tapbench.diagnose import cache_remedies, remedies
from tapbench.diagnose.advice import Advice, Flag
from tapbench.diagnose.observation import Observation
from tapbench.servers.base import Server, Sign
from tapbench.servers.vllm import THINKING_OFF

_OWN_TEMPLATE = (Flag(("--chat-template",), "TEXT", remove=True),)


class MlxLm(Server):
    name = title = "mlx-lm"
    option_values = (THINKING_OFF,)
    errors = (("text-only", r"only 'text' content type is supported"),)
    usual_ports = (8080,)
    command = r"\bmlx_lm\b"
    fingerprint = r"\d+\.\d+\.\d+-\d+\.\d+\.\d+[\w.+]*-(macOS|Linux|Windows)"

    def sign_in(self, seen: Observation) -> Sign:
        # It answers any failure before generation with a 404 from Python's own HTTP server.
        could_be = seen.status == 404 and seen.headers.get("server", "").startswith("BaseHTTP/")
        return super().sign_in(seen) or (Sign.BORROWED if could_be else Sign.NONE)

    def advise(self, remedy: remedies.Remedy, seen: Observation) -> Advice | None:
        match remedy:
            case remedies.MoreContext():
                return Advice("mlx-lm has no setting for the context. Send less, or use a model with a longer one.")
            case remedies.MoreOutput(above=above):
                words = "Send a larger max_tokens, or restart mlx-lm with a larger --max-tokens (its default is 512)."
                return Advice(words, (Flag(("--max-tokens",), str(4 * (above or 512))),))
            case remedies.ToolTemplate():
                words = "Restart mlx-lm with --chat-template set to the text of a template that renders tools."
                return Advice(words, _OWN_TEMPLATE)
            case remedies.OtherTemplate(that=that):
                return Advice(f"Restart mlx-lm with --chat-template set to the text of one that {that}.", _OWN_TEMPLATE)
            case remedies.CallParser() | remedies.TurnToolsOn():
                return Advice(
                    "Set tool_parser_type in the model's tokenizer_config.json to the parser for its calls. "
                    "mlx-lm drops a call that it cannot parse."
                )
            case remedies.ThinkingOff():
                words = (
                    f"Restart mlx-lm with --chat-template-args '{THINKING_OFF}', or send that as chat_template_kwargs."
                )
                return Advice(words, (Flag(("--chat-template-args",), THINKING_OFF),))
            case cache_remedies.KeepMorePrompts():
                return Advice(
                    "Restart mlx-lm with a larger --prompt-cache-size.", (Flag(("--prompt-cache-size",), "32"),)
                )
            case remedies.ForcedCalls():
                return Advice("mlx-lm ignores tool_choice: send only the tools that the model may call.")
        return None


SERVER = MlxLm()
