"""llama.cpp's llama-server, alone or as a router of several models.

A router would load a model to answer unless told `autoload=false`, and a sleeping server would wake to count tokens, so
it is not asked to. /slots is never touched: polling it keeps an abandoned request running.
"""

import hashlib
from urllib.parse import quote

from tapbench.diagnose import cache_remedies, remedies
from tapbench.diagnose.advice import Advice, Flag
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.proof import Rendering
from tapbench.diagnose.reply_remedies import EnforceFormat, SaferBackend
from tapbench.diagnose.rewrites import FormatAsSchema
from tapbench.servers.as_chat import Reading, as_chat
from tapbench.servers.asking import Asker, entry_for, listed_models, software_name
from tapbench.servers.base import Running, Server, Sign, Snapshot, number_after
from tapbench.servers.counting import count_request, render_by_counts
from tapbench.wire.dialects import DIALECTS
from tapbench.wire.model import Request
from tapbench.wire.shapes import Object, as_count, as_object, as_text
from tapbench.wire.switches import asked_format, with_setting

_READING = Reading(results_first=False)
_OLDER_READING = Reading(results_first=False, keeps_result_images=False)
_COUNTING_ROUTES = {"responses": "/v1/responses/input_tokens", "messages": "/v1/messages/count_tokens"}
_AUTOMATIC_SLOTS = 4

_CONTEXT = ("-c", "--ctx-size")
_SHARED_POOL = (Flag(("-no-kvu", "--no-kv-unified"), remove=True), Flag(("-kvu", "--kv-unified")))
_NO_BUILT_IN_TEMPLATE = (Flag(("--chat-template",), "NAME", remove=True), Flag(("--no-jinja",), remove=True))
_OWN_TEMPLATE = (*_NO_BUILT_IN_TEMPLATE, Flag(("--chat-template-file",), "FILE", remove=True))
_PARSING_ON = Flag(("--skip-chat-parsing",), remove=True)


def snapshot_from_props(props: Object, server: str | None) -> Snapshot:
    """Read /props, which TabbyAPI and KoboldCpp imitate."""
    settings, template = as_object(props.get("default_generation_settings")), as_text(props.get("chat_template"))
    supports_tools = as_object(props.get("chat_template_caps")).get("supports_tools")
    return Snapshot(
        model_file=as_text(props.get("model_path")) or as_text(settings.get("model")) or None,
        template_hash=hashlib.sha256(template.encode()).hexdigest()[:16] if template else None,
        context=as_count(settings.get("n_ctx")) or None,
        slots=as_count(props.get("total_slots")),
        build=as_text(props.get("build_info")) or None,
        supports_tools=supports_tools if isinstance(supports_tools, bool) else None,
        server=server,
    )


