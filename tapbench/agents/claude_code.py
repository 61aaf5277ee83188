"""Claude Code, as of 2.1.358."""

import json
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
from tapbench.agents.reading import last_user_text, member, tagged, text_member, user_texts
from tapbench.agents.writing import as_json, merged, stdio_servers, take_option, text_if_any
from tapbench.diagnose.advice import Advice
from tapbench.diagnose.observation import Observation, system_text
from tapbench.diagnose.remedies import Remedy, StablePrompt
from tapbench.errors import UsageError
from tapbench.files import read_text
from tapbench.wire.model import Request

_MODEL_VARIABLES = (
    "ANTHROPIC_MODEL",
    "ANTHROPIC_DEFAULT_FABLE_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "ANTHROPIC_SMALL_FAST_MODEL",
    "CLAUDE_CODE_SUBAGENT_MODEL",
)
_CLOUDS = ("BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD")
_CLOUDS_OFF = {f"CLAUDE_CODE_USE_{cloud}": "0" for cloud in _CLOUDS}  # each has an address of its own, past the proxy
_QUIET = dict.fromkeys(("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER"), "1")
_KINDS: Mapping[str, RequestKind] = {"main": "main", "subagent": "subagent", "compaction": "compaction"}
_ASKS_FOR_SUMMARY = "create a detailed summary of the conversation"
_AFTER_SUMMARY = "This session is being continued from a previous conversation"
_ATTRIBUTION = "x-anthropic-billing-header:"
_TAGS = ("system-reminder", "local-command-caveat", "local-command-stdout", "command-message", "task-notification")


