"""Regular expressions that a model or a client wrote. RE2 runs them in linear time, where `re` could hang."""

import json
import re
from typing import Any

import re2

_ESCAPE = re.compile(r"((?:\\u[0-9a-fA-F]{4})+)|\\u(\{[0-9a-fA-F]+\})|\\.|(\[\^?\]|\{,\d+\})")
_DISPUTED = ((r"\\[sS]", r"[^\S\t\n\f\r ]|\ufeff"), (r"\\[dD]", r"[^\D0-9]"), (r"\\[wWbB]", r"[^\W\x00-\x7f]"))
"""Each class, with the characters that only some of JavaScript, Python and RE2 count in it."""


def compile_linear(pattern: str) -> Any:
    """Compile a pattern with RE2. Raise ValueError if it cannot, as for a lookahead or a backreference."""
    options = re2.Options()
    options.log_errors, options.never_capture, options.max_mem = False, True, 2**21
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise ValueError(error) from None


def from_ecma(pattern: str, text: str) -> str:
    """Rewrite a JSON Schema pattern for RE2. Raise ValueError if validators could disagree on whether `text` fits."""
    if any(re.search(escape, pattern) and re.search(characters, text) for escape, characters in _DISPUTED):
        raise ValueError("engines differ on a character of the text")
    return _ESCAPE.sub(_rewrite, pattern)


def _rewrite(match: re.Match[str]) -> str:
    utf16, code_point, ambiguous = match.groups()
    if ambiguous:
        raise ValueError(f"engines differ on {ambiguous}")
    if utf16:  # JSON joins surrogate pairs, and encoding refuses half of one.
        return "".join(rf"\x{{{ord(each):x}}}" for each in json.loads(f'"{utf16}"').encode().decode())
    return rf"\x{code_point}" if code_point else match[0]
