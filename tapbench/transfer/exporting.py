"""Writes an export from one snapshot of the database, a piece at a time. A file appears whole or not at all."""

import contextlib
import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal, TypeAlias

from tapbench.errors import TapbenchError, UsageError
from tapbench.files import reason
from tapbench.output.progress import working
from tapbench.output.text import counted, tally
from tapbench.record import segments
from tapbench.store.database import Db, opened, reading
from tapbench.store.selection import Selection
from tapbench.transfer import export_rows, scrub, training
from tapbench.transfer.har_export import har_pieces
from tapbench.transfer.omissions import Omissions
from tapbench.wire import jsontext

Form: TypeAlias = Literal["jsonl", "html", "har", "sft", "dpo"]

_TRAINING = {"sft": ("conversation", training.sft), "dpo": ("pair", training.dpo)}
_FRAME = ("header", "end")
_MOST_LISTED = 20
_SQLITE = b"SQLite format 3\0"


@dataclass(frozen=True, slots=True)
class Exported:
    written: Mapping[str, int]
    """Counts by the type of row."""
    left_out: Mapping[str, int]
    """Counts by the reason."""
    damaged: tuple[int, ...] = ()
    """The exchanges of which a stored body could not be read."""


def export(database: Path, selection: Selection, out: BinaryIO, form: Form, *, scrubbed: bool = False) -> Exported:
    written: Counter[str] = Counter()
    omissions = Omissions()
    with opened(database) as db, reading(db), working("Exporting") as now_doing:
        for kind, text in _pieces(db, selection, omissions, form, scrubbed):
            out.write(text.encode())
            written[kind] += 1
            if kind not in _FRAME:
                now_doing(f"Exporting: {counted(written[kind], kind)} written")
    out.flush()
    counts = {kind: n for kind, n in written.items() if kind not in _FRAME}
    return Exported(counts, dict(omissions.left_out), tuple(sorted(omissions.damaged)))


def _pieces(
    db: Db, selection: Selection, omissions: Omissions, form: Form, scrubbed: bool
) -> Iterator[tuple[str, str]]:
    """Return the file's text in pieces, each with what it counts as."""
    if form == "html":
        from tapbench.transfer.html_export import html_pieces  # only this form needs the slow imports

        return html_pieces(db, selection, omissions, scrubbed=scrubbed)
    if form == "har":
        return har_pieces(db, selection, omissions, scrubbed=scrubbed)
    if form == "jsonl":
        return ((row["type"], _line(row)) for row in export_rows.rows(db, selection, omissions, scrubbed=scrubbed))
    noun, examples = _TRAINING[form]
    return ((noun, _line(scrub.value(row) if scrubbed else row)) for row in examples(db, selection, omissions))


def _line(row: object) -> str:
    line = jsontext.dumps(row)
    for separator in "\x85\u2028\u2029":  # JSON allows them raw, and some readers end a line at them
        line = line.replace(separator, f"\\u{ord(separator):04x}")
    return line + "\n"


def summary(exported: Exported) -> str:
    text = f"Exported {tally(exported.written)}."
    if exported.left_out:
        text += f" Left out: {', '.join(f'{count:,} ({why})' for why, count in exported.left_out.items())}."
    if damaged := exported.damaged:
        listed = ", ".join(f"#{each}" for each in damaged[:_MOST_LISTED])
        more = f" and {len(damaged) - _MOST_LISTED:,} more" if len(damaged) > _MOST_LISTED else ""
        text += f" A stored body is damaged in {listed}{more}."
    return text


@contextlib.contextmanager
def atomic_file(path: Path, database: Path) -> Iterator[BinaryIO]:
    """Open a private temporary file, and move it to the path once it is complete."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
            with path.open("wb") as device:
                yield device
            return
        target = path.resolve()
        if _is_a_database(target, database.resolve()):
            raise UsageError(f"{path} is a database or a part of one, so it was left alone. Give -o another file.")
        descriptor, draft = tempfile.mkstemp(prefix=f".{target.name[:64]}.", dir=target.parent)
        try:
            with os.fdopen(descriptor, "wb") as out:
                yield out
                out.flush()
                os.fsync(descriptor)
            Path(draft).replace(target)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise TapbenchError(f"cannot write {path}: {reason(error)}.") from None


def _is_a_database(target: Path, database: Path) -> bool:
    own = [database.with_name(database.name + suffix) for suffix in ("", "-wal", "-shm", "-journal")]
    if target in own or target.is_relative_to(segments.folder_of(database)):
        return True
    if not target.exists():
        return False
    if any(file.exists() and file.samefile(target) for file in own):
        return True
    with target.open("rb") as file:
        return file.read(len(_SQLITE)) == _SQLITE