class LlamaServer(Server):
    name = title = "llama-server"
    usual_ports = (8080, 9931)
    command = r"\bllama-server\b"
    context_flags = _CONTEXT
    draft_fields = ("draft_n", "draft_n_accepted")
    asking_order = 10
    option_values = ("off",)
    counts_tokens = True
    loads_on_request = True  # as a router
    parses_cut_calls = True
    fingerprint = r"b\d+-\w+$"
    headers = (
        ("server", r"^llama\.cpp"),
        ("llm_provider-server", r"^llama\.cpp"),
    )
    errors = (
        ("parser", r"failed to parse input at pos|invalid diff:|does not match the expected .{0,40}format"),
        ("any-arguments", r"failed to parse tool call arguments"),
        ("overflow", r"exceed_context_size|exceeds the available context"),
        ("shared-overflow", r"context size has been exceeded"),
        ("overflow", r"larger than the max context size|context shift is disabled"),
        ("tools-off", r"requires --jinja|cannot use (tools with stream|custom grammar constraints with)"),
        ("schema", r"json schema conversion failed|failed to parse (grammar|tools)|unrecognized schema"),
        ("schema", r"error (parsing grammar|resolving ref)|number of repetitions exceeds"),
        ("template", r"while executing \w+ at line|at row \d+, column \d|unable to generate parser for this template"),
        ("busy", r"^loading model"),
        ("null-content", r"messages? must contain (either )?'content'|expected 'content' or 'tool_calls'"),
        ("content-part", r"unsupported content(\[\]\.| part )type|'type' must be one of '(in|out)put_text'"),
        ("content-part", r"^invalid url (value|format)"),
        ("call-output", r"output of tool call should be"),
        ("input-item", r"cannot determine type of 'item'"),
        ("reasoning-item", r"item\['content'\]\S* is (not|empty)"),
    )

    def sign_in(self, seen: Observation) -> Sign:
        # Ollama and LM Studio pass its errors on. TabbyAPI, which runs on uvicorn, copies their words.
        sign, error = super().sign_in(seen), seen.reply.error
        if sign == Sign.NAME:
            return sign
        if seen.headers.get("server") == "uvicorn":
            return Sign.NONE
        if {"prompt_n", "predicted_n"} & seen.reply.timings.raw.keys():
            return Sign.SHAPE
        return (
            Sign.BORROWED
            if sign or (error and error.kind in ("unavailable_error", "exceed_context_size_error"))
            else sign
        )

    def read_command(self, command: str) -> Snapshot:
        context, slots = number_after(_CONTEXT, command), number_after(("-np", "--parallel"), command)
        if context and slots and {"-kvu", "--kv-unified"}.isdisjoint(command.split()):
            context //= slots
        if context and (per_slot := number_after(("--kv-unified-per-slot",), command)):
            context = min(context, per_slot)
        return Snapshot(context=context, slots=slots, server=self.name)

    def skips_tool(self, form: str, request: Request) -> bool:
        return request.dialect == "responses" and bool(form)

    def cache_switch(self, request: Request) -> str | None:
        return "has cache_prompt false" if request.settings.get("cache_prompt") is False else None

    async def describe(self, asker: Asker, model: str | None, before: Running | None) -> Running | None:
        props = (await asker.ask("/props")).fields
        is_router = props.get("role") == "router"
        if is_router and model:
            props = (await asker.ask(f"/props?model={quote(model, safe='')}&autoload=false")).fields
        if props.get("role") == "router" or not isinstance(props.get("default_generation_settings"), dict):
            return Running(self, asker, model, Snapshot(server=self.name), ready=False) if is_router else None
        if "build_info" not in props and await software_name(asker):
            return None
        # In current builds, /props differs from one start of the server to the next.
        state = hashlib.sha256(repr(props | {"is_sleeping": None}).encode()).digest()
        notes = {"marker": as_text(props.get("media_marker")) or "<__media__>"}
        notes["query"] = "?autoload=false" if is_router else ""
        snapshot, is_awake = snapshot_from_props(props, self.name), props.get("is_sleeping") is not True
        return Running(self, asker, model, snapshot, "/props", state, is_awake, notes=notes)

    async def models(self, running: Running) -> list[str]:
        listed = await listed_models(running.asker)
        listed.sort(key=lambda entry: as_object(entry.get("status")).get("value") != "loaded")
        return [name for entry in listed if (name := as_text(entry.get("id")))]

    async def load(self, asker: Asker, model: str) -> None:
        await asker.ask(f"/props?model={quote(model, safe='')}")

    async def trained_context(self, running: Running) -> int | None:
        entry = entry_for(running.model, await listed_models(running.asker))
        return as_count(as_object(entry.get("meta")).get("n_ctx_train")) or None

    async def count_text(self, running: Running, text: str) -> int | None:
        return await self._count(running, {"content": text})

    async def render(self, running: Running, request: Request, counted: int | None) -> Rendering | None:
        """Render through /apply-template, which takes chat only. A conversion must have the request's own count."""
        if request.dialect == "chat":
            return await self._apply(running, dict(request.as_sent), exact=True)
        if request.dialect not in _COUNTING_ROUTES:
            return None
        route = _COUNTING_ROUTES[request.dialect] + running.notes["query"]
        counted = counted or await count_request(running.asker, route, dict(request.as_sent))
        body = as_chat(request, _OLDER_READING)
        rendering = await self._apply(running, body, exact=False)
        if rendering and rendering.tokens != counted and (newer := as_chat(request, _READING)) != body:
            rendering = await self._apply(running, newer, exact=False)
        if rendering is None or counted is None:
            return rendering
        if rendering.tokens == counted or rendering.images:
            return Rendering(rendering.text, rendering.tokens, images=rendering.images)
        return await render_by_counts(running.asker, route, request) or rendering

    async def _apply(self, running: Running, body: Object, *, exact: bool) -> Rendering | None:
        answer = await running.asker.ask("/apply-template" + running.notes["query"], body)
        if not (prompt := as_text(answer.fields.get("prompt"))):
            return None
        marker = running.notes["marker"]
        tokens = await self._count(running, {"content": prompt.replace(marker, ""), "add_special": True})
        return Rendering(prompt, tokens, exact, images=prompt.count(marker))

    async def _count(self, running: Running, body: Object) -> int | None:
        query = running.notes["query"]
        answer = await running.asker.ask("/tokenize" + query, body | ({"model": running.model} if query else {}))
        tokens = answer.fields.get("tokens")
        return len(tokens) if isinstance(tokens, list) else None

    def advise(self, remedy: remedies.Remedy, seen: Observation) -> Advice | None:
        match remedy:
            case remedies.MoreContext():
                return _more_context(remedy, seen)
            case remedies.OtherTemplate(that=that):
                return Advice(
                    f"Restart llama-server with --chat-template-file and a template that {that}.", _OWN_TEMPLATE
                )
            case remedies.ForcedCalls(by_name=True):
                return Advice(
                    'llama-server reads tool_choice only as a word: send "required", with only the wanted tool.'
                )
            case remedies.ForcedCalls():
                words = (
                    "Run a current llama-server with the model's own template, from which it learns to force a call."
                )
                return Advice(words, (_PARSING_ON, *_NO_BUILT_IN_TEMPLATE))
            case remedies.MoreOutput():
                words = "Raise or remove llama-server's -n (--n-predict), or raise its -c if the context is full."
                return Advice(words, (Flag(("-n", "--predict", "--n-predict"), "N", remove=True),))
            case remedies.ThinkingOff() if seen.request:
                return Advice(
                    "Restart llama-server with --reasoning off, or send chat_template_kwargs: "
                    '{"enable_thinking": false}. Only recent builds read reasoning_effort "none".',
                    (Flag(("--reasoning", "-rea"), "off"),),
                    fields=with_setting(seen.request, "chat_template_kwargs.enable_thinking", False),
                )
            case EnforceFormat() if seen.request:
                return _enforce_format(seen.request)
            case remedies.PlainFunctionTools():
                return Advice(
                    f"llama-server's /v1/responses keeps only tools of type function. {remedy.general_words()}"
                )
        return _FIXED_ADVICE.get(type(remedy))


