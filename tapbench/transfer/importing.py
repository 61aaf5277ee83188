"""Imports files in two passes, so that a bad file adds nothing and no other writer waits long.

The first pass reads and checks everything, without a lock, and puts the rows in a temporary file. The second stores
them in short transactions. If it is stopped, importing again adds the rest.
"""

import contextlib
import pickle
import sqlite3
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from tapbench.errors import TapbenchError, UsageError
from tapbench.files import is_missing, reason
from tapbench.output.progress import progress, working
from tapbench.output.text import counted, tally
from tapbench.store.database import Db, opened, writing
from tapbench.transfer import import_lines
from tapbench.transfer.import_sources import SUFFIXES, files_in, opened_source
from tapbench.transfer.merger import Merger
from tapbench.transfer.readers import formats
from tapbench.transfer.readers.call import as_exchange
from tapbench.transfer.readers.formats import NoRequests
from tapbench.transfer.row_checker import RowChecker
from tapbench.wire.exchange import UNDATED
from tapbench.wire.shapes import Object

# SQLite has no queue: a waiting writer tries again every 25 ms or less at first, so the pause is longer than that.
_HOLD_S, _PAUSE_S = 0.1, 0.03
_MANY_ROWS, _MANY_MEGABYTES = 500, 10
_FILES_NAMED = 10


@dataclass(frozen=True, slots=True)
class Imported:
    added: Mapping[str, int]
    """Counts by the type of row. A later rating or a later attempt that replaces an earlier one counts here."""
    known: Mapping[str, int]
    left_out: int
    """The requests that are not calls to a model in an API that tapbench reads, or whose body was not saved."""
    skipped_files: Mapping[str, str]
    """The files of a folder that hold no such call, each with the reason."""


def import_file(database: Path, path: Path | None) -> Imported:
    """Add a file, or a folder of files, to the database. A `path` of None means standard input."""
    if path and is_missing(path):
        raise UsageError(f"cannot read {path}: no such file or directory.")
    scratch = database.resolve().parent
    try:
        with opened(database, create=True) as db, tempfile.TemporaryFile(dir=scratch) as waiting:
            rows = _CheckedRows(RowChecker(db), waiting, scratch)
            rows.read(path)
            added, known = _store(db, rows)
    except OSError as error:
        raise TapbenchError(f"cannot import {path or 'standard input'}: {reason(error)}.") from None
    return Imported(dict(added), dict(known), rows.left_out, rows.skipped_files)


def summary(imported: Imported) -> list[str]:
    said = f"Added {tally(imported.added)}." + (f" Already here: {tally(imported.known)}." if imported.known else "")
    if imported.left_out:
        said += f" Left out {counted(imported.left_out, 'request')} with no call to a model that tapbench can read."
    skipped = [f"Skipped {name}: it {why}." for name, why in imported.skipped_files.items()]
    if more := len(skipped[_FILES_NAMED:]):
        skipped[_FILES_NAMED:] = [f"Skipped {counted(more, 'more file')}, which --json lists."]
    return [said, *skipped]


@dataclass(slots=True)
class _CheckedRows:
    """The rows that are ready to be stored. They wait in a file that has no name, and only their offsets in memory."""

    checker: RowChecker
    waiting: IO[bytes]
    scratch: Path
    offsets: list[int] = field(default_factory=list)
    left_out: int = 0
    skipped_files: dict[str, str] = field(default_factory=dict)

    def read(self, path: Path | None) -> None:
        folder = path if path and path.is_dir() else None
        paths: Sequence[Path | None] = files_in(folder) if folder else [path]
        sizes = [each.stat().st_size if each else 0 for each in paths]
        done, megabytes = 0, sum(sizes) // 10**6
        with _progress_if(megabytes >= _MANY_MEGABYTES, "Reading", "MB") as show:
            for each, size in zip(paths, sizes, strict=True):
                name = str(each or "standard input")
                try:
                    with opened_source(each, self.scratch) as file:
                        for _ in self._read_file(file, name):
                            show((done + min(size, file.tell())) // 10**6, megabytes)
                except NoRequests as refusal:
                    if not folder:
                        raise
                    self.skipped_files[name] = refusal.why
                done += size
        if len(self.skipped_files) == len(paths):
            example = next((f"; {name} {why}" for name, why in self.skipped_files.items()), "")
            raise NoRequests(str(folder), f"has no {', '.join(SUFFIXES)} file with a call to a model{example}")

    def take(self, offset: int) -> tuple[str, str, Object]:
        """Return where a row came from, its type, and the row."""
        self.waiting.seek(offset)
        place, kind, row = pickle.load(self.waiting)
        return place, kind, row

    def _put(self, place: str, kind: str, row: Object) -> int:
        offset = self.waiting.tell()
        pickle.dump((place, kind, row), self.waiting)
        return offset

    def _read_file(self, file: IO[bytes], name: str) -> Iterator[None]:
        """Read one file, and yield after each row."""
        found = formats.format_of(file, name)
        return self._read_export(file, name) if found == "export" else self._read_recording(file, name, found)

    def _read_export(self, file: IO[bytes], name: str) -> Iterator[None]:
        for number, row in import_lines.numbered_rows(file, name):
            try:
                self.offsets.append(self._put(f"{name}, line {number}", *self.checker.prepare(row)))
            except (ValueError, UsageError, RecursionError) as error:
                raise import_lines.bad_line(name, number, error) from None
            yield

    def _read_recording(self, file: IO[bytes], name: str, found: formats.Format) -> Iterator[None]:
        starts, repeats, count = list[tuple[str, int]](), Counter[str](), 0
        for count, call in enumerate(formats.calls(file, name, found), 1):
            if exchange := as_exchange(call, repeats):
                sent, received = exchange
                offset = self._put(f"{name}, entry {count}", "call", {"sent": sent, "received": received})
                starts.append(("" if sent.writer == UNDATED else sent.started_at, offset))
            yield
        self.left_out += count - len(starts)
        if not starts:
            others = f"holds {counted(count, 'request')}, and no saved call to a model in an API that tapbench reads"
            raise NoRequests(name, others if count else "holds no requests")
        self.offsets += (offset for _, offset in sorted(starts))  # Polly.js sorts its entries by a hash


def _store(db: Db, rows: _CheckedRows) -> tuple[Counter[str], Counter[str]]:
    merger, added, known, done, total = Merger(db), Counter[str](), Counter[str](), 0, len(rows.offsets)
    with _progress_if(total >= _MANY_ROWS, "Storing", "rows") as show:
        while done < total:
            time.sleep(_PAUSE_S if done else 0)
            show(done, total)
            committed = done
            with writing(db):
                until = time.monotonic() + _HOLD_S
                while done < total and (done == committed or time.monotonic() < until):
                    place, kind, row = rows.take(rows.offsets[done])
                    try:
                        (added if merger.merge(kind, row) else known)["exchange" if kind == "call" else kind] += 1
                    except (ValueError, UsageError, sqlite3.IntegrityError) as error:
                        kept = f"The first {counted(committed, 'row')} went in" if committed else "Nothing was imported"
                        raise UsageError(f"{place}: {str(error).rstrip('.')}. {kept}.") from None
                    done += 1
                if done == total:
                    merger.settle_faults()
    return added, known


@contextlib.contextmanager
def _progress_if(is_large: bool, label: str, things: str) -> Iterator[Callable[[int, int], None]]:
    """Count large work. The rest may still be slow, as from a pipe or a compressed file, and then says so."""
    if is_large:
        with progress(label, things) as show:
            yield show
    else:
        with working(label):
            yield lambda finished, total: None
