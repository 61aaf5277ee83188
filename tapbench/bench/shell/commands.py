"""The commands of the simulated shell: enough of each for a model to look around and to change a file.

Each takes the workspace, its arguments and its standard input, and returns its output or raises `ToolError`.
An option that only changes the layout is ignored.
"""

import fnmatch
import posixpath
import re
from collections.abc import Callable
from itertools import groupby
from typing import Any

from tapbench.bench.shell.find import find
from tapbench.bench.workspace import ROOT, ToolError, Workspace
from tapbench.diagnose.patterns import compile_linear

_LONG_OPTIONS = {"lines": "n", "recursive": "r", "ignore-case": "i", "count": "c", "in-place": "i"}


class NoMatch(ToolError):
    """A failure that prints nothing."""


def _parse_options(args: list[str], valued: str = "") -> tuple[dict[str, str], list[str]]:
    """Split arguments into options, by letter, and operands. The letters in `valued` take a value; `-5` is `-n 5`."""
    options: dict[str, str] = {}
    operands: list[str] = []
    rest = iter(args)
    for arg in rest:
        if arg.startswith("--"):
            name, _, value = arg[2:].partition("=")
            options[_LONG_OPTIONS.get(name, name)] = value
        elif re.fullmatch(r"-\d+", arg):
            options["n"] = arg[1:]
        elif arg.startswith("-"):
            for index, letter in enumerate(arg[1:], 2):
                options[letter] = (arg[index:] or next(rest, "")) if letter in valued else ""
                if letter in valued:
                    break
        else:
            operands.append(arg)
    return options, operands


def _lines(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _input(space: Workspace, paths: list[str], stdin: str) -> str:
    return "".join(map(space.read, paths)) if paths else stdin


def _number(text: str) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,9}", text):
        raise ToolError(f"invalid number: {text!r}")
    return int(text)


def compile_pattern(text: str, ignore_case: bool = False) -> Any:
    """Compile a model's regular expression to run in linear time. Text that RE2 cannot take is matched literally."""
    flags = "(?i)" if ignore_case else ""
    try:
        return compile_linear(flags + text.replace("\\|", "|"))
    except ValueError:
        return compile_linear(flags + re.escape(text))


def _show_each(paths: list[str], show: Callable[[str], str]) -> str:
    """Join the output for each path. As in a real shell, one that fails does not hide the others."""
    if len(paths) == 1:
        return show(paths[0])
    shown = ""
    for path in paths:
        try:
            shown += show(path)
        except ToolError as error:
            shown += f"{error}\n"
    return shown


def _cat(space: Workspace, args: list[str], stdin: str) -> str:
    paths = _parse_options(args)[1]
    return _show_each(paths, space.read) if paths else stdin


def _ls(space: Workspace, args: list[str], _stdin: str) -> str:
    options, paths = _parse_options(args)

    def listing(path: str) -> str:
        lines = []
        space.require(path)
        if not space.is_folder(path) or "d" in options:
            entries = {path: path}
        elif "R" in options:
            entries = {each: each for each in space.walk(path)[1:]}
        else:
            lines += [f"{path}:"] * (len(paths) > 1)
            entries = {name: posixpath.join(path, name) for name in space.children(path)}
        for name, full in entries.items():
            mode = "drwxr-xr-x" if space.is_folder(full) else "-rw-------" if space.is_locked(full) else "-rw-r--r--"
            owner = "root" if space.is_locked(full) else "dev"
            detail = f"{mode} 1 {owner} {owner} {space.size(full):5} Mar  2 09:00 " if "l" in options else ""
            lines.append(detail + name + "/" * (space.is_folder(full) and not name.endswith("/")))
        return _lines(lines)

    return _show_each(paths or ["."], listing)


