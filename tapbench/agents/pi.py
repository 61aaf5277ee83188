"""pi, as of 1.11.0."""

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
    Surroundings,
)
from tapbench.agents.reading import opening, user_texts
from tapbench.agents.writing import as_json, known, stdio_servers
from tapbench.wire.model import Request

_AFTER_SUMMARY = "The conversation history before this point was compacted"


class Pi(Agent):
    name = "pi"
    title = "pi"

    first_request_bytes = 6_000

    settings_file = "~/.pi/agent/models.json"
    advice = f"Choose the model with `pi --provider {PROVIDER} --model NAME`."
    model_flags = ("--model",)

    user_agent = re.compile(r"pi/")
    signature = re.compile(r"(running|operating) inside pi, ")
    id_headers = frozenset({"x-session-affinity"})
    wrappers = re.compile(rf"\A{_AFTER_SUMMARY}(?s:.*)")
    changing_tools = frozenset({"edit", "write"})
    volatile_prompt = re.compile(r"^Current date.*", re.MULTILINE)
    folders = re.compile(r"<cwd>\n(.+)")
    setting_names: ClassVar[Mapping[AgentSetting, str]] = {
        "context": "contextWindow of the model in ~/.pi/agent/models.json",
        "output-limit": "maxTokens of the model in ~/.pi/agent/models.json",
        "timeout": "httpIdleTimeoutMs in ~/.pi/agent/settings.json",
        "compaction": "compaction.reserveTokens in ~/.pi/agent/settings.json",
        "fewer-tools": "--tools",
    }

    def settings(self, connection: Connection) -> str:
        return as_json({"providers": {PROVIDER: _provider(connection, PLACEHOLDER_KEY)}})

    def wire(self, connection: Connection, around: Surroundings, arguments: Sequence[str]) -> Invocation:
        # The user's models.json wins over an extension, and may hold what `connect` printed, so the name differs.
        name, path = f"{PROVIDER}-launch", around.folder / "pi-provider.js"
        calls = [("registerProvider", name, _provider(connection, f"${self.key_variables[0]}"))]
        # By default the model reaches MCP tools only from a script, where their calls cannot be counted.
        servers = stdio_servers(around.mcp_servers).items()
        calls += [("registerMcpServer", key, server | {"exposure": "direct"}) for key, server in servers]
        lines = "".join(f"  pi.{method}({json.dumps(key)}, {json.dumps(value)});\n" for method, key, value in calls)
        return Invocation(
            ["-e", str(path), "--provider", name, "--model", connection.model, *arguments],
            {"PI_OFFLINE": "1"} if around.scratch else {},
            {path: f"export default function (pi) {{\n{lines}}}\n"},
        )

    def one_shot(self, prompt: str, around: Surroundings) -> list[str]:
        return ["--print", "--", prompt]

    def marks(self, headers: Headers, request: Request) -> Marks:
        session = headers.get("x-session-affinity")
        summarises = not request.tools and "summarization" in opening(request)
        summarised = any(text.startswith(_AFTER_SUMMARY) for text in user_texts(request)[:1])
        return Marks(session, session, kind="compaction" if summarises else None, compacted=summarised)


def _provider(connection: Connection, key: str) -> dict[str, Any]:
    model = {
        **known(id=connection.model, contextWindow=connection.context, maxTokens=connection.output_limit),
        "name": connection.model,
        "reasoning": False,
        "input": ["text"],
        "cost": dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0),
        "compat": {"sendSessionAffinityHeaders": True},
    }
    return {"baseUrl": connection.v1, "apiKey": key, "api": "openai-completions", "models": [model]}


AGENT = Pi()
