"""Writing messages and tools in a dialect. A Message knows only the kinds of its attachments, so they are left out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tapbench.wire.jsontext import loads_verbatim
from tapbench.wire.model import Dialect, Json, Message, Tool, ToolCall
from tapbench.wire.shapes import Object


def write_items(dialect: Dialect, messages: Sequence[Message], after: int = 0) -> list[Object]:
    """The items for the request's list. `after` is how many it holds already, and keeps made-up ids apart."""
    if dialect == "ollama":
        return [_ollama_item(message) for message in messages]
    paired = list(with_ids(messages, after))
    if dialect == "chat":
        return [chat_item(message) for message in paired]
    if dialect == "responses":
        custom = {call.id for message in paired for call in message.calls if call.freeform}
        return [item for at, message in enumerate(paired, after) for item in _responses_items(message, at, custom)]
    return _messages_items(paired)


def with_ids(messages: Sequence[Message], after: int = 0) -> Iterator[Message]:
    """Give each call an id, and each result that of the first open call of its name. Ollama's API needs none."""
    unanswered: list[ToolCall] = []
    for position, message in enumerate(messages, after):
        if message.calls:
            # Mistral's templates accept only ids of nine letters and digits.
            unanswered = [replace(c, id=c.id or f"c{position:05}{n:03}") for n, c in enumerate(message.calls)]
            yield replace(message, calls=tuple(unanswered))
        elif message.role == "tool" and (call := _answered(message, unanswered)):
            unanswered.remove(call)
            yield replace(message, call_id=call.id)
        else:
            yield message


def _answered(result: Message, calls: list[ToolCall]) -> ToolCall | None:
    if result.call_id:
        return next((call for call in calls if call.id == result.call_id), None)
    return next((call for call in calls if call.name == result.name), calls[0] if calls else None)


def present(**fields: Json) -> Object:
    return {key: value for key, value in fields.items() if value is not None}


def chat_tool(tool: Tool) -> Object:
    function = present(name=tool.name, description=tool.description or None, parameters=tool.parameters)
    return {"type": "function", "function": function}


def chat_item(message: Message) -> Object:
    """The content is never null, on which many chat templates fail."""
    return present(
        role=message.role,
        tool_call_id=message.call_id,
        name=message.name,
        content=message.text,
        reasoning_content=message.reasoning or None,
        tool_calls=[_chat_call(call) for call in message.calls] or None,
    )


def _chat_call(call: ToolCall) -> Object:
    name = call.name or ""
    if call.freeform:
        return {"id": call.id, "type": "custom", "custom": {"name": name, "input": call.arguments}}
    return {"id": call.id, "type": "function", "function": {"name": name, "arguments": _arguments_text(call)}}


def _arguments_text(call: ToolCall) -> str:
    """Servers parse the arguments in a history, and fail on empty text."""
    return call.arguments if call.arguments.strip() else "{}"


def _arguments_object(call: ToolCall) -> Json:
    """Arguments that are not JSON stay the text that they are: nothing is made up in their place."""
    try:
        return loads_verbatim(_arguments_text(call))
    except ValueError:
        return call.arguments


def _ollama_item(message: Message) -> Object:
    calls = [
        present(id=call.id, function={"name": call.name or "", "arguments": _arguments_object(call)})
        for call in message.calls
    ]
    return present(
        role=message.role,
        content=message.text,
        thinking=message.reasoning or None,
        tool_calls=calls or None,
        tool_call_id=message.call_id,
        tool_name=message.name,
    )


def _responses_items(message: Message, position: int, custom_ids: set[str | None]) -> Iterator[Object]:
    if message.role == "tool":
        kind = "custom_tool_call_output" if message.call_id in custom_ids else "function_call_output"
        yield {"type": kind, "call_id": message.call_id, "output": message.text}
        return
    if message.role != "assistant":
        yield {"type": "message", "role": message.role, "content": message.text}
        return
    if message.reasoning:
        thought = {"type": "reasoning_text", "text": message.reasoning}
        yield {"type": "reasoning", "id": f"rs_{position}", "summary": [], "content": [thought]}
    if message.text or not (message.calls or message.reasoning):
        # llama-server needs the type, and vLLM the id and the status.
        content = [{"type": "output_text", "text": message.text, "annotations": []}]
        envelope = {"type": "message", "id": f"msg_{position}", "status": "completed"}
        yield {**envelope, "role": "assistant", "content": content}
    for call in message.calls:
        named = {"call_id": call.id, "name": call.name or ""}
        if call.freeform:
            yield {"type": "custom_tool_call", **named, "input": call.arguments}
        else:
            yield {"type": "function_call", **named, "arguments": _arguments_text(call)}


def _messages_items(messages: Sequence[Message]) -> list[Object]:
    """All the results of one turn must be in one user item."""
    items: list[Object] = []
    for position, message in enumerate(messages):
        if message.role == "tool":
            if position == 0 or messages[position - 1].role != "tool":
                items.append({"role": "user", "content": []})
            result = {"type": "tool_result", "tool_use_id": message.call_id, "content": message.text}
            items[-1]["content"].append(result)
        elif message.calls or message.reasoning:
            items.append({"role": message.role, "content": list(_blocks(message))})
        else:
            items.append({"role": message.role, "content": message.text})
    return items


def _blocks(message: Message) -> Iterator[Object]:
    if message.reasoning:  # local servers send an empty signature, and take it back
        yield {"type": "thinking", "thinking": message.reasoning, "signature": ""}
    if message.text:
        yield {"type": "text", "text": message.text}
    for call in message.calls:
        yield {"type": "tool_use", "id": call.id, "name": call.name or "", "input": _arguments_object(call)}
