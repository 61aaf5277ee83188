"""Reads tapbench.toml and resolves the targets that it names. API keys stay in the environment."""

import contextlib
import hashlib
import os
import re
import sys
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, get_type_hints
from urllib.parse import urlsplit

import platformdirs
from msgspec import Meta

from tapbench.endpoint import NAME, Endpoint, split_named
from tapbench.errors import UsageError
from tapbench.files import read_text
from tapbench.validation import FieldTypes, Texts, check_fields, suggestion

FILE_NAME = "tapbench.toml"
_LOOK_ALIKES = (
    ("[\xa0\u202f\u200b]", "a no-break or zero-width space; type a plain one"),
    ("[“”‘’]", "curly quotes; type straight ones"),
    ("^```", "a Markdown fence; delete it"),
    (r'"[A-Za-z]:\\[^\\]', "a Windows path; put it in single quotes, where a backslash is only that"),
)
_RUBRIC = {"tool_accuracy": 25, "response_quality": 25, "error_handling": 15, "autonomy": 15, "speed": 10, "ux": 10}

_NonEmpty: TypeAlias = Annotated[str, Meta(min_length=1, description="a string")]
_Table: TypeAlias = Annotated[dict[str, Any], Meta(description="a table")]
_Price: TypeAlias = Annotated[float, Meta(ge=0, le=sys.float_info.max, description="a number, zero or more")]
_Weight: TypeAlias = Annotated[float, Meta(gt=0, lt=1e9, description="a number above zero")]
_Label: TypeAlias = Annotated[str, Meta(description="a label of letters, digits, dots and dashes"), NAME.fullmatch]
_Variable: TypeAlias = Annotated[
    str, Meta(description="the name of an environment variable, not the key"), str.isidentifier
]
_Word: TypeAlias = str | bool | int | float
_DIGEST = "sha256:"
_VARIANT_NAME = re.compile(r"(.+?)\[(\w+=.*)\]", re.DOTALL)
_RESERVED_PLACEHOLDERS = ("port", "prompt", "session")
Values: TypeAlias = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True, slots=True)
class Target:
    """A server or an agent's command line, under a name. The annotations are the rules for tapbench.toml."""

    name: str
    url: _NonEmpty | None = None
    model: _NonEmpty | None = None
    api_key_env: _Variable | None = None
    dialect: Literal["chat"] | None = None
    command: Texts | None = None
    client: _Label | None = None
    usd_per_hour: _Price | None = None
    usd_per_million_input: _Price | None = None
    usd_per_million_output: _Price | None = None
    start: Texts | None = None
    env: Mapping[str, str] | None = field(default=None, repr=False, hash=False)
    cwd: _NonEmpty | None = None
    vary: Values | None = field(default=None, hash=False)
    variant: Mapping[str, str] | None = field(default=None, hash=False)
    """The values that this variant has. They are also in its name."""
    agent: str | None = None
    """The agent that tapbench runs on this server, from `--agent`. The name is then AGENT@TARGET."""

    @property
    def own_name(self) -> str:
        """Its name without that of the agent on it."""
        return self.name.removeprefix(f"{self.agent}@") if self.agent else self.name

    @property
    def endpoint(self) -> Endpoint:
        if self.url is None and self.start:
            raise UsageError(f"target {self.name} has a start and no url. Use it with `launch`, `doctor` or a run.")
        if self.url is None:
            raise UsageError(f"target {self.name} is a command, and this needs a target with a url.")
        return Endpoint.parse(self.url)

    @property
    def is_agent(self) -> bool:
        """Whether it runs its own tools, unlike a bare model."""
        return bool(self.command or self.client)

    def api_key(self) -> str | None:
        if self.api_key_env is None:
            return None
        key = os.environ.get(self.api_key_env, "").strip()
        if not (key and key.isascii() and key.isprintable()):
            problem = "has a character that a header cannot carry" if key else "is not set"
            raise UsageError(f"target {self.name} takes its key from ${self.api_key_env}, which {problem}.")
        return key

    def key_if_set(self) -> str | None:
        """Return the key, to mask it. A missing one is an error only where it is to be sent."""
        with contextlib.suppress(UsageError):
            return self.api_key()
        return None

    def settings(self) -> dict[str, Any]:
        """Return what is stored with a run. The values of `env` may be keys, so only a digest of each is kept."""
        env = self.env and {name: _digest(value) for name, value in self.env.items()}
        given = asdict(self) | {"env": env}
        return {key: value for key, value in given.items() if value is not None and key != "name"}

    @classmethod
    def from_settings(cls, name: str, settings: Mapping[str, Any]) -> "Target":
        lists = {key: tuple(settings[key]) if settings.get(key) else None for key in ("command", "start")}
        return cls(name, **{**settings, **lists})


