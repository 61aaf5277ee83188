"""Ollama.

Its render, `_debug_render_only`, goes through the scheduler like any request: it loads a model that is not loaded, and
loads it again for other options. A version that does not know the field generates. So a request is rendered only with
its own options, on a version that is new enough, while /api/ps lists the model.
"""

import dataclasses
import hashlib
import re
from datetime import UTC, datetime

from tapbench.diagnose import cache_remedies, remedies
from tapbench.diagnose.advice import Advice
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.proof import Rendering
from tapbench.diagnose.reply_remedies import EnforceFormat, SaferBackend
from tapbench.diagnose.tokens import ceiling_of_text
from tapbench.servers.asking import Asker, software_name
from tapbench.servers.base import Running, Server, Sign, Snapshot, error_text
from tapbench.servers.ollama_requests import as_native, is_read_as_converted
from tapbench.wire.jsontext import dumps
from tapbench.wire.model import Dialect, Json, Reply, Request
from tapbench.wire.shapes import Object, as_amount, as_count, as_list, as_object, as_objects, as_text
from tapbench.wire.switches import thinking_off_switches
from tapbench.wire.write import present

_RENDERS_OWN_API = (0, 11, 5)
_RENDERS_CHAT = (0, 12, 0)
_RENDERS_UNCUT = (0, 12, 6)
_LOADING_OPTIONS = ("num_ctx", "num_batch", "num_gpu", "main_gpu", "use_mmap", "num_thread")
_ABOUT_TO_UNLOAD_S = (-30, 5)
"""A model that is listed long after its time is busy with a request, and stays."""


