"""tapbench.toml, and the targets that it names. Keys stay in the environment; a mistake is named, never skipped."""

import difflib
import math
import os
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import platformdirs

from tapbench.endpoint import NAME, Endpoint, split_named
from tapbench.errors import UsageError
from tapbench.files import read_text

FILE_NAME = "tapbench.toml"
_LOOK_ALIKES = (
    ("[\xa0\u202f\u200b]", "a no-break or zero-width space; type a plain one"),
    ("[“”‘’]", "curly quotes; type straight ones"),
    ("^```", "a Markdown fence; delete it"),
    (r'"[A-Za-z]:\\[^\\]', "a Windows path; put it in single quotes, where a backslash is only that"),
)
_RUBRIC = {"tool_accuracy": 25, "response_quality": 25, "error_handling": 15, "autonomy": 15, "speed": 10, "ux": 10}


@dataclass(frozen=True, slots=True)
class Target:
    """A named thing that answers: a URL, or an agent's command line."""

    name: str
    url: str | None = None
    model: str | None = None
    api_key_env: str | None = None
    dialect: str | None = None
    command: tuple[str, ...] | None = None
    client: str | None = None
    usd_per_hour: float | None = None
    usd_per_million_input: float | None = None
    usd_per_million_output: float | None = None

    @property
    def endpoint(self) -> Endpoint:
        if self.url is None:
            raise UsageError(f"target {self.name} is a command, and this needs a target with a url.")
        return Endpoint.parse(self.url)

    @property
    def is_agent(self) -> bool:
        """It runs tools of its own, unlike a bare model."""
        return bool(self.command or self.client)

    def api_key(self) -> str | None:
        if self.api_key_env is None:
            return None
        key = os.environ.get(self.api_key_env, "").strip()
        if not (key and key.isascii() and key.isprintable()):
            raise UsageError(f"target {self.name} takes its key from ${self.api_key_env}, which holds no key.")
        return key

    def settings(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None and key != "name"}

    @classmethod
    def from_settings(cls, name: str, settings: Mapping[str, Any]) -> "Target":
        command = settings.get("command")
        return cls(name, **{**settings, "command": tuple(command) if command else None})


@dataclass(frozen=True, slots=True)
class Telegram:
    allowed_chats: tuple[int, ...] = ()
    token_env: str = "TELEGRAM_BOT_TOKEN"
    url: str = "https://api.telegram.org"


@dataclass(frozen=True, slots=True)
class Config:
    path: Path | None = None
    targets: Mapping[str, Target] = field(default_factory=dict)
    contenders: tuple[str, ...] = ()
    mute: tuple[str, ...] = ()
    rubric: Mapping[str, float] = field(default_factory=lambda: dict(_RUBRIC))
    """Each dimension's weight."""
    telegram: Telegram = Telegram()

    def target(self, text: str) -> Target:
        """What `--to` means: NAME, URL or NAME=URL."""
        name, url = split_named(text)
        if name is None and text in self.targets:
            return self.targets[text]
        if name is None and "/" not in text and ":" not in text:
            where = f"in {self.path}" if self.path else f"(there is no {FILE_NAME})"
            advice = suggestion(text, self.targets) or " Give a URL, such as http://127.0.0.1:8080."
            raise UsageError(f"no target named {text!r} {where}.{advice}")
        endpoint = Endpoint.parse(url)
        if name and name in self.targets:
            return _moved(self.targets[name], url)
        return Target(name or endpoint.authority + endpoint.prefix, url)

    def targets_for(self, texts: Sequence[str]) -> list[Target]:
        targets = [self.target(text) for text in texts]
        names = [target.name for target in targets]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise UsageError(f"target {twice} is given twice. Tell the two apart with NAME=URL.")
        return targets


