"""Compares tool calls.

Ids, key order, spacing, 5 against 5.0 and a default left out make no difference. Types do: true is not 1, and "5"
is not 5. Arguments that are not JSON are compared as text.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from typing import Final

from tapbench.wire.jsontext import Verbatim, dumps, loads, loads_strict
from tapbench.wire.model import Json, Tool, ToolCall
from tapbench.wire.shapes import Object, as_list, as_object, as_objects, as_text

# Deeper values are compared as they were written, which keeps the recursion here bounded.
_MAX_DEPTH = 64
_LONGEST_SHOWN = 120


class Missing(StrEnum):
    MISSING = "(missing)"


MISSING: Final = Missing.MISSING


@dataclass(frozen=True, slots=True)
class Difference:
    path: str
    """Such as `filter.tags[0]`; empty for the arguments as a whole."""
    before: Json
    """This and `after` are MISSING where the call has no such argument."""
    after: Json

    def __str__(self) -> str:
        before, after = _display(self.before, self.after), _display(self.after, self.before)
        return f"{self.path or 'arguments'}: {before} → {after}"


def arguments_of(call: ToolCall) -> Json:
    """Parse a call's arguments, or raise ValueError. A custom tool's input is returned as text."""
    if call.freeform:
        return call.arguments
    return loads_strict(call.arguments) if call.arguments.strip() else {}


def broken_arguments(call: ToolCall) -> bool:
    try:
        arguments_of(call)
    except ValueError:
        return True
    return False


def arguments_or_text(call: ToolCall) -> Json:
    try:
        return arguments_of(call)
    except ValueError:
        return call.arguments


def call_key(call: ToolCall, tools: Sequence[Tool] = ()) -> str:
    """Return a string that is the same for two calls exactly when they are equal."""
    try:
        arguments = arguments_of(call)
    except ValueError:
        return dumps([call.full_name, "not JSON", call.arguments.strip()])
    schema = _schema(call, tools)
    return dumps([call.full_name, _canonical(arguments, [schema], schema, 0)])


def argument_differences(a: ToolCall, b: ToolCall, tools: Sequence[Tool] = ()) -> list[Difference]:
    """List where the arguments of `b` differ from those of `a`. The names of the calls are not compared."""
    try:
        before, after = arguments_of(a), arguments_of(b)
    except ValueError:
        texts = a.arguments.strip(), b.arguments.strip()
        return [] if texts[0] == texts[1] else [Difference("", *texts)]
    schema = _schema(a, tools)
    return list(_differences("", before, after, [schema], schema, 0))


def _schema(call: ToolCall, tools: Sequence[Tool]) -> Json:
    return next((tool.parameters for tool in tools if tool.full_name == call.full_name), None)


def _canonical(value: Json, schemas: list[Json], root: Json, depth: int) -> Json:
    if isinstance(value, float) and value.is_integer():
        return int(Decimal(repr(value)))  # int(1e23) is not 10**23
    if not isinstance(value, dict | list):
        return value
    if depth > _MAX_DEPTH:
        return Verbatim(dumps(value))
    expanded = _expand_schemas(schemas, root)
    if isinstance(value, list):
        return [_canonical(item, _item_schemas(expanded, at), root, depth + 1) for at, item in enumerate(value)]
    members = {}
    for key in sorted(value):
        inner = _member_schemas(expanded, key)
        member = _canonical(value[key], inner, root, depth + 1)
        if not _is_default(member, inner, root, depth + 1):
            members[key] = member
    return members


def _is_default(canonical: Json, schemas: list[Json], root: Json, depth: int) -> bool:
    """Check whether a value equals the schema's default. If a union gives different defaults, none counts."""
    defaults = [option["default"] for option in _expand_schemas(schemas, root) if "default" in option]
    if not defaults:
        return False
    written = dumps(canonical)
    return all(dumps(_without_defaults(default, schemas, root, depth)) == written for default in defaults)


