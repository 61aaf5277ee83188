"""Writes the tapbench commands that tapbench prints, so that a pasted one finds the same database and settings."""

import re
import shlex
from pathlib import Path

WITHOUT_SETTINGS = frozenset({"demo", "export", "forget", "import", "mcp", "profile", "prune"})
"""The commands that --config makes no difference to."""
_WITHOUT_DATABASE = frozenset({"connect", "demo"})
_IN_A_FINDING = re.compile(r"`tapbench (profile|show ID --(?:budget|prompt))`")

file_options: dict[str, str] = {}
"""This process's --db and --config, where they are not the defaults. A child process gets its parent's."""


def remember(option: str, path: Path | None) -> None:
    """Note the file of --db or --config, or None for the default."""
    file_options.pop(option, None)
    if path:
        file_options[option] = str(path.absolute())


def pasteable(command: str, *arguments: object) -> str:
    """Return a tapbench command, quoted for a POSIX shell, with the --db and --config that it needs."""
    needed = {"--db": command not in _WITHOUT_DATABASE, "--config": command not in WITHOUT_SETTINGS}
    files = [word for name in needed if needed[name] and name in file_options for word in (name, file_options[name])]
    words = list(map(str, arguments))
    end = words.index("--") if "--" in words else len(words)
    return shlex.join(["tapbench", command, *words[:end], *files, *words[end:]])


def with_pasteable_commands(text: str, exchange_id: int | None = None) -> str:
    """Complete the commands in a finding's text, which is stored and exported and so names no file or id."""

    def complete(match: re.Match[str]) -> str:
        return f"`{pasteable(*match[1].replace('ID', str(exchange_id or 'ID')).split())}`"

    return _IN_A_FINDING.sub(complete, text)
