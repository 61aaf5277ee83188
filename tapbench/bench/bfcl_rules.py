"""Matches calls as the Berkeley Function Calling Leaderboard does for Python.

An answer lists the accepted values of each parameter, and "" among them lets it be left out. Types are strict,
except that an integer will do for a float. Text ignores case, spaces and some punctuation, but only down to one
level within a list or an object. Where the accepted values are not of the declared type, they are variable names,
and must be met exactly.
"""

import re
from collections.abc import Sequence

from tapbench.bench.schemas import BadArguments, parsed_arguments
from tapbench.wire.jsontext import dumps
from tapbench.wire.model import Json, ToolCall
from tapbench.wire.shapes import as_object

_TYPES = {"integer": int, "float": float, "boolean": bool, "array": list, "tuple": list, "dict": dict}


def faults(expected: Json, calls: Sequence[ToolCall]) -> list[str]:
    """List how the calls differ from `expected`: "none", "some", or a `tool`, `parameters` and `accepts` for each."""
    try:
        made = [(call.name, parsed_arguments(call)) for call in calls]
    except BadArguments as error:
        # A reply that cannot be decoded counts as one without a call.
        return [] if expected == "none" else [str(error)]
    if expected == "none":
        return [f"called {made[0][0]}, though no tool fits"] if made else []
    if expected == "some":
        return [] if made else ["called no tool, though one fits"]
    if len(made) != len(expected):
        return [f"the number of calls is {len(made)}, not {len(expected)}"]
    for wanted in expected:
        tried = {n: _fault(wanted, arguments) for n, (name, arguments) in enumerate(made) if name == wanted["tool"]}
        fitting = next((n for n, fault in tried.items() if fault is None), None)
        if fitting is None:
            return [f"{wanted['tool']}: {next(iter(tried.values()))}" if tried else f"did not call {wanted['tool']}"]
        del made[fitting]
    return []


def _fault(wanted: Json, arguments: dict[str, Json]) -> str | None:
    declared, accepts = as_object(wanted["parameters"].get("properties")), wanted["accepts"]
    needed = [*wanted["parameters"].get("required", ()), *(key for key in accepts if "" not in accepts[key])]
    for key in needed:
        if key not in arguments:
            return f"{key} is missing"
    for key, value in arguments.items():
        if key not in declared or key not in accepts:
            return f"{key} is not expected"
        if not _accepted(value, accepts[key], as_object(declared[key])):
            return f"{key} is {dumps(value)[:100]}, not one of {dumps(accepts[key])[:200]}"
    return None


def _type_of(schema: Json) -> type:
    return _TYPES.get(str(as_object(schema).get("type")), str)


def _type_of_options(options: list[Json]) -> type | None:
    return next((type(option) for option in options if option != ""), None)


def _accepted(value: Json, options: list[Json], schema: Json) -> bool:
    declared, given = _type_of(schema), _type_of_options(options)
    item = _type_of(schema.get("items"))
    if declared is float and type(value) is int and abs(value) < 1e300:
        value = float(value)
    if type(value) not in (declared, given):
        return False
    if declared is list and type(value) is list and not any(_items_typed(value, each, item) for each in options):
        return False
    if given not in (None, declared):
        return value in options
    if declared is dict:
        return any(_object_fits(value, option) for option in options)
    if declared is list:
        return any(_list_fits(value, [] if option == "" else option, item) for option in options)
    return _normalised(value) in map(_normalised, options)


def _items_typed(value: list[Json], option: Json, item: type) -> bool:
    return not isinstance(option, list) or all(type(each) in (item, _type_of_options(option)) for each in value)


def _list_fits(value: list[Json], option: Json, item: type) -> bool:
    if not isinstance(option, list) or len(option) != len(value):
        return False
    if item is dict:
        return all(map(_object_fits, value, option))
    return list(map(_normalised, value)) == list(map(_normalised, option))


def _object_fits(value: Json, option: Json) -> bool:
    if not isinstance(value, dict) or not isinstance(option, dict):
        return False
    choices = {key: each if isinstance(each, list) else [each] for key, each in option.items()}
    return all(key in value or "" in each for key, each in choices.items()) and all(
        _normalised(member) in map(_normalised, choices.get(key, ())) for key, member in value.items()
    )


def _normalised(value: Json) -> Json:
    return re.sub(r"[-_ ,./*^]", "", value).lower().replace("'", '"') if isinstance(value, str) else value
