"""Qwen Code, as of 0.24.4."""

import re
import sys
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
from tapbench.agents.reading import last_user_text, member, opening, tagged, user_texts
from tapbench.agents.writing import as_json, known, merged, stdio_servers, text_if_any
from tapbench.wire.model import Request

_OVERLAY = "QWEN_CODE_SYSTEM_SETTINGS_PATH"
_SYSTEM_FOLDERS = {"darwin": "/Library/Application Support/QwenCode", "win32": "C:/ProgramData/qwen-code"}
_ASKS_FOR_SUMMARY = "You are the component that summarizes"
_AFTER_SUMMARY = "Resume the prior task using the summary above"
_QUIET = {"general": {"enableAutoUpdate": False}, "privacy": {"usageStatisticsEnabled": False}}


class QwenCode(Agent):
    name = "qwen"
    title = "Qwen Code"

    first_request_bytes = 76_000

    settings_file = "~/.qwen/settings.json"
    model_flags = ("--model", "-m")

    user_agent = re.compile(r"QwenCode/")
    signature = re.compile(r"You are Qwen Code\b")
    wrappers = re.compile(rf"\A(?s:.*{_AFTER_SUMMARY}.*)|{tagged('system-reminder')}")
    changing_tools = frozenset({"edit", "write_file", "notebook_edit"})
    volatile_results = re.compile(r"^Process Group PGID: .*\n?", re.MULTILINE)
    volatile_prompt = re.compile(r"(?:Today's date is|The current date is:) [^.(\n]*")
    folders = re.compile(r"working in the directory: (.+)|`([^`\n]+)/memories`|\.qwen/projects/([^/\n]+)")
    setting_names: ClassVar[Mapping[AgentSetting, str]] = {
        "context": "generationConfig.contextWindowSize of the model in ~/.qwen/settings.json",
        "output-limit": "QWEN_CODE_MAX_OUTPUT_TOKENS",
        "timeout": "QWEN_CODE_API_TIMEOUT_MS, QWEN_STREAM_IDLE_TIMEOUT_MS and QWEN_STREAM_MAX_LIFETIME_MS",
        "fewer-tools": "--exclude-tools",
    }

    def settings(self, connection: Connection) -> str:
        return as_json(_settings(connection) | {"env": {self.key_variables[0]: PLACEHOLDER_KEY}})

    def wire(self, connection: Connection, around: Surroundings, arguments: Sequence[str]) -> Invocation:
        variables, files = {"OPENAI_BASE_URL": connection.v1, "OPENAI_MODEL": connection.model}, {}
        # A provider in the user's settings beats the environment and the flags, and only system settings beat that.
        # Qwen Code reads one such file, so an administrator's is left in force.
        system = Path(_SYSTEM_FOLDERS.get(sys.platform, "/etc/qwen-code"), "settings.json")
        if not Path(around.environment.get(_OVERLAY) or system).exists():
            settings = merged(_settings(connection), _QUIET if around.scratch else {})
            if around.mcp_servers:
                servers = stdio_servers(around.mcp_servers).items()  # by default their tools are behind a search
                settings["mcpServers"] = {name: server | {"alwaysLoadTools": True} for name, server in servers}
            path = around.folder / "qwen-settings.json"
            variables[_OVERLAY], files[path] = str(path), as_json(settings)
        return Invocation(["--auth-type", "openai", *arguments], variables, files)

    def one_shot(self, prompt: str, around: Surroundings) -> list[str]:
        return ["--yolo", f"--prompt={prompt}"]

    def has_stored_key(self, around: Surroundings) -> bool:
        folder, variable = around.home / ".qwen", self.key_variables[0]
        in_settings = member(text_if_any(folder / "settings.json"), "env", variable)
        return bool(in_settings or re.search(rf"^(export )?{variable}=.", text_if_any(folder / ".env"), re.MULTILINE))

    def marks(self, headers: Headers, request: Request) -> Marks:
        start = opening(request)
        kind: RequestKind | None = None
        if start.startswith(_ASKS_FOR_SUMMARY) or last_user_text(request).startswith(_ASKS_FOR_SUMMARY):
            kind = "compaction"
        elif "managed memory" in start:
            kind = "side"
        elif "subagent working for a parent agent" in start:
            kind = "subagent"
        return Marks(kind=kind, compacted=any(_AFTER_SUMMARY in text for text in user_texts(request)[:2]))


def _settings(connection: Connection) -> dict[str, Any]:
    model = {"id": connection.model, "baseUrl": connection.v1, "envKey": "OPENAI_API_KEY"}
    return {
        "security": {"auth": {"selectedType": "openai"}},
        "model": {"name": connection.model},
        "modelProviders": {"openai": [model | {"generationConfig": known(contextWindowSize=connection.context)}]},
    }


AGENT = QwenCode()