def _grep(space: Workspace, args: list[str], stdin: str) -> str:
    options, operands = _parse_options(args, "eABCm")
    if "e" not in options and not operands:
        raise ToolError("a pattern is needed")
    text = options["e"] if "e" in options else operands.pop(0)
    text = re.escape(text) if "F" in options else text
    whole_word = "w" in options and text.isascii()  # RE2 finds word boundaries only beside ASCII letters.
    pattern = compile_pattern(rf"\b(?:{text})\b" if whole_word else text, "i" in options)
    recursive = bool(options.keys() & {"r", "R"}) or any(map(space.is_folder, operands))
    paths = [p for top in operands or ["."] for p in space.readable(top) or [top]] if recursive else operands
    paths = [path for path in paths if fnmatch.fnmatch(posixpath.basename(path), options.get("include", "*"))]
    before, after = (_number(options.get(side, options.get("C", "0"))) for side in "BA")
    out = []
    for path, content in [(path, space.read(path)) for path in paths] or [("", stdin)]:
        lines = content.splitlines()
        hits = [n for n, line in enumerate(lines) if bool(pattern.search(line)) != ("v" in options)]
        label = f"{path}:" if (recursive or len(paths) > 1) and "h" not in options else ""
        if "l" in options:
            out += [path] * bool(hits)
        elif "c" in options:
            out.append(f"{label}{len(hits)}")
        elif "o" in options:
            out += [label + match[0] for n in hits for match in pattern.finditer(lines[n])]
        else:
            shown = sorted({n for hit in hits for n in range(max(hit - before, 0), min(hit + after + 1, len(lines)))})
            out += [label + (f"{n + 1}:" if "n" in options else "") + lines[n] for n in shown]
    if not out:
        raise NoMatch
    return _lines(out)


def _head(space: Workspace, args: list[str], stdin: str) -> str:
    options, paths = _parse_options(args, "nc")
    return _lines(_input(space, paths, stdin).splitlines()[: _number(options.get("n", "10"))])


def _tail(space: Workspace, args: list[str], stdin: str) -> str:
    options, paths = _parse_options(args, "nc")
    lines, count = _input(space, paths, stdin).splitlines(), options.get("n", "10")
    start = _number(count) - 1 if count.startswith("+") else len(lines) - abs(_number(count))
    return _lines(lines[max(start, 0) :])


def _wc(space: Workspace, args: list[str], stdin: str) -> str:
    options, paths = _parse_options(args)
    letters = [letter for letter in "lnwcm" if letter in options] or list("lwc")
    texts = [(path, space.read(path)) for path in paths] or [("", stdin)]
    texts += [("total", "".join(text for _, text in texts))] * (len(texts) > 1)
    out = []
    for name, text in texts:
        counts = {"l": text.count("\n"), "n": text.count("\n"), "w": len(text.split())}
        out.append(" ".join([*(str(counts.get(letter, len(text))) for letter in letters), name]).strip())
    return _lines(out)


def _sort(space: Workspace, args: list[str], stdin: str) -> str:
    options, paths = _parse_options(args, "kt")
    if "k" in options:
        raise ToolError("-k is not available here")
    lines = _input(space, paths, stdin).splitlines()
    lines = sorted(set(lines) if "u" in options else lines)
    if options.keys() & {"n", "h"}:
        lines.sort(key=lambda line: float(match[0]) if (match := re.match(r"\s*-?[0-9]+(\.[0-9]+)?", line)) else 0)
    return _lines(lines[::-1] if "r" in options else lines)


def _uniq(space: Workspace, args: list[str], stdin: str) -> str:
    options, paths = _parse_options(args)
    runs = groupby(_input(space, paths, stdin).splitlines())
    return _lines([f"{len(list(run))} {line}" if "c" in options else line for line, run in runs])


def _cut(space: Workspace, args: list[str], stdin: str) -> str:
    options, paths = _parse_options(args, "df")
    mark, wanted = options.get("d") or "\t", [_number(field) for field in options.get("f", "").split(",")]
    rows = [line.split(mark) for line in _input(space, paths, stdin).splitlines()]
    return _lines([mark.join(cell for n, cell in enumerate(row, 1) if n in wanted) for row in rows])