def _enforce_format(request: Request) -> Advice | None:
    """Ask for the format as a schema in response_format, unless the request already does."""
    # Its other routes pass response_format on and drop their own field, and some builds enforce only a schema.
    asked = asked_format(request)
    if asked is None or (asked.field == "response_format" and asked.schema):
        return None
    words = f"llama-server does not enforce this {asked.field}. {FormatAsSchema('chat').general_words()}"
    words += "" if asked.schema else ' For any JSON object, SCHEMA is {"type":"object"}.'
    wanted = {"response_format": DIALECTS["chat"].write_format(asked.schema or {"type": "object"})}
    if request.dialect == "messages":
        return Advice(f"{words} It reads that on /v1/chat/completions, and not on this route.")
    return Advice(words, fields=wanted)


def _more_context(remedy: remedies.MoreContext, seen: Observation) -> Advice:
    context, trained = (seen.facts.context, seen.facts.training_context) if seen.facts else (None, None)
    if trained and (context == trained or (remedy.at_least or 0) >= trained):
        return Advice(
            f"The model was trained on {trained:,} tokens, and llama-server cuts any larger -c down to that. "
            "Load a model with a longer context, or send less."
        )
    if remedy.size is None:
        return Advice("Restart llama-server with a larger -c.")
    size, slots = min(remedy.size, trained or remedy.size), seen.facts.slots if seen.facts else None
    # With no -np there are four slots that may each use all of -c. Any -np splits it, unless -kvu is given.
    if slots and slots not in (1, _AUTOMATIC_SLOTS):
        words = f"Restart llama-server with -c {size * slots} or more, since its {slots} slots (-np) split the context."
        return Advice(words, (Flag(_CONTEXT, str(size * slots)),))
    words = f"Restart llama-server with -c {size} or more."
    if slots == 1:
        return Advice(words, (Flag(_CONTEXT, str(size)),))
    split = " If it is given -np, add -kvu, or the slots split the context."
    return Advice(words + split, (Flag(_CONTEXT, str(size)), *_SHARED_POOL))


