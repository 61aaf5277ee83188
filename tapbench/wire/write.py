"""What the dialects share for writing requests. Attachments are left out, since a Message keeps only their kinds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tapbench.wire.jsontext import loads_verbatim
from tapbench.wire.model import Json, Message, Tool, ToolCall
from tapbench.wire.request_fields import kind_of
from tapbench.wire.shapes import Object, as_object


def with_ids(messages: Sequence[Message], after: int = 0) -> Iterator[Message]:
    """Give each call an id, and each result the id of its call. Ollama's API has no ids, and the others need them."""
    unanswered: list[ToolCall] = []
    for position, message in enumerate(messages, after):
        if message.calls:
            # Mistral's templates accept only ids of nine letters and digits.
            unanswered = [replace(c, id=c.id or f"c{position:05}{n:03}") for n, c in enumerate(message.calls)]
            yield replace(message, calls=tuple(unanswered))
        elif message.role == "tool" and (call := _call_answered_by(message, unanswered)):
            unanswered.remove(call)
            yield replace(message, call_id=call.id)
        else:
            yield message


def _call_answered_by(result: Message, calls: list[ToolCall]) -> ToolCall | None:
    if result.call_id:
        return next((call for call in calls if call.id == result.call_id), None)
    return next((call for call in calls if call.name == result.name), calls[0] if calls else None)


def present(**fields: Json) -> Object:
    return {key: value for key, value in fields.items() if value is not None}


def function_tool(**fields: Json) -> Object:
    return {"type": "function", "function": present(**fields)}


def chat_tool(tool: Tool) -> Object:
    return function_tool(name=tool.name, description=tool.description or None, parameters=tool.parameters)


def arguments_as_text(call: ToolCall) -> str:
    """Return the arguments, or "{}" for none: servers parse those in a history, and fail on empty text."""
    return call.arguments if call.arguments.strip() else "{}"


def arguments_as_object(call: ToolCall) -> Json:
    """Parse the arguments. Return text that is not JSON unchanged, so that nothing is made up."""
    try:
        return loads_verbatim(arguments_as_text(call))
    except ValueError:
        return call.arguments


def response_format(wanted: Json) -> Object:
    fields = as_object(wanted)
    if kind_of(fields) == "json_schema":
        described = {"name": "response"} | {key: value for key, value in fields.items() if key != "type"}
        return {"response_format": {"type": "json_schema", "json_schema": described}}
    return {"response_format": fields} if kind_of(fields) == "json_object" else {}


def thinking_switch(enabled: bool) -> Object:
    """Write the setting by which llama-server and vLLM turn thinking on or off in the chat template."""
    return {"chat_template_kwargs": {"enable_thinking": enabled}}
