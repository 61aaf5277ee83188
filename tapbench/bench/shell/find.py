"""The simulated `find`: tests on name, path, type and depth. Other tests hold for every file."""

import posixpath
from fnmatch import fnmatchcase

from tapbench.bench.workspace import ToolError, Workspace

_NAME_TESTS = ("-name", "-iname", "-path", "-ipath")


def find(space: Workspace, args: list[str], _stdin: str) -> str:
    if "-exec" in args:
        raise ToolError("-exec is not available here; pipe to xargs")
    first = next((index for index, arg in enumerate(args) if arg.startswith(("-", "!", "("))), len(args))
    found = [path for top in args[:first] or ["."] for path in space.walk(top) if _wanted(space, args, top, path)]
    if "-delete" not in args:
        return "".join(f"{path}\n" for path in found)
    for path in dict.fromkeys(reversed(found)):
        space.remove(path)
    return ""


def _wanted(space: Workspace, args: list[str], top: str, path: str) -> bool:
    depth = len([part for part in path[len(top) :].split("/") if part])
    names, others = [], []
    for before, test, value in zip(["", *args], args, args[1:], strict=False):
        if test in _NAME_TESTS:
            subject = posixpath.basename(path) if test.endswith("name") else path
            fits = fnmatchcase(subject.lower(), value.lower())
            if before in ("!", "-not"):
                others.append(not fits)
            else:
                names.append(fits)
        elif test == "-type":
            others.append(space.is_folder(path) == (value == "d"))
        elif test in ("-maxdepth", "-mindepth") and value.isdecimal():
            others.append(depth <= float(value) if test == "-maxdepth" else depth >= float(value))
    return all(others) and (any(names) if names and "-o" in args else all(names))
