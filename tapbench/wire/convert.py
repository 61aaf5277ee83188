"""Converts requests to chat completions, for servers that have no other API.

A request is converted only if the model would see the same conversation, and could make the same calls. What chat has
no place for, and no other model could use, is dropped: signatures, encrypted reasoning, cache marks, a result's error
flag, and a provider's own web search.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tapbench.wire.convert_tools import Unconvertible, chat_tool_fields
from tapbench.wire.dialect_spec import DialectSpec
from tapbench.wire.dialects import DIALECTS, chat
from tapbench.wire.jsontext import dumps, loads_verbatim
from tapbench.wire.model import Dialect, Json, Message, Tool
from tapbench.wire.offered_tools import TOOL_CHANGES, tools_of
from tapbench.wire.parse import request_object
from tapbench.wire.plain_tools import plain_message, plain_name
from tapbench.wire.request_fields import (
    TEXT_KINDS,
    THOUGHT_KINDS,
    LocatedMessage,
    defines_tools,
    kind_of,
)
from tapbench.wire.shapes import Object, as_list, as_object, as_objects, as_text
from tapbench.wire.write import chat_tool, present, with_ids

# Ollama sends an image as bare base64. These are the formats' first bytes in that form.
_IMAGE_TYPES = {"/9j/": "image/jpeg", "R0lGOD": "image/gif", "UklGR": "image/webp"}

__all__ = ["Unconvertible", "chat_body", "chat_settings", "dialect_to_send", "new_request", "to_chat"]


def chat_body(model: str | None, messages: Sequence[Message], tools: Sequence[Tool] = (), **settings: Json) -> bytes:
    """Write the body of a chat completions request that tapbench itself sends."""
    offered = [chat_tool(tool) for tool in tools] or None
    return dumps(present(model=model, messages=chat.SPEC.write_items(messages, 0), tools=offered) | settings).encode()


def new_request(
    dialect: Dialect,
    model: str | None,
    messages: Sequence[Message],
    tools: Sequence[Tool],
    limit: int,
    sampling: Object,
) -> Object:
    """Write a request in any dialect, not streamed, with a limit on its reply."""
    spec, body = DIALECTS[dialect], present(model=model)
    if spec.system_key and messages and messages[0].role == "system":
        body[spec.system_key], messages = messages[0].text, messages[1:]
    body |= {spec.items_key: spec.write_items(messages, 0), "stream": False}
    return body | present(tools=list(map(spec.write_tool, tools)) or None) | spec.write_sampling(limit, sampling)


def dialect_to_send(captured: Dialect, wanted: Dialect | None) -> Dialect:
    """Choose the dialect that a target wants if a capture can be converted to it, and else the capture's own."""
    return "chat" if wanted == "chat" else captured


def to_chat(dialect: Dialect, body: bytes) -> bytes:
    """Convert a request to chat completions. Raise Unconvertible if meaning would be lost."""
    spec = DIALECTS[dialect]
    if (conversion := spec.to_chat) is None:
        return body
    try:
        fields = request_object(body, loads_verbatim)
    except ValueError as error:
        raise Unconvertible(str(error)) from None
    if key := next(filter(fields.get, conversion.server_state), None):
        raise Unconvertible(f"{key} refers to something that only the original server holds")
    if kind := next(filter(None, map(conversion.unsupported_item, as_objects(fields.get(spec.items_key)))), None):
        raise Unconvertible(f"chat completions has no {kind!r} item")
    read = spec.read_messages(fields)
    paired = zip(read, with_ids([each.message for each in read]), strict=True)
    converted = (_convert_message(spec, fields, each._replace(message=message)) for each, message in paired)
    items = [item for item in converted if item is not None]
    tools = chat_tool_fields(fields)
    not_settings = ("model", "messages", "tools", "tool_choice", spec.items_key, spec.system_key)
    settings = chat_settings(dialect, {key: value for key, value in fields.items() if key not in not_settings})
    if tools:
        settings = tools | settings
    else:
        settings.pop("parallel_tool_calls", None)
    return dumps(present(model=fields.get("model"), messages=items) | settings).encode()


