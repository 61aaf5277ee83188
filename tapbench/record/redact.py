"""Masks credentials before anything is written.

Any header or parameter could carry a key, so a value is kept only if its name is known to be harmless, or if its
name is not a credential's and the value is too short to be a key.
"""

import functools
import re
from collections.abc import Iterable
from urllib.parse import unquote_plus

MASK = "REDACTED"
_SHORTEST_KEY = 8
_HARMLESS = re.compile(
    r"""accept(-\w+)? | access-control-[\w-]+ | age | allow | anthropic-(version|beta) | api-version | cache-control
    | connection | content-(type|length|encoding|language|range) | date | etag | expect | host | keep-alive
    | last-modified | limit | model | openai-(beta|version|processing-ms) | origin | pragma | range | retry-after(-ms)?
    | server | stream | traceparent | transfer-encoding | user-agent | vary | x-accel-buffering | x-session-id | x-title
    | x-stainless-(arch|async|lang|os|package-version|read-timeout|retry-count|runtime|runtime-version|timeout)
    | (x-)?request-id | (x|anthropic)-ratelimit-[\w-]+""",
    re.VERBOSE,
)
_CREDENTIAL = re.compile("auth|bearer|code|cookie|cred|jwt|key|pass|pin|pw|secret|session|sig|token")


@functools.lru_cache(maxsize=512)
def _longest_kept(name: str) -> float:
    if _HARMLESS.fullmatch(name):
        return float("inf")
    return 0 if _CREDENTIAL.search(name) else _SHORTEST_KEY - 1


def _masked(name: str, value: str) -> str:
    return value if len(value) <= _longest_kept(name) else MASK


def headers(pairs: Iterable[tuple[bytes, bytes]]) -> list[tuple[str, str]]:
    named = ((name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in pairs)
    return [(name, _masked(name, value)) for name, value in named]


def query(text: str) -> str:
    def field(match: re.Match[str]) -> str:
        name, equals, value = match[0].partition("=")
        if not value.strip("="):  # a bare word, or one with Base64 padding, may itself be the key
            return _masked("", match[0])
        return name + equals + _masked(unquote_plus(name).lower(), value)

    return re.sub("[^&;]+", field, text)
