"""A project folder that exists only in memory.

Nothing here touches the disk. `a/b`, `./a/b`, `/project/a/b`, `~/a/b` and `a\\b` are one file.
"""

import posixpath
from collections.abc import Iterable, Mapping

ROOT = "/project"
_MAX_FILE_CHARS = 1_000_000


class ToolError(Exception):
    """What a real tool would print as its error."""


def canonical(path: str, folder: str = "") -> str:
    """Return the path from the project's root, which is itself "". One outside the project starts with a slash."""
    path = path.strip().strip("'\"").replace("\\", "/")
    if path == "~" or path.startswith("~/"):
        path = ROOT + path[1:]
    full = posixpath.normpath(posixpath.join(ROOT, folder, path))
    return full[len(ROOT) + 1 :] if f"{full}/".startswith(f"{ROOT}/") else full if full.strip("/") else ""


def _within(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(f"{folder}/")


class Workspace:
    """The files and folders. Every method takes paths as a model wrote them, relative to `folder`."""

    def __init__(self, files: Mapping[str, str], locked: Iterable[str]) -> None:
        self.files = dict(files)
        self.folder = ""
        self._locked = tuple(locked)
        self._folders = {""}
        for path in self.files:
            self._add_folders(posixpath.dirname(path))

    def _add_folders(self, path: str) -> None:
        while path.strip("/"):
            self._folders.add(path)
            path = posixpath.dirname(path)

    def resolve(self, path: str) -> str:
        return canonical(path, self.folder)

    def is_folder(self, path: str) -> bool:
        return self.resolve(path) in self._folders

    def is_locked(self, path: str) -> bool:
        return any(_within(self.resolve(path), locked) for locked in self._locked)

    def size(self, path: str) -> int:
        return len(self.files.get(self.resolve(path), "").encode("utf-8", "replace"))

    def require(self, path: str) -> None:
        if not self.is_folder(path) and self.resolve(path) not in self.files:
            raise ToolError(f"{path}: No such file or directory")

    def _require_access(self, path: str) -> None:
        if self.is_locked(path) or self.resolve(path).startswith("/"):
            raise ToolError(f"{path}: Permission denied")

    def walk(self, path: str) -> list[str]:
        """List the path and everything below it, each starting with `path` as it was written."""
        self.require(path)
        top = self.resolve(path)
        below = sorted(p for p in (*self.files, *self._folders) if p != top and _within(p, top))
        return [path, *(posixpath.join(path, p[len(top) :].lstrip("/")) for p in below)]

    def children(self, path: str) -> list[str]:
        top = self.resolve(path)
        return sorted(posixpath.basename(p) for p in (*self.files, *self._folders) if p and posixpath.dirname(p) == top)

    def readable(self, path: str) -> list[str]:
        return [p for p in self.walk(path) if not self.is_folder(p) and not self.is_locked(p)]

    def read(self, path: str) -> str:
        self.require(path)
        if self.is_folder(path):
            raise ToolError(f"{path}: Is a directory. It holds: {', '.join(self.children(path))}")
        self._require_access(path)
        return self.files[self.resolve(path)]

    def write(self, path: str, text: str, *, append: bool = False) -> None:
        self._require_access(path)
        if self.is_folder(path):
            raise ToolError(f"{path}: Is a directory")
        target = self.resolve(path)
        text = self.files.get(target, "") + text if append else text
        if len(text) > _MAX_FILE_CHARS:
            raise ToolError(f"{path}: No space left on device")
        self.files[target] = text
        self._add_folders(posixpath.dirname(target))

    def make_folder(self, path: str) -> None:
        if not self.is_folder(path):
            self._require_access(path)
            self._add_folders(self.resolve(path))

    def remove(self, path: str) -> None:
        paths = self.walk(path)
        for each in paths:
            if not self.is_locked(each):
                self.files.pop(self.resolve(each), None)
        for each in paths:
            self._require_access(each)
        self._folders -= {self.resolve(each) for each in paths} - {""}
