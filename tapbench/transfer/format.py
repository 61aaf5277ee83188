"""The rows of an export, version 1. This is a stored format: every later release must read it.

A file is a header, rows, and an end that counts them. A row names only rows before it, by uid or natural key. A field
that a reader does not know is ignored, so adding one needs no new version.
"""

import base64
import math
import re
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, TypeAlias, get_args

from tapbench.store.runs import RunStatus, TrialStatus
from tapbench.wire.model import Json, Outcome
from tapbench.wire.shapes import Object

NAME = "tapbench"
VERSION = 1

# Replay builds the keys of its tasks from local ids. In a file they hold uids.
KEY_REFERENCE = re.compile(r"\b(exchange|conversation)-(\w+)")
JSON_COLUMNS = frozenset({"settings", "target", "edits", "tags", "spec", "detail"})

_Kind: TypeAlias = tuple[str, Callable[[Any], object]]


def _optional(kind: _Kind) -> _Kind:
    return kind[0], lambda value: value is None or kind[1](value)


def _list_of(kind: _Kind, wanted: str) -> _Kind:
    return wanted, lambda value: isinstance(value, list) and all(map(kind[1], value))


def _pair(first: _Kind, second: _Kind) -> _Kind:
    return "a pair", lambda v: isinstance(v, list) and len(v) == 2 and first[1](v[0]) and second[1](v[1])


def _one_of(*words: str) -> _Kind:
    return f"one of {', '.join(words)}", lambda value: value in words


def _is_time(value: Json) -> object:
    try:
        return re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z", value) and datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return False


_ANY: _Kind = ("anything", lambda value: True)
_TEXT: _Kind = ("a string", lambda value: isinstance(value, str))
_UID: _Kind = ("a uid", lambda value: isinstance(value, str) and re.fullmatch(r"\w{1,128}", value))
_TIME: _Kind = ("a time such as 2026-06-10T09:30:00.000Z", _is_time)
_WHOLE: _Kind = ("a whole number", lambda value: type(value) is int and abs(value) < 2**63)
_SIZE: _Kind = ("a size", lambda value: _WHOLE[1](value) and value >= 0)
_NUMBER: _Kind = ("a number", lambda value: _WHOLE[1](value) or (type(value) is float and math.isfinite(value)))
_FLAG: _Kind = ("true or false", lambda value: value in (0, 1))
_OBJECT: _Kind = ("an object", lambda value: isinstance(value, dict))
_TEXTS = _list_of(_TEXT, "a list of strings")
_HEADERS = _list_of(_pair(_TEXT, _TEXT), "a list of [name, value]")
_BODY = {"body": _optional(_TEXT), "body_base64": _optional(_TEXT)}
_RATING = {"rater": _TEXT, "blind": _FLAG, "rated_at": _TIME, "note": _optional(_TEXT)}


def _all(kind: _Kind, names: str) -> dict[str, _Kind]:
    return dict.fromkeys(names.split(), kind)


