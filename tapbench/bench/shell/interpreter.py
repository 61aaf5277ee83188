"""Runs a command line: quotes, globs, pipes, `&&`, `||`, `;`, redirections, here-documents and `$(...)`.

Each line starts in the project's root. What is not understood is refused in words that tell the model what is there.
"""

import posixpath
import re
import shlex
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from tapbench.bench.shell.commands import COMMANDS, NoMatch
from tapbench.bench.workspace import ToolError, Workspace

_WORD = r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s'"\\|&;<>])+"""
_TOKEN = re.compile(
    rf"#[^\n]*|(?P<operator>&&|\|\||[12]?>&[12]|[12&]?>>?|<<|[|;&<\n])|(?P<word>{_WORD})|(?P<bad>\S)", re.S
)
_HERE_DOCUMENT = re.compile(r"""<<-?\s*['"]?(\w+)['"]?([^\n]*)\n(.*?)^\s*\1\s*?$""", re.S | re.M)
_SUBSTITUTION = re.compile(r"""'(?:[^']|'"'"')*'|\$\(([^()]+)\)|`([^`]+)`""")
_SCRIPTING = re.compile(r"\w+=|(?:export|for|while|if)$")
_NOT_FOUND = f"command not found. Available: {' '.join(COMMANDS)}"
_SEPARATORS = ("&&", "||", "|", ";", "&", "\n")
_MAX_OUTPUT_CHARS = 20_000


@dataclass(slots=True)
class _ShellCommand:
    joined_by: str
    words: list[str] = field(default_factory=list)
    redirections: list[tuple[str, str]] = field(default_factory=list)


def run(space: Workspace, line: str) -> str:
    try:
        output = _run_steps(space, _parse(_preprocess(space, line)))
    except ToolError as error:
        output = f"sh: {error}"
    finally:
        space.folder = ""
    return output[:_MAX_OUTPUT_CHARS].rstrip("\n") or "(no output)"


def _preprocess(space: Workspace, line: str) -> str:
    """Unwrap `sh -c`, turn here-documents into words, and carry out substitutions."""
    if wrapped := re.fullmatch(rf"\s*(?:/bin/)?(?:ba|z)?sh\s+-l?c\s+({_WORD})\s*", line, re.S):
        line = _unquote(wrapped[1])
    line = _HERE_DOCUMENT.sub(lambda match: f"<< {shlex.quote(match[3])}{match[2]}", line)

    def substitute(match: re.Match[str]) -> str:
        inner = match[1] or match[2]
        if not inner:
            return match[0]
        steps = _parse(re.sub(r"^\s*<", "cat ", inner))
        for step in steps:  # or the complaint would stand in for the output, and might be written to a file
            if step.words and posixpath.basename(step.words[0]) not in (*COMMANDS, "xargs"):
                raise ToolError(f"{step.words[0]}: {_NOT_FOUND}")
        return re.sub(r"""["'\\|&;<>]""", "", " ".join(_run_steps(space, steps).split()))

    return _SUBSTITUTION.sub(substitute, line)


def _parse(line: str) -> list[_ShellCommand]:
    steps = [_ShellCommand(";")]
    tokens = _TOKEN.finditer(line.replace("\\\n", " "))
    for token in tokens:
        operator = token["operator"]
        if token["bad"]:
            raise ToolError("syntax error: a quote is not closed")
        if token["word"]:
            steps[-1].words.append(token["word"])
        elif operator in _SEPARATORS:
            steps.append(_ShellCommand(operator))
        elif operator and ">&" not in operator:
            target = next(tokens, None)
            if target is None or not target["word"]:
                raise ToolError(f"syntax error after {operator}")
            steps[-1].redirections.append((operator, _unquote(target["word"])))
    if any(step.words and _SCRIPTING.match(step.words[0]) for step in steps):
        raise ToolError("variables, loops and conditions are not available here, so nothing was run")
    return [step for step in steps if step.words or step.redirections]


def _unquote(word: str) -> str:
    return "".join(shlex.split(word))


def _expand(space: Workspace, word: str) -> list[str]:
    if re.search(r"['\"\\]", word) or not re.search(r"[*?]", word):
        return [_unquote(word)]
    pattern = space.resolve(word)
    paths = [space.resolve(path) for path in space.walk("~")[1:]]
    found = [path for path in paths if fnmatchcase(path, pattern) and path.count("/") == pattern.count("/")]
    return [posixpath.relpath(f"/{path}", f"/{space.folder}") for path in found] or [word]


def _run_steps(space: Workspace, steps: list[_ShellCommand]) -> str:
    shown, piped, succeeded, skipping = "", "", True, False
    for step in steps:
        if step.joined_by != "|":
            shown, piped = shown + piped, ""
            skipping = step.joined_by == ("||" if succeeded else "&&")
        if skipping:
            continue
        words = [each for word in step.words for each in _expand(space, word)] or ["true"]
        try:
            piped, succeeded = _run_step(space, words, step.redirections, piped), True
        except ToolError as error:
            piped, succeeded = "", False
            silenced = any(operator[0] in "2&" for operator, _ in step.redirections)
            shown += "" if silenced or isinstance(error, NoMatch) else f"{words[0]}: {error}\n"
    return shown + piped


def _run_step(space: Workspace, words: list[str], redirections: list[tuple[str, str]], stdin: str) -> str:
    for operator, target in redirections:
        if operator.startswith("<"):
            stdin = target if operator == "<<" else space.read(target)
    if words[0] == "xargs":
        start = next((n for n, word in enumerate(words) if word in COMMANDS), len(words))
        words, stdin = [*(words[start:] or ["echo"]), *stdin.split()], ""
    command = COMMANDS.get(posixpath.basename(words[0]))
    if command is None:
        raise ToolError(_NOT_FOUND)
    output = command(space, words[1:], stdin)
    for operator, target in redirections:
        if ">" in operator and not operator.startswith("2"):
            if target != "/dev/null":
                space.write(target, output, append=operator.endswith(">>"))
            output = ""
    return output
