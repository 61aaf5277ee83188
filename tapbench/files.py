"""Files as people save them, files that only their owner may read, and the data that ships with the package."""

import codecs
import os
from pathlib import Path

from tapbench.errors import UsageError

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode_text(data: bytes, source: str) -> str:
    """Decode UTF-8, or what a byte order mark names, and turn every line ending into a newline."""
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS if data.startswith(mark)), "utf-8-sig")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{source}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise UsageError(f"{source} contains NUL bytes, so it is not UTF-8 text. Save the file as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def is_missing(path: Path) -> bool:
    """Return whether nothing is at the path. Since Python 3.14, `Path.exists` also hides a denied or too long one."""
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return True
    return False


def read_text(path: Path) -> str:
    try:
        return decode_text(path.read_bytes(), str(path))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {reason(error)}.") from None


def open_private(path: Path, flags: int) -> int:
    """Open the file and return its descriptor. A new file is readable only by its owner."""
    return os.open(path, flags | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o600)


def reason(error: OSError) -> str:
    """Return the system's message for an error, in lower case, for use inside a sentence."""
    text = error.strerror or str(error) or type(error).__name__
    return text[:1].lower() + text[1:]


def bundled(name: str) -> Path:
    """Return the path of bundled data, which is inside the package in a wheel and one folder up in a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).exists() else package.parent / name
