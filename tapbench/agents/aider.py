"""aider, as of 0.86.2. It offers its model no tools, and reads the edits out of the answer."""

import re
from collections.abc import Mapping, Sequence
from typing import ClassVar

from tapbench.agents.interface import (
    PLACEHOLDER_KEY,
    Agent,
    AgentSetting,
    Connection,
    Headers,
    Invocation,
    Marks,
    Surroundings,
)
from tapbench.agents.reading import last_user_text, opening
from tapbench.agents.writing import as_json, as_yaml
from tapbench.wire.model import Request

_COMMITS = "one-line Git commit messages"
_SUMMARISES = "summarize this partial conversation"
_OWN_LINES = re.compile(r"\A(?s:.*?)^Aider v\d.*(?:\n.+)*|^Tokens: \S+ sent, .*", re.MULTILINE)
_QUIET = ("--no-check-update", "--no-analytics", "--no-show-release-notes")


class Aider(Agent):
    name = "aider"
    title = "aider"

    settings_file = "~/.aider.conf.yml"
    advice = "aider takes the context from max_input_tokens in ~/.aider.model.metadata.json."
    model_flags = ("--model",)
    takes_mcp = False

    signature = re.compile(rf"\AAct as an expert (software developer|code analyst|architect)|{_COMMITS}|{_SUMMARISES}")
    wrappers = re.compile(r"\n\n(To suggest changes to a file you MUST|# \*SEARCH/REPLACE block\* Rules)(?s:.*)")
    setting_names: ClassVar[Mapping[AgentSetting, str]] = {
        "context": "max_input_tokens in ~/.aider.model.metadata.json",
        "output-limit": "extra_params.max_tokens in ~/.aider.model.settings.yml",
        "timeout": "--timeout",
        "compaction": "--max-chat-history-tokens",
        "stable-prompt": "--map-refresh files",
    }

    def settings(self, connection: Connection) -> str:
        return as_yaml(_options(connection) | {"openai-api-key": PLACEHOLDER_KEY})

    def wire(self, connection: Connection, around: Surroundings, arguments: Sequence[str]) -> Invocation:
        options, files = _options(connection), {}
        if connection.context:
            path = around.folder / "aider-models.json"
            limits = {"max_input_tokens": connection.context, "max_output_tokens": connection.output_limit}
            files[path] = as_json({options["model"]: limits | {"litellm_provider": "openai", "mode": "chat"}})
            options["model-metadata-file"] = str(path)
        flags = [word for name, value in options.items() for word in (f"--{name}", value)]
        # LiteLLM prefers this variable to --openai-api-base, and a .env file would replace one in the environment.
        flags += ["--set-env", f"OPENAI_BASE_URL={connection.v1}"]
        variables = {"OPENAI_BASE_URL": connection.v1, "OPENAI_API_BASE": connection.v1}
        if around.scratch:
            flags += _QUIET
            variables["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
        return Invocation([*flags, *arguments], variables, files)

    def one_shot(self, prompt: str, around: Surroundings) -> list[str]:
        return ["--yes-always", "--no-git", "--no-pretty", "--no-show-model-warnings", f"--message={prompt}"]

    def turn(self, prompt: str, around: Surroundings, *, continues: bool) -> list[str]:
        return [*["--restore-chat-history"] * continues, "--no-detect-urls", *self.one_shot(prompt, around)]

    def answer_in(self, printed: str) -> str:
        return _OWN_LINES.sub("", printed).strip()

    def marks(self, headers: Headers, request: Request) -> Marks:
        start = opening(request)
        return Marks(kind="side" if _COMMITS in start else "compaction" if _SUMMARISES in start else None)

    def first_typed(self, request: Request) -> str:
        return self.typed_text(last_user_text(request))  # made-up examples come first, as turns of the user's


def _options(connection: Connection) -> dict[str, str]:
    model = f"openai/{connection.model}"
    return {"openai-api-base": connection.v1, "model": model, "weak-model": model, "editor-model": model}


AGENT = Aider()