_TRIAL_KEY = {"run": _UID, "task": _TEXT, "contender": _TEXT, "repeat": _WHOLE}
ROWS: Mapping[str, Mapping[str, _Kind]] = {
    "exchange": {
        "uid": _UID,
        "started_at": _TIME,
        **_all(_TEXT, "writer client upstream upstream_url origin method path query"),
        **_all(_optional(_UID), "conversation previous"),
        **_all(_OBJECT, "request response"),
        "probe": _optional(_OBJECT),
    },
    "run": {
        "uid": _UID,
        "kind": _TEXT,
        "started_at": _TIME,
        "ended_at": _optional(_TIME),
        "status": _one_of(*get_args(RunStatus)),
        "repeats": _SIZE,
        "settings": _OBJECT,
    },
    "contender": {"run": _UID, "name": _TEXT, "target": _OBJECT, "edits": _OBJECT, "fingerprint": _TEXT},
    "task": {
        "run": _UID,
        **_all(_TEXT, "task unit"),
        "source": _optional(_UID),
        "tags": _TEXTS,
        "prompt": _optional(_TEXT),
        "spec": _ANY,
    },
    "trial": {
        **_TRIAL_KEY,
        "exchanges": _list_of(_UID, "a list of uids"),
        "status": _one_of(*get_args(TrialStatus)),
        "started_at": _TIME,
        "ended_at": _optional(_TIME),
        "warm_up": _FLAG,
        **_all(_optional(_FLAG), "passed parse_ok hit_cap"),
        **_all(_optional(_WHOLE), "n_tools duplicate_calls prompt_tokens completion_tokens"),
        **_all(_optional(_NUMBER), "latency_ms ttft_ms cold_start_ms cost_usd"),
        **_all(_optional(_TEXT), "verdict client reason error answer"),
        "detail": _ANY,
    },
    "vote": {**_all(_OBJECT, "a b"), "choice": _one_of("a", "b", "tie", "both-bad"), **_RATING},
    "score": {
        "trial": _optional(_OBJECT),
        "exchange": _optional(_UID),
        "dimension": _TEXT,
        "score": _NUMBER,
        **_RATING,
    },
    "reveal": {"trial": _OBJECT, "rater": _TEXT, "revealed_at": _TIME},
    "gap": {"uid": _UID, "noted_at": _TIME, "exchanges": _SIZE, "reason": _TEXT},
}
PARTS: Mapping[str, Mapping[str, _Kind]] = {
    "request": {"headers": _HEADERS, **_BODY},
    "response": {
        "outcome": _one_of(*(outcome for outcome in get_args(Outcome) if outcome != "running")),
        "status": _optional(_SIZE),
        "latency_ms": _optional(_NUMBER),
        "error": _optional(_TEXT),
        "headers": _HEADERS,
        "chunks": _list_of(_pair(_SIZE, _NUMBER), "a list of [bytes, milliseconds]"),
        **_BODY,
    },
    "probe": {
        "snapshot": _OBJECT,
        "same_prompt_without_tools": _optional(_FLAG),
        **_all(_optional(_WHOLE), "tokens_with_tools tokens_without_tools system_tokens training_context"),
    },
    "snapshot": {
        **_all(_optional(_TEXT), "model_file template_hash build"),
        **_all(_optional(_WHOLE), "context slots"),
        "supports_tools": _optional(_FLAG),
    },
    "target": {
        **_all(_optional(_TEXT), "url model api_key_env dialect client"),
        "command": _optional(_TEXTS),
        **_all(_optional(_NUMBER), "usd_per_hour usd_per_million_input usd_per_million_output"),
    },
    "trial key": _TRIAL_KEY,
}


def checked(given: Object, name: str) -> Object:
    """The known fields of a row or a part. Raises ValueError if one is wrong."""
    fields = ROWS.get(name) or PARTS[name]
    for field, (wanted, holds) in fields.items():
        if not holds(given.get(field)):
            raise ValueError(f'the {name}\'s "{field}" ' + (f"must be {wanted}" if field in given else "is missing"))
    return {field: given.get(field) for field in fields}


def body_fields(body: bytes) -> Object:
    try:
        return {"body": body.decode()}
    except UnicodeDecodeError:
        return {"body_base64": base64.b64encode(body).decode()}


def body_of(part: Object) -> bytes:
    if (part["body"] is None) == (part["body_base64"] is None):
        raise ValueError('a request or response needs "body" or "body_base64", and not both')
    try:
        return base64.b64decode(part["body_base64"], validate=True) if part["body"] is None else part["body"].encode()
    except ValueError as error:
        raise ValueError(f"a body cannot be decoded: {error}") from None


def with_exchanges(value: Json, translate: Callable[[Any], object]) -> Json:
    """An ablation's settings, or a replay's spec, with each exchange that it names translated."""
    if isinstance(value, dict) and "exchange_id" in value:
        return value | {"exchange_id": translate(value["exchange_id"])}
    if not (isinstance(value, dict) and isinstance(value.get("exchanges"), list)):
        return value
    return value | {"exchanges": list(filter(None, map(translate, value["exchanges"])))}
