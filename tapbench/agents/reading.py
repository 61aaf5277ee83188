"""Small readers of a request, which the agents' files share."""

import json
from typing import Any

from tapbench.wire.model import Request

_OPENING_CHARS = 400


def opening(request: Request) -> str:
    """Return the start of the first message, which is where an agent says what the model is to be."""
    return request.messages[0].text[:_OPENING_CHARS] if request.messages else ""


def user_texts(request: Request) -> list[str]:
    return [message.text for message in request.messages if message.role == "user"]


def last_user_text(request: Request) -> str:
    return next((message.text for message in reversed(request.messages) if message.role == "user"), "")


def member(value: Any, *names: str) -> Any:
    """Follow `names` down through objects, also those held as JSON text. Return None at a dead end."""
    for name in names:
        if isinstance(value, str):
            try:
                value = json.loads(value)
            except (ValueError, RecursionError):
                return None
        value = value.get(name) if isinstance(value, dict) else None
    return value


def text_member(value: Any, *names: str) -> str | None:
    """Return what `member` finds, if it is text and not empty."""
    found = member(value, *names)
    return found if isinstance(found, str) and found else None


def tagged(*names: str) -> str:
    """Return a pattern for a whole <name>...</name> block with one of these names, or for one that is never closed."""
    return "|".join(rf"<{name}(?: [^<>]*)?>(?s:.*?)(?:</{name}>|\Z)" for name in names)
