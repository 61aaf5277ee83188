"""The rows of an export, version 1. This is a stored format: every later release must read it.

A file is a header, rows, and an end that counts them. A row names only rows before it, by uid or natural key. A field
that a reader does not know is ignored, so adding one needs no new version.
"""

import base64
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta

from tapbench.diagnose.lookback import PromptComparison
from tapbench.diagnose.observation import Compaction, ConversationKind
from tapbench.diagnose.proof import Proof
from tapbench.store.ratings import Choice
from tapbench.store.runs import RunStatus, TrialStatus
from tapbench.validation import FieldTypes, Text, Texts, check_fields
from tapbench.wire.exchange import BodyNotKept
from tapbench.wire.model import Json, Outcome
from tapbench.wire.shapes import Object

NAME = "tapbench"
VERSION = 1

# Replay builds the keys of its tasks from local ids. In a file they hold uids.
KEY_REFERENCE = re.compile(r"\b(exchange|conversation)-(\w+)")
JSON_COLUMNS = frozenset({"settings", "target", "edits", "tags", "spec", "detail"})


def utc_time(text: str) -> str:
    """Write an ISO 8601 time as the database does. It may have a space or an offset; with no offset it is UTC."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
        if len(text.strip()) > len("2026-06-10"):
            utc = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
            return utc.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"{text[:40]!r} is not a time such as 2026-06-10T09:30:00.000Z")


_Uid = Annotated[str, Meta(pattern=r"\A\w{1,128}\Z", description="a uid")]
_Sha256 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z", description="a SHA-256 in hex")]
_Time = Annotated[str, Meta(description="a time such as 2026-06-10T09:30:00.000Z"), utc_time]
_Whole = Annotated[int, Meta(gt=-(2**63), le=2**63 - 1, description="a whole number")]
_Size = Annotated[int, Meta(ge=0, le=2**63 - 1, description="a whole number, zero or more")]
_Finite = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
_Number = Annotated[_Whole | _Finite, Meta(description="a number")]
_Flag = Annotated[bool | Annotated[float, Meta(ge=0, le=1, multiple_of=1)], Meta(description="true or false")]
_Object = Annotated[Object, Meta(description="an object")]
_Headers = Annotated[list[tuple[str, str]], Meta(description="a list of [name, value]")]
_Ended = Literal[tuple(outcome for outcome in get_args(Outcome) if outcome != "running")]  # type: ignore[valid-type]
_BODY = {"body": Text | None, "body_base64": Text | None, "not_kept": _Object | None}
_RATING = {"rater": Text, "blind": _Flag, "rated_at": _Time, "note": Text | None}


def _all(field_type: object, names: str) -> FieldTypes:
    return dict.fromkeys(names.split(), field_type)


_TRIAL_KEY = {"run": _Uid, "task": Text, "contender": Text, "repeat": _Whole}
ROWS: Mapping[str, FieldTypes] = {
    "exchange": {
        "uid": _Uid,
        "started_at": _Time,
        **_all(Text, "writer client upstream upstream_url origin method path query"),
        **_all(_Uid | None, "conversation previous session parent"),
        "kind": ConversationKind | None,
        "compaction": Compaction | None,
        **_all(_Object, "request response"),
        "probe": _Object | None,
        "past_faults": Annotated[list[Object], Meta(description="a list of objects")] | None,
    },
    "run": {
        "uid": _Uid,
        "kind": Text,
        "started_at": _Time,
        "ended_at": _Time | None,
        "status": RunStatus,
        "repeats": _Size,
        "settings": _Object,
    },
    "contender": {
        "run": _Uid,
        "name": Text,
        "target": _Object,
        "edits": _Object,
        "fingerprint": Text,
        "load_ms": _Number | None,
        "peak_memory_bytes": _Size | None,
        "server_failure": Text | None,
    },
    "task": {
        "run": _Uid,
        **_all(Text, "task unit"),
        "source": _Uid | None,
        "tags": Texts,
        "prompt": Text | None,
        "spec": Any,
    },
    "trial": {
        **_TRIAL_KEY,
        "exchanges": Annotated[list[_Uid], Meta(description="a list of uids")],
        "status": TrialStatus,
        "started_at": _Time,
        "ended_at": _Time | None,
        "warm_up": _Flag,
        **_all(_Flag | None, "passed parse_ok hit_cap"),
        **_all(_Whole | None, "n_tools duplicate_calls prompt_tokens completion_tokens"),
        **_all(_Number | None, "latency_ms ttft_ms cold_start_ms cost_usd"),
        **_all(Text | None, "verdict client reason error answer"),
        "detail": Any,
    },
    "vote": {**_all(_Object, "a b"), "choice": Choice, **_RATING},
    "score": {
        "trial": _Object | None,
        "exchange": _Uid | None,
        "dimension": Text,
        "score": _Number | None,
        **_RATING,
    },
    "reveal": {"trial": _Object, "rater": Text, "revealed_at": _Time},
    "gap": {"uid": _Uid, "noted_at": _Time, "exchanges": _Size, "reason": Text},
}
PARTS: Mapping[str, FieldTypes] = {
    "request": {"headers": _Headers, **_BODY},
    "response": {
        "outcome": _Ended,
        "status": _Size | None,
        "latency_ms": _Number | None,
        "error": Text | None,
        "headers": _Headers,
        "chunks": Annotated[list[tuple[_Size, _Number | None]], Meta(description="a list of [bytes, milliseconds]")],
        **_BODY,
    },
    "body that was not kept": {"size": _Size, "sha256": _Sha256 | None, "reason": Text},
    "probe": {
        "snapshot": _Object,
        "same_prompt_without_tools": _Flag | None,
        **_all(_Whole | None, "tokens_with_tools tokens_without_tools system_tokens training_context"),
        "proof": Proof | None,
        "comparison": PromptComparison | None,
        "prompt": Text | None,
    },
    "snapshot": {
        **_all(Text | None, "model_file template_hash build server gateway renderer"),
        **_all(_Whole | None, "context slots"),
        "supports_tools": _Flag | None,
    },
    "target": {
        **_all(Text | None, "url model api_key_env dialect client cwd agent"),
        **_all(Texts | None, "command start"),
        **_all(Annotated[dict[str, str], Meta(description="an object of strings")] | None, "env variant"),
        **_all(_Number | None, "usd_per_hour usd_per_million_input usd_per_million_output"),
    },
    "past fault": {"code": Text, "cause": Text, "state": Literal["gone", "fixed", "dismissed"], "settled_at": _Time},
    "trial key": _TRIAL_KEY,
}


def checked(given: Object, name: str) -> Object:
    """Return the known fields of a row or a part, with None for those left out. Raise UsageError if one is wrong."""
    types = ROWS.get(name) or PARTS[name]
    known = {field: given[field] for field in types if field in given}
    check_fields(known, types, required=types, label=lambda field: f'the {name}\'s "{field}"')
    times = {field: utc_time(text) for field, text in known.items() if text and types[field] in (_Time, _Time | None)}
    return dict.fromkeys(types) | known | times


def body_fields(body: bytes, not_kept: BodyNotKept | None) -> Object:
    missing = {"not_kept": asdict(not_kept)} if not_kept else {}
    try:
        return {"body": body.decode(), **missing}
    except UnicodeDecodeError:
        return {"body_base64": base64.b64encode(body).decode(), **missing}


def not_kept_of(part: Object) -> BodyNotKept | None:
    return None if part["not_kept"] is None else BodyNotKept(**checked(part["not_kept"], "body that was not kept"))


def body_of(part: Object) -> bytes:
    if (part["body"] is None) == (part["body_base64"] is None):
        raise ValueError('a request or response needs "body" or "body_base64", and not both')
    try:
        return base64.b64decode(part["body_base64"], validate=True) if part["body"] is None else part["body"].encode()
    except ValueError as error:
        raise ValueError(f"a body cannot be decoded: {error}") from None


def with_exchanges(value: Json, translate: Callable[[Any], object]) -> Json:
    """Translate each exchange (id to uid, or back) that an ablation's settings or a replay task's spec refers to."""
    if isinstance(value, dict) and "exchange_id" in value:
        return value | {"exchange_id": translate(value["exchange_id"])}
    if not (isinstance(value, dict) and isinstance(value.get("exchanges"), list)):
        return value
    return value | {"exchanges": list(filter(None, map(translate, value["exchanges"])))}
