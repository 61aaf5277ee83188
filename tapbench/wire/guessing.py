"""Tells which API a request is for where its path is not known."""

from tapbench.wire.model import Dialect, Json
from tapbench.wire.shapes import Object


def dialect_of_body(fields: Object) -> Dialect:
    """Go by the fields that only one API has. A body that has none of them reads the same as Chat Completions."""
    if "messages" not in fields:
        return "responses"
    messages = _objects(fields["messages"])
    blocks = [block.get("type") for message in messages for block in _objects(message.get("content"))]
    if fields.keys() & {"options", "keep_alive", "think", "format"}:
        return "ollama"
    has_schemas = any("input_schema" in tool for tool in _objects(fields.get("tools")))
    has_blocks = any(kind in ("tool_use", "tool_result", "image") for kind in blocks)
    return "messages" if has_schemas or has_blocks or fields.keys() & {"system", "stop_sequences"} else "chat"


def _objects(value: Json) -> list[Object]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
