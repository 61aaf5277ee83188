"""Which setting of a request a server refused, and what to send instead. The error must name it, or its subject."""

import re

from tapbench.diagnose import rewrites
from tapbench.diagnose.excerpts import clip
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.registry import Symptom
from tapbench.diagnose.remedies import RemoveSetting
from tapbench.wire.dialects import DIALECTS
from tapbench.wire.jsontext import dumps
from tapbench.wire.model import Request
from tapbench.wire.request_fields import kind_of
from tapbench.wire.shapes import as_object
from tapbench.wire.switches import asked_format, setting

_UNKNOWN = re.compile(
    r"unsupported (?!value)|(?:not|n't) (?:support|enabled|permitted|allowed|available)|unrecognized"
    r"|unknown (?:param|field|arg|name)|unexpected (?:keyword|field|param)|extra (?:inputs|fields)"
    r"|additional propert|can only be|only allowed"
)
_INVALID = re.compile(
    r"invalid|unsupported|\b(?:must|should|cannot|can't)\b|\brange\b|expected|less than|greater than"
    r"|tokens is too large"
)
_NO_THINKING = re.compile(
    r"(?:not|n't) support (?:thinking|reasoning)\b|(?:thinking|reasoning) (?:is )?not (?:supported|enabled)"
)
_FORMAT = r"(?:response.format|json_schema|json_object|json mode|structured output)"
_FORMAT_TYPE = re.compile(
    rf"format\W{{1,3}}type\b(?! is ')|(?:not|n't) support .{{0,30}}{_FORMAT}"
    rf"|{_FORMAT}s?\W* (?:is |are )?(?:not |un)support"
    r"|(?:invalid|unsupported|unknown) response.format\W*(?:json|$)"
)
_THINKING_FIELDS = ("reasoning_effort", "reasoning.effort", "output_config.effort", "reasoning", "think", "thinking")
_PLAIN_WORDS = frozenset(
    [
        "n",
        "stop",
        "stream",
        "user",
        "text",
        "format",
        "store",
        "include",
        "reasoning",
        "think",
        "thinking",
        "options",
        "metadata",
        "prompt",
        "type",
        "name",
        "enabled",
        "effort",
        "summary",
        "background",
        "conversation",
        "audio",
        "schema",
        "strict",
        "context",
    ]
)
"""An error may use these for other things, so they name a setting only in quotes or as a path."""
_LABELS = ("param: ", "parameter: ", "supplied: ", "field: ", "argument: ")
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


def refused_setting(seen: Observation, request: Request, text: str) -> Symptom | None:
    """Return the setting that the error is about. The evidence is to follow the server's words."""
    text = text.lower()
    if request.as_sent.get("tools") == [] and re.search(r"\btools\b.{0,60}(?:empty|too short|at least 1)", text):
        return Symptom("The request has tools: [], an empty array.", RemoveSetting("tools"), "tools")
    return _format(seen, request, text) or _thinking(request, text) or _named(request, text)


def _has(request: Request, name: str) -> str:
    return f"The request has {name}: {clip(dumps(setting(request, name)), 120)}."


def _format(seen: Observation, request: Request, text: str) -> Symptom | None:
    if not (asked := asked_format(request)):
        return None
    has = _has(request, asked.field)
    is_schema_type, is_about_type = kind_of(as_object(asked.value)) == "json_schema", _FORMAT_TYPE.search(text)
    if (
        asked.is_misshapen
        and not (is_schema_type and is_about_type)
        and re.search(rf"{_FORMAT}|invalid format: |schema in format|request\.format", text)
    ):
        return Symptom(f"{has} That is not this API's shape.", rewrites.FormatAsSchema(request.dialect), asked.field)
    if not is_about_type:
        return None
    if is_schema_type:
        other = rewrites.FormatAsJsonObject(with_schema=not seen.server.hosted)
        if DIALECTS[request.dialect].write_format(None) == {"type": "json_object"}:
            return Symptom(f"{has} The server does not take the type json_schema.", other, asked.field)
    elif "json_schema" in text:
        return Symptom(
            f"{has} The server does not take that type.", rewrites.FormatAsSchema(request.dialect), asked.field
        )
    return Symptom(has, (RemoveSetting(asked.field), "Ask for JSON in the prompt instead."), asked.field)


def _thinking(request: Request, text: str) -> Symptom | None:
    name = next((name for name in _THINKING_FIELDS if setting(request, name)), None)
    if name is None:
        return None
    if _NO_THINKING.search(text):
        fix = (RemoveSetting(name), "Or use a model that thinks.")
        return Symptom(f"{_has(request, name)} This model cannot think.", fix, name)
    value = setting(request, name)
    is_quoted = isinstance(value, str) and re.search(rf"['\"`]{re.escape(value[:40].lower())}['\"`]", text)
    return _bad_value(request, name) if is_quoted and (_INVALID.search(text) or _UNKNOWN.search(text)) else None


def _named(request: Request, text: str) -> Symptom | None:
    if not (_UNKNOWN.search(text) or _INVALID.search(text)) or not (name := _first_named(request, text)):
        return None
    if name == "previous_response_id":
        fix = "Have the framework send the whole history in each request, in place of previous_response_id."
        return Symptom(_has(request, name), fix, name)
    if name in _LIMITS:
        if other := next((each for each in _LIMITS if each != name and re.search(rf"use \W?{each}", text)), None):
            return Symptom(_has(request, name), rewrites.RenameSetting(name, other), name)
        if not _UNKNOWN.search(text):
            return Symptom(_has(request, name), f"Set {name} to a value that the error allows.", name)
    return (
        Symptom(_has(request, name), RemoveSetting(name), name) if _UNKNOWN.search(text) else _bad_value(request, name)
    )


def _bad_value(request: Request, name: str) -> Symptom:
    return Symptom(_has(request, name), (f"Correct {name} as the error says.", "Or:", RemoveSetting(name)), name)


def _first_named(request: Request, text: str) -> str | None:
    """Return the setting that the error names apart, in brackets at its end, or else the one that it names first."""
    names = {name.lower(): name for name in request.settings if not (request.tools and name == "tool_choice")}
    for outer in ("options", "reasoning", "text", "thinking", "output_config", "stream_options"):
        inner = as_object(request.settings.get(outer))
        names |= {f"{outer}.{name}": f"{outer}.{name}" for name in inner}
        names |= {name: f"{outer}.{name}" for name in inner if outer == "options" and name not in names}
    apart = re.search(r"\((?:parameter=)?([\w.]+)\)$", text)
    if apart and apart[1] in names:
        return names[apart[1]]
    for match in re.finditer(r"(['\"`]?)(?:\w*request\.|body\.)?(\w+)(\.\w+)?(['\"`:]?)", text):
        opening, word, inner_name, closing = match.groups("")
        if word + inner_name in names and inner_name:
            return names[word + inner_name]
        is_path = "." in match[0] or (closing == ":" and not match.start())
        is_marked = (opening and closing) or is_path or text.endswith(_LABELS, 0, match.start())
        if word in names and (is_marked or word not in _PLAIN_WORDS):
            return names[word]
    return None