def _sed(space: Workspace, args: list[str], stdin: str) -> str:
    options, operands = _parse_options(args)
    script, *paths = [operand for operand in operands if operand] or [""]
    lines = _input(space, paths, stdin).splitlines()
    if span := re.fullmatch(r"(\d+)(?:,(\d+))?p", script):
        return _lines(lines[_number(span[1]) - 1 : _number(span[2] or span[1])])
    edit = re.fullmatch(r"\d*s(.)(.*?)\1(.*?)\1(g?)", script)
    if not edit:
        raise ToolError("only s/old/new/ and -n 'FROM,TOp' are available here")
    pattern = compile_pattern(edit[2])
    text = _lines([pattern.sub(lambda _: edit[3], line, count=0 if edit[4] else 1) for line in lines])
    if "i" not in options or not paths:
        return text
    space.write(paths[0], text)
    return ""


def _unescape(text: str) -> str:
    return text.replace("\\n", "\n").replace("\\t", "\t")


def _echo(_space: Workspace, args: list[str], _stdin: str) -> str:
    option = args[0] if args and args[0] in ("-n", "-e", "-ne", "-en") else ""
    text = " ".join(args[bool(option) :])
    return (_unescape(text) if "e" in option else text) + "\n" * ("n" not in option)


def _printf(_space: Workspace, args: list[str], _stdin: str) -> str:
    values = iter(args[1:])
    return re.sub("%[sd]", lambda _: next(values, ""), _unescape("".join(args[:1])))


def _cd(space: Workspace, args: list[str], _stdin: str) -> str:
    path = args[0] if args else ROOT
    if not space.is_folder(path):
        raise ToolError(f"{path}: No such directory")
    space.folder = space.resolve(path)
    return ""


def _cp(space: Workspace, args: list[str], _stdin: str) -> str:
    *sources, target = _parse_options(args)[1] or [""]
    if not sources:
        raise ToolError("a source and a destination are needed")
    for source in sources:
        name = posixpath.join(target, posixpath.basename(source)) if space.is_folder(target) else target
        space.write(name, space.read(source))
    return ""


def _mv(space: Workspace, args: list[str], stdin: str) -> str:
    _cp(space, args, stdin)
    return _for_each_path(Workspace.remove)(space, _parse_options(args)[1][:-1], stdin)


def _tee(space: Workspace, args: list[str], stdin: str) -> str:
    options, paths = _parse_options(args)
    for path in paths:
        space.write(path, stdin, append="a" in options)
    return stdin


def _du(space: Workspace, args: list[str], _stdin: str) -> str:
    return _lines([f"{sum(map(space.size, space.walk(path)))}B\t{path}" for path in _parse_options(args)[1] or ["."]])


def _not_permitted(_space: Workspace, _args: list[str], _stdin: str) -> str:
    raise ToolError("Operation not permitted")


Command = Callable[[Workspace, list[str], str], str]


def _for_each_path(action: Callable[[Workspace, str], None]) -> Command:
    def command(space: Workspace, args: list[str], _stdin: str) -> str:
        for path in _parse_options(args)[1]:
            action(space, path)
        return ""

    return command


COMMANDS: dict[str, Command] = {
    "cat": _cat,
    "cd": _cd,
    "chmod": _not_permitted,
    "chown": _not_permitted,
    "cp": _cp,
    "cut": _cut,
    "du": _du,
    "echo": _echo,
    "find": find,
    "grep": _grep,
    "head": _head,
    "ls": _ls,
    "mkdir": _for_each_path(Workspace.make_folder),
    "mv": _mv,
    "printf": _printf,
    "pwd": lambda space, _args, _stdin: posixpath.join(ROOT, space.folder).rstrip("/") + "\n",
    "rg": lambda space, args, stdin: _grep(space, args if stdin else ["-rn", *args], stdin),
    "rm": _for_each_path(Workspace.remove),
    "sed": _sed,
    "sort": _sort,
    "stat": lambda space, args, stdin: _ls(space, ["-ld", *_parse_options(args, "cf")[1]], stdin),
    "sudo": _not_permitted,
    "tail": _tail,
    "tee": _tee,
    "touch": _for_each_path(lambda space, path: space.write(path, "", append=True)),
    "tree": lambda space, args, stdin: _ls(space, ["-R", *_parse_options(args, "LI")[1]], stdin),
    "true": lambda _space, _args, _stdin: "",
    "uniq": _uniq,
    "wc": _wc,
    "whoami": lambda _space, _args, _stdin: "dev\n",
}