def _moved(target: Target, url: str) -> Target:
    """A configured target at another URL. Its key was meant for one host, and does not follow it to another."""
    old, new = urlsplit(target.url or ""), urlsplit(url)
    same_host = (old.scheme, old.hostname) == (new.scheme, new.hostname)
    return replace(target, url=url, command=None, api_key_env=target.api_key_env if same_host else None)


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence to follow an error about a mistyped word, with its leading space; empty if nothing is known."""
    choices = sorted(known)
    if close := difflib.get_close_matches(word.lower(), choices, n=1):
        return f" Did you mean {close[0]!r}?"
    return f" Choose from: {', '.join(choices)}." if choices else ""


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
        raise UsageError(f"{path}: {error}.{_pasted(text, str(error))}") from None
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def _pasted(text: str, error: str) -> str:
    """Text from a web page or a word processor can look right and not be TOML. The line may hold a key: not shown."""
    at = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(at[1]) - 1] if at else ""
    return next((f" That line has {what}." for pattern, what in _LOOK_ALIKES if re.search(pattern, line)), "")


_Kind = tuple[str, Callable[[Any], bool]]
_TEXT: _Kind = ("a string", lambda value: isinstance(value, str) and value != "")
_TEXTS: _Kind = ("a list of strings", lambda value: isinstance(value, list) and all(isinstance(v, str) for v in value))
_TABLE: _Kind = ("a table", lambda value: isinstance(value, dict))
_AMOUNT: _Kind = ("a number, zero or more", lambda value: type(value) in (int, float) and 0 <= value < math.inf)
_WEIGHT: _Kind = ("a number above zero", lambda value: type(value) in (int, float) and 0 < value < 1e9)
_VARIABLE: _Kind = (
    "the name of an environment variable, not the key",
    lambda value: isinstance(value, str) and value.isidentifier(),
)
_TOP_KEYS = {"contenders": _TEXTS, "mute": _TEXTS, "targets": _TABLE, "rubric": _TABLE, "telegram": _TABLE}
_TELEGRAM_KEYS: dict[str, _Kind] = {
    "allowed_chats": ("a list of whole numbers", lambda v: isinstance(v, list) and all(type(id) is int for id in v)),
    "token_env": _VARIABLE,
    "url": _TEXT,
}
_TARGET_KEYS: dict[str, _Kind] = {
    "url": _TEXT,
    "model": _TEXT,
    "api_key_env": _VARIABLE,
    "dialect": ('"chat"', lambda value: value == "chat"),
    "command": _TEXTS,
    "client": ("a label of letters, digits, dots and dashes", lambda v: isinstance(v, str) and bool(NAME.fullmatch(v))),
    "usd_per_hour": _AMOUNT,
    "usd_per_million_input": _AMOUNT,
    "usd_per_million_output": _AMOUNT,
}


def _check(table: Mapping[str, Any], kinds: Mapping[str, _Kind], prefix: str = "") -> None:
    for key, value in table.items():
        if key not in kinds and prefix and key in _TOP_KEYS:
            raise UsageError(f"unknown key {prefix + key!r}. Move {key} above the first [table].")
        if key not in kinds:
            raise UsageError(f"unknown key {prefix + key!r}.{suggestion(key, kinds)}")
        wanted, holds = kinds[key]
        if not holds(value):
            raise UsageError(f"{prefix}{key} must be {wanted}.")


def _target(name: str, table: Mapping[str, Any]) -> Target:
    _check(table, _TARGET_KEYS, f"targets.{name}.")
    if ("url" in table) == bool(table.get("command")):
        raise UsageError(f"targets.{name} needs a url or a command, and not both.")
    _check_url(table, f"targets.{name}.")
    return Target.from_settings(name, table)


def _check_url(table: Mapping[str, Any], prefix: str) -> None:
    try:
        if "url" in table:
            Endpoint.parse(table["url"])
    except UsageError as error:
        raise UsageError(f"{prefix}url: {error}") from None


def _rubric(table: Mapping[str, Any]) -> dict[str, float]:
    """A rubric in the file replaces the default one whole."""
    _check(table, dict.fromkeys(table, _WEIGHT), "rubric.")
    weights = {"_".join(name.lower().split()): weight for name, weight in table.items()}
    if weights.keys() & {"", "overall", "mark"}:
        raise UsageError("a rubric's dimension needs a name other than 'overall' and 'mark'.")
    return weights or dict(_RUBRIC)


def _telegram(table: Mapping[str, Any]) -> Telegram:
    _check(table, _TELEGRAM_KEYS, "telegram.")
    _check_url(table, "telegram.")
    return Telegram(**{**table, "allowed_chats": tuple(table.get("allowed_chats", ()))})


def _config(path: Path, document: Mapping[str, Any]) -> Config:
    _check(document, _TOP_KEYS)
    tables = document.get("targets", {})
    _check(tables, dict.fromkeys(tables, _TABLE), "targets.")
    targets = {name: _target(name, table) for name, table in tables.items()}
    contenders = tuple(document.get("contenders", ()))
    if unknown := next((name for name in contenders if name not in targets), None):
        raise UsageError(f"contenders names {unknown!r}, which is not a target.{suggestion(unknown, targets)}")
    rubric, telegram = _rubric(document.get("rubric", {})), _telegram(document.get("telegram", {}))
    return Config(path, targets, contenders, tuple(document.get("mute", ())), rubric, telegram)