def _without_defaults(default: Json, schemas: list[Json], root: Json, depth: int) -> Json:
    """Put a default in canonical form. This does not recurse, so a self-referring schema cannot make it loop."""
    plain = _canonical(default, [], None, depth)
    if not isinstance(plain, dict):
        return plain
    expanded = _expand_schemas(schemas, root)

    def is_implied(key: str) -> bool:
        inner = _expand_schemas(_member_schemas(expanded, key), root)
        implied = {dumps(_canonical(option["default"], [], None, depth + 1)) for option in inner if "default" in option}
        return implied == {dumps(plain[key])}

    return {key: member for key, member in plain.items() if not is_implied(key)}


def _expand_schemas(schemas: list[Json], root: Json) -> list[Object]:
    """List the schemas, with all those that they refer to or combine."""
    found: dict[int, Object] = {}
    pending = list(schemas)
    while pending:
        schema = pending.pop()
        if isinstance(schema, dict) and id(schema) not in found:
            found[id(schema)] = schema
            pending.append(_resolve_ref(as_text(schema.get("$ref")), root))
            for key in ("allOf", "anyOf", "oneOf"):
                pending += as_objects(schema.get(key))
    return list(found.values())


def _resolve_ref(reference: str, root: Json) -> Json:
    start, *steps = reference.split("/")
    if start != "#":
        return None
    for step in steps:
        root = as_object(root).get(step.replace("~1", "/").replace("~0", "~"))
    return root


def _member_schemas(expanded: list[Object], key: str) -> list[Json]:
    schemas = []
    for option in expanded:
        # An entry of a map has no default: leaving it out is not the same as giving it.
        entry = {k: v for k, v in as_object(option.get("additionalProperties")).items() if k != "default"}
        schemas.append(as_object(option.get("properties")).get(key, entry))
    return schemas


def _item_schemas(expanded: list[Object], position: int) -> list[Json]:
    schemas = []
    for option in expanded:
        items = option.get("items")
        leading = items if isinstance(items, list) else as_list(option.get("prefixItems"))
        schemas.append(leading[position] if position < len(leading) else items)
    return schemas


def _differences(path: str, a: Json, b: Json, schemas: list[Json], root: Json, depth: int) -> Iterator[Difference]:
    if a is MISSING or b is MISSING:
        if not _is_default(_canonical(b if a is MISSING else a, schemas, root, depth), schemas, root, depth):
            yield Difference(path, a, b)
        return
    if dumps(_canonical(a, schemas, root, depth)) == dumps(_canonical(b, schemas, root, depth)):
        return
    expanded = _expand_schemas(schemas, root)
    if depth <= _MAX_DEPTH and isinstance(a, dict) and isinstance(b, dict):
        for key in a | b:
            place, inner = f"{path}.{key}" if path else key, _member_schemas(expanded, key)
            yield from _differences(place, a.get(key, MISSING), b.get(key, MISSING), inner, root, depth + 1)
    elif depth <= _MAX_DEPTH and isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        for at, (left, right) in enumerate(zip(a, b, strict=True)):
            yield from _differences(f"{path}[{at}]", left, right, _item_schemas(expanded, at), root, depth + 1)
    else:
        yield Difference(path, a, b)


def _display(value: Json, other: Json) -> str:
    """Format a value for display. Shorten a long one to the part where it differs from `other`."""
    text, against = _as_plain_text(value), "" if other is MISSING else _as_plain_text(other)
    if len(text) <= _LONGEST_SHOWN:
        return text
    shared = next((at for at, (x, y) in enumerate(zip(text, against, strict=False)) if x != y), len(against))
    start = max(0, min(shared, len(text)) - _LONGEST_SHOWN // 4)
    end = start + _LONGEST_SHOWN
    return ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")


def _as_plain_text(value: Json) -> str:
    """Write a value as JSON, but a string without quotes unless it could be taken for another value."""
    if isinstance(value, str) and value and value == value.strip() and value.isprintable():
        try:
            loads(value)
        except ValueError:
            return value
    return dumps(value)
