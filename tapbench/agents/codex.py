"""Codex CLI, as of 0.177.3."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from tapbench.agents.interface import (
    PROVIDER,
    Agent,
    AgentSetting,
    Connection,
    Headers,
    Invocation,
    Marks,
    RequestKind,
    Surroundings,
)
from tapbench.agents.reading import member, tagged, text_member
from tapbench.agents.writing import known, stdio_servers
from tapbench.wire.model import Request, ToolCall
from tapbench.wire.shapes import Object

_TURN = "x-codex-turn-metadata"
_QUIET = {"check_for_update_on_startup": False, "analytics.enabled": False, "feedback.enabled": False}
_TAGS = ("environment_context", "user_instructions", "turn_aborted", "subagent_notification", "user_shell_command")
_SHELL_TOOLS = ("exec_command", "shell_command", "shell", "exec")


class Codex(Agent):
    name = "codex"
    title = "Codex"

    api = "responses"
    first_request_bytes = 37_000

    settings_file = "the top of ~/.codex/config.toml"
    advice = "Codex needs a server that answers /v1/responses."
    key_advice = 'add env_key = "NAME" to the provider, where $NAME holds the key'
    model_flags = ("--model", "-m")

    user_agent = re.compile(r"codex[\w-]*/", re.IGNORECASE)
    signature = re.compile(r"You are (Codex\b|a coding agent running in the Codex CLI)")
    id_headers = frozenset({"session-id", "thread-id", "x-codex-parent-thread-id"})
    label_headers = frozenset({"x-openai-subagent", _TURN})
    wrappers = re.compile(
        rf"{tagged(*_TAGS)}|\A# AGENTS\.md instructions(?s:.*?)(?:</INSTRUCTIONS>|\Z)"
        r"|\AAnother language model started to solve(?s:.*)"
    )
    changing_tools = frozenset({"apply_patch"})
    volatile_results = re.compile(r"^(?:Chunk ID|Wall time|Original token count): .*\n?", re.MULTILINE)
    volatile_prompt = re.compile(tagged("current_date", "timezone"))
    folders = re.compile(r"<cwd>([^<\n]+)</cwd>|`([^`\n]+)/skills/\.system`")
    setting_names: ClassVar[Mapping[AgentSetting, str]] = {
        "context": "model_context_window in ~/.codex/config.toml",
        "timeout": "stream_idle_timeout_ms of the model provider in ~/.codex/config.toml",
        "compaction": "model_auto_compact_token_limit in ~/.codex/config.toml",
        "fewer-tools": "enabled_tools of each MCP server in ~/.codex/config.toml",
    }

    def settings(self, connection: Connection) -> str:
        return "\n".join(f"{key} = {_as_toml(value)}" for key, value in _settings(connection).items())

    def wire(self, connection: Connection, around: Surroundings, arguments: Sequence[str]) -> Invocation:
        settings = _settings(connection, env_key=self.key_variables[0]) | (_QUIET if around.scratch else {})
        for name, server in stdio_servers(around.mcp_servers).items():  # it waits only for a required server
            settings[f"mcp_servers.{name}"] = server | {"required": True, "startup_timeout_sec": 60}
        flags = [word for key, value in settings.items() for word in ("-c", f"{key}={_as_toml(value)}")]
        return Invocation([*flags, "-m", connection.model, *arguments])

    def one_shot(self, prompt: str, around: Surroundings) -> list[str]:
        return ["exec", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox", "--", prompt]

    def turn(self, prompt: str, around: Surroundings, *, continues: bool) -> list[str]:
        command, *rest = self.one_shot(prompt, around)
        return [command, *["resume", "--last"] * continues, *rest]

    def left_its_mark(self, headers: Headers, request: Request | None) -> bool:
        in_body = request and member(request.settings.get("client_metadata"), _TURN)
        return bool(in_body) or any(name.startswith("x-codex-") for name in headers)

    def in_own_form(self, body: Object) -> Object:
        """Send two developer messages, and a tool in a namespace, where Codex puts those of MCP and sub-agents."""
        texts = (body["instructions"], "Use a tool when one fits.")
        opening = [{"type": "message", "role": "developer", "content": [_text_part(text)]} for text in texts]
        clock = {"type": "function", "name": "get_time", "parameters": {"type": "object", "properties": {}}}
        namespace = {"type": "namespace", "name": "mcp__clock", "description": "A clock.", "tools": [clock]}
        rest = {key: value for key, value in body.items() if key != "instructions"}
        return rest | {"input": [*opening, *body["input"]], "tools": [*body["tools"], namespace]}

    def marks(self, headers: Headers, request: Request) -> Marks:
        # The body comes first, since a database from 0.1.0 has it and has the headers masked.
        sent = request.settings.get("client_metadata")
        turn = member(sent, _TURN) or headers.get(_TURN)
        thread = text_member(turn, "thread_id") or text_member(sent, "thread_id") or headers.get("thread-id")
        parent = text_member(turn, "parent_thread_id") or headers.get("x-codex-parent-thread-id")
        session = text_member(turn, "session_id") or text_member(sent, "session_id") or headers.get("session-id")
        kind: RequestKind | None = "subagent" if parent or "x-openai-subagent" in headers else None
        if stated := text_member(turn, "request_kind"):
            kind = (kind or "main") if stated == "turn" else "compaction" if stated == "compaction" else "side"
        return Marks(session or parent or thread, thread, parent, kind, compacted=bool(member(turn, "window_number")))

    def changes_something(self, call: ToolCall) -> bool:
        # A model that Codex does not know gets no apply_patch tool, and runs a command of that name.
        return super().changes_something(call) or (call.name in _SHELL_TOOLS and "*** Begin Patch" in call.arguments)

    def stable_result(self, text: str) -> str:
        # Asking again after a command that still runs is how Codex waits for it, so no two such results are alike.
        return text if "\nProcess running with session ID" in text[:200] else super().stable_result(text)


def _settings(connection: Connection, env_key: str | None = None) -> dict[str, Any]:
    """Return the settings that point Codex at the proxy."""
    # A provider of its own is used, since with the built-in one Codex first tries a WebSocket.
    provider = known(name=PROVIDER, base_url=connection.v1, wire_api="responses", env_key=env_key)
    chosen = known(model=connection.model, model_provider=PROVIDER, model_context_window=connection.context)
    return chosen | {f"model_providers.{PROVIDER}": provider}


def _text_part(text: str) -> Object:
    return {"type": "input_text", "text": text}


def _as_toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key} = {_as_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


AGENT = Codex()
