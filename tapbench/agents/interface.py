"""What tapbench knows about an agent. Each agent's file subclasses `Agent`, and names an instance of it `AGENT`.

The defaults describe a program that tapbench knows nothing about, so a file states only what differs.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Literal, TypeAlias

from tapbench.agents.reading import user_texts
from tapbench.diagnose.advice import Advice
from tapbench.diagnose.habits import Habits
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.remedies import Remedy
from tapbench.diagnose.traits import Adviser
from tapbench.wire.model import Dialect, Message, Request, ToolCall
from tapbench.wire.shapes import Object

PLACEHOLDER_KEY = "sk-local"
"""Most clients refuse to start without a key, and a server that checks none ignores this one."""
PROVIDER = "tap"
"""The name under which the proxy is added to an agent's list of model providers."""

Headers: TypeAlias = Mapping[str, str]
"""A request's headers, by their names in lower case."""
RequestKind: TypeAlias = Literal["main", "subagent", "side", "compaction"]
AgentSetting: TypeAlias = Literal[
    "context", "output-limit", "timeout", "compaction", "all-tools", "fewer-tools", "stable-prompt"
]
"""Things that a fix may ask of an agent. `all-tools` turns tool search off, and `compaction` is its threshold."""


@dataclass(frozen=True, slots=True)
class Marks:
    """What a request says about its place in a session. None means that it does not say. Ids are opaque."""

    session: str | None = None
    """The same for the main conversation and its sub-agents. Where `parent` is in another session, that one counts."""
    thread: str | None = None
    """The same for all requests of one conversation, its compactions and side calls included."""
    parent: str | None = None
    """The `thread` of the conversation that started this sub-agent."""
    kind: RequestKind | None = None
    """`compaction` is the request for a summary, in a main conversation or in a sub-agent's."""
    compacted: bool = False
    """A summary stands in for the earlier history. It may stay true for the rest of the conversation."""


