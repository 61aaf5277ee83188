"""A request as a local server rewrites it before its template: the Responses and Messages APIs become chat messages.

Unlike `wire.convert`, this loses what the servers lose. Where they differ, a `Reading` says how.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tapbench.wire.jsontext import dumps
from tapbench.wire.model import Json, Request
from tapbench.wire.request_fields import kind_of, members_of, plain_text
from tapbench.wire.shapes import Object, as_object, as_objects, as_text
from tapbench.wire.write import present

_PASSED_ON = ("model", "chat_template_kwargs", "parallel_tool_calls")


@dataclass(frozen=True, slots=True, kw_only=True)
class Reading:
    namespace_joiner: str | None = None
    """What stands between a namespace and its tool's name. None if the server skips namespaces."""
    results_first: bool = True
    """The results in a Messages item come before its text."""
    result_joiner: str = ""
    keeps_result_images: bool = True
    reasoning_of: Callable[[Object], str] = lambda item: plain_text(item.get("content"))
    """Reads a reasoning item of the Responses API."""


def as_chat(request: Request, reading: Reading) -> Object:
    """Return the chat completions body that the server makes of a request. Chat's own is returned as it is."""
    sent = request.as_sent
    if request.dialect not in ("responses", "messages"):
        return dict(sent)
    convert = _from_responses if request.dialect == "responses" else _from_messages
    tools = [tool for entry in as_objects(sent.get("tools")) for tool in _functions(entry, request, reading)]
    effort = as_object(sent.get("reasoning")).get("effort")
    choice = request.tool_choice.mode if tools and sent.get("tool_choice") else None
    fields = present(messages=convert(sent, reading), tools=tools or None, tool_choice=choice, reasoning_effort=effort)
    return {key: sent[key] for key in _PASSED_ON if key in sent} | fields


def _functions(entry: Object, request: Request, reading: Reading) -> Iterator[Object]:
    if request.dialect == "messages":
        function = present(name=entry.get("name"), description=entry.get("description", ""))
        extras = present(parameters=entry.get("input_schema", {}), defer_loading=entry.get("defer_loading"))
        yield {"type": "function", "function": function | extras}
    elif kind_of(entry) == "function":
        yield {"type": "function", "function": {key: value for key, value in entry.items() if key != "type"}}
    elif kind_of(entry) == "namespace" and reading.namespace_joiner:
        for member in members_of(entry):
            name = reading.namespace_joiner.join(as_text(each.get("name")) for each in (entry, member))
            yield from _functions(member | {"name": name}, request, reading)


def _from_responses(sent: Object, reading: Reading) -> list[Object]:
    messages = [{"role": "system", "content": sent["instructions"]}] if sent.get("instructions") else []
    if isinstance(sent.get("input"), str):
        return [*messages, {"role": "user", "content": sent["input"]}]

    def assistant() -> Object:
        if not messages or messages[-1]["role"] != "assistant":
            messages.append({"role": "assistant", "content": ""})
        return messages[-1]

    for item in as_objects(sent.get("input")):
        kind = kind_of(item)
        if kind == "function_call":
            call = _call(item.get("call_id"), item.get("name"), item.get("arguments"))
            assistant().setdefault("tool_calls", []).append(call)
        elif kind == "function_call_output":
            content = _content(item.get("output"))
            messages.append({"role": "tool", "tool_call_id": item.get("call_id"), "content": content})
        elif kind == "reasoning":
            assistant()["reasoning_content"] = reading.reasoning_of(item)
        elif item.get("role") == "assistant" and not assistant()["content"]:
            assistant()["content"] = _content(item.get("content"))
        elif "role" in item:
            messages.append({"role": item["role"], "content": _content(item.get("content"))})
    return messages


def _from_messages(sent: Object, reading: Reading) -> list[Object]:
    messages = [{"role": "system", "content": plain_text(sent["system"])}] if sent.get("system") else []
    for item in as_objects(sent.get("messages")):
        blocks = as_objects(item.get("content"))
        results = [_result(block, reading) for block in blocks if kind_of(block) == "tool_result"]
        uses = (block for block in blocks if kind_of(block) == "tool_use")
        calls = [_call(use.get("id"), use.get("name"), dumps(use.get("input") or {})) for use in uses]
        thought = "".join(as_text(block.get("thinking")) for block in blocks)
        content = _content(item.get("content"))
        said = present(
            role=item.get("role"), content=content, tool_calls=calls or None, reasoning_content=thought or None
        )
        own = [said] if content or calls or thought else []
        messages += results + own if reading.results_first else own + results
    return messages


def _result(block: Object, reading: Reading) -> Object:
    content = _content(block.get("content"))
    if isinstance(content, list) and not (reading.keeps_result_images and any("image_url" in each for each in content)):
        content = reading.result_joiner.join(part["text"] for part in content if "text" in part)
    return {"role": "tool", "tool_call_id": block.get("tool_use_id"), "content": content}


def _call(call_id: Json, name: Json, arguments: Json) -> Object:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _content(content: Json) -> str | list[Object]:
    """Keep a string, and of a list the text and the images as chat writes them."""
    if isinstance(content, str):
        return content
    parts: list[Object] = []
    for part in as_objects(content):
        source = as_object(part.get("source"))
        if isinstance(part.get("text"), str):
            parts.append({"type": "text", "text": part["text"]})
        elif kind_of(part) in ("image", "input_image"):
            url = (
                part.get("image_url")
                or source.get("url")
                or f"data:{source.get('media_type')};base64,{source.get('data')}"
            )
            parts.append({"type": "image_url", "image_url": {"url": url}})
    return parts or ""


def with_messages(body: Object, change: Callable[[Object], Object]) -> Object:
    return body | {"messages": [change(message) for message in as_objects(body.get("messages"))]}
