"""OpenClaw, as of 2026.9.6."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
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
    Surroundings,
)
from tapbench.agents.reading import user_texts
from tapbench.agents.writing import as_json, known, merged, stdio_servers
from tapbench.wire.model import Request

_TIME = r"\[\w{3} \d{4}-\d\d-\d\d \d\d:\d\d[^]\n]{0,40}\]"
_RUNTIME = r"\nRuntime: agent=.*"
_SESSION = re.compile(r"\nRuntime: agent=\S+ \| session=(?P<key>\S+) \| sessionId=(?P<id>\S+)")
_QUIET_VARIABLES = {"OPENCLAW_NO_AUTO_UPDATE": "1", "OPENCLAW_DISABLE_BONJOUR": "1"}
_QUIET = {
    "logging": {"consoleLevel": "error"},
    "update": {"checkOnStart": False},
    "telemetry": {"enabled": False},
    "discovery": {"mdns": {"mode": "off"}},
    "models": {"catalogRefresh": {"enabled": False}},
    "agents": {"defaults": {"heartbeat": {"every": "0m"}, "skipBootstrap": True}},
}


class OpenClaw(Agent):
    name = "openclaw"
    title = "OpenClaw"

    first_request_bytes = 38_000

    settings_file = "~/.openclaw/openclaw.json"
    advice = (
        "A gateway that is already running keeps the settings that it started with. "
        "`openclaw agent --local` and `openclaw agent exec` need none."
    )
    model_flags = ("--model",)

    signature = re.compile(r"running inside OpenClaw\b")
    wrappers = re.compile(
        r"<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>(?s:.*?)(?:<<<END_OPENCLAW_INTERNAL_CONTEXT>>>|\Z)"
        rf"|\A{_TIME}|{_RUNTIME}"
    )
    trailer = "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>"
    changing_tools = frozenset({"edit", "write", "apply_patch"})
    volatile_prompt = re.compile(f"{_TIME}|{_RUNTIME}")
    folders = re.compile(r"Working directory: (.+)")
    setting_names: ClassVar[Mapping[AgentSetting, str]] = {
        "context": "contextWindow of the model in openclaw.json",
        "output-limit": "maxTokens of the model in openclaw.json",
        "timeout": "timeoutSeconds of the provider in openclaw.json, and agents.defaults.timeoutSeconds if it is lower",
        "all-tools": "tools.toolSearch: false in openclaw.json",
        "fewer-tools": "tools.deny in openclaw.json",
    }

    def settings(self, connection: Connection) -> str:
        return as_json(_settings(connection, PLACEHOLDER_KEY))

    def wire(self, connection: Connection, around: Surroundings, arguments: Sequence[str]) -> Invocation:
        environment, path = around.environment, around.folder / "openclaw.json"
        settings = _settings(connection, f"${{{self.key_variables[0]}}}")
        variables = {"OPENCLAW_CONFIG_PATH": str(path)}
        if around.mcp_servers:
            settings["mcp"] = {"servers": stdio_servers(around.mcp_servers)}
        if around.scratch:
            settings, variables = merged(settings, _QUIET), variables | _QUIET_VARIABLES
            settings = merged(settings, {"logging": {"file": str(around.folder / "openclaw.log")}})
        state = Path(environment.get("OPENCLAW_STATE_DIR") or around.home / ".openclaw")
        own = Path(environment.get("OPENCLAW_CONFIG_PATH") or state / "openclaw.json")
        if own.is_file():  # keys beside an $include win over it
            settings = {"$include": str(own.resolve())} | settings
            roots = (environment.get("OPENCLAW_INCLUDE_ROOTS"), str(own.resolve().parent))
            variables["OPENCLAW_INCLUDE_ROOTS"] = os.pathsep.join(filter(None, roots))
        return Invocation(arguments, variables, {path: as_json(settings)})

    def one_shot(self, prompt: str, around: Surroundings) -> list[str]:
        return ["agent", "exec", "--", prompt]

    def turn(self, prompt: str, around: Surroundings, *, continues: bool) -> list[str]:
        # `agent exec` keeps no session.
        return ["agent", "--local", "--session-id", "conversation", f"--message={prompt}"]

    def marks(self, headers: Headers, request: Request) -> Marks:
        line = _SESSION.search(next(iter(user_texts(request)), ""))
        if line is None:
            return Marks()
        if ":subagent:" in line["key"]:  # it does not name its parent
            return Marks(thread=line["id"], kind="subagent")
        return Marks(line["id"], line["id"])


def _settings(connection: Connection, key: str) -> dict[str, Any]:
    name = connection.model
    model = known(id=name, name=name, contextWindow=connection.context, maxTokens=connection.output_limit)
    provider = {"baseUrl": connection.v1, "apiKey": key, "api": "openai-completions", "models": [model]}
    chosen = {"defaults": {"model": {"primary": f"{PROVIDER}/{name}"}}}
    return {"agents": chosen, "models": {"providers": {PROVIDER: provider}}}


AGENT = OpenClaw()
