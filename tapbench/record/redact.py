"""Masks credentials before anything is written.

Any header or parameter could carry a key, so a value is kept only if its name is known to be harmless, or if its
name is not a credential's and the value is too short to be a key. An agent's id for a session is kept as a
hash, which tells sessions apart and gives away nothing.
"""

import dataclasses
import functools
import hashlib
import re
from collections.abc import Iterable
from urllib.parse import unquote_plus

import orjson

from tapbench.agents.registry import id_headers, label_headers
from tapbench.wire.exchange import HeaderPairs, Received, Sent

MASK = "REDACTED"
_HASH = re.compile("sha256:[0-9a-f]{32}")
_LABEL = re.compile("[A-Za-z_-]{0,24}|[0-9]{1,7}")
_IDS, _LABELS = id_headers(), label_headers()
_SHORTEST_KEY = 8
_USER_AND_PASSWORD = re.compile(r"\A([^/@]*//)?[^/]*@")
_HARMLESS = re.compile(
    r"""accept(-\w+)? | access-control-[\w-]+ | age | allow | anthropic-(version|beta) | api-version | cache-control
    | connection | content-(type|length|encoding|language|range) | date | etag | expect | host | keep-alive
    | last-modified | limit | model | openai-(beta|version|processing-ms) | origin | pragma | range | retry-after(-ms)?
    | server | stream | traceparent | transfer-encoding | user-agent | vary | x-accel-buffering | x-title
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


def hashed(agent_id: str) -> str:
    """Return the form in which an agent's id is stored. One that has this form already is left as it is."""
    if _HASH.fullmatch(agent_id):
        return agent_id
    return f"sha256:{hashlib.sha256(agent_id.encode(errors='replace')).hexdigest()[:32]}"


def is_hidden(value: str) -> bool:
    """Check whether a stored header is not what was sent, and so must not be sent again."""
    return value == MASK or _HASH.search(value) is not None


def _label(value: str) -> str:
    """Keep a word that says what a request is for. Of a JSON object, keep the words, numbers and hashed ids."""
    if _LABEL.fullmatch(value):
        return value
    try:
        members = orjson.loads(value).items()
    except (ValueError, AttributeError):
        return MASK
    ids = {name: hashed(item) for name, item in members if name.endswith("_id") and isinstance(item, str) and item}
    words = {name: item for name, item in members if not _CREDENTIAL.search(name) and _LABEL.fullmatch(str(item))}
    return orjson.dumps(words | ids).decode()


def _header(name: str, value: str) -> str:
    if name in _IDS:
        return value if value in ("", MASK) else hashed(value)
    if "@" in value and name in ("host", "origin"):  # a client may copy a URL's password into these
        return server_url(value)
    return _label(value) if name in _LABELS else _masked(name, value)


def headers(pairs: Iterable[tuple[bytes, bytes]]) -> list[tuple[str, str]]:
    named = ((name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in pairs)
    return [(name, _header(name, value)) for name, value in named]


def query(text: str) -> str:
    def field(match: re.Match[str]) -> str:
        name, equals, value = match[0].partition("=")
        if not value.strip("="):  # a bare word, or one with Base64 padding, may itself be the key
            return _masked("", match[0])
        return name + equals + _masked(unquote_plus(name).lower(), value)

    return text and re.sub("[^&;]+", field, text)


@functools.lru_cache(maxsize=32)
def server_url(text: str) -> str:
    """Drop a URL's user, password, query and fragment, none of which a server's address may have."""
    return re.split("[?#]", _USER_AND_PASSWORD.sub(r"\1", text))[0]


def sent(request: Sent) -> Sent:
    """Mask a request's headers, query and address. One that is masked already keeps its values."""
    path, _, query_in_path = request.path.partition("?")
    is_named_by_address = ":" in request.upstream.rpartition("@")[0] or "/" in request.upstream
    return dataclasses.replace(
        request,
        upstream=server_url(request.upstream) if is_named_by_address else request.upstream,
        upstream_url=server_url(request.upstream_url),
        path=path,
        query=query("&".join(filter(None, (query_in_path, request.query)))),
        headers=_text_headers(request.headers),
    )


def received(reply: Received) -> Received:
    return dataclasses.replace(reply, headers=_text_headers(reply.headers))


def _text_headers(pairs: HeaderPairs) -> HeaderPairs:
    return [(name.lower(), _header(name.lower(), value)) for name, value in pairs]