class Ollama(Server):
    name = "ollama"
    option_values = ("f16", "1h")
    title = "Ollama"
    usual_ports = (11434,)
    asking_order = 20
    truncates = True
    loads_on_request = True
    fingerprint = r"fp_ollama"
    errors = (
        ("parser", r"error parsing tool call|tool call parsing failed|xml syntax error on line"),
        ("parser", r"expected element type <|failed to parse xml|llama-server returned invalid tool call"),
        ("arguments", r"invalid tool call arguments|^failed to parse function call arguments: "),
        ("arguments", r"^value looks like object, but"),
        ("overflow", r"input length exceeds (the |maximum )?context|prompt too long; exceeded"),
        ("overflow", r"longer than the context length currently available"),
        ("tools-off", r"does not support tools"),
        ("schema", r"cannot unmarshal .{0,80}\btools\."),
        ("template", r"template: .{0,40}(executing|:\d+:)"),
        ("template", r"no user query found in messages(?!\.)"),  # Its renderers' words. Jinja's end in a full stop.
        ("no-memory", r"requires more (system|gpu) memory|memory layout cannot be allocated"),
        ("crash", r"runner (process )?has (terminated|unexpectedly stopped)|runner process no longer running"),
        ("crash", r'^(an error was encountered while running the model|post predict: post "http)'),
        ("null-content", r"invalid message content type: <nil>"),
        ("parts-for-string", r"cannot unmarshal array into .{0,60}messages\.(\d+\.)?content of type string"),
        ("content-part", r"^invalid message format"),
    )

    def sign_in(self, seen: Observation) -> Sign:
        # It wraps the errors of the llama-server inside it. KoboldCpp imitates its API, and names itself.
        has_own_figures = {"eval_duration", "total_duration"} & seen.reply.timings.raw.keys()
        if has_own_figures or re.match(r'\{"error":\{"code":\d', error_text(seen)):
            return max(Sign.SHAPE, super().sign_in(seen))
        is_own_api = seen.request and seen.request.dialect == "ollama"
        return super().sign_in(seen) or (Sign.USUAL_PORT if is_own_api else Sign.NONE)

    def read_figures(self, reply: Reply, dialect: Dialect) -> Reply:
        if dialect == "responses" and reply.usage.cached_tokens == 0:  # it always says 0 there
            return dataclasses.replace(reply, usage=dataclasses.replace(reply.usage, cached_tokens=None))
        return reply

    def may_hide_keyword(self, keyword: str, depth: int) -> bool:
        # It keeps few keywords of a property. Older versions, and many templates, also drop nested properties.
        return depth > 1 or keyword not in ("type", "enum", "anyOf")

    def load_key(self, request: Request) -> tuple[str, str]:
        return _full_name(request.model), dumps(self.loading_settings(request))

    def loading_settings(self, request: Request) -> Object:
        own = request.settings if request.dialect == "ollama" else {}
        options = as_object(own.get("options"))
        return present(shift=own.get("shift"), **{f"options.{name}": options.get(name) for name in _LOADING_OPTIONS})

    def idle_limit(self, request: Request) -> tuple[str, Json] | None:
        limit = request.settings.get("keep_alive") if request.dialect == "ollama" else None
        if limit is None:
            return None
        return "keep_alive", 0 if re.fullmatch(r"0+(\.0*)?[a-z]*", str(limit)) else limit

    def load_ms(self, reply: Reply) -> float | None:
        nanoseconds = as_amount(reply.timings.raw.get("load_duration"))
        return nanoseconds and nanoseconds / 1e6

    async def describe(self, asker: Asker, model: str | None, before: Running | None) -> Running | None:
        about = (await asker.ask("/api/version")).fields
        version = as_text(about.get("version"))
        # llama-swap also gives its commit there, and KoboldCpp names itself elsewhere.
        if "commit" in about or (before is None and await software_name(asker)):
            return None
        listing = (await asker.ask("/api/ps")).fields
        if not (version or isinstance(listing.get("models"), list)):
            return None
        loaded = _listed(model, listing)
        snapshot = Snapshot(
            context=as_count(loaded.get("context_length")) or None, build=version or None, server=self.name
        )
        if not loaded:
            return Running(self, asker, model, snapshot, ready=False)
        # /api/ps keeps the old digest when a model is created again with only another template.
        digest = as_text(_listed(model, (await asker.ask("/api/tags")).fields).get("digest"))
        if before and before.state == digest:
            shown, trained, notes = before.snapshot, before.training_context, before.notes
        else:
            details = (await asker.ask("/api/show", {"model": model})).fields
            shown, trained = _read_shown(details)
            notes = {"capabilities": " ".join(map(as_text, as_list(details.get("capabilities"))))}
        snapshot = dataclasses.replace(
            snapshot, template_hash=shown.template_hash if digest else None, renderer=shown.renderer
        )
        return Running(self, asker, model, snapshot, "/api/ps", digest, _stays_loaded(loaded), trained, notes=notes)

    async def load(self, asker: Asker, model: str) -> None:
        await asker.ask("/api/generate", {"model": model})

    async def render(self, running: Running, request: Request, counted: int | None) -> Rendering | None:
        version = tuple(map(int, re.findall(r"\d+", running.snapshot.build or "")[:3]))
        if version < (_RENDERS_CHAT if request.dialect == "chat" else _RENDERS_OWN_API) or _would_reload(
            running, request
        ):
            return None
        try:
            native = as_native(request, version)
        except ValueError:
            return None
        # Its Responses and Messages routes would ignore the field, and generate.
        path, body = ("/v1/chat/completions", request.as_sent) if request.dialect == "chat" else ("/api/chat", native)
        loaded = _listed(request.model, (await running.asker.ask("/api/ps")).fields)
        if not (loaded and _stays_loaded(loaded) and loaded.get("context_length") == running.snapshot.context):
            return None
        text, images = await _ask_for_prompt(running, path, dict(body))
        if not text:
            return None
        if (can := running.notes.get("capabilities")) and "vision" not in can:
            images = 0  # It counts them all the same, and the model reads only a placeholder such as [img-0].
        uncut = None
        # Nothing can have been cut if the prompt would fit with all of the messages added once more.
        if version >= _RENDERS_UNCUT and ceiling_of_text(text + dumps(native["messages"])) > (
            running.snapshot.context or 0
        ):
            uncut = (await _ask_for_prompt(running, "/api/chat", native | {"truncate": False}))[0] or None
        elif version >= _RENDERS_UNCUT:
            uncut = text
        return Rendering(text, exact=is_read_as_converted(request), uncut=uncut, images=images)

    def advise(self, remedy: remedies.Remedy, seen: Observation) -> Advice | None:
        is_own_api = bool(seen.request and seen.request.dialect == "ollama")
        match remedy:
            case remedies.MoreContext():
                return _more_context(remedy, seen)
            case remedies.LessMemory():
                return _less_memory(seen)
            case remedies.ToolTemplate() | remedies.TurnToolsOn():
                other = "Use a model for which `ollama show MODEL` lists the tools capability."
                return Advice(f"{_other_template('renders .Tools in every prompt', seen)} Or: {other}")
            case remedies.OtherTemplate(that=that):
                return Advice(_other_template(that, seen))
            case remedies.ThinkingOff() if is_own_api:
                return Advice("Send think: false.", fields={"think": False})
            case remedies.ThinkingOff():
                return _thinking_off(seen)
            case EnforceFormat() if seen.request and (switches := thinking_off_switches(seen.request)):
                off = remedies.RemoveSetting(next(iter(switches))).general_advice(seen.request)
                why = "Some versions of Ollama enforce no format while thinking is turned off. Update Ollama. Or:"
                return dataclasses.replace(off, words=f"{why} {off.words}")
            case SaferBackend():
                restart = "Restart Ollama with OLLAMA_FLASH_ATTENTION=0 and OLLAMA_KV_CACHE_TYPE=f16."
                env = {"OLLAMA_FLASH_ATTENTION": "0", "OLLAMA_KV_CACHE_TYPE": "f16"}
                return Advice(f"{restart} {remedy.general_words()}", env=env)
            case remedies.MoreOutput():
                field = "options.num_predict" if is_own_api else "max_tokens (Ollama ignores max_completion_tokens)"
                return Advice(f"Send a larger {field}, or raise num_predict in the model's Modelfile.")
            case remedies.ReasoningField() if seen.request and seen.request.dialect == "chat":
                return Advice("Have the framework send it as reasoning: Ollama ignores reasoning_content.")
        words = _FIXED_WORDS.get(type(remedy))
        return Advice(words) if words else _to_save_time(remedy, seen)


