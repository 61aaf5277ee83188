"""How text from the wire is shown in a finding: short, on one line, and safe to print and to store."""

import re
from collections.abc import Sequence

from tapbench.output.text import with_full_stop

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Escape what would steer a terminal, and the lone surrogates that SQLite refuses."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def clip(text: str, limit: int = 160) -> str:
    """Shorten a text to its two ends, since a problem is as often at the end as at the start."""
    if len(text) <= limit:
        return text
    return f"{text[: limit * 2 // 3]}…{text[-(limit // 3) :]}"


def quote(text: str, limit: int = 160) -> str:
    return f"“{clip(text.strip(), limit)}”"


def listed(names: Sequence[str], limit: int = 5) -> str:
    shown = ", ".join(clip(name, 80) for name in names[:limit])
    return f"{shown} and {len(names) - limit} more" if len(names) > limit else shown


def because(claim: str, cause: str | None) -> str:
    """End a claim with its cause, if there is one, and with one full stop."""
    return with_full_stop(f"{claim}: {clip(cause.strip(), 300)}" if cause else claim)
