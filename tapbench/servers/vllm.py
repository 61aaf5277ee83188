"""vLLM. Its /tokenize and /detokenize run in the API server, and never reach the engine or its cache."""

import dataclasses

from tapbench.diagnose import remedies
from tapbench.diagnose.advice import Advice, Flag
from tapbench.diagnose.formats import FORMATS
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.proof import Rendering
from tapbench.servers.as_chat import Reading, as_chat, with_messages
from tapbench.servers.asking import Asker, entry_for, listed_models
from tapbench.servers.base import Running, Server, Sign, Snapshot
from tapbench.servers.counting import render_by_counts
from tapbench.wire.model import Dialect, Json, Reply, Request, Timings
from tapbench.wire.shapes import Object, as_amount, as_count, as_object, as_text
from tapbench.wire.write import present

_READING = Reading(namespace_joiner="__", result_joiner="\n")
_PROMPT_FIELDS = (
    "model messages tools chat_template chat_template_kwargs add_generation_prompt continue_final_message "
    "add_special_tokens reasoning_effort documents response_format mm_processor_kwargs"
)
_TOOLS_ON = Flag(("--enable-auto-tool-choice",))
_OWN_TEMPLATE = (Flag(("--chat-template",), "FILE", remove=True),)
THINKING_OFF = '{"enable_thinking": false}'


async def describe_by_listing(server: Server, asker: Asker, model: str | None) -> Running | None:
    """Describe a server that gives its own name as its models' owner, as vLLM and SGLang do."""
    listed = await listed_models(asker)
    if not any(entry.get("owned_by") == server.name for entry in listed):
        return None
    entry = entry_for(model, listed)
    base = entry_for(as_text(entry.get("parent")), listed)  # an adapter has its base model's context
    context = as_count(entry.get("max_model_len")) or as_count(base.get("max_model_len"))
    snapshot = Snapshot(model_file=as_text(entry.get("root")) or None, context=context, server=server.name)
    return Running(server, asker, model, snapshot, "/v1/models")


async def tokens_of(running: Running, body: Object) -> list[Json] | None:
    tokens = (await running.asker.ask("/tokenize", present(model=running.model) | body)).fields.get("tokens")
    return tokens if isinstance(tokens, list) else None


def thinking_off(title: str, seen: Observation) -> Advice:
    sent = as_object(seen.request.settings.get("chat_template_kwargs")) if seen.request else {}
    return Advice(
        f"Send chat_template_kwargs: {THINKING_OFF}, or give {title} that as --default-chat-template-kwargs.",
        (Flag(("--default-chat-template-kwargs",), THINKING_OFF),),
        fields={"chat_template_kwargs": sent | {"enable_thinking": False}},
    )


