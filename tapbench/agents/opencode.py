"""opencode, as of 1.19.5."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from tapbench.agents.interface import (
    PLACEHOLDER_KEY,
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
from tapbench.agents.reading import opening, tagged, user_texts
from tapbench.agents.writing import as_json, known, merged
from tapbench.errors import UsageError
from tapbench.wire.model import Request

_CONTENT = "OPENCODE_CONFIG_CONTENT"
_QUIET = {f"OPENCODE_DISABLE_{name}": "1" for name in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")}
_AFTER_SUMMARY = "What did we do so far?"


class Opencode(Agent):
    name = "opencode"
    title = "opencode"

    first_request_bytes = 31_000

    settings_file = "~/.config/opencode/opencode.json"
    model_flags = ("--model", "-m")

    user_agent = re.compile(r"opencode/")
    signature = re.compile(r"You are opencode\b", re.IGNORECASE)
    id_headers = frozenset({"x-session-id", "x-opencode-session-id", "x-session-affinity", "x-parent-session-id"})
    wrappers = re.compile(
        rf"{tagged('system-reminder')}|\A{re.escape(_AFTER_SUMMARY)}\Z|\AContinue if you have next steps.*"
    )
    changing_tools = frozenset({"edit", "multiedit", "write", "patch", "apply_patch"})
    volatile_results = re.compile(r"\bses_\w+")
    volatile_prompt = re.compile(r"Today's date: .*")
    folders = re.compile(r"Working directory: (.+)|Workspace root folder: (.+)")
    setting_names: ClassVar[Mapping[AgentSetting, str]] = {
        "context": "limit.context of the model in opencode.json",
        "output-limit": "limit.output of the model in opencode.json",
        "timeout": "headerTimeout, chunkTimeout and any timeout in the provider's options in opencode.json",
        "compaction": "compaction.reserved in opencode.json",
        "fewer-tools": "tools in opencode.json",
    }

    def settings(self, connection: Connection) -> str:
        return as_json(_settings(connection, PLACEHOLDER_KEY))

    def wire(self, connection: Connection, around: Surroundings, arguments: Sequence[str]) -> Invocation:
        variable = self.key_variables[0]
        key = None if around.environment[variable] == PLACEHOLDER_KEY else f"{{env:{variable}}}"
        settings = _settings(connection, key)
        # Any of these could name another provider in the user's own settings.
        chosen = {"model": settings["model"]}
        settings |= {"small_model": settings["model"], "enabled_providers": [PROVIDER]}
        settings["agent"] = dict.fromkeys(("build", "plan", "general", "explore", "title", "compaction"), chosen)
        if servers := around.mcp_servers:
            settings["mcp"] = {name: {"type": "local", "command": list(command)} for name, command in servers.items()}
        if around.scratch:
            settings |= {"share": "disabled", "permission": "allow"}
        content = json.dumps(merged(_given_settings(around), settings))
        return Invocation(arguments, {_CONTENT: content} | (_QUIET if around.scratch else {}))

    def one_shot(self, prompt: str, around: Surroundings) -> list[str]:
        return ["run", "--", prompt]

    def turn(self, prompt: str, around: Surroundings, *, continues: bool) -> list[str]:
        command, *rest = self.one_shot(prompt, around)
        return [command, *["--continue"] * continues, *rest]

    def typed_text(self, text: str) -> str:
        typed = super().typed_text(text)
        quoted = " " in typed and re.fullmatch(r'"((?:[^"\\]|\\.)*+)"', typed, re.DOTALL)
        return quoted[1].replace('\\"', '"') if quoted else typed  # `opencode run` quotes an argument with a space

    def left_its_mark(self, headers: Headers, request: Request | None) -> bool:
        return "x-opencode-session-id" in headers

    def marks(self, headers: Headers, request: Request) -> Marks:
        thread = headers.get("x-session-id") or headers.get("x-opencode-session-id")
        parent = headers.get("x-parent-session-id")
        start = opening(request)
        kind: RequestKind | None = "subagent" if parent else None
        if not request.tools and start.startswith("You are a title generator"):
            kind = "side"
        elif not request.tools and "summariz" in start:
            kind = "compaction"
        return Marks(parent or thread, thread, parent, kind, compacted=_AFTER_SUMMARY in user_texts(request)[:1])


def _settings(connection: Connection, key: str | None) -> dict[str, Any]:
    limits = {"limit": {"context": connection.context, "output": connection.output_limit}}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": known(baseURL=connection.v1, apiKey=key),
        "models": {connection.model: limits if connection.context else {}},
    }
    return {"model": f"{PROVIDER}/{connection.model}", "provider": {PROVIDER: provider}}


def _given_settings(around: Surroundings) -> dict[str, Any]:
    try:
        return dict(json.loads(around.environment.get(_CONTENT) or "{}"))
    except (ValueError, TypeError):
        raise UsageError(
            f"${_CONTENT} must be a JSON object without comments, so that tapbench can add to it."
        ) from None


AGENT = Opencode()
