"""Finds the files that an import was given, and opens each as UTF-8 that can be read twice."""

import contextlib
import io
import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from tapbench.errors import UsageError
from tapbench.files import reason

SUFFIXES = (".har", ".json", ".jsonl", ".yaml", ".yml")


def files_in(folder: Path) -> list[Path]:
    """List the files that may be recordings, at any depth and in the order of their names, without hidden ones."""
    named = (path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES and path.is_file())
    return sorted(path for path in named if not any(part.startswith(".") for part in path.relative_to(folder).parts))


@contextlib.contextmanager
def opened_source(path: Path | None, scratch: Path) -> Iterator[IO[bytes]]:
    """Open a file, or standard input for None. A pipe, or another encoding, is copied to a file in `scratch`."""
    with contextlib.ExitStack() as stack:
        try:
            file: IO[bytes] = stack.enter_context(path.open("rb")) if path else sys.stdin.buffer
        except OSError as error:
            raise UsageError(f"cannot read {path}: {reason(error)}.") from None
        if not file.seekable():
            copy = stack.enter_context(tempfile.TemporaryFile(dir=scratch))
            shutil.copyfileobj(file, copy)
            file = copy
        file.seek(0)
        encoding = json.detect_encoding(file.read(4))  # Windows PowerShell's `>` writes UTF-16
        file.seek(0)
        if encoding != "utf-8":
            errors = "surrogateescape" if encoding == "utf-8-sig" else "replace"
            text = stack.enter_context(io.TextIOWrapper(file, encoding, errors, newline=""))
            file = stack.enter_context(tempfile.TemporaryFile(dir=scratch))
            while piece := text.read(2**20):
                file.write(piece.encode(errors=errors))
            file.seek(0)
        yield file