def keys_of(targets: Iterable[Target]) -> set[str]:
    """Return those of the targets' keys that are set."""
    return {key for target in targets if (key := target.key_if_set())}


def _digest(value: str) -> str:
    if value.startswith(_DIGEST):
        return value
    return _DIGEST + hashlib.sha256(value.encode(errors="surrogatepass")).hexdigest()[:8]


def parse_values(text: str) -> tuple[str, tuple[str, ...]]:
    """Read a value of `--vary`, which is NAME=A,B."""
    name, equals, values = text.partition("=")
    if not (equals and name.strip().isidentifier()) or name.strip() in _RESERVED_PLACEHOLDERS:
        raise UsageError(f"bad --vary {text!r}: give a placeholder's name and its values, as in kv=f16,q4_0.")
    return name.strip(), tuple(value.strip() for value in values.split(","))


@dataclass(frozen=True, slots=True)
class TelegramSettings:
    allowed_chats: Annotated[tuple[int, ...], Meta(description="a list of whole numbers")] = ()
    token_env: _Variable = "TELEGRAM_BOT_TOKEN"
    url: _NonEmpty = "https://api.telegram.org"


@dataclass(frozen=True, slots=True)
class Config:
    path: Path | None = None
    targets: Mapping[str, Target] = field(default_factory=dict)
    contenders: tuple[str, ...] = ()
    mute: tuple[str, ...] = ()
    rubric: Mapping[str, float] = field(default_factory=lambda: dict(_RUBRIC))
    """Each dimension's weight."""
    telegram: TelegramSettings = TelegramSettings()

    def target(self, text: str) -> Target:
        """Resolve a value of `--to`: NAME, NAME[KEY=VALUE], URL or NAME=URL."""
        if text not in self.targets and (named := _VARIANT_NAME.fullmatch(text)):
            pairs = (pair.partition("=") for pair in re.split(r",(?=\w+=)", named[2]))
            return replace(self.target(named[1]), name=text, variant={key: value for key, _, value in pairs})
        name, url = split_named(text)
        if name is None and text in self.targets:
            return self.targets[text]
        if name is None and "/" not in text and ":" not in text:
            where = f"in {self.path}" if self.path else f"(there is no {FILE_NAME})"
            advice = suggestion(text, self.targets) or " Give a URL, such as http://127.0.0.1:8080."
            raise UsageError(f"no target named {text!r} {where}.{advice}")
        endpoint = Endpoint.parse(url)
        if name and name in self.targets:
            return _at_url(self.targets[name], url)
        return Target(name or endpoint.authority + endpoint.prefix, url)

    def targets_for(self, texts: Sequence[str]) -> list[Target]:
        targets = [self.target(text) for text in texts]
        names = [target.name for target in targets]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise UsageError(f"target {twice} is given twice. Tell the two apart with NAME=URL.")
        return targets

    def recorded_upstream(self, name: str, url: str) -> Target:
        """Make a target of an exchange's upstream, with what the targets at the same address say of it.

        No key is recorded, so it takes theirs. It also takes their client label, which marks it as an agent.
        """
        same = [target for target in self.targets.values() if target.url and target.endpoint.root == url]
        key = next((target.api_key_env for target in same if target.api_key_env), None)
        return Target(
            name, url, api_key_env=key, client=next((target.client for target in same if target.client), None)
        )

    def default_contenders(self) -> tuple[str, ...]:
        """Return `contenders`. A server is started only when the user names it, since this file may be another's."""
        if started := next((name for name in self.contenders if self.targets[name].start), None):
            raise UsageError(f"contenders has {started}, which starts a server, so it must be named: --to {started}.")
        return self.contenders


def _at_url(target: Target, url: str) -> Target:
    """Point a configured target at another URL. Its API key is kept only for the same scheme and host."""
    old, new = urlsplit(target.url or ""), urlsplit(url)
    same_host = (old.scheme, old.hostname) == (new.scheme, new.hostname)
    moved = replace(target, url=url, command=None, start=None, env=None, cwd=None, vary=None)
    return replace(moved, api_key_env=target.api_key_env if same_host else None)


def default_database() -> Path:
    return platformdirs.user_data_path("tapbench", appauthor=False) / "tapbench.db"