def chat_settings(dialect: Dialect, settings: Mapping[str, Json]) -> Object:
    """Convert a request's top-level settings to those of chat completions.

    An unknown field is passed on, since local servers take the same extras (`min_p`, `seed`) on each of their APIs.
    """
    if (conversion := DIALECTS[dialect].to_chat) is None:
        return dict(settings)
    converted: Object = {}
    for key, value in settings.items():
        if value is None or key in conversion.dropped.split():
            continue
        rule = conversion.renamed.get(key)
        for name, setting in (rule(value) if rule else {key: value}).items():
            is_merged = name == "chat_template_kwargs" and name in converted
            converted[name] = as_object(converted[name]) | as_object(setting) if is_merged else setting
    converted |= {key: value for key, value in conversion.defaults.items() if key not in converted}
    if converted.get("stream") is True:  # the other APIs always count tokens, and chat does when asked
        converted["stream_options"] = {"include_usage": True}
    return converted


def _convert_message(spec: DialectSpec, fields: Object, located: LocatedMessage) -> Object | None:
    """Convert one message. Return None if it only changes the tools, which the converted tool list shows."""
    message = plain_message(located.message)
    attachments = tuple(kind for kind in message.attachments if kind not in TOOL_CHANGES)
    if message.role == "tool":
        message = replace(message, text="\n".join(filter(None, [message.text, _found_tools(spec, fields, located)])))
    elif message.attachments and not (attachments or message.text or message.calls or message.reasoning):
        return None
    message = replace(message, attachments=attachments)
    parts = [_convert_part(part) for part in _sent_parts(spec, fields, located) if kind_of(part) not in TOOL_CHANGES]
    if message.role != "user" and (message.attachments or any(kind_of(part) != "text" for part in parts)):
        kind = message.attachments[0] if message.attachments else "attachment"
        raise Unconvertible(f"chat completions takes only text from the {message.role}, and this request has {kind!r}")
    item = chat.chat_item(replace(message, name=None) if message.call_id else message)
    # Separate system blocks stay separate, and the server joins them as it does on its other APIs.
    if message.attachments or (message.role == "system" and len(parts) > 1):
        item["content"] = parts
    return item


def _found_tools(spec: DialectSpec, fields: Object, result: LocatedMessage) -> str:
    """Say in words what a search for tools found. Its result holds definitions or references, and no text."""
    item = as_list(fields.get(spec.items_key))[result.items[0]]
    if defines_tools(item):
        names = [plain_name(tool) for tool in tools_of({"tools": item["tools"]})]
    elif "tool_reference" in result.message.attachments and result.blocks:
        blocks = as_objects(as_list(item["content"])[result.blocks[0]].get("content"))
        names = [as_text(block.get("tool_name")) for block in blocks if kind_of(block) == "tool_reference"]
    else:
        return ""
    return f"These tools can now be called: {', '.join(names)}." if names else "No tools were found."


def _sent_parts(spec: DialectSpec, fields: Object, located: LocatedMessage) -> list[Object]:
    """Return the content parts that a message was read from, without its calls and its reasoning."""
    if located.message.role == "tool":
        return []
    if not located.items:
        return as_objects(fields.get(spec.system_key or ""))
    sent, parts = as_list(fields.get(spec.items_key)), []
    for item in (sent[at] for at in located.items if at < len(sent)):
        content = item.get("content")
        blocks = [content] if as_text(content) else as_list(content)
        for block in blocks if located.blocks is None else [blocks[number] for number in located.blocks]:
            parts.append(block if isinstance(block, dict) else {"type": "text", "text": as_text(block)})
        parts += (_image_part(as_text(data)) for data in as_list(item.get("images")))
    return [part for part in parts if kind_of(part) not in ("tool_use", *THOUGHT_KINDS)]


def _image_part(data: str) -> Object:
    media_type = next((name for start, name in _IMAGE_TYPES.items() if data.startswith(start)), "image/png")
    return {"type": "image", "source": {"media_type": media_type, "data": data}}


def _convert_part(part: Object) -> Object:
    kind, source = kind_of(part), as_object(part.get("source"))
    if kind in TEXT_KINDS:
        return {"type": "text", "text": as_text(part.get("text")) or as_text(part.get("refusal"))}
    if kind == "input_image" and (url := as_text(part.get("image_url"))):
        return {"type": "image_url", "image_url": present(url=url, detail=part.get("detail"))}
    if kind == "image" and (as_text(source.get("url")) or as_text(source.get("data"))):
        url = as_text(source.get("url")) or f"data:{as_text(source.get('media_type'))};base64,{source['data']}"
        return {"type": "image_url", "image_url": {"url": url}}
    if kind == "input_audio":
        return part
    if kind == "input_file" and part.get("file_data"):
        return {"type": "file", "file": present(filename=part.get("filename"), file_data=part["file_data"])}
    if part.get("file_id") or source.get("file_id"):
        raise Unconvertible("a file_id refers to something that only the original server holds")
    raise Unconvertible(f"chat completions has no {kind!r} part")
