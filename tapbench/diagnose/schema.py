"""Check a call's arguments against its tool's schema, in bounded time and with no network.

Schemas come from any MCP server, so nothing in them is trusted. A keyword that cannot be checked cheaply, or that is
itself malformed, is passed over: silence is better than a stall or a false alarm. jsonschema takes a tenth of a second
to import, so it is imported on first use.
"""

import re
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any, TypeAlias

from tapbench.diagnose.excerpts import clip
from tapbench.wire.model import Json

_Keyword: TypeAlias = Callable[[Any, Json, Json, Json], Iterator[Any]]

_STEPS = 6_000
"""Keywords that the checks of one reply may evaluate. $ref and anyOf can multiply a small schema without limit."""
_MATCH_STEPS_PER_STEP = 2_000
_CHARS_PER_STEP = 1_000
_LONGEST_UNIQUE = 500
_NEVER_CHECKED = ("unevaluatedProperties", "unevaluatedItems", "$dynamicRef")
_NEGATING = ("not", "oneOf", "if", "contains")
"""Under these, a keyword that was passed over could turn into a violation."""
_KEPT_AS_SENT = ("enum", "const", "default", "examples")
_TAKE_A_SCHEMA = ("not", "if", "then", "else", "contains", "propertyNames")
_MAPS_OF_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")


@dataclass(frozen=True, slots=True)
class Violation:
    path: str
    keyword: str
    message: str
    value: Json
    expected: Json


@dataclass(slots=True)
class _Effort:
    left: float
    dates: bool
    passed_over: int = 0


class _Exhausted(Exception):
    pass


_effort: ContextVar[_Effort] = ContextVar("effort")


def violations(arguments: Json, schema: Json, among: int = 1, *, dates: bool = False) -> list[Violation]:
    """The first few ways in which the arguments certainly break the schema. `among` calls share the effort.

    A `format` is only a hint to most tools, so none is checked but `date`, and that on request.
    """
    if not isinstance(schema, dict):
        return []
    found: list[Violation] = []
    _effort.set(_Effort(_STEPS / among, dates))
    try:
        for error in islice(_validator()(_plain(schema)).iter_errors(arguments), 3):
            path = ".".join(clip(str(part), 60) for part in error.absolute_path)
            found.append(Violation(path, str(error.validator), error.message, error.instance, error.validator_value))
    except (_Exhausted, RecursionError):
        pass
    return found


def _plain(schema: Json) -> Json:
    """Drop `$schema`, at which jsonschema would switch to its unguarded validator, and honour OpenAPI's `nullable`.

    The schema `false` writes out the whole value without passing a guard, so it becomes a keyword.
    """
    if schema is False:
        return {"not": {}}
    if isinstance(schema, list):
        return [_plain(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    plain = {}
    for key, value in schema.items():
        if key in _MAPS_OF_SCHEMAS and isinstance(value, dict):
            plain[key] = {name: _plain(each) for name, each in value.items()}
        elif key not in ("$schema", "$id"):
            plain[key] = (
                value if key in _KEPT_AS_SENT or (value is False and key not in _TAKE_A_SCHEMA) else _plain(value)
            )
    return {"if": {"type": "null"}, "else": plain} if schema.get("nullable") is True else plain


@cache
def _validator() -> Callable[[Json], Any]:
    from jsonschema import Draft202012Validator, FormatChecker, validators
    from referencing import Registry

    keywords = {name: _guarded(name, check) for name, check in Draft202012Validator.VALIDATORS.items()}
    guarded = validators.extend(Draft202012Validator, keywords)  # type: ignore[no-untyped-call]
    nowhere: Registry[Json] = Registry()
    return lambda schema: guarded(schema, registry=nowhere, format_checker=FormatChecker(["date"]))


def _guarded(name: str, check: _Keyword) -> _Keyword:
    def keyword(validator: Any, value: Json, instance: Json, schema: Json) -> Iterator[Any]:
        effort = _effort.get()
        _spend(1 + (_length(value) + (_length(instance) if name != "type" else 0)) / 50)
        if not _can_check(name, value, instance, schema):
            effort.passed_over += 1
            return
        passed_over = effort.passed_over
        try:
            for error in check(validator, value, instance, schema) or ():
                # Capped, so that one fault in a huge value is still reported.
                _spend(min(len(error.message) / _CHARS_PER_STEP, _STEPS / 12))
                if name not in _NEGATING or effort.passed_over == passed_over:
                    yield error
        except (_Exhausted, RecursionError):
            raise
        except Exception:  # noqa: BLE001 (jsonschema raises whatever a malformed schema happens to cause)
            effort.passed_over += 1

    return keyword


def _length(value: Json) -> int:
    return len(value) if isinstance(value, list | dict) else 0


def _spend(steps: float) -> None:
    effort = _effort.get()
    effort.left -= steps
    if effort.left < 0:
        raise _Exhausted


def _can_check(name: str, value: Json, instance: Json, schema: Json) -> bool:
    match name:
        case "$ref":
            return isinstance(value, str) and value.startswith("#")
        case "pattern":
            return not isinstance(instance, str) or _can_match(value, [instance])
        case "patternProperties" | "additionalProperties":
            patterns = schema.get("patternProperties", {})
            return not isinstance(instance, dict) or (
                isinstance(patterns, dict) and all(_can_match(pattern, list(instance)) for pattern in patterns)
            )
        case "uniqueItems":
            # jsonschema compares every pair of items that cannot be sorted.
            if not isinstance(instance, list) or len(instance) > _LONGEST_UNIQUE:
                return False
            size = len(repr(instance))
            _spend(size / _MATCH_STEPS_PER_STEP)
            return _afford(len(instance) * size / 100)
        case "format":
            return _effort.get().dates and value == "date"
        case "required" | "enum":
            return isinstance(value, list)
        case "multipleOf":
            # In binary floating point, 19.99 is not a multiple of 0.01.
            return isinstance(value, int)
        case "exclusiveMinimum" | "exclusiveMaximum":
            # Draft 4 wrote these as booleans.
            return not isinstance(value, bool)
    return name not in _NEVER_CHECKED


def _afford(steps: float) -> bool:
    affordable = steps <= _effort.get().left / 2
    if affordable:
        _spend(steps)
    return affordable


def _can_match(pattern: Json, texts: list[str]) -> bool:
    """Python's matcher backtracks and has no timeout, so a pattern runs only if its worst case is affordable.

    Each open repeat multiplies the worst case by the text's length, and each choice doubles it. A repeated group can be
    exponential, so it is never run.
    """
    if not isinstance(pattern, str) or len(pattern) > 500 or "(?#" in pattern or re.search(r"\(\?[a-zA-Z]", pattern):
        return False
    bare = re.sub(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]", "x", pattern, flags=re.DOTALL).replace("(?", "(")
    if re.search(r"\)[*+{]", bare):
        return False
    repeats = len(re.findall(r"[*+]|\{\d*,\d*\}", bare)) + (not bare.startswith("^") or "|" in bare)
    choices = bare.count("?") + bare.count("|")
    worst = sum((len(text) + 1) ** min(repeats, 30) * min(len(text) + 1, 16) for text in texts) << choices
    if worst > 10**12 or not _afford(len(texts) / 20 + len(pattern) / 20 + worst / _MATCH_STEPS_PER_STEP):
        return False
    with warnings.catch_warnings(action="error"):
        try:
            re.compile(pattern)
        except (re.error, Warning, OverflowError):
            return False
    return True
