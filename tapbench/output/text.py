"""Strings and figures for a terminal. Text from a model or a client passes through `safe` before it is shown."""

import io
import re
import sys
from collections.abc import Mapping

UNKNOWN = "-"
# C0 and C1 controls but for tab and newline, and the bidirectional controls, which reorder what is shown.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def tolerate_any_text() -> None:
    """Make standard output escape what its code page lacks, such as an emoji, instead of raising."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def safe(text: str) -> str:
    """Spell out each control character, so that the text cannot command the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int = 80) -> str:
    line = " ".join(text[: width * 8].split())
    return line if len(line) <= width and len(text) <= width * 8 else line[: width - 1] + "…"


def with_full_stop(sentence: str) -> str:
    """Add a full stop, unless the sentence has an ending already, perhaps inside a closing bracket."""
    return sentence if sentence.removesuffix(")").endswith((".", "?", "!")) else f"{sentence}."


def number(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def tally(counts: Mapping[str, int]) -> str:
    """List counts by their nouns, as in "2 runs, 1 trial"."""
    return ", ".join(counted(count, noun) for noun, count in counts.items() if count) or "nothing"


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:.0%}"


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return UNKNOWN
    if milliseconds < 999.5:
        return f"{milliseconds:.0f} ms"
    return f"{milliseconds / 1000:.1f} s" if milliseconds < 120_000 else f"{milliseconds / 60_000:.1f} min"


def size(count: int) -> str:
    for unit, step in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= step:
            return f"{count / step:.1f}".removesuffix(".0") + f" {unit}"
    return counted(count, "byte")


def dollars(amount: float | None) -> str:
    if amount is None:
        return UNKNOWN
    return f"${amount:,.2f}" if amount >= 1 or amount == 0 else f"${amount:.6f}".rstrip("0").ljust(5, "0")
