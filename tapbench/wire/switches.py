"""Reads what a request's settings ask of the reply: its format, its thinking and its sampling.

Clients often use one API's spelling on another API, so every spelling is read everywhere.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from tapbench.wire.dialects import DIALECTS
from tapbench.wire.model import Json, Request
from tapbench.wire.request_fields import kind_of
from tapbench.wire.shapes import Object, as_object, as_text

_FORMAT_FIELDS = ("response_format", "text.format", "output_config.format", "output_format", "format")
_SCHEMA_FIELDS = ("json_schema", "guided_json", "structured_outputs.json")
_SCHEMA_WORDS = frozenset({"properties", "items", "anyOf", "oneOf", "enum", "$ref"})
_THINKING_OFF: Mapping[str, tuple[Json, ...]] = {
    "reasoning_effort": ("none", "off"),
    "reasoning.effort": ("none", "off"),
    "reasoning.enabled": (False,),
    "reasoning": (False, "off"),
    "think": (False,),
    "options.think": (False,),
    "thinking": (False,),
    "thinking.type": ("disabled",),
    "enable_thinking": (False,),
    "chat_template_kwargs.enable_thinking": (False, "false"),
    "chat_template_kwargs.thinking": (False,),
    "reasoning_budget": (0,),
    "thinking_budget_tokens": (0,),
}
PROMPT_SETTINGS = (
    *("chat_template", "chat_template_kwargs", "think", "thinking", "reasoning", "reasoning_effort"),
    *("add_generation_prompt", "continue_final_message", "truncate", "truncate_prompt_tokens"),
)
"""The settings that can change how a prompt is rendered."""
_SAMPLING = "temperature top_k top_p min_p repeat_penalty repetition_penalty frequency_penalty presence_penalty"


@dataclass(frozen=True, slots=True)
class AskedFormat:
    """A request for a reply in JSON."""

    field: str
    value: Json
    schema: Object | None
    """None if any JSON will do."""
    is_misshapen: bool
    """The API's own field is used, but its type or its schema is not where the API has them."""


def setting(request: Request, name: str) -> Json:
    """Return a setting's value, or None. `a.b` is `b` in the object `a`."""
    value: Json = dict(request.settings)
    for step in name.split("."):
        value = as_object(value).get(step)
    return value


def with_setting(request: Request, name: str, value: Json) -> Object:
    """Return the top-level field that gives a setting this value. None takes the setting away."""
    return _with(dict(request.settings), name, value)


def _with(fields: Object, name: str, value: Json) -> Object:
    head, dot, rest = name.partition(".")
    if not dot:
        return {head: value}
    inner = as_object(fields.get(head))
    kept = {key: each for key, each in (inner | _with(inner, rest, value)).items() if each is not None}
    return {head: kept or None}


def asked_format(request: Request) -> AskedFormat | None:
    spec = DIALECTS[request.dialect]
    for field in (spec.format_field, *_FORMAT_FIELDS, *_SCHEMA_FIELDS):
        if (value := setting(request, field)) is None:
            continue
        schema = _schema_in(value)
        if schema is not None or (as_text(value) or kind_of(as_object(value))).startswith("json"):
            is_misshapen = field == spec.format_field and _is_misshapen(value, schema, request)
            return AskedFormat(field, value, schema, is_misshapen)
    return None


def _schema_in(value: Json) -> Object | None:
    fields = as_object(value)
    wrapped = as_object(fields.get("json_schema"))
    if named := as_object(wrapped.get("schema")) or as_object(fields.get("schema")):
        return named
    is_schema = (each for each in (wrapped, fields) if _SCHEMA_WORDS & each.keys() or kind_of(each) == "object")
    return next(is_schema, None)


def _is_misshapen(value: Json, schema: Object | None, request: Request) -> bool:
    """Compare with the API's own way to write the same format, apart from the name, which is free."""
    proper = DIALECTS[request.dialect].write_format(schema)
    if not (isinstance(proper, dict) and isinstance(value, dict)):
        return bool(value != proper)
    if kind_of(value) == "json_object":  # llama.cpp takes a schema beside this type
        return kind_of(as_object(DIALECTS[request.dialect].write_format(None))) != "json_object"
    inner, proper_inner = (as_object(each.get("json_schema")) or each for each in (value, proper))
    is_alike = kind_of(value) == kind_of(proper) and ("json_schema" in value) == ("json_schema" in proper)
    return not is_alike or inner.get("schema") != proper_inner.get("schema")


def thinking_off_switches(request: Request) -> Object:
    """Return each setting that turns thinking off, by its name. `extra_body` is an SDK's word that got on the wire."""
    names = ((f"{prefix}{name}", off) for name, off in _THINKING_OFF.items() for prefix in ("", "extra_body."))
    return {name: value for name, off in names if (value := setting(request, name)) in off}


def sampling_field(request: Request, name: str) -> str:
    return DIALECTS[request.dialect].sampling_prefix + name


def sampling_of(request: Request) -> dict[str, float]:
    """Return the sampling settings that the request makes, by their short names."""
    values = {name: setting(request, sampling_field(request, name)) for name in _SAMPLING.split()}
    return {name: value for name, value in values.items() if type(value) in (int, float)}
