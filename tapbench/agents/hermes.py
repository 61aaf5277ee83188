"""Hermes Agent, as of 0.19.0."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from tapbench.agents.interface import (
    PLACEHOLDER_KEY,
    Agent,
    AgentSetting,
    Connection,
    Headers,
    Invocation,
    Marks,
    RequestKind,
    Surroundings,
)
from tapbench.agents.reading import last_user_text, member, opening, tagged
from tapbench.agents.writing import as_yaml, known, stdio_servers, text_if_any
from tapbench.wire.model import Request

_OVERLAY = "HERMES_MANAGED_DIR"
_QUIET = {
    "model_catalog": {"enabled": False},
    "curator": {"enabled": False},
    "security": {"tirith_enabled": False, "allow_lazy_installs": False},
}
_ASKS_FOR_SUMMARY = "You are a summarization agent creating"
_ASKS_FOR_TITLE = "Generate a short, descriptive title"
_AFTER_SUMMARY = "[CONTEXT COMPACTION"
_NOTICES = (_AFTER_SUMMARY, "[ASYNC DELEGATION", "[IMPORTANT: Background process", "[Your active task list")


class Hermes(Agent):
    name = "hermes"
    title = "Hermes Agent"

    least_context = 64_000
    first_request_bytes = 60_000

    settings_file = "~/.hermes/config.yaml"
    advice = "Hermes Agent refuses a context under 64,000 tokens."
    model_flags = ("--model", "-m")

    signature = re.compile(rf"\A(You are Hermes Agent\b|{_ASKS_FOR_SUMMARY}|{_ASKS_FOR_TITLE} \(3-7 words\))")
    wrappers = re.compile(rf"{tagged('memory-context')}|\A(?:{'|'.join(map(re.escape, _NOTICES))})(?s:.*)")
    changing_tools = frozenset({"write_file", "patch", "skill_manage", "memory"})
    volatile_results = re.compile(r'"(?:total_)?duration_seconds": ?[\d.]+|\n*\[Tool loop warning:.*')
    volatile_prompt = re.compile(r"^(?:Conversation started|Session ID): .*", re.MULTILINE)
    folders = re.compile(r"Current working directory: (.+)|User home directory: (.+)")
    setting_names: ClassVar[Mapping[AgentSetting, str]] = {
        "context": "model.context_length in ~/.hermes/config.yaml",
        "output-limit": "model.max_tokens in ~/.hermes/config.yaml",
        "timeout": "HERMES_STREAM_READ_TIMEOUT and HERMES_LOCAL_STREAM_STALE_TIMEOUT",
        "compaction": "compression.threshold in ~/.hermes/config.yaml",
        "all-tools": "tools.tool_search.enabled: off in ~/.hermes/config.yaml",
        "fewer-tools": "--toolsets",
    }

    def settings(self, connection: Connection) -> str:
        return as_yaml(_settings(connection, PLACEHOLDER_KEY))

    def wire(self, connection: Connection, around: Surroundings, arguments: Sequence[str]) -> Invocation:
        variables = {"CUSTOM_BASE_URL": connection.v1, "HERMES_INFERENCE_PROVIDER": "custom"}
        # Hermes keeps $OPENAI_API_KEY for OpenAI, so the key in its settings comes first.
        keeps_key = self.has_stored_key(around) and not connection.key
        settings = _settings(connection, None if keeps_key else f"${{{self.key_variables[0]}}}")
        if around.mcp_servers:
            settings["mcp_servers"] = stdio_servers(around.mcp_servers)
            settings["mcp_discovery_timeout"] = 60  # by default it goes on without the tools after 1.5 s
        if around.scratch:
            return Invocation(arguments, variables, {around.home / ".hermes/config.yaml": as_yaml(settings | _QUIET)})
        if Path(around.environment.get(_OVERLAY) or "/etc/hermes").is_dir():
            # Hermes reads one overlay, and this one is an administrator's. Without ours it asks the server's context.
            after = int(list(arguments[:1]) == ["chat"])
            flags = ["--provider", "custom", "-m", connection.model]
            return Invocation([*arguments[:after], *flags, *arguments[after:]], variables)
        overlay = around.folder / "hermes"
        files = {
            overlay / "config.yaml": as_yaml(settings),
            overlay / ".env": "".join(f"{name}={value}\n" for name, value in variables.items()),  # beats the user's
        }
        return Invocation(arguments, variables | {_OVERLAY: str(overlay)}, files)

    def one_shot(self, prompt: str, around: Surroundings) -> list[str]:
        return ["chat", "--yolo", "--quiet", f"--query={prompt}"]

    def turn(self, prompt: str, around: Surroundings, *, continues: bool) -> list[str]:
        command, *rest = self.one_shot(prompt, around)
        return [command, *["--continue"] * continues, *rest]

    def has_stored_key(self, around: Surroundings) -> bool:
        folder = Path(around.environment.get("HERMES_HOME") or around.home / ".hermes")
        if "api_key" not in (text := text_if_any(folder / "config.yaml")):
            return False
        from ruamel.yaml import YAML  # slow to load
        from ruamel.yaml.error import YAMLError

        try:
            return member(YAML(typ="safe").load(text), "model", "api_key") not in (None, "", PLACEHOLDER_KEY)
        except YAMLError:
            return False

    def marks(self, headers: Headers, request: Request) -> Marks:
        start = opening(request)
        kind: RequestKind | None = None
        if start.startswith(_ASKS_FOR_SUMMARY):
            kind = "compaction"
        elif start.startswith(_ASKS_FOR_TITLE) or last_user_text(request).startswith("Review the conversation above"):
            kind = "side"
        elif request.messages and "You are a focused subagent" in request.messages[0].text:
            kind = "subagent"
        turns = (message for message in request.messages if message.role in ("user", "assistant"))
        return Marks(kind=kind, compacted=any(_AFTER_SUMMARY in message.text for message in turns))


def _settings(connection: Connection, key: str | None) -> dict[str, Any]:
    context = known(context_length=connection.context)
    model = known(provider="custom", default=connection.model, base_url=connection.v1, api_key=key) | context
    return {"model": model} | ({"auxiliary": {"compression": context}} if context else {})


AGENT = Hermes()
