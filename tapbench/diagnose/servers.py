"""Which server answered, and the fix for a fault in that server's own terms.

Probes are believed first, then what the reply shows of its maker, then the address. With none of these the fix is
the general one, which names the setting of each common server. Ollama and LM Studio run llama-server inside and pass
its errors on, so its words count last.
"""

import re
from collections.abc import Mapping
from typing import TypeAlias, get_args

from tapbench.diagnose.observation import Observation, ServerKind
from tapbench.diagnose.server_errors import failure_of
from tapbench.wire.dialects import DIALECTS

Fixes: TypeAlias = Mapping[ServerKind | None, str]
"""The fix for each kind of server; None holds the general one."""

_FINGERPRINTS: tuple[tuple[str, ServerKind], ...] = (
    (r"b\d+-\w+$", "llama-server"),
    (r"fp_ollama", "ollama"),
    (r"vllm", "vllm"),
)
_TIMING_FIELDS: tuple[tuple[str, ServerKind], ...] = (
    ("prompt_n", "llama-server"),
    ("predicted_n", "llama-server"),
    ("eval_duration", "ollama"),
    ("total_duration", "ollama"),
)
_HEADERS: tuple[tuple[str, ServerKind], ...] = (
    ("openai-version", "openai"),
    ("anthropic-organization-id", "anthropic"),
)
_WRAPPED_ERRORS: tuple[tuple[str, ServerKind], ...] = (
    (r"Engine protocol predict", "lm-studio"),
    (r'\{"error":\{"code":\d', "ollama"),
)
_ADDRESSES: tuple[tuple[str, ServerKind], ...] = (
    (r"//api\.openai\.com\b", "openai"),
    (r"//api\.anthropic\.com\b", "anthropic"),
    (r":11434\b", "ollama"),
    (r":1234\b", "lm-studio"),
)

MORE_CONTEXT: Fixes = {
    "llama-server": "Restart llama-server with a larger -c, or fewer slots (-np): the slots share the context.",
    "ollama": "Raise OLLAMA_CONTEXT_LENGTH and restart Ollama, or set num_ctx in the Modelfile. "
    "Its /v1 routes ignore num_ctx in a request.",
    "vllm": "Restart vLLM with a larger --max-model-len. If its error counts the output tokens, ask for fewer.",
    "lm-studio": "Load the model again in LM Studio with a larger Context Length.",
    "openai": "Send less history or fewer tools, or choose a model with a larger context.",
    "anthropic": "Send less history or fewer tools, or choose a model with a larger context.",
    None: "Give the server a larger context (llama-server -c, OLLAMA_CONTEXT_LENGTH, vLLM --max-model-len), "
    "or send less.",
}
TOOL_TEMPLATE: Fixes = {
    "llama-server": "Restart llama-server with --jinja and without --chat-template. If the tools are still dropped, "
    "the model's own template has none: pass one that does with --chat-template-file "
    "(llama.cpp has many in models/templates), or use a model that is trained for tools.",
    "ollama": "Use a model for which `ollama show MODEL` lists the tools capability, "
    "or give its Modelfile a TEMPLATE that renders .Tools.",
    "vllm": "Restart vLLM with --chat-template set to the model's tool template.",
    "lm-studio": "In LM Studio, set the model's Prompt Template to one that renders tools.",
    None: "Give the server a chat template that renders tools "
    "(llama-server --jinja --chat-template-file, vLLM --chat-template).",
}
OTHER_TEMPLATE: Fixes = {
    "llama-server": "pass llama-server a corrected template with --chat-template-file",
    "ollama": "correct the TEMPLATE in the model's Modelfile",
    "vllm": "pass vLLM a corrected template with --chat-template",
    "lm-studio": "correct the model's Prompt Template in LM Studio",
    None: "give the server a corrected chat template (llama-server --chat-template-file, vLLM --chat-template)",
}
CALL_PARSER: Fixes = {
    "llama-server": "Run a current llama-server with --jinja, without --skip-chat-parsing, "
    "and with the model's own template (--chat-template-file).",
    "ollama": "Update Ollama and pull the model again: the Modelfile's TEMPLATE or PARSER must match its calls.",
    "vllm": "Run a current vLLM with --enable-auto-tool-choice --tool-call-parser {parser}.",
    "lm-studio": "Update LM Studio's runtime, and reset the model's Prompt Template to its own.",
    None: "Update the server and turn on its parser for this model (llama-server --jinja with the model's own "
    "template; vLLM --enable-auto-tool-choice --tool-call-parser {parser}).",
}
REASONING_PARSER: Fixes = {
    "llama-server": "Run llama-server with --jinja, the model's own template and --reasoning-format deepseek.",
    "ollama": "Pull the model again so that its template knows about thinking, and set think in the request.",
    "vllm": "Run vLLM with the --reasoning-parser for this model, and set enable_thinking to match.",
    "lm-studio": "In LM Studio, set the model's Reasoning Section Parsing to its own think tags.",
    None: "Match the reasoning parser to the model (llama-server --reasoning-format, vLLM --reasoning-parser).",
}


def fingerprint_in(body: bytes) -> str | None:
    """The `system_fingerprint` near either end of a reply's decoded body."""
    match = re.search(rb'"system_fingerprint": ?"([\w.+-]{1,80})"', body[:1000] + body[-1500:])
    return match[1].decode() if match else None


def server_kind(seen: Observation) -> ServerKind | None:
    if seen.facts and seen.facts.kind:
        return seen.facts.kind
    failure = failure_of(seen)
    message, speaker = (failure.message, failure.server) if failure else ("", None)
    hints: list[ServerKind | None] = [
        "llama-server" if seen.headers.get("server", "").startswith("llama.cpp") else None,
        *(kind for pattern, kind in _FINGERPRINTS if re.match(pattern, seen.fingerprint or "")),
        *(kind for name, kind in _TIMING_FIELDS if name in seen.reply.timings.raw),
        *(kind for name, kind in _HEADERS if name in seen.headers),
        *(kind for pattern, kind in _WRAPPED_ERRORS if re.match(pattern, message)),
        None if speaker == "llama-server" else speaker,
        *(kind for kind in get_args(ServerKind) if seen.request and DIALECTS[seen.request.dialect].only_server == kind),
        *(kind for pattern, kind in _ADDRESSES if re.search(pattern, seen.upstream)),
        speaker,
    ]
    return next(filter(None, hints), None)


def fix_for(seen: Observation, fixes: Fixes) -> str:
    return fixes.get(server_kind(seen), fixes[None])


def parser_fix(seen: Observation, parser: str | None = None) -> str:
    return fix_for(seen, CALL_PARSER).format(parser=parser or "NAME")
