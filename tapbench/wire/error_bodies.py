"""Reads the many forms in which servers report an error into one ServerError."""

import html
import re

from tapbench.wire.jsontext import clean, clean_all, dumps
from tapbench.wire.model import Json, ServerError
from tapbench.wire.shapes import Object, as_id, as_object, as_objects, as_text

_MESSAGE_KEYS = ("message", "detail", "msg", "error", "error_message", "title")
_KIND_KEYS = ("type", "error_type", "error_code", "code", "status")
_OLLAMA_ERROR_KEY = "error parsing tool call"
"""Ollama 0.11 streams this error with the message as the JSON key."""
_LONGEST_TEXT = 4000
_MARKUP = re.compile(r"<(head|script|style)\b.*?(?:</\1>|\Z)|<[^<>]*>", re.DOTALL | re.IGNORECASE)
_TITLE = re.compile(r"<title>([^<]*)", re.IGNORECASE)


def reported_error(value: Object) -> ServerError | None:
    """Return the error that a body or an event declares, whatever the HTTP status was."""
    if value.get("error") or value.get("type") == "error" or value.get("object") == "error":
        return error_from_json(value)
    if _OLLAMA_ERROR_KEY in value:
        return ServerError(clean(f"{_OLLAMA_ERROR_KEY}: {as_text(value[_OLLAMA_ERROR_KEY])}"))
    return None


def error_from_json(value: Json) -> ServerError:
    """Read a value that is known to be an error."""
    if isinstance(value, list) and as_objects(value):  # Google wraps the body in an array
        value = as_objects(value)[0]
    outer = as_object(clean_all(value))
    fields = as_object(outer.get("error")) or as_object(outer.get("detail")) or outer
    fields = as_object(fields.get("error")) or fields
    message = _message(fields) or _message(outer) or (as_text(value) or dumps(value))[:_LONGEST_TEXT]
    # OpenRouter says only "Provider returned error", and keeps the provider's words here.
    if cause := as_text(as_object(fields.get("metadata")).get("raw")):
        message = f"{message}: {cause}"
    kinds = (as_id(fields.get(key)) for key in _KIND_KEYS)
    return ServerError(clean(message), next((kind for kind in kinds if kind and kind != "error"), None), fields)


def error_from_text(body: bytes, default_message: str) -> ServerError:
    """Read plain text, or the HTML page of a gateway."""
    text = body[: 16 * _LONGEST_TEXT].decode("utf-8-sig", "replace").strip()
    if text.startswith("<"):
        title = _TITLE.search(text)
        text = " ".join(html.unescape(_MARKUP.sub(" ", text)).split()) or (title[1].strip() if title else "")
    return ServerError(text[:_LONGEST_TEXT] or default_message)


def _message(fields: Object) -> str:
    for key in _MESSAGE_KEYS:
        value = fields.get(key)
        if text := as_text(value) or "; ".join(map(_validation_error, value if isinstance(value, list) else ())):
            return text
    return ""


def _validation_error(item: Json) -> str:
    """Format one entry of a list of validation errors, as FastAPI or Zod writes them."""
    fields = as_object(item)
    text = as_text(item) or as_text(fields.get("msg")) or as_text(fields.get("message")) or dumps(item)
    place = fields.get("loc") or fields.get("path")
    return f"{'.'.join(as_id(step) or '?' for step in place)}: {text}" if place and isinstance(place, list) else text
