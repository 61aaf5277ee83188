"""The tools that a scenario gets with `simulate:`, and the arguments that each reads."""

import posixpath
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from tapbench.bench.shell import interpreter
from tapbench.bench.shell.commands import compile_pattern
from tapbench.bench.workspace import Workspace
from tapbench.wire.model import Json

_MAX_HITS = 50


@dataclass(frozen=True, slots=True)
class FileTool:
    needs: tuple[str, ...]
    """The arguments that its schema must require, as strings."""
    run: Callable[[Workspace, Mapping[str, Json]], str]


def _write(space: Workspace, arguments: Mapping[str, Json]) -> str:
    space.write(arguments["path"], arguments["content"], append=arguments.get("append") is True)
    return f"Wrote {len(arguments['content'])} characters to {space.resolve(arguments['path'])}."


def _search(space: Workspace, arguments: Mapping[str, Json]) -> str:
    """Search names and lines. Models send phrases, patterns, globs and loose keywords, so each is tried in turn."""
    query = arguments["query"].strip().strip("'\"").lower()
    paths = [space.resolve(path) for path in space.readable(str(arguments.get("path") or "."))]
    pattern, words = compile_pattern(query, ignore_case=True), re.findall(r"[^\W_]+", query)
    named = [path for path in paths if query in path.lower() or fnmatchcase(posixpath.basename(path).lower(), query)]
    lines = [(f"{p}:{n}: ", line) for p in paths for n, line in enumerate(space.read(p).splitlines(), 1)]
    hits = [place + line for place, line in lines if query in line.lower() or pattern.search(line)]
    loose = [place + line for place, line in lines if words and all(word in (place + line).lower() for word in words)]
    return "\n".join([*named, *(hits or ([] if named else loose))][:_MAX_HITS]) or "No matches."


FILE_TOOLS = {
    "shell": FileTool(("command",), lambda space, arguments: interpreter.run(space, arguments["command"])),
    "read": FileTool(("path",), lambda space, arguments: space.read(arguments["path"]) or "(empty file)"),
    "write": FileTool(("path", "content"), _write),
    "search": FileTool(("query",), _search),
}
