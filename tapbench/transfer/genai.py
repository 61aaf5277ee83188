"""Describes an exchange in OpenTelemetry's GenAI semantic conventions.

Span attributes cannot be structured, so messages and tools are JSON text, as the conventions allow. System text
stays in the history if it was sent there, and stands apart if the API took it apart.
"""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from tapbench.store.exchanges import Exchange
from tapbench.wire import jsontext
from tapbench.wire.calls import arguments_or_text
from tapbench.wire.dialects import DIALECTS
from tapbench.wire.model import Message, Reply, Request
from tapbench.wire.request_fields import system_messages
from tapbench.wire.shapes import Object, as_count, as_object
from tapbench.wire.write import present

_FINISH_REASONS = {"end": "stop", "calls": "tool_call", "length": "length", "filter": "content_filter"}
_SAMPLING = ("temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty")


def provider(exchange: Exchange) -> str:
    """Name the provider. The conventions mean the flavour of the API by it, which need not be the model's maker."""
    return DIALECTS[exchange.dialect].provider if exchange.dialect else "openai"


def error_type(exchange: Exchange) -> str | None:
    if exchange.outcome != "complete":
        return exchange.outcome
    return str(exchange.status) if (exchange.status or 0) >= 400 else "_OTHER" if exchange.error else None


def attributes(exchange: Exchange, request: Request | None, reply: Reply | None) -> dict[str, Any]:
    found = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": provider(exchange),
        "gen_ai.request.model": exchange.model,
        "gen_ai.response.model": exchange.served_model,
        "gen_ai.response.id": reply and reply.id,
        "gen_ai.response.finish_reasons": [exchange.finish_reason] if exchange.finish_reason else None,
        "gen_ai.response.time_to_first_chunk": exchange.ttft_ms and exchange.ttft_ms / 1000,
        "gen_ai.usage.input_tokens": exchange.prompt_tokens,
        "gen_ai.usage.cache_read.input_tokens": exchange.cached_tokens,
        "gen_ai.usage.output_tokens": exchange.completion_tokens,
        "error.type": error_type(exchange),
        "tapbench.exchange.uid": exchange.uid,
        "tapbench.client": exchange.client,
        "tapbench.undated": exchange.undated or None,
    }
    found |= _server(exchange.upstream_url) | (_request_attributes(request) if request else {})
    if reply and (reply.content or reply.reasoning or reply.calls):
        reason = _FINISH_REASONS.get(reply.stop or "", reply.finish_reason or "error")
        found["gen_ai.output.messages"] = jsontext.dumps([_message(reply.as_message()) | {"finish_reason": reason}])
    return present(**found)


def _server(url: str) -> dict[str, Any]:
    try:
        parts = urlsplit(url)
        return {"server.address": parts.hostname, "server.port": parts.port or (443 if parts.scheme == "https" else 80)}
    except ValueError:
        return {}


def _request_attributes(request: Request) -> dict[str, Any]:
    settings = {**as_object(request.settings.get("options")), **request.settings}
    tools = [
        present(type="function", name=tool.full_name, description=tool.description or None, parameters=tool.parameters)
        for tool in request.tools
    ]
    key = DIALECTS[request.dialect].system_key
    apart = len(system_messages(request.as_sent.get(key))) if key else 0
    instructions = [part for message in request.messages[:apart] for part in _parts(message)]
    numbers = {name: settings.get(name) for name in _SAMPLING}
    return {
        **{
            f"gen_ai.request.{name}": float(n)
            for name, n in numbers.items()
            if isinstance(n, int | float) and abs(n) < 2**53
        },
        "gen_ai.request.seed": as_count(settings.get("seed")),
        "gen_ai.request.max_tokens": request.max_output_tokens,
        "gen_ai.request.stream": request.stream,
        "gen_ai.system_instructions": jsontext.dumps(instructions) if instructions else None,
        "gen_ai.input.messages": jsontext.dumps([_message(message) for message in request.messages[apart:]]),
        "gen_ai.tool.definitions": jsontext.dumps(tools) if tools else None,
    }


def _message(message: Message) -> Object:
    return {"role": message.role, "parts": list(_parts(message))}


def _parts(message: Message) -> Iterator[Object]:
    if message.reasoning:
        yield {"type": "reasoning", "content": message.reasoning}
    if message.role == "tool":
        yield {"type": "tool_call_response", "id": message.call_id, "response": message.text}
    elif message.text:
        yield {"type": "text", "content": message.text}
    yield from ({"type": kind} for kind in message.attachments)
    for call in message.calls:
        yield {"type": "tool_call", "id": call.id, "name": call.full_name, "arguments": arguments_or_text(call)}
