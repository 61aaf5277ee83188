"""Finds the cycle that a text ends in, in time that is linear in a bounded part of the text."""

import re
from dataclasses import dataclass

_TAIL_CHARS = 24_000
_LONG_PERIOD = 200
_ITEM_NUMBER = re.compile(r"^([ \t#*]{0,8}(?:[A-Za-z]{1,12} )?)\d{1,6}(?=[.):]\D)", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Cycle:
    unit: str
    chars: int
    """How much of the text's end it fills."""

    @property
    def repeats(self) -> int:
        return self.chars // len(self.unit)


def closing_cycle(text: str) -> Cycle | None:
    """Return the longest run of repeats at the text's end: three or more of a long passage, five of a short one.

    The numbers of a list's items are ignored, since a model that loops keeps counting.
    """
    tail = text[-_TAIL_CHARS:]
    head, _, last_line = tail.rpartition("\n")
    # A last line that is cut inside its number would break the pattern.
    tail = _ITEM_NUMBER.sub(r"\1#", head if len(last_line) < 24 and len(head) > len(last_line) else tail)
    backwards = tail[::-1]
    # The prefix function: borders[n] is the longest proper prefix of the first n + 1 characters that also ends them.
    borders = [0] * len(backwards)
    border = longest = 0
    for position in range(1, len(backwards)):
        while border and backwards[position] != backwards[border]:
            border = borders[border - 1]
        border += backwards[position] == backwards[border]
        borders[position] = border
        period = position + 1 - border
        if position + 1 >= period * (3 if period >= _LONG_PERIOD else 5):
            longest = position + 1
    if not longest:
        return None
    return Cycle(tail[-longest:][: longest - borders[longest - 1]], longest)