def _to_save_time(remedy: remedies.Remedy, seen: Observation) -> Advice | None:
    match remedy:
        case cache_remedies.KeepLoaded() if seen.request and SERVER.idle_limit(seen.request):
            return Advice('Have the framework send keep_alive "1h", or -1 for ever.', fields={"keep_alive": "1h"})
        case cache_remedies.KeepLoaded():
            words = "Restart Ollama with OLLAMA_KEEP_ALIVE=1h, or -1 for ever. A request's own keep_alive wins."
            return Advice(words, env={"OLLAMA_KEEP_ALIVE": "1h"})
        case cache_remedies.KeepBothLoaded():
            words = "Ollama keeps up to OLLAMA_MAX_LOADED_MODELS, if they fit: a smaller num_ctx leaves more room."
            return Advice(f"{remedy.general_words()} {words}", env={"OLLAMA_MAX_LOADED_MODELS": "3"})
        case cache_remedies.KeepMorePrompts():
            words = "Restart Ollama with OLLAMA_NUM_PARALLEL=2 or more; each slot takes a whole context's memory."
            return Advice(words, env={"OLLAMA_NUM_PARALLEL": "2"})
        case cache_remedies.KeepReasoning():
            return Advice("Have the framework send no reasoning back, so that no turn is rendered in two ways.")
    return None


_FIXED_WORDS: dict[type[remedies.Remedy], str] = {
    remedies.CallParser: "Update Ollama and pull the model again, so that its parser matches the calls it writes.",
    remedies.ReasoningParser: "Update Ollama and pull the model again, so that it knows the model's think tags.",
    remedies.ForcedCalls: "Ollama ignores tool_choice: send only the wanted tool, and ask for it in the prompt.",
    remedies.VisionModel: "Use a model for which `ollama show MODEL` lists the vision capability.",
}


def _more_context(remedy: remedies.MoreContext, seen: Observation) -> Advice:
    context, trained = (seen.facts.context, seen.facts.training_context) if seen.facts else (None, None)
    if trained and context == trained:
        limit = f"The model was trained on {trained:,} tokens, and Ollama cuts any larger num_ctx down to that."
        return Advice(f"{limit} Use a model with a longer context, or send less.")
    size = remedy.size and min(remedy.size, trained or remedy.size)
    to = f"to {size} or more" if size else "higher"
    may_fall_short = trained and (remedy.at_least or 0) >= trained
    too_few = " That is all the model was trained on. If it is too little, send less or use another model."
    note = too_few if may_fall_short else ""
    if seen.request and seen.request.requested_context:
        options = as_object(seen.request.settings.get("options")) | {"num_ctx": size}
        return Advice(
            f"Have the framework set options.num_ctx {to}.{note}", fields={"options": options} if size else {}
        )
    on_v1 = "" if seen.request and seen.request.dialect == "ollama" else " Its /v1 routes ignore num_ctx in a request."
    return Advice(
        f"Set OLLAMA_CONTEXT_LENGTH {to} and restart Ollama (the desktop app has a slider). "
        f"If the model's Modelfile has a num_ctx, that wins: set it {to} there.{on_v1}{note}",
        env={"OLLAMA_CONTEXT_LENGTH": str(size)} if size else {},
    )


