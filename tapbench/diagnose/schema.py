"""Check a call's arguments against its tool's schema, in bounded time and with no network.

Schemas come from any MCP server, so nothing in them is trusted. A keyword that cannot be checked cheaply, or that is
itself malformed, is skipped: silence is better than a stall or a false alarm. jsonschema takes a tenth of a second
to import, so it is imported on first use.
"""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from itertools import islice, product
from typing import Any, TypeAlias

from tapbench.diagnose.excerpts import clip
from tapbench.diagnose.patterns import compile_linear, from_ecma
from tapbench.wire import limits
from tapbench.wire.model import Json
from tapbench.wire.shapes import as_object

_Keyword: TypeAlias = Callable[[Any, Json, Json, Json], Iterator[Any]]

_STEPS = 6_000
"""Keywords that the checks of one reply may evaluate. $ref and anyOf can multiply a small schema without limit."""
_MATCH_WORK_PER_STEP = 10_000
"""RE2's worst case is the size of its program times the length of the text."""
_COMPILE_WORK = 50
_CHARS_PER_STEP = 1_000
_LONGEST_UNIQUE = 500
_NEVER_CHECKED = ("unevaluatedProperties", "unevaluatedItems", "$dynamicRef")
_NEGATING = ("not", "oneOf", "if", "contains")
"""Under these, a keyword that was skipped could turn into a violation."""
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
class _Allowance:
    left: float
    dates: bool
    skipped: int = 0
    depth: int = 0


class _AllowanceSpent(Exception):
    pass


_allowance: ContextVar[_Allowance] = ContextVar("allowance")


def violations(arguments: Json, schema: Json, among: int = 1, *, dates: bool = False) -> list[Violation]:
    """Return the first few ways in which the arguments surely break the schema. `among` calls share one work limit.

    A `format` is only a hint to most tools, so none is checked but `date`, and that on request.
    """
    if not isinstance(schema, dict):
        return []
    found: list[Violation] = []
    _allowance.set(_Allowance(_STEPS / among, dates))
    try:
        for error in islice(_validator()(_normalised(schema)).iter_errors(arguments), 3):
            path = ".".join(clip(str(part), 60) for part in error.absolute_path)
            found.append(Violation(path, str(error.validator), error.message, error.instance, error.validator_value))
    except (_AllowanceSpent, RecursionError):
        pass
    return found


def _normalised(schema: Json) -> Json:
    """Drop `$schema`, at which jsonschema would switch to its unguarded validator, and honour OpenAPI's `nullable`.

    The schema `false` writes out the whole value without passing a guard, so it becomes a keyword.
    """
    if schema is False:
        return {"not": {}}
    if isinstance(schema, list):
        return [_normalised(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    plain = {}
    for key, value in schema.items():
        if key in _MAPS_OF_SCHEMAS and isinstance(value, dict):
            plain[key] = {name: _normalised(each) for name, each in value.items()}
        elif key not in ("$schema", "$id"):
            plain[key] = (
                value if key in _KEPT_AS_SENT or (value is False and key not in _TAKE_A_SCHEMA) else _normalised(value)
            )
    return {"if": {"type": "null"}, "else": plain} if schema.get("nullable") is True else plain


@cache
def _validator() -> Callable[[Json], Any]:
    from jsonschema import Draft202012Validator, FormatChecker, validators
    from referencing import Registry

    stock = Draft202012Validator.VALIDATORS

    def additional(validator: Any, allowed: Json, instance: Json, schema: Json) -> Any:
        patterns = schema.get("patternProperties", {})
        matched = [key for pattern, key in product(patterns, as_object(instance)) if _matches(pattern, key)]
        known = {"properties": {*schema.get("properties", {}), *matched}} if patterns else schema
        return stock["additionalProperties"](validator, allowed, instance, known)

    # jsonschema would run the patterns of these three with `re`.
    linear = {"pattern": _pattern, "patternProperties": _pattern_properties, "additionalProperties": additional}
    keywords = {name: _guarded(name, check) for name, check in {**stock, **linear}.items()}
    guarded = validators.extend(Draft202012Validator, keywords)  # type: ignore[no-untyped-call]
    no_remote_schemas: Registry[Json] = Registry()
    return lambda schema: guarded(schema, registry=no_remote_schemas, format_checker=FormatChecker(["date"]))


def _guarded(name: str, check: _Keyword) -> _Keyword:
    def keyword(validator: Any, value: Json, instance: Json, schema: Json) -> Iterator[Any]:
        allowance = _allowance.get()
        _spend(1 + (_length(value) + (_length(instance) if name != "type" else 0)) / 50)
        if not _can_check(name, value, instance):
            allowance.skipped += 1
            return
        if allowance.depth >= limits.SCHEMA_LEVELS:
            raise _AllowanceSpent  # jsonschema's Rust part turns a RecursionError into a panic, which is no Exception
        skipped = allowance.skipped
        allowance.depth += 1
        try:
            for error in check(validator, value, instance, schema) or ():
                # Capped, so that one fault in a huge value is still reported.
                _spend(min(len(error.message) / _CHARS_PER_STEP, _STEPS / 12))
                if name not in _NEGATING or allowance.skipped == skipped:
                    yield error
        except (_AllowanceSpent, RecursionError):
            raise
        except Exception:  # noqa: BLE001 (a malformed schema can cause any exception)
            allowance.skipped += 1
        finally:
            allowance.depth -= 1

    return keyword


def _length(value: Json) -> int:
    return len(value) if isinstance(value, list | dict) else 0


def _spend(steps: float) -> None:
    allowance = _allowance.get()
    allowance.left -= steps
    if allowance.left < 0:
        raise _AllowanceSpent


def _can_check(name: str, value: Json, instance: Json) -> bool:
    match name:
        case "$ref":
            return isinstance(value, str) and value.startswith("#")
        case "uniqueItems":
            # jsonschema compares every pair of items that cannot be sorted.
            if not isinstance(instance, list) or len(instance) > _LONGEST_UNIQUE:
                return False
            size = len(repr(instance))
            _spend(size / 2_000)
            return _afford(len(instance) * size / 100)
        case "format":
            return _allowance.get().dates and value == "date"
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
    affordable = steps <= _allowance.get().left / 2
    if affordable:
        _spend(steps)
    return affordable


def _matches(pattern: str, text: str) -> bool:
    """Search the text for a schema's pattern. Raise ValueError, which skips the keyword, if there is no sure answer."""
    try:
        if _afford(len(pattern) / 20 + len(text) / _MATCH_WORK_PER_STEP):
            compiled = compile_linear(from_ecma(pattern, text))
            if _afford(compiled.programsize * (_COMPILE_WORK + len(text)) / _MATCH_WORK_PER_STEP):
                return compiled.search(text) is not None
    except ValueError as error:
        _spend(_STEPS / 12 if "too large" in str(error) else 0)  # RE2 finds that out only by compiling.
    raise ValueError("the pattern cannot be checked")


def _pattern(validator: Any, pattern: Json, instance: Json, schema: Json) -> Iterator[Any]:
    from jsonschema import ValidationError

    if isinstance(instance, str) and not _matches(pattern, instance):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: Json, instance: Json, schema: Json) -> Iterator[Any]:
    for pattern, key in product(patterns, as_object(instance)):
        if _matches(pattern, key):
            yield from validator.descend(instance[key], patterns[pattern], path=key)
