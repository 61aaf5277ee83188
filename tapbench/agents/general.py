"""Any program that has no file of its own. It is connected through the variables that the vendors' SDKs read."""

import re
from collections.abc import Sequence

from tapbench.agents.interface import PLACEHOLDER_KEY, Agent, Connection, Headers, Invocation, Marks, Surroundings
from tapbench.agents.reading import tagged
from tapbench.agents.writing import as_exports
from tapbench.errors import UsageError
from tapbench.wire.model import Request

# goose sends the first. Gateways that keep a session on one server have made the others common.
_SESSION_HEADERS = ("agent-session-id", "x-session-id", "x-session-affinity", "session-id")


class General(Agent):
    name = "openai"
    title = "This program"

    settings_file = "the agent's environment"
    advice = (
        "The OpenAI SDKs read OPENAI_BASE_URL, LlamaIndex OPENAI_API_BASE, the Anthropic SDKs ANTHROPIC_BASE_URL, and "
        "Ollama's OLLAMA_HOST. A base URL in the program's own code or settings wins over these."
    )
    takes_mcp = False

    id_headers = frozenset(_SESSION_HEADERS)
    wrappers = re.compile(tagged("system-reminder", "environment_context", "environment_details"))
    changing_tools = frozenset({"Edit", "Write", "edit", "write", "edit_file", "write_file", "apply_patch"})

    def settings(self, connection: Connection) -> str:
        return as_exports(_variables(connection) | {"OPENAI_API_KEY": PLACEHOLDER_KEY})

    def wire(self, connection: Connection, around: Surroundings, arguments: Sequence[str]) -> Invocation:
        variables = _variables(connection)
        if not any(map(around.environment.get, ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"))):
            variables["ANTHROPIC_API_KEY"] = around.environment[self.key_variables[0]]
        return Invocation(arguments, variables)

    def one_shot(self, prompt: str, around: Surroundings) -> list[str]:
        raise UsageError("tapbench does not know how this program takes a prompt. Give it a target with a command.")

    def marks(self, headers: Headers, request: Request) -> Marks:
        return Marks(session=next(filter(None, map(headers.get, _SESSION_HEADERS)), None))


def _variables(connection: Connection) -> dict[str, str]:
    return {
        "OPENAI_BASE_URL": connection.v1,
        "OPENAI_API_BASE": connection.v1,
        "ANTHROPIC_BASE_URL": connection.url,
        "OLLAMA_HOST": connection.url,
        "OPENAI_MODEL": connection.model,
    }


AGENT = General()