@dataclass(frozen=True, slots=True)
class Connection:
    """The model that an agent is to use."""

    url: str
    """The proxy's address with its /t/ and /u/ prefixes, and without /v1."""
    model: str
    context: int | None = None
    key: str | None = field(default=None, repr=False)
    """The key that the server's target names. It replaces any that the agent has."""

    @property
    def v1(self) -> str:
        return f"{self.url}/v1"

    @property
    def output_limit(self) -> int | None:
        """A limit for agents that must be given one. They keep this much of the context free."""
        return self.context and min(max(4096, self.context // 16), self.context // 2)


@dataclass(frozen=True, slots=True)
class Surroundings:
    """Where an agent is to run."""

    folder: Path
    """An empty private folder, for the files that tapbench writes."""
    environment: Mapping[str, str]
    scratch: bool = False
    """The folder is also the agent's home, so it has none of the user's settings. Updates and telemetry are off."""
    mcp_servers: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The command line of each MCP server to add, by its name."""

    @property
    def home(self) -> Path:
        return Path(self.environment.get("HOME") or Path.home())


@dataclass(frozen=True, slots=True)
class Invocation:
    """A command line, its environment, and the files to write before it runs."""

    arguments: Sequence[str]
    """From `Agent.wire`, those after the program's name. From `prepare`, the whole command line."""
    environment: Mapping[str, str] = field(default_factory=dict)
    """From `Agent.wire`, the variables to set. From `prepare`, the whole environment."""
    files: Mapping[Path, str] = field(default_factory=dict)


class Agent(Habits, Adviser):
    name: ClassVar[str]
    """The name of its program, which is also its client label."""
    title: ClassVar[str]

    # How it is connected.
    settings_file: ClassVar[str]
    """Where the text from `settings` goes, in words for the user."""
    advice: ClassVar[str] = ""
    """What else its user must know to connect it. It is also shown after a launch in which no request came."""
    api_path: ClassVar[str] = "/v1"
    """What follows the proxy's prefixes in its base URL."""
    key_advice: ClassVar[str] = f"put it in place of {PLACEHOLDER_KEY}"
    key_variables: ClassVar[tuple[str, ...]] = ("OPENAI_API_KEY",)
    """The variables in which it looks for a key. tapbench sets the first."""
    model_flags: ClassVar[tuple[str, ...]] = ()
    takes_mcp: ClassVar[bool] = True

    # What it asks of a server.
    api: ClassVar[Dialect] = "chat"
    """The API that it uses when tapbench connects it."""
    first_request_bytes: ClassVar[int] = 0
    """The size of its first request with no settings of the user's, to the nearest thousand; 0 if not measured."""
    least_context: ClassVar[int] = 0
    """It refuses to start with fewer tokens of context."""

    # How its traffic reads.
    user_agent: ClassVar[re.Pattern[str] | None] = None
    signature: ClassVar[re.Pattern[str] | None] = None
    """Is found near the start of its first message, for an agent that sends only its SDK's User-Agent."""
    id_headers: ClassVar[frozenset[str]] = frozenset()
    """The headers that `marks` reads as ids. A hash of the value serves as well as the value."""
    label_headers: ClassVar[frozenset[str]] = frozenset()
    """The headers that `marks` reads as words, or as JSON that holds words and ids."""
    wrappers: ClassVar[re.Pattern[str] | None] = None
    """Matches the text that it adds to a user's message, or sends as one."""
    trailer: ClassVar[str | None] = None
    """The start of a user message of its own, with which it ends every request."""
    changing_tools: ClassVar[frozenset[str]] = frozenset()
    volatile_results: ClassVar[re.Pattern[str] | None] = None
    """Matches what differs between two results of the same call, besides the usual ids and timings."""
    volatile_prompt: ClassVar[re.Pattern[str] | None] = None
    """Matches what differs between two runs of the same task, such as the date."""
    folders: ClassVar[re.Pattern[str] | None] = None
    """Finds the folders that its prompt names, such as the working one. Each has a group of its own."""
    setting_names: ClassVar[Mapping[AgentSetting, str]] = {}
    """Its own name for each setting, as a phrase that can follow "set"."""

    def settings(self, connection: Connection) -> str:
        """Return the settings that a user pastes into `settings_file` to connect it for good."""
        raise NotImplementedError

    def wire(self, connection: Connection, around: Surroundings, arguments: Sequence[str]) -> Invocation:
        """Connect one run, whose own arguments are given. This may read the user's settings, and never writes.

        A key stays in the first of `key_variables`, since any user of the machine can read a command line.
        """
        raise NotImplementedError

    def one_shot(self, prompt: str, around: Surroundings) -> list[str]:
        """Return the arguments with which it does one task, asks nobody for approval, and prints its answer."""
        raise NotImplementedError

    def turn(self, prompt: str, around: Surroundings, *, continues: bool) -> list[str]:
        """Return the arguments of one turn of the only conversation in a scratch home. Otherwise as `one_shot`."""
        return [*["--continue"] * continues, *self.one_shot(prompt, around)]

    def answer_in(self, printed: str) -> str:
        """Return what a turn printed without the agent's own lines, which would be scored and would name it."""
        return printed

    def in_own_form(self, body: Object) -> Object | None:
        """Rewrite a plain request to its API with the habits that servers fail on. Return None if it has none."""
        return None

    def has_stored_key(self, around: Surroundings) -> bool:
        """Say whether the user's settings hold a key, which a placeholder must not hide."""
        return False

    def left_its_mark(self, headers: Headers, request: Request | None) -> bool:
        """Say whether a request has a header or a field that only this agent sends."""
        return False

    def advise(self, remedy: Remedy, seen: Observation) -> Advice | None:
        """Add its own name for the setting that a remedy is about."""
        name = next((name for setting, name in self.setting_names.items() if setting == remedy.agent_setting), None)
        general = remedy.general_advice(seen.request)
        return replace(general, words=f"{general.words} In {self.title}, set {name}.") if name else None

    def marks(self, headers: Headers, request: Request) -> Marks:
        """Read what a request says about its session, its conversation and its purpose."""
        return Marks()

    def typed_text(self, text: str) -> str:
        """Return the part of a user message that the user typed, which is empty if the agent wrote all of it."""
        return _without(self.wrappers, text).strip()

    def first_typed(self, request: Request) -> str:
        """Return the first thing that the user typed, given the first request of a conversation."""
        return next(filter(None, map(self.typed_text, user_texts(request))), "")

    def changes_something(self, call: ToolCall) -> bool:
        return call.name in self.changing_tools

    def stable_result(self, text: str) -> str:
        return super().stable_result(_without(self.volatile_results, text))

    def stable_prompt(self, text: str) -> str:
        """Return a system or user message without the parts that differ on every run."""
        return _without(self.volatile_prompt, text)

    def folders_in(self, messages: Sequence[Message]) -> dict[int, str]:
        """Return the first match of each group of `folders`, by its number. The root is in every path, so is left."""
        prompt = "\n".join(message.text for message in messages if message.role in ("system", "user"))
        found = reversed(list(self.folders.finditer(prompt))) if self.folders else ()
        return {each.lastindex: name for each in found if each.lastindex and (name := each[each.lastindex].rstrip("/"))}


def _without(pattern: re.Pattern[str] | None, text: str) -> str:
    return pattern.sub("", text) if pattern else text