_FIXED_ADVICE: dict[type[remedies.Remedy], Advice] = {
    remedies.FewerAtOnce: Advice(
        "llama-server's slots share one context, which parallel requests filled. "
        "Restart it with -np 1, so that they wait their turn, or with a larger -c.",
        (Flag(("-np", "--parallel"), "1"),),
    ),
    remedies.ToolTemplate: Advice(
        "Restart llama-server without --chat-template or --chat-template-file, so that it uses the model's own "
        "template. If that has no tools either, pass one that does with --chat-template-file (llama.cpp has many in "
        "models/templates), or use a model that is trained for tools.",
        _OWN_TEMPLATE,
    ),
    remedies.TurnToolsOn: Advice(
        "Restart llama-server without --no-jinja, and update it if it is too old to use Jinja by default.",
        (Flag(("--no-jinja",), remove=True),),
    ),
    remedies.CallParser: Advice(
        "Run a current llama-server without --skip-chat-parsing, and with the model's own template: "
        "no --chat-template, or the right one in --chat-template-file.",
        (_PARSING_ON, *_NO_BUILT_IN_TEMPLATE),
    ),
    remedies.ReasoningParser: Advice(
        "Run llama-server with the model's own template, and without --reasoning-format or --skip-chat-parsing.",
        (Flag(("--reasoning-format",), "FORMAT", remove=True), _PARSING_ON, *_NO_BUILT_IN_TEMPLATE),
    ),
    SaferBackend: Advice(
        "Restart llama-server with --flash-attn off and without a quantised KV cache (-ctk, -ctv). If it stays, update "
        "it and the GPU driver, try another backend (-ngl 0 uses the CPU), and download the model again.",
        (
            Flag(("--flash-attn", "-fa"), "off"),
            Flag(("-ctk", "--cache-type-k"), "TYPE", remove=True),
            Flag(("-ctv", "--cache-type-v"), "TYPE", remove=True),
        ),
    ),
    remedies.PromptCacheOn: Advice(
        "Restart llama-server without --no-cache-prompt, and do not send cache_prompt false.",
        (Flag(("--no-cache-prompt",), remove=True),),
        fields={"cache_prompt": None},
    ),
    cache_remedies.KeepMorePrompts: Advice(
        "Restart llama-server with --cache-ram 16384, or as many MiB as you can spare, so that it keeps a displaced "
        "prompt in memory. Or send the other requests to another server.",
        (Flag(("--cache-ram", "-cram"), "16384"),),
    ),
    cache_remedies.RewindCache: Advice(
        "For a sliding-window model, restart llama-server with --swa-full; for a recurrent one, "
        "raise --ctx-checkpoints.",
        (Flag(("--swa-full",)),),
    ),
    cache_remedies.KeepBothLoaded: Advice(
        "Use one model for all of these requests, or raise llama-server's --models-max if memory allows.",
        (Flag(("--models-max",), "N", remove=True),),
    ),
    remedies.VisionModel: Advice("Restart llama-server with a vision model, its --mmproj file and its own template."),
}

SERVER = LlamaServer()
