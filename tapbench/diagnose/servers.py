"""The fixes that are not yet remedies, in each server's own terms."""

from collections.abc import Mapping
from typing import TypeAlias

from tapbench.diagnose.observation import Observation, ServerKind

Fixes: TypeAlias = Mapping[ServerKind | None, str]
"""The fix for each kind of server; None holds the general one."""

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


def fix_for(seen: Observation, fixes: Fixes) -> str:
    return fixes.get(seen.server.name, fixes[None])


def parser_fix(seen: Observation, parser: str | None = None) -> str:
    return fix_for(seen, CALL_PARSER).format(parser=parser or "NAME")