class ClaudeCode(Agent):
    name = "claude"
    title = "Claude Code"

    api = "messages"
    first_request_bytes = 49_000

    settings_file = "~/.claude/settings.json"
    advice = (
        "Claude Code needs a server that answers /v1/messages. Settings that an administrator manages win over all."
    )
    api_path = ""
    key_variables = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY")
    model_flags = ("--model",)

    user_agent = re.compile(r"claude-(cli|code)/")
    signature = re.compile(rf"You are (Claude Code|a Claude agent)\b|^{_ATTRIBUTION}")
    id_headers = frozenset({"x-claude-code-session-id", "x-claude-code-agent-id", "x-claude-code-parent-agent-id"})
    label_headers = frozenset(
        {"x-claude-code-request-class", "x-claude-code-compaction", "x-claude-code-context-compacted"}
    )
    wrappers = re.compile(rf"{tagged(*_TAGS)}|</?command-(?:name|args)>|{_AFTER_SUMMARY}(?s:.*)")
    changing_tools = frozenset({"Edit", "MultiEdit", "Write", "NotebookEdit"})
    volatile_results = re.compile(rf"{tagged('system-reminder', 'usage')}|agentId: \w+.*")
    volatile_prompt = re.compile(rf"{_ATTRIBUTION}.*|Today's date is [\d/-]+|OS Version: .*|full transcript at: .*")
    folders = re.compile(r"(?:Primary w|W)orking directory: (.+)|memory at `([^`\n]+)`")
    setting_names: ClassVar[Mapping[AgentSetting, str]] = {
        "context": "CLAUDE_CODE_MAX_CONTEXT_TOKENS",
        "output-limit": "CLAUDE_CODE_MAX_OUTPUT_TOKENS",
        "timeout": "API_TIMEOUT_MS and CLAUDE_STREAM_IDLE_TIMEOUT_MS, with API_FORCE_IDLE_TIMEOUT=0",
        "compaction": "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE",
        "all-tools": "ENABLE_TOOL_SEARCH=false",
        "fewer-tools": "--tools",
        "stable-prompt": "CLAUDE_CODE_ATTRIBUTION_HEADER=0",
    }

    def settings(self, connection: Connection) -> str:
        return as_json({"env": _variables(connection) | {"ANTHROPIC_AUTH_TOKEN": PLACEHOLDER_KEY}})

    def wire(self, connection: Connection, around: Surroundings, arguments: Sequence[str]) -> Invocation:
        variables = _variables(connection) | _CLOUDS_OFF | (_QUIET if around.scratch else {})
        if around.mcp_servers:  # it would hide their tools behind a search, whose results few local servers can read
            variables["ENABLE_TOOL_SEARCH"] = "false"
        # `env` in the user's settings.json beats the environment, and only --settings beats that.
        settings, files = json.dumps({"env": variables}), {}
        given, arguments = take_option(arguments, ["--settings"])
        if given is not None:  # Claude Code reads only one --settings, and the user's may hold a key
            path = around.folder / "claude-settings.json"
            settings, files = str(path), {path: as_json(merged(_given_settings(given), {"env": variables}))}
        tools = ["--mcp-config", json.dumps({"mcpServers": stdio_servers(around.mcp_servers)})]
        flags = [*(tools if around.mcp_servers else ()), "--settings", settings, "--model", connection.model]
        return Invocation([*flags, *arguments], variables, files)

    def one_shot(self, prompt: str, around: Surroundings) -> list[str]:
        # It refuses to skip approval altogether when it runs as root, as it does in most containers.
        allowed = ["Bash", "Edit", "Write", *(f"mcp__{name}" for name in around.mcp_servers)]
        return ["--permission-mode", "dontAsk", "--allowedTools", ",".join(allowed), "--print", "--", prompt]

    def has_stored_key(self, around: Surroundings) -> bool:
        own = Path(around.environment.get("CLAUDE_CONFIG_DIR") or around.home / ".claude") / "settings.json"
        project = () if around.scratch else (Path(".claude/settings.json"), Path(".claude/settings.local.json"))
        places = [("apiKeyHelper",), *(("env", name) for name in self.key_variables)]
        return any(member(text, *place) for text in map(text_if_any, (own, *project)) for place in places)

    def advise(self, remedy: Remedy, seen: Observation) -> Advice | None:
        if isinstance(remedy, StablePrompt) and seen.request and _ATTRIBUTION not in system_text(seen.request):
            return None  # the line is already off
        return super().advise(remedy, seen)

    def left_its_mark(self, headers: Headers, request: Request | None) -> bool:
        in_body = request and member(request.settings.get("metadata"), "user_id", "device_id")
        return bool(in_body) or "x-claude-code-session-id" in headers

    def marks(self, headers: Headers, request: Request) -> Marks:
        # The body's id comes first, since a database from 0.1.0 has it and has the header masked.
        in_body = text_member(request.settings.get("metadata"), "user_id", "session_id")
        session, subagent = in_body or headers.get("x-claude-code-session-id"), headers.get("x-claude-code-agent-id")
        kind: RequestKind | None = "subagent" if subagent else None
        if stated := headers.get("x-claude-code-request-class"):
            kind = _KINDS.get(stated, kind or "side")
        elif _ASKS_FOR_SUMMARY in last_user_text(request):
            kind = "compaction"
        summarised = any(_AFTER_SUMMARY in text for text in user_texts(request)[:1])
        return Marks(
            session,
            thread=subagent or session,
            parent=headers.get("x-claude-code-parent-agent-id", session) if subagent else None,
            kind=kind,
            compacted=summarised or "x-claude-code-context-compacted" in headers,
        )


def _variables(connection: Connection) -> dict[str, str]:
    return {
        "ANTHROPIC_BASE_URL": connection.url,
        **dict.fromkeys(_MODEL_VARIABLES, connection.model),
        **({"CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(connection.context)} if connection.context else {}),
        "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1",  # it then says which requests are compactions and side calls
        "CLAUDE_CODE_ATTRIBUTION_HEADER": "0",  # a line that opens the prompt and varies, which costs the cache
    }


def _given_settings(given: str) -> dict[str, Any]:
    try:
        settings = json.loads(given if given.lstrip().startswith("{") else read_text(Path(given)))
    except ValueError as error:
        raise UsageError(f"claude's --settings is not valid JSON: {error}.") from None
    if not isinstance(settings, dict):
        raise UsageError("claude's --settings must be a JSON object, or a file that holds one.")
    return settings


AGENT = ClaudeCode()
