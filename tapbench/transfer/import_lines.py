"""Reads an export's lines, and checks its header, its version, and the end row that shows it to be complete."""

import codecs
from collections.abc import Iterator
from typing import IO

from tapbench.errors import TapbenchError, UsageError
from tapbench.transfer import format
from tapbench.wire import jsontext
from tapbench.wire.shapes import Object


def bad_line(name: str, number: int, cause: object) -> UsageError:
    return UsageError(f"{name}, line {number}: {str(cause).rstrip('.')}. Nothing was imported.")


def numbered_rows(file: IO[bytes], name: str) -> Iterator[tuple[int, Object]]:
    """Yield each row with its line number. Exports that were joined end to end are read as one."""
    count: int | None = None  # of the rows since the header; None outside an export
    last = 0
    for number, line in enumerate((line.removeprefix(codecs.BOM_UTF8) for line in file), 1):
        if not line.strip():
            continue
        last = number
        try:
            row = _row(line)
            if count is None:
                _check_header(row, f"{name}, line {number}")
                count = 0
            elif row.get("type") == "end":
                if row.get("rows") != count:
                    raise ValueError(f"the end says that there are {row.get('rows')} rows, and there are {count}")
                count = None
            elif row.get("type") == "header":
                raise ValueError("another export begins before the one above has ended, so that one is cut short")
            else:
                count += 1
                yield number, row
        except ValueError as error:
            raise bad_line(name, number, error) from None
    if count is not None:
        raise bad_line(name, last, "the file is cut short after this line: an export closes with an end row")


def _row(line: bytes) -> Object:
    try:
        row = jsontext.loads_any_size(line.decode())
    except ValueError as error:
        cause = "UTF-8 text" if isinstance(error, UnicodeDecodeError) else f"JSON ({getattr(error, 'msg', error)})"
        raise ValueError(
            f"this is not {cause}" + ("" if line.endswith(b"\n") else "; the file may be cut short")
        ) from None
    if not isinstance(row, dict):
        raise ValueError("this is not a JSON object")
    return row


def _check_header(row: Object, place: str) -> None:
    version = row.get("version")
    if row.get("type") != "header" or row.get("format") != format.NAME or type(version) is not int or version < 1:
        raise ValueError("this is not the header with which `tapbench export --format jsonl` begins")
    if version > format.VERSION:
        raise TapbenchError(
            f"{place}: a newer tapbench wrote this (version {version} of the format; this one reads up to "
            f"{format.VERSION}). Upgrade tapbench to import it."
        )
