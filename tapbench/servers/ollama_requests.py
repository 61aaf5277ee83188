"""A request as Ollama rewrites it for its own /api/chat, the one route that can render it uncut."""

from collections.abc import Iterator

from tapbench.servers.as_chat import Reading, as_chat
from tapbench.wire.jsontext import loads
from tapbench.wire.model import Request
from tapbench.wire.request_fields import plain_text
from tapbench.wire.shapes import Object, as_object, as_objects, as_text
from tapbench.wire.write import present

_READS_NAMESPACES = (0, 32, 7)


def is_read_as_converted(request: Request) -> bool:
    """Say whether every version reads the request as `as_native` does. No count can show it: Ollama has none."""
    if request.dialect in ("chat", "ollama"):
        return True
    sent = request.as_sent
    plain_tools = all(entry.get("type") in (None, "function", "namespace") for entry in as_objects(sent.get("tools")))
    plain_items = (None, "message", "function_call", "function_call_output", "reasoning")
    return (
        plain_tools
        and all(item.get("type") in plain_items for item in as_objects(sent.get("input")))
        and not any(message.attachments for message in request.messages if message.role == "tool")
    )


def as_native(request: Request, version: tuple[int, ...]) -> Object:
    """Convert a request to /api/chat as Ollama does. Raise ValueError if a call's arguments are not JSON."""
    if request.dialect == "ollama":
        return dict(request.as_sent)
    reading = Reading(
        namespace_joiner="." if version >= _READS_NAMESPACES else None,
        reasoning_of=lambda item: as_text(item.get("encrypted_content")),
    )
    body, is_chat = as_chat(request, reading), request.dialect == "chat"
    messages = [each for message in as_objects(body.get("messages")) for each in _native_messages(message, is_chat)]
    effort = body.get("reasoning_effort") or as_object(body.get("reasoning")).get("effort")
    is_off = effort == "none" or as_object(request.settings.get("thinking")).get("type") == "disabled"
    return present(model=request.model, messages=messages, tools=body.get("tools"), think=False if is_off else effort)


def _native_messages(message: Object, is_chat: bool) -> Iterator[Object]:
    """Yield the messages of /api/chat that Ollama makes of one chat message."""
    # On the chat route each content part becomes a message, and reasoning is read from `reasoning` alone.
    calls = [
        {"id": call.get("id"), "function": function | {"arguments": loads(as_text(function.get("arguments")) or "{}")}}
        for call in as_objects(message.get("tool_calls"))
        if (function := as_object(call.get("function")))
    ]
    parts = as_objects(message.get("content"))
    contents = [[part] for part in parts] if is_chat and parts else [message.get("content")]
    for content in contents:
        links = (part.get("image_url") for part in as_objects(content) if "image_url" in part)
        images = [as_text(as_object(link).get("url") or link).partition(",")[2] for link in links]
        said = present(role=message.get("role"), content=plain_text(content), images=images or None)
        thinking = message.get("reasoning" if is_chat else "reasoning_content")
        extras = present(tool_calls=calls or None, thinking=thinking, tool_call_id=message.get("tool_call_id"))
        yield said | extras if content is contents[-1] else said
