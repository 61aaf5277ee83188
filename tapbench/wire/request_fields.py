"""What the dialects' requests share: roles, content parts, tool definitions and the tool choice."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tapbench.wire.jsontext import dumps
from tapbench.wire.model import Json, Message, Role, ToolChoice
from tapbench.wire.shapes import Object, as_list, as_object, as_objects, as_text

TEXT_KINDS = ("text", "input_text", "output_text", "refusal", "")
THOUGHT_KINDS = ("thinking", "reasoning", "reasoning_text", "summary_text", "redacted_thinking")
_DATA_KEYS = frozenset({"image_url", "url", "data", "file_data", "file_id", "file_url", "images"})
_ATTACHMENTS = {
    "image_url": "image",
    "input_image": "image",
    "computer_screenshot": "image",
    "input_audio": "audio",
    "audio_url": "audio",
    "video_url": "video",
    "input_file": "file",
    "document": "file",
}
_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
    "ipython": "tool",
}


class LocatedMessage(NamedTuple):
    """A message, and where in the request's list of items it came from."""

    message: Message
    items: tuple[int, ...]
    """Empty for the top-level system text."""
    blocks: tuple[int, ...] | None = None
    """Which of the item's content blocks, where one item holds several messages."""


class Content(NamedTuple):
    text: str
    reasoning: str = ""
    attachments: tuple[str, ...] = ()


def role_of(item: Object) -> Role:
    return _ROLES.get(as_text(item.get("role")).lower(), "user")


def kind_of(item: Object) -> str:
    return as_text(item.get("type"))


def content_of(content: Json, role: Role = "assistant") -> Content:
    """Read a string or a list of parts.

    A user's or a tool's parts are separate texts, and get a line each. Nothing is put between the others: system
    text is measured, and an assistant's must equal the stream that it came in.
    """
    if isinstance(content, str):
        return Content(content)
    if role == "tool" and _is_bare_data(content):
        return Content(dumps(content))
    texts, thoughts, attachments = [], [], []
    for part in as_list(content):
        fields = part if isinstance(part, dict) else {"text": part}
        kind = kind_of(fields)
        if kind in TEXT_KINDS:
            texts.append(as_text(fields.get("text")) or as_text(fields.get("refusal")))
        elif kind in THOUGHT_KINDS:
            thoughts.append(plain_text(fields.get("thinking") or fields.get("text") or fields.get("reasoning")))
        else:
            attachments.append(_ATTACHMENTS.get(kind, kind))
    separator = "\n" if role in ("user", "tool") else ""
    return Content(separator.join(filter(None, texts)), "".join(thoughts), tuple(attachments))


def plain_text(value: Json) -> str:
    """Return a string as it is, or else join the `text` of each part, whatever its type."""
    return as_text(value) or "".join(as_text(part) or as_text(as_object(part).get("text")) for part in as_list(value))


def system_messages(content: Json) -> list[LocatedMessage]:
    text = content_of(content, "system").text
    return [LocatedMessage(Message("system", text), ())] if text else []


def definition_of(entry: Object) -> Object:
    """Return the object that holds a tool's name. Chat nests it, and the other APIs do not."""
    return as_object(entry.get("function")) or as_object(entry.get("custom")) or entry


def tool_name(entry: Object) -> str:
    """Return a tool's name, or the type of a built-in tool such as `web_search`, which has no name."""
    kind = kind_of(entry)
    return as_text(definition_of(entry).get("name")) or ("" if kind in ("function", "custom") else kind)


def defines_tools(item: Json) -> bool:
    """Check whether a history item defines tools, as the Responses API allows."""
    return isinstance(item, dict) and "tools" in item and kind_of(item) in ("additional_tools", "tool_search_output")


def members_of(entry: Object) -> list[Object]:
    """List the tools in an entry: those of a Responses namespace, or else the entry itself."""
    return as_objects(entry.get("tools")) if kind_of(entry) == "namespace" else [entry]


def tool_choice_of(body: Object) -> ToolChoice:
    choice = body.get("tool_choice") or body.get("function_call")
    fields = as_object(choice)
    mode = as_text(choice) or kind_of(fields)
    if mode == "allowed_tools":
        mode = as_text((as_object(fields.get(mode)) or fields).get("mode")) or "auto"
    if mode == "none":
        return ToolChoice("none")
    if mode in ("required", "any"):
        return ToolChoice("required")
    if mode == "auto" or not fields:
        return ToolChoice()
    # A forced built-in tool runs on the server, so no call is owed to the client.
    name = as_text(definition_of(fields).get("name"))
    return ToolChoice("required", name) if name and mode != "mcp" else ToolChoice()


def reply_format(settings: Mapping[str, Json]) -> Json:
    formats = [settings.get(key) for key in ("response_format", "format", "output_format", "json_schema", "grammar")]
    formats += [as_object(settings.get(key)).get("format") for key in ("text", "output_config")]
    return next(filter(None, formats), None)


def attached_data(items: Json) -> Iterator[str]:
    """Yield the data, URL or id of each image and file in these items. A Message keeps only their kinds."""
    pending = [("", item) for item in as_list(items)]
    while pending:
        key, value = pending.pop()
        if isinstance(value, dict):
            pending += value.items()
        elif isinstance(value, list):
            pending += ((key, item) for item in value)
        elif key in _DATA_KEYS and isinstance(value, str):
            yield value


def _is_bare_data(content: Json) -> bool:
    """Check whether a tool's result is a JSON value, as some frameworks send it, and not text or parts."""
    if content is None or content == []:
        return False
    parts = as_list(content)
    return not parts or not all(isinstance(part, str) or kind_of(as_object(part)) for part in parts)
