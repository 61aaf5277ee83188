"""Finds secrets and personal details in a text. It matches patterns, so it can miss some.

JSON is searched one string at a time, with the escapes undone, and so is JSON inside a string. A span never cuts an
escape in two and the mask needs none, so JSON that was valid stays valid at every depth.
"""

import functools
import itertools
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from tapbench.record.redact import MASK
from tapbench.transfer import key_bodies, secret_patterns
from tapbench.wire.json_strings import STRING, unescaped


class Secret(NamedTuple):
    kind: str
    text: str


Span: TypeAlias = tuple[int, int, Secret]
Edit: TypeAlias = tuple[int, int, str]

_DEEPEST = 6
_LONGEST_CACHED = 16_384
_COLOUR = re.compile(  # a log may spell the escape character out, or lose it
    r"(?:[\x1b␛]|\^\[|(?<!\\)\\++(?:u001[bB]|x1[bB]|033|e))(?:\[[\d;:?]{0,40}[A-Za-z]|\(B)|\[\d[\d;]{0,40}m"
)
_NAMES_NEXT = re.compile(r"(?i:(?:set-)?cookie|x-[\w-]{1,60}|[\w-]{1,60}-(?:id|key|token))")  # headers
_LOOKS_LIKE_JSON = re.compile(r'\ufeff?\s*+(?:\{\s*+"|\[[\s\[]*+["{])')
_ESCAPE = re.compile(r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u\w{4}|\\.", re.DOTALL)


def spans(text: str, depth: int = 0) -> list[Span]:
    """Return the sensitive spans of a text, sorted and without overlaps."""
    if depth < _DEEPEST and _LOOKS_LIKE_JSON.match(text):
        return merged(json_spans(text, depth))
    return merged(_plain_spans(text))


def json_spans(text: str, depth: int = 0) -> Iterator[Span]:
    """Yield the sensitive spans in each JSON string of the text, and in whatever lies between the strings."""
    after, previous, previous_name, in_curl = 0, "", None, False
    for string in STRING.finditer(text):
        if string.start() - after > 8:
            yield from _shifted(_plain_spans(text[after : string.start()]), after)
        search = _cached_string_spans if len(string["text"]) < _LONGEST_CACHED else _string_spans
        raw, name = string["text"], string["name"]
        is_next_item = not name and string.start() - after < 80 and text[after : string.start()].strip() == ","
        if is_next_item:
            name = _name_before(previous, raw)
        elif name == "value" and previous_name == "name":
            name = previous[:80]
        yield from _shifted(search(name, raw, depth), string.start("text"))
        in_curl = raw == "curl" or (in_curl and is_next_item)
        if in_curl and previous in ("-u", "--user") and (password := raw.partition(":")[2]):
            yield string.end("text") - len(password), string.end("text"), Secret("password", password)
        after, previous, previous_name = string.end(), raw, string["name"]
    yield from _shifted(_plain_spans(text[after:]), after)
    if "PRIVATE KEY" in text:
        for lines in key_bodies.in_listed_lines(list(STRING.finditer(text))):
            secret = Secret("private key", text[lines[0][0] : lines[-1][1]])
            yield from ((start, end, secret) for start, end in lines)


def _name_before(previous: str, raw: str) -> str | None:
    """Return the name that a string gets from the one before it, as in a header's pair or a command's list of words."""
    if secret_patterns.PASSWORD_FLAG.fullmatch(previous):
        return None if raw.startswith("-") else "password"
    return previous if _NAMES_NEXT.fullmatch(previous) else None


def in_raw(raw: str, found: list[Span]) -> list[Span]:
    """Convert sorted spans of a JSON string's value to spans of its escaped form."""
    escapes, extra, offsets = _ESCAPE.finditer(raw), 0, []
    escape = next(escapes, None)
    for offset in (edge for span in found for edge in span[:2]):
        while escape and escape.start() < offset + extra:
            extra += len(escape[0]) - 1
            escape = next(escapes, None)
        offsets.append(offset + extra)
    return list(zip(offsets[::2], offsets[1::2], (span[2] for span in found), strict=True))


def merged(found: Iterable[Span]) -> list[Span]:
    """Join the spans that overlap. Each takes the secret of the first, or of the longest that starts there."""
    joined: list[Span] = []
    for start, end, secret in sorted(found, key=lambda span: (span[0], -span[1])):
        if joined and start < joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]), joined[-1][2])
        else:
            joined.append((start, end, secret))
    return joined


def edited(text: str, edits: Iterable[Edit]) -> str:
    parts, after = [], 0
    for start, end, replacement in edits:
        parts += [text[after:start], replacement]
        after = end
    return "".join([*parts, text[after:]])


def masked(text: str) -> str:
    return edited(text, ((start, end, MASK) for start, end, _ in spans(text)))


def _plain_spans(text: str) -> Iterator[Span]:
    """Search a text. A colour code may part two words or stand inside one, so it is read both ways."""
    codes = list(_COLOUR.finditer(text)) if "[" in text else []
    parted = _COLOUR.sub(lambda code: " " * len(code[0]), text) if codes else text
    for start, end, kind in secret_patterns.matches(parted):
        yield start, end, Secret(kind, parted[start:end])
    if codes:
        joined = _COLOUR.sub("", text)
        removed = list(itertools.accumulate((len(code[0]) for code in codes), initial=0))
        places = [code.start() - before for code, before in zip(codes, removed, strict=False)]
        for start, end, kind in secret_patterns.matches(joined):
            secret = Secret(kind, joined[start:end])
            yield start + removed[bisect_right(places, start)], end + removed[bisect_left(places, end)], secret


def _string_spans(name: str | None, raw: str, depth: int) -> list[Span]:
    value = unescaped(raw)
    if value is None:
        return list(_plain_spans(raw))
    if name and len(value) < _LONGEST_CACHED and (kind := secret_patterns.kind_of_field(name, value)):
        return [(0, len(raw), Secret(kind, value))]
    return in_raw(raw, spans(value, depth + 1))


_cached_string_spans = functools.lru_cache(maxsize=2048)(_string_spans)  # agents resend the same strings every turn


def _shifted(found: Iterable[Span], by: int) -> Iterator[Span]:
    return ((start + by, end + by, secret) for start, end, secret in found)