class Vllm(Server):
    name = "vllm"
    option_values = ("string", THINKING_OFF, *filter(None, (each.parser_name for each in FORMATS)))
    title = "vLLM"
    usual_ports = (8000,)
    command = r"\bvllm\b"
    context_flags = ("--max-model-len", "--max_model_len")
    draft_fields = ("num_draft_tokens", "num_accepted_draft_tokens")
    counts_tokens = True
    fingerprint = r"vllm"
    errors = (
        ("parser", r"error in extracting tool call|harmonyerror|unexpected tokens remaining in message header"),
        ("parser", r"unexpected token \d+ while expecting start token"),
        ("overflow", r"longer than the maximum model length|(exceeds?|greater than) .{0,30}max_model_len"),
        # It takes what is left of the context for the output limit. -1 is a client's own word for no limit.
        ("overflow", r"context length is only \d|max_tokens must be at least 1, got -(?!1\b)"),
        ("tools-off", r"--enable-auto-tool-choice|--tool-call-parser"),
    )

    def sign_in(self, seen: Observation) -> Sign:
        # SGLang's errors have the same type, beside `"object": "error"`. So had those of older vLLMs.
        error = seen.reply.error
        has_own_error = error and error.kind == "BadRequestError" and error.fields.get("object") != "error"
        has_own_figures = "time_to_first_token_ms" in as_object(seen.reply.timings.raw.get("metrics"))
        return max(super().sign_in(seen), Sign.SHAPE if has_own_error or has_own_figures else Sign.NONE)

    def read_figures(self, reply: Reply, dialect: Dialect) -> Reply:
        """Read `metrics`, which --enable-per-request-metrics adds. Its first token is timed from the queue's end."""
        metrics = as_object(reply.timings.raw.get("metrics"))
        if not metrics:
            return reply
        reading, writing = (as_amount(metrics.get(key)) for key in ("time_to_first_token_ms", "generation_time_ms"))
        return dataclasses.replace(reply, timings=Timings(reading, writing, reply.timings.raw))

    def prompt_limit(self, request: Request) -> tuple[str, int] | None:
        limit = as_count(request.settings.get("truncate_prompt_tokens"))
        return ("truncate_prompt_tokens", limit) if limit else None

    async def describe(self, asker: Asker, model: str | None, before: Running | None) -> Running | None:
        return await describe_by_listing(self, asker, model)

    async def count_text(self, running: Running, text: str) -> int | None:
        tokens = await tokens_of(running, {"prompt": text, "add_special_tokens": False})
        return None if tokens is None else len(tokens)

    async def render(self, running: Running, request: Request, counted: int | None) -> Rendering | None:
        if request.dialect == "ollama":
            return None
        body, exact, limit = as_chat(request, _READING), request.dialect == "chat", self.prompt_limit(request)
        fields = {key: body[key] for key in _PROMPT_FIELDS.split() if key in body}
        renamed = with_messages(fields, _with_reasoning_renamed)
        tokens = await tokens_of(running, renamed)
        if tokens and counted and len(tokens) != counted and renamed != fields and not limit:
            tokens = await tokens_of(running, fields)  # some versions read only `reasoning` on the chat route too
        if tokens and limit and len(tokens) > limit[1]:
            kept = tokens[: limit[1]] if body.get("truncation_side") == "right" else tokens[-limit[1] :]
            text, uncut = await self._text_of(running, kept), await self._text_of(running, tokens)
            return Rendering(text, len(kept), exact, uncut, len(tokens)) if text and uncut else None
        if not exact and counted and len(tokens or ()) != counted:
            # Behind --enable-scale-out, it renders each API's own requests.
            rendered = await running.asker.ask(f"/v1/{request.dialect}/render", dict(request.as_sent))
            if isinstance(own := rendered.fields.get("token_ids"), list):
                tokens, exact = own, True
            elif request.dialect == "messages":
                return await render_by_counts(running.asker, "/v1/messages/count_tokens", request)
        text = await self._text_of(running, tokens) if tokens else None
        return Rendering(text, len(tokens), exact) if tokens and text else None

    async def _text_of(self, running: Running, tokens: list[Json]) -> str | None:
        answer = await running.asker.ask("/detokenize", present(model=running.model, tokens=tokens))
        return as_text(answer.fields.get("prompt")) or None

    def advise(self, remedy: remedies.Remedy, seen: Observation) -> Advice | None:
        match remedy:
            case remedies.MoreContext(size=size):
                wanted = f"--max-model-len {size} or more" if size else "a larger --max-model-len"
                words = (
                    f"Restart vLLM with {wanted}, up to the model's own length. "
                    "If its error counts the output tokens, ask for fewer (max_tokens)."
                )
                return Advice(words, (Flag(self.context_flags, str(size)),) if size else ())
            case remedies.CallParser(call_format=str(parser)):
                words = f"Run a current vLLM with --enable-auto-tool-choice --tool-call-parser {parser}."
                return Advice(words, (_TOOLS_ON, Flag(("--tool-call-parser", "--tool_call_parser"), parser)))
            case remedies.CallParser() | remedies.ForcedCalls():
                return Advice("Run a current vLLM with --enable-auto-tool-choice and the model's --tool-call-parser.")
            case remedies.TurnToolsOn():
                words = (
                    "Restart vLLM with --enable-auto-tool-choice and the model's --tool-call-parser, such as hermes."
                )
                return Advice(words, (_TOOLS_ON, Flag(("--tool-call-parser", "--tool_call_parser"), "hermes")))
            case remedies.OtherTemplate(that=that):
                return Advice(f"Restart vLLM with --chat-template set to a template that {that}.", _OWN_TEMPLATE)
            case remedies.ThinkingOff():
                return thinking_off(self.title, seen)
            case remedies.ReasoningField(sent_as="reasoning_content"):
                return Advice("Have the framework send it as reasoning: some vLLM versions ignore reasoning_content.")
        return _FIXED_ADVICE.get(type(remedy))


def _with_reasoning_renamed(message: Object) -> Object:
    """Copy `reasoning_content` to `reasoning`."""
    # The chat route also reads `reasoning_content`, and /tokenize does not.
    return present(reasoning=message.get("reasoning_content")) | message


_FIXED_ADVICE: dict[type[remedies.Remedy], Advice] = {
    remedies.ToolTemplate: Advice("Restart vLLM with --chat-template set to the model's tool template.", _OWN_TEMPLATE),
    remedies.ReasoningParser: Advice(
        "Run vLLM with the --reasoning-parser for this model, and set enable_thinking to match."
    ),
    remedies.ContentAsString: Advice(
        "Restart vLLM with --chat-template-content-format string, or have the framework send it as one string.",
        (Flag(("--chat-template-content-format",), "string"),),
    ),
    remedies.PromptCacheOn: Advice(
        "Restart vLLM with --enable-prefix-caching.",
        (Flag(("--no-enable-prefix-caching",), remove=True), Flag(("--enable-prefix-caching",))),
    ),
}

SERVER = Vllm()
