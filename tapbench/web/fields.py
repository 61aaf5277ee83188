"""The body of a request to the API. A field that is unknown or of the wrong type is named, never skipped."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from tapbench.config import suggestion
from tapbench.errors import UsageError
from tapbench.wire import jsontext

Kind: TypeAlias = tuple[str, Callable[[Any], bool]]


def _list_of(kind: Kind, wanted: str) -> Kind:
    """An empty list is refused: as a filter it would choose everything."""
    return wanted, lambda value: isinstance(value, list) and bool(value) and all(map(kind[1], value))


TEXT: Kind = ("a string", lambda value: isinstance(value, str))
NUMBER: Kind = ("a whole number above 0", lambda value: type(value) is int and 0 < value < 2**63)
REPEAT: Kind = ("a whole number from 1 to 100", lambda value: type(value) is int and 1 <= value <= 100)
FLAG: Kind = ("true or false", lambda value: isinstance(value, bool))
TEXTS = _list_of(TEXT, "a list of one or more strings")
NUMBERS = _list_of(NUMBER, "a list of one or more ids")
SCORES: Kind = (
    'an object such as {"a": {"overall": 4}}',
    lambda value: isinstance(value, dict) and all(isinstance(side, dict) for side in value.values()),
)


def read(body: bytes, kinds: Mapping[str, Kind], *required: str) -> dict[str, Any]:
    """A null counts as left out."""
    try:
        given = jsontext.loads_clean(body.decode())
    except ValueError:
        given = None
    if not isinstance(given, dict):
        raise UsageError("the body must be a JSON object.")
    fields = {name: value for name, value in given.items() if value is not None}
    for name, value in fields.items():
        if name not in kinds:
            raise UsageError(f"unknown field {name!r}.{suggestion(name, kinds)}")
        if not kinds[name][1](value):
            raise UsageError(f"{name} must be {kinds[name][0]}.")
    if missing := next((name for name in required if name not in fields), None):
        raise UsageError(f"{missing} is missing: give {kinds[missing][0]}.")
    return fields