def _less_memory(seen: Observation) -> Advice:
    smaller = "or use a smaller model or quantisation."
    if seen.request and (asked := seen.request.requested_context):
        words = (
            f"Have the framework lower options.num_ctx from {asked}, since all of it is allocated at once; {smaller}"
        )
        return Advice(
            words, fields={"options": as_object(seen.request.settings.get("options")) | {"num_ctx": asked // 4}}
        )
    return Advice(f"Lower OLLAMA_CONTEXT_LENGTH, the Modelfile's num_ctx or OLLAMA_NUM_PARALLEL, {smaller}")


def _other_template(that: str, seen: Observation) -> str:
    if seen.facts and seen.facts.renderer:
        return (
            f"Ollama writes this model's prompts with its built-in {seen.facts.renderer} renderer, which no "
            "template overrides: update Ollama, or use another model."
        )
    unless = "" if seen.facts and seen.facts.training_context else " A Modelfile that has a RENDERER ignores it."
    return (
        f"Create the model again from a Modelfile with a TEMPLATE that {that}.{unless} "
        "If a newer Ollama still prefers the GGUF's own template, start it with OLLAMA_GO_TEMPLATE=1."
    )


def _thinking_off(seen: Observation) -> Advice:
    dialect = seen.request.dialect if seen.request else "chat"
    if dialect == "messages":
        return Advice('Send thinking: {"type": "disabled"}.', fields={"thinking": {"type": "disabled"}})
    if dialect == "responses":
        return Advice('Send reasoning: {"effort": "none"}.', fields={"reasoning": {"effort": "none"}})
    return Advice(
        'Send reasoning_effort "none", which is the switch on Ollama\'s /v1.', fields={"reasoning_effort": "none"}
    )


def _full_name(model: str | None) -> str:
    name = (model or "").lower().removeprefix("registry.ollama.ai/").removeprefix("library/")
    return name if ":" in name.rpartition("/")[2] else f"{name}:latest"


def _listed(model: str | None, listing: Object) -> Object:
    entries = as_objects(listing.get("models"))
    return next((each for each in entries if _full_name(as_text(each.get("name"))) == _full_name(model)), {})


def _read_shown(shown: Object) -> tuple[Snapshot, int | None]:
    """Read from /api/show how the prompt is written, and the context that the model was trained on."""
    named = re.search(r"^RENDERER (\S+)", as_text(shown.get("modelfile")), re.MULTILINE)
    renderer = as_text(shown.get("renderer")) or (named[1] if named else None)
    written_by = dumps([shown.get("template"), shown.get("system"), renderer]).encode()
    info = as_object(shown.get("model_info"))
    trained = as_count(info.get(f"{info.get('general.architecture')}.context_length"))
    return Snapshot(
        template_hash=hashlib.sha256(written_by).hexdigest()[:16] if shown else None, renderer=renderer
    ), trained


def _stays_loaded(loaded: Object) -> bool:
    try:
        left = (datetime.fromisoformat(as_text(loaded.get("expires_at"))) - datetime.now(UTC)).total_seconds()
    except (ValueError, TypeError):
        return True
    return not _ABOUT_TO_UNLOAD_S[0] < left < _ABOUT_TO_UNLOAD_S[1]


def _would_reload(running: Running, request: Request) -> bool:
    asked = request.requested_context
    if asked and min(asked, running.training_context or asked) != running.snapshot.context:
        return True
    return not request.messages or SERVER.idle_limit(request) == ("keep_alive", 0)


async def _ask_for_prompt(running: Running, path: str, body: Object) -> tuple[str, int]:
    answer = await running.asker.ask(path, body | {"stream": False, "_debug_render_only": True})
    info = as_object(answer.fields.get("_debug_info"))
    return as_text(info.get("rendered_template")), as_count(info.get("image_count")) or 0


SERVER = Ollama()
