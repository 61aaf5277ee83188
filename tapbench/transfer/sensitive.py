"""Finds keys, e-mail addresses and home paths in a text. It matches patterns, so it can miss some.

JSON is searched one string at a time, with the escapes undone, and so is JSON inside a string. A span never cuts an
escape in two and the mask needs none, so JSON that was valid stays valid at every depth.
"""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from tapbench.record.redact import MASK
from tapbench.wire.json_strings import STRING, unescaped

Span: TypeAlias = tuple[int, int]
Edit: TypeAlias = tuple[int, int, str]

_DEEPEST = 6
_LONGEST_CACHED = 16_384
# Prose may quote JSON, in which a word can follow the escape for a line break.
_START = r"(?:(?<![A-Za-z0-9\\])|(?<=\\[nrt])|(?<=\\)(?![nrtu]))"
_KEY_NAME = r"(?:(?:api|access|secret|private|auth|account)[_ -]?key|secret|token)"
_PASSWORD_NAME = r"(?:passw(?:or)?d|passphrase)"
_ASSIGNED = r"""\\*["']?[ \t]{0,3}[:=][ \t]{0,3}\\*["']?"""
_KEY_VALUE = r"(?=[\w./+~-]{0,200}\d|[A-Za-z/+-]{24})[\w./+~-]{8,}=*"
_USER = r"""[^\s/\\"'`<>|:;,*?()\[\]{}$%]+"""
# Each pattern's first group is what is masked. The words before it are a quick test of whether to search at all.
_PATTERNS = [
    (words, re.compile(pattern))
    for words, pattern in (
        (("k-", "k_"), _START + r"((?:sk-|gsk_|[spr]k_(?:live|test)_)[\w-]{16,})"),
        (("_",), _START + r"((?:gh[pousr]|github_pat|hf|npm|r8)_[A-Za-z0-9]{20,}\w*)"),
        (("-",), _START + r"((?:xox[abeprs]|xapp|glpat|xai|pplx|nvapi|tvly|pypi)-(?=[\w-]{0,200}[\dA-Z])[\w-]{16,})"),
        (("akia", "asia", "aiza"), _START + r"(A[KS]IA[A-Z0-9]{16}(?![A-Za-z0-9])|AIza[\w-]{30,})"),
        (("eyj",), _START + r"(eyJ[\w-]{8,4096}+\.[\w-]{8,}+\.[\w-]*)"),
        ((":aa",), r"(?<!\d)(\d{8,12}:AA[\w-]{30,})"),  # a Telegram bot's token
        (("private key",), r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----((?:[\w\s+/=:,]|\\+[nr/]|-(?!----))+)"),
        (("bearer ",), rf"(?i:bearer) +({_KEY_VALUE})"),
        (("basic ",), rf"(?i:authorization{_ASSIGNED}basic) +([\w+/]{{8,}}=*)"),
        (("key", "secret", "token"), rf"(?i:{_KEY_NAME})(?:{_ASSIGNED}| is | )({_KEY_VALUE})"),
        (("passw", "passph"), rf"""(?i:{_PASSWORD_NAME}){_ASSIGNED}([^\s"'\\,;&{{\[]{{4,}})"""),
        (("@",), r"""://[^\s/:@"\\]{0,200}:([^\s/@"\\]{1,200})@"""),
        (("@",), _START + r"([A-Za-z0-9][\w.%+'-]{0,63}+@(?:[^\W_][\w-]{0,62}+\.){1,8}[A-Za-z]{2,24})"),
        (("home", "users"), rf"(?:{_START}|(?<=/var)|(?<=/[a-z])(?=/Users))/(?:home|Users)\\*/({_USER})"),
        (
            ("users", "settings"),
            rf"(?i:[a-z]:[\\/]+(?:users|documents and settings))[\\/]+({_USER}(?: {_USER}(?=[\\/]))?)",
        ),
    )
]
_SECRET_FIELD = re.compile(rf"(?is:.*(?:{_KEY_NAME}\0{_KEY_VALUE}|{_PASSWORD_NAME}\0.+))")
_LOOKS_LIKE_JSON = re.compile(r'\ufeff?\s*+(?:\{\s*+"|\[[\s\[]*+["{])')
_ESCAPE = re.compile(r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u\w{4}|\\.", re.DOTALL)


def spans(text: str, depth: int = 0) -> list[Span]:
    """Return the sensitive spans of a text, sorted and without overlaps."""
    if depth < _DEEPEST and _LOOKS_LIKE_JSON.match(text):
        return merged(json_spans(text, depth))
    return merged(_plain_spans(text))


def json_spans(text: str, depth: int = 0) -> Iterator[Span]:
    """Yield the sensitive spans in each JSON string of the text, and in whatever lies between the strings."""
    after = 0
    for string in STRING.finditer(text):
        if string.start() - after > 8:
            yield from _shifted(_plain_spans(text[after : string.start()]), after)
        search = _cached_string_spans if len(string["text"]) < _LONGEST_CACHED else _string_spans
        yield from _shifted(search(string["name"], string["text"], depth), string.start("text"))
        after = string.end()
    yield from _shifted(_plain_spans(text[after:]), after)


def in_raw(raw: str, found: Iterable[Span]) -> list[Span]:
    """Convert sorted spans of a JSON string's value to spans of its escaped form."""
    escapes, extra, offsets = _ESCAPE.finditer(raw), 0, []
    escape = next(escapes, None)
    for offset in (edge for span in found for edge in span):
        while escape and escape.start() < offset + extra:
            extra += len(escape[0]) - 1
            escape = next(escapes, None)
        offsets.append(offset + extra)
    return list(zip(offsets[::2], offsets[1::2], strict=True))


def merged(found: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(found):
        if joined and start < joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


def edited(text: str, edits: Iterable[Edit]) -> str:
    parts, after = [], 0
    for start, end, replacement in edits:
        parts += [text[after:start], replacement]
        after = end
    return "".join([*parts, text[after:]])


def masked(text: str) -> str:
    return edited(text, ((start, end, MASK) for start, end in spans(text)))


def _plain_spans(text: str) -> Iterator[Span]:
    lower = text.lower()
    for words, pattern in _PATTERNS:
        if any(word in lower for word in words):
            yield from (match.span(1) for match in pattern.finditer(text))


def _string_spans(name: str | None, raw: str, depth: int) -> list[Span]:
    value = unescaped(raw)
    if value is None:
        return list(_plain_spans(raw))
    if name and len(value) < _LONGEST_CACHED and _SECRET_FIELD.fullmatch(f"{name}\0{value}"):
        return [(0, len(raw))]
    return in_raw(raw, spans(value, depth + 1))


_cached_string_spans = functools.lru_cache(maxsize=2048)(_string_spans)  # agents resend the same strings every turn


def _shifted(found: Iterable[Span], by: int) -> Iterator[Span]:
    return ((start + by, end + by) for start, end in found)
