"""Which tool, and which field of it, a server probably refused.

llama-server turns every schema into one grammar, and its error names none of them. Each row is a construct known
to break a server, with a pattern for that server's error.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tapbench.diagnose.excerpts import clip
from tapbench.wire.model import Json, Tool

_LARGEST_REPEAT = 2000
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_MAPS_OF_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_HOLDERS_OF_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not")
_DEEPEST = 32
_INDEX = r"(?:\[|\.|['\"], )\d{1,6}"


@dataclass(frozen=True, slots=True)
class _KnownBreak:
    keywords: tuple[str, ...]
    applies: Callable[[Json, dict[str, Json]], bool]
    error: str
    fix: str


@dataclass(frozen=True, slots=True)
class SuspectField:
    tool: str
    field: str
    value: str
    fix: str


_KNOWN_BREAKS = (
    _KnownBreak(
        ("pattern",),
        lambda value, _: isinstance(value, str) and not (value.startswith("^") and value.endswith("$")),
        r"pattern must start",
        "anchor the pattern with ^ and $, or remove it",
    ),
    _KnownBreak(
        ("maxLength", "maxItems", "minLength", "minItems"),
        lambda value, _: isinstance(value, int | float) and value >= _LARGEST_REPEAT,
        r"grammar|repetitions",
        f"remove the limit, or keep it under {_LARGEST_REPEAT:,}",
    ),
    _KnownBreak(
        ("pattern",),
        lambda value, _: isinstance(value, str) and bool(re.search(r"\(\?[=!<]|\\[dDwWsSbBp]", value)),
        r"grammar|pattern syntax|regex",
        "write the pattern with plain classes such as [0-9] and no lookaround, or remove it",
    ),
    _KnownBreak(("$ref",), lambda value, _: not str(value).startswith("#"), r"\bref\b", "write the schema inline"),
    _KnownBreak(("$ref",), lambda *_: True, r"resolving ref", "write the schema inline"),
    _KnownBreak(
        ("type",),
        lambda value, _: isinstance(value, str) and value not in _TYPES,
        r"unrecognized schema|is not valid under",
        f"use one of JSON Schema's types: {', '.join(_TYPES)}",
    ),
    _KnownBreak(("type",), lambda value, _: isinstance(value, list), r"unmarshal array", "give it a single type"),
    _KnownBreak(
        ("required",),
        lambda value, _: isinstance(value, bool),
        r"unmarshal bool.*required",
        "remove it, and name the property in its parent's required list",
    ),
    _KnownBreak(
        ("properties",),
        lambda value, _: isinstance(value, dict) and any(isinstance(each, bool) for each in value.values()),
        r"unmarshal bool.*properties of type",
        "give each property a schema in place of true or false",
    ),
    _KnownBreak(
        ("enum",),
        lambda value, _: isinstance(value, list) and not all(isinstance(each, str) for each in value),
        r"unmarshal.*enum",
        "make the enum's values strings",
    ),
    _KnownBreak(
        ("type",), lambda value, schema: value == "array" and "items" not in schema, r"missing items", "give it items"
    ),
    _KnownBreak(("not",), lambda *_: True, r"unrecognized schema.*\bnot\b", "remove it"),
)


def named_tools(tools: Sequence[Tool], message: str) -> list[Tool]:
    """Return the tool that an error names or gives the position of. The position of a namespace gives all of its."""
    if place := _place_in(message):
        return [tool for tool in tools if f"{tool.place}.".startswith(f"{place}.")] or _quoted(tools, message)
    return _quoted(tools, message)


def _place_in(message: str) -> str | None:
    """Read a path such as `tools[2].tools[0]` from an error, in the form of `Tool.place`."""
    if path := re.search(rf"\b(?:input{_INDEX}\W{{1,4}})?tools{_INDEX}(?:\W{{1,4}}tools{_INDEX})?", message):
        return ".".join(re.findall(r"\w+", path[0]))
    position = re.search(r"\b(\d{1,6})\W{1,20}function\W{1,20}parameters", message)  # LM Studio
    return f"tools.{position[1]}" if position else None


def _quoted(tools: Sequence[Tool], message: str) -> list[Tool]:
    names = re.findall(r"(?:function|tool|\"name\":) ?['\"`]([^'\"`]{1,128})['\"`]", message)
    found = ([tool for tool in tools if name in (tool.name, tool.full_name)] for name in names)
    return next(filter(None, found), [])


def suspects(tools: Sequence[Tool], message: str) -> list[SuspectField]:
    """Return the fields that fit the error's words or, failing that, those known to break grammars."""
    words = message.lower()
    fitting = [known for known in _KNOWN_BREAKS if re.search(known.error, words)]
    if "unique" in words or "duplicate" in words:
        doubled = [name for name, count in Counter(tool.full_name for tool in tools).items() if count > 1]
        return [SuspectField(name, "name", "used twice", "give each tool a name of its own") for name in doubled]
    return list(_matching(tools, fitting)) or list(_matching(tools, _KNOWN_BREAKS[:4]))


def _matching(tools: Sequence[Tool], breaks: Sequence[_KnownBreak]) -> Iterator[SuspectField]:
    for known in breaks:
        for tool in tools:
            for path, schema in _subschemas(tool.parameters, "parameters", 0):
                for keyword in known.keywords:
                    if keyword in schema and known.applies(schema[keyword], schema):
                        yield SuspectField(
                            tool.full_name, f"{path}.{keyword}", clip(str(schema[keyword]), 60), known.fix
                        )


def _subschemas(schema: Json, path: str, depth: int) -> Iterator[tuple[str, dict[str, Json]]]:
    if depth > _DEEPEST:
        return
    if isinstance(schema, list):
        for index, each in enumerate(schema):
            yield from _subschemas(each, f"{path}[{index}]", depth + 1)
    elif isinstance(schema, dict):
        yield path, schema
        for keyword, value in schema.items():
            if keyword in _HOLDERS_OF_SCHEMAS:
                yield from _subschemas(value, f"{path}.{keyword}", depth + 1)
            elif keyword in _MAPS_OF_SCHEMAS and isinstance(value, dict):
                for name, each in value.items():
                    yield from _subschemas(each, f"{path}.{keyword}.{clip(name, 60)}", depth + 1)
