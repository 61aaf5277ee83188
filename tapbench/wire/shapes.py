"""Reads JSON values whose types cannot be trusted. A value of the wrong type counts as absent."""

from typing import TypeAlias

from tapbench.wire.model import Json

Object: TypeAlias = dict[str, Json]

# Far above any real figure, and low enough that sums of them fit SQLite's integers.
_LARGEST = 2**53


def as_object(value: Json) -> Object:
    return value if isinstance(value, dict) else {}


def as_list(value: Json) -> list[Json]:
    """Return an array's items. Some servers send one object in place of an array."""
    if isinstance(value, list):
        return value
    return [value] if isinstance(value, dict) and value else []


def as_objects(value: Json) -> list[Object]:
    return [item for item in as_list(value) if isinstance(item, dict)]


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else ""


def as_id(value: Json) -> str | None:
    """Return an identifier as text. A few servers send it as a number."""
    return str(value) if type(value) is int else as_text(value) or None


def as_amount(value: Json) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < _LARGEST else None


def as_count(value: Json) -> int | None:
    amount = as_amount(value)
    return int(amount) if amount is not None and amount.is_integer() else None


def first_count(*values: Json) -> int | None:
    return next((count for count in map(as_count, values) if count is not None), None)


def type_name(value: Json) -> str:
    """Name a value's JSON type for use in a sentence, such as "an array"."""
    names = {dict: "an object", list: "an array", str: "a string", bool: "a boolean", type(None): "null"}
    return names.get(type(value), "a number")
