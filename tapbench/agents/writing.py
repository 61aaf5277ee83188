"""Small helpers for an agent's settings and command line, which the agents' files share."""

import contextlib
import json
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any


def as_json(value: Any) -> str:
    return json.dumps(value, indent=2)


def as_exports(variables: Mapping[str, str]) -> str:
    return "\n".join(f"export {name}={shlex.quote(value)}" for name, value in variables.items())


def as_yaml(table: Mapping[str, Any], indent: str = "") -> str:
    """Write nested tables as YAML. Each other value is written as JSON, which YAML reads too."""
    return "\n".join(
        f"{indent}{key}:\n{as_yaml(value, indent + '  ')}"
        if isinstance(value, Mapping) and value
        else f"{indent}{key}: {json.dumps(value, ensure_ascii=False)}"
        for key, value in table.items()
    )


def merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Merge two nested tables. Where both have a value that is no table, `over` wins."""
    result = dict(under)
    for key, value in over.items():
        both_tables = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both_tables else value
    return result


def known(**values: Any) -> dict[str, Any]:
    """Return the values that are not None."""
    return {name: value for name, value in values.items() if value is not None}


def stdio_servers(commands: Mapping[str, Sequence[str]]) -> dict[str, dict[str, Any]]:
    """Write MCP servers in the form that most agents share."""
    return {name: {"command": command[0], "args": list(command[1:])} for name, command in commands.items()}


def text_if_any(path: Path) -> str:
    """Return one of the user's settings files, or no text. The agent itself reports a file that cannot be read."""
    with contextlib.suppress(OSError):
        return path.read_text(encoding="utf-8-sig", errors="replace")
    return ""


def take_option(arguments: Sequence[str], flags: Sequence[str]) -> tuple[str | None, list[str]]:
    """Return the last value that is given for one of `flags`, and the arguments without them."""
    value, rest, words = None, [], iter(arguments)
    for word in words:
        flag, equals, attached = word.partition("=")
        if word == "--":
            rest += [word, *words]
        elif flag in flags and (given := attached if equals else next(words, None)) is not None:
            value = given
        else:
            rest.append(word)
    return value, rest