def load_config(path: Path | None = None) -> Config:
    places = (Path(FILE_NAME), platformdirs.user_config_path("tapbench", appauthor=False) / FILE_NAME)
    path = path or next((place for place in places if place.is_file()), None)
    if path is None:
        return Config()
    text = read_text(path)
    try:
        return _config(path, tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path}: {error}.{_paste_hint(text, str(error))}") from None
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def _paste_hint(text: str, error: str) -> str:
    """Name a look-alike character that pasting left in the bad line. The line may hold a key, so it is not shown."""
    at = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(at[1]) - 1] if at else ""
    return next((f" That line has {what}." for pattern, what in _LOOK_ALIKES if re.search(pattern, line)), "")


_TOP_KEYS = {"contenders": Texts, "mute": Texts, "targets": _Table, "rubric": _Table, "telegram": _Table}
_TELEGRAM_KEYS = get_type_hints(TelegramSettings, include_extras=True)
_TARGET_KEYS = {
    **{
        key: hint
        for key, hint in get_type_hints(Target, include_extras=True).items()
        if key not in ("name", "variant", "agent")
    },
    "env": Annotated[dict[str, _Word], Meta(description='a table of strings, such as { NAME = "value" }')],
    "vary": Annotated[
        dict[str, Annotated[list[_Word], Meta(min_length=1)]],
        Meta(description='a table of lists, such as { kv = ["f16", "q8_0"] }'),
    ],
}


def _check(table: Mapping[str, Any], types: FieldTypes, prefix: str = "") -> None:
    if misplaced := next((key for key in table if key in _TOP_KEYS and key not in types), None):
        raise UsageError(f"unknown key {prefix + misplaced!r}. Move {misplaced} above the first [table].")
    check_fields(table, types, noun="key", label=lambda key: prefix + key)


def _target(name: str, table: Mapping[str, Any], folder: Path) -> Target:
    _check(table, _TARGET_KEYS, f"targets.{name}.")
    if sum(bool(table.get(key)) for key in ("url", "command", "start")) != 1:
        raise UsageError(f"targets.{name} needs a url or a command or a start, and only one of them.")
    _check_url(table, f"targets.{name}.")
    if "url" in table and (misplaced := table.keys() & {"env", "cwd"}):
        raise UsageError(f"targets.{name}.{min(misplaced)} is for a program, and this target has only a url.")
    env = {key: _as_text(value) for key, value in table.get("env", {}).items()}
    vary = {key: tuple(dict.fromkeys(map(_as_text, values))) for key, values in table.get("vary", {}).items()}
    if reserved := vary.keys() & _RESERVED_PLACEHOLDERS:
        raise UsageError(f"targets.{name}.vary cannot have {min(reserved)}, which tapbench fills in.")
    if table.get("start") and not any("{port}" in word for word in (*table["start"], *env.values())):
        raise UsageError(f'targets.{name}.start needs {{port}}, as in "--port", "{{port}}", since tapbench picks it.')
    cwd = str(folder.absolute() / Path(table["cwd"]).expanduser()) if "cwd" in table else None
    return Target.from_settings(name, {**table, "env": env or None, "vary": vary or None, "cwd": cwd})


def _as_text(value: _Word) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _check_url(table: Mapping[str, Any], prefix: str) -> None:
    try:
        if "url" in table:
            Endpoint.parse(table["url"])
    except UsageError as error:
        raise UsageError(f"{prefix}url: {error}") from None


def _rubric(table: Mapping[str, Any]) -> dict[str, float]:
    """Read the [rubric] table, which replaces the whole default rubric."""
    _check(table, dict.fromkeys(table, _Weight), "rubric.")
    weights = {"_".join(name.lower().split()): weight for name, weight in table.items()}
    if weights.keys() & {"", "overall", "mark"}:
        raise UsageError("a rubric's dimension needs a name other than 'overall' and 'mark'.")
    return weights or dict(_RUBRIC)


def _telegram(table: Mapping[str, Any]) -> TelegramSettings:
    _check(table, _TELEGRAM_KEYS, "telegram.")
    _check_url(table, "telegram.")
    return TelegramSettings(**{**table, "allowed_chats": tuple(table.get("allowed_chats", ()))})


def _config(path: Path, document: Mapping[str, Any]) -> Config:
    _check(document, _TOP_KEYS)
    tables = document.get("targets", {})
    _check(tables, dict.fromkeys(tables, _Table), "targets.")
    targets = {name: _target(name, table, path.parent) for name, table in tables.items()}
    contenders = tuple(document.get("contenders", ()))
    if unknown := next((name for name in contenders if name not in targets), None):
        raise UsageError(f"contenders names {unknown!r}, which is not a target.{suggestion(unknown, targets)}")
    rubric, telegram = _rubric(document.get("rubric", {})), _telegram(document.get("telegram", {}))
    return Config(path, targets, contenders, tuple(document.get("mute", ())), rubric, telegram)
