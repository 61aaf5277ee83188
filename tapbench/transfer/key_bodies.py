"""Finds the body of a private key where no BEGIN line leads to it: in the tail of a file, or in a list of lines."""

import re
from collections.abc import Iterator, Sequence

BEGIN, END = (rf"-{{4,5}} ?{word} [A-Z2 ]{{0,30}}PRIVATE KEY[A-Z ]{{0,10}}-{{4,5}}" for word in ("BEGIN", "END"))

_BEGIN, _END = re.compile(BEGIN), re.compile(END)
_LONGEST_KEY = 32_768
_LONGEST_MARGIN = 300
"""What may stand between two lines of a body: a line's number, a file's name, quotes."""
_BREAK = r"(?:\r?\n|(?:\\++r)?\\++n)"
_FULL_LINE = re.compile(r"(?:(?<![A-Za-z0-9+/\\])|(?<=\\[nt]))[A-Za-z0-9+/]{40,}+=*")
_LINE_BEFORE = re.compile(rf"(?:(?<![\w+/\\ ])|(?<=\\[nt])|(?<=[\d|│:] ))([A-Za-z0-9+/]++=*+){_BREAK}[^\n]{{0,24}}\Z")
_LISTED_LINE = re.compile(rf"([A-Za-z0-9+/]++=*+){_BREAK}?")


def before_end_lines(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and the end of each stretch of Base64 lines that leads up to a key's END line."""
    floor = 0
    for marker in _END.finditer(text):
        start = end = marker.start()
        floor = max(floor, end - _LONGEST_KEY, text.rfind("-----", floor, end) + 5 if "-----" in text[floor:end] else 0)
        for line in reversed(list(_FULL_LINE.finditer(text, floor, end))):
            if start - line.end() > _LONGEST_MARGIN or not _is_random(line[0]):
                break
            start = line.start()
        # The key's last line is short, and so is a first line that `tail -c` cut.
        short = _LINE_BEFORE.search(text, max(floor, start - 100), start)
        if short and _is_random(short[1]) and (start < end or len(short[1]) % 4 == 0):
            start = short.start(1)
        if start < end:
            yield start, end
        floor = marker.end()


def in_listed_lines(strings: Sequence[re.Match[str]]) -> Iterator[list[tuple[int, int]]]:
    """Yield the lines of each key whose body is a run of JSON strings after a BEGIN line or before an END line."""
    lines: list[tuple[int, int]] = []
    is_begun = False
    for string in strings:
        if not string["name"] and (line := _LISTED_LINE.fullmatch(string["text"])):
            lines.append((string.start("text"), string.start("text") + line.end(1)))
            continue
        if lines and (is_begun or _END.match(string["text"])):
            yield lines
        lines, is_begun = [], bool(_BEGIN.search(string["text"][-80:]))
    if lines and is_begun:
        yield lines


def _is_random(word: str) -> bool:
    """Tell Base64 from a word or a hexadecimal hash."""
    return word.endswith("=") or not (word[1:].islower() or word.isupper() or word.isdigit())
