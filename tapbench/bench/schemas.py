"""Checks that a tool's JSON Schema is valid, and that a call keeps to it. No `$ref` is ever fetched."""

from collections.abc import Iterator, Sequence

from jsonschema import Draft202012Validator
from jsonschema.exceptions import SchemaError
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from tapbench.diagnose.schema import violations
from tapbench.wire.calls import arguments_of
from tapbench.wire.model import Json, Tool, ToolCall
from tapbench.wire.shapes import as_object

Place = Sequence[str | int]
_LONGEST_MESSAGE = 300


class BadArguments(Exception):
    """Why a call cannot be run, in words for the model."""


def _draft(schema: Json) -> type[Validator]:
    named = isinstance(schema.get("$schema"), str)
    return validator_for(schema, default=Draft202012Validator) if named else Draft202012Validator


def schema_fault(schema: Json) -> tuple[Place, str] | None:
    """Return the place and cause of a mistake in a schema, or None if it is valid."""
    try:
        _draft(schema).check_schema(schema)
        resolver = Registry().resolver_with_root(DRAFT202012.create_resource(schema))
        for place, reference in _references(schema, ()):
            try:
                resolver.lookup(reference)
            except Unresolvable:
                return place, f"the $ref {reference!r} is not in this schema, and none is fetched"
    except SchemaError as error:
        # Under `anyOf`, the first branch says what is allowed, such as the names of the types.
        return list(error.absolute_path), (error.context[0] if error.context else error).message[:_LONGEST_MESSAGE]
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        return (), str(error)
    return None


def _references(value: Json, place: Place) -> Iterator[tuple[Place, str]]:
    for key, member in value.items() if isinstance(value, dict) else enumerate(value):
        if key == "$ref" and isinstance(member, str):
            yield (*place, key), member
        elif isinstance(member, dict | list):
            yield from _references(member, (*place, key))


def parameter_names(schema: Json) -> list[str] | None:
    """List the names that a schema allows. Return None if it allows any."""
    schema = as_object(schema)
    is_open = ("additionalProperties", "patternProperties", "$ref", "allOf", "anyOf", "oneOf")
    return None if "properties" not in schema or any(map(schema.get, is_open)) else list(schema["properties"])


def parsed_arguments(call: ToolCall) -> dict[str, Json]:
    try:
        arguments = arguments_of(call)
    except ValueError:
        raise BadArguments("the arguments are not valid JSON") from None
    if not isinstance(arguments, dict):
        raise BadArguments("the arguments must be a JSON object")
    return arguments


def checked_arguments(call: ToolCall, tool: Tool) -> dict[str, Json]:
    """Validate the arguments and add the defaults. A null is dropped: models write it for an unwanted option."""
    schema = as_object(tool.parameters)
    required = schema.get("required", ())
    arguments = {key: value for key, value in parsed_arguments(call).items() if value is not None or key in required}
    for violation in violations(arguments, schema, dates=True):
        raise BadArguments((f"{violation.path}: " if violation.path else "") + violation.message[:_LONGEST_MESSAGE])
    properties = as_object(schema.get("properties"))
    defaults = {key: as_object(member).get("default") for key, member in properties.items()}
    return {key: value for key, value in defaults.items() if value is not None} | arguments
