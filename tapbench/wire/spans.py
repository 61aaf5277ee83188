"""Finds the parts that agents resend in a request's bytes: each message, the tool list and the system text."""

import json
import re
from collections.abc import Iterator

from tapbench.wire.dialects import DIALECTS

_BY_ITEM = {spec.items_key for spec in DIALECTS.values()}
_WHOLE = {"tools", "functions", *_BY_ITEM, *(spec.system_key for spec in DIALECTS.values())}
_BETWEEN = re.compile(r"[ \t\r\n,:]*")
_skip_value = json.JSONDecoder(strict=False, parse_int=str).raw_decode


def repeated_spans(body: bytes) -> list[tuple[int, int]]:
    """Return disjoint byte ranges in ascending order. A body that is not a JSON object may have none."""
    try:
        # In Latin-1 a character is a byte, so the decoder's offsets are the body's.
        return list(_spans(body.decode("latin-1")))
    except (ValueError, IndexError, RecursionError):
        return []


def _spans(text: str) -> Iterator[tuple[int, int]]:
    def skip(at: int) -> int:
        gap = _BETWEEN.match(text, at)
        return gap.end() if gap else at

    at = skip(text.index("{", 0, 64) + 1)
    while text[at] == '"':
        key, at = _skip_value(text, at)
        start = skip(at)
        if key in _BY_ITEM and text[start] == "[":
            at = start + 1
            while text[start := skip(at)] != "]":
                _, at = _skip_value(text, start)
                yield start, at
            at = start + 1
        else:
            _, at = _skip_value(text, start)
            if key in _WHOLE:
                yield start, at
        at = skip(at)
