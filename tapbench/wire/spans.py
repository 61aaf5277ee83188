"""Finds the parts that agents resend in a request's bytes: each message, the tool list and the system text."""

import json
import re
from collections.abc import Iterator

from tapbench.wire.dialects import DIALECTS

_BY_ITEM = {spec.items_key for spec in DIALECTS.values()}
_WHOLE = {"tools", "functions", *_BY_ITEM, *(spec.system_key for spec in DIALECTS.values())}
_BETWEEN = re.compile(r"[ \t\r\n,:]*")
_skip_value = json.JSONDecoder(strict=False, parse_int=str).raw_decode
_OPENING_CHARS = 160
_REMEMBERED_CHARS = 4 * 2**20


class _KnownValues:
    """The long JSON values of the latest requests. Each turn brings them again, and comparing beats parsing."""

    def __init__(self) -> None:
        self._by_opening: dict[str, str] = {}
        self._chars = 0

    def end_of(self, text: str, start: int) -> int:
        """Return where the value that starts here ends."""
        opening = text[start : start + _OPENING_CHARS]
        if (known := self._by_opening.get(opening)) and text.startswith(known, start):
            return start + len(known)
        _, end = _skip_value(text, start)
        # A number has no closing mark, so a known one may be only the start of this one.
        if _OPENING_CHARS <= end - start <= _REMEMBERED_CHARS // 4 and text[start] in '{["':
            if self._chars > _REMEMBERED_CHARS:
                self._by_opening, self._chars = {}, 0
            self._by_opening[opening] = text[start:end]
            self._chars += end - start
        return end


_end_of_value = _KnownValues().end_of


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
                at = _end_of_value(text, start)
                yield start, at
            at = start + 1
        else:
            at = _end_of_value(text, start)
            if key in _WHOLE:
                yield start, at
        at = skip(at)
