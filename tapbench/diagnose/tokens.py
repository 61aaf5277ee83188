"""Token figures without a tokenizer: a likely count, and a floor that a real count hardly goes under.

An estimate sizes things up. Report a loss only if a count is below the floor.
"""

import string
from collections.abc import Iterable

from tapbench.diagnose.observation import Observation, system_text
from tapbench.diagnose.server_errors import failure_of
from tapbench.wire.model import Message, Request, Tool
from tapbench.wire.shapes import as_object, as_text

CHARS_PER_TOKEN = 4.0
TOKENS_PER_MESSAGE = 4
"""The role and the markers around it."""

SMALLEST_USUAL_CONTEXT = 2048

_EDGE = 8  # A cut prompt ends within this many tokens of the context's size, or of half of it.
_USUAL_WINDOWS = tuple(2**power for power in range(10, 19))
_LETTERS_AND_SPACE = (string.ascii_letters + " ").encode()
_SAMPLE_CHARS = 500
_WORDS = bytes(ord("a") if chr(byte).isalnum() or byte > 127 else ord(" ") for byte in range(256))
_MARKS = bytes(ord(" ") if byte <= 32 else ord("a") if _WORDS[byte] == ord("a") else ord(".") for byte in range(256))


def estimate(text: str) -> float:
    """Estimate the tokens of a text. Other scripts take more than English, in step with their UTF-8 length."""
    if text.isascii():
        return len(text) / CHARS_PER_TOKEN
    sample = text[:: len(text) // _SAMPLE_CHARS + 1]
    return len(text) * len(sample.encode()) / len(sample) / CHARS_PER_TOKEN


def message_text(message: Message) -> str:
    """Return what a template renders of a message. Most drop old reasoning, so it is left out."""
    if not message.calls:
        return message.text
    return " ".join([message.text, *(f"{call.name or ''} {call.arguments}" for call in message.calls)])


def estimate_messages(messages: Iterable[Message]) -> float:
    return sum(estimate(message_text(message)) + TOKENS_PER_MESSAGE for message in messages)


def estimate_request(request: Request) -> float:
    return estimate_messages(request.messages) + request.tools_chars / CHARS_PER_TOKEN


def floor_of_text(text: str) -> int:
    """Count the words and runs of punctuation. Tokenizers never merge across them, so each is a token at least."""
    data = b" " + text.encode(errors="replace") + b" "
    pieces = data.translate(_WORDS).count(b" a") + data.translate(_MARKS).count(b". ")
    return max(pieces, (len(data) - len(text)) // 6)


def ceiling_of_text(text: str) -> int:
    """Give a count that a real one hardly goes over: a token for three letters, and one for any other byte."""
    data = text.encode(errors="replace")
    others = len(data.translate(None, _LETTERS_AND_SPACE))
    return others + max((len(data) - others) // 3, data.count(b" ") // 2) + 1


def at_window_edge(count: int, context: int | None) -> bool:
    """Tell whether the count fills the context or half of it, as that of a cut prompt does."""
    edges = (context, context // 2) if context else _USUAL_WINDOWS
    return any(abs(count - edge) <= _EDGE for edge in edges)


def floor_of_messages(messages: Iterable[Message]) -> int:
    # Templates cut an old assistant turn down to what follows its thinking.
    texts = [
        message_text(message).rpartition("</think>")[2] if message.role == "assistant" else message.text
        for message in messages
    ]
    return floor_of_text(" ".join(texts)) + 2 * len(texts)


def floor_of_tools(tools: Iterable[Tool]) -> int:
    """Count what the tersest templates, such as Harmony's, keep: names, descriptions and top-level parameters."""
    texts: list[str] = []
    syntax = 0
    for tool in (tool for tool in tools if not tool.deferred):
        texts += (tool.name, tool.description)
        syntax += 7
        for name, schema in as_object(as_object(tool.parameters).get("properties")).items():
            texts += (name, as_text(as_object(schema).get("description")))
            syntax += 4
    return floor_of_text(" ".join(texts)) + syntax


def context_of(seen: Observation) -> int | None:
    """Return the tokens that one request may take, by the server's error, the request's own setting or a probe."""
    failure = failure_of(seen)
    asked = seen.request.requested_context if seen.request else None
    return (failure.context if failure else None) or asked or (seen.facts.context if seen.facts else None) or None


def fixed_tokens(seen: Observation, request: Request) -> tuple[int, bool]:
    """Return the tokens of the system prompt and the tools, and whether the server counted them."""
    facts, failure = seen.facts, failure_of(seen)
    system = system_text(request)
    system_tokens = 0 if not system else facts.system_tokens if facts else None
    tools_tokens = 0 if not request.tools else facts.tools_tokens if facts else None
    if system_tokens is not None and tools_tokens is not None:
        return system_tokens + tools_tokens, True
    # The server's total tells how dense this text is, unless it is far off: then images or a cut are in it.
    total = failure.prompt_tokens if failure else seen.reply.usage.prompt_tokens
    scale = (total or 0) / max(1.0, estimate_request(request))
    if not 0.6 <= scale <= 2 or request.previous_response_id or any(each.attachments for each in request.messages):
        scale = 1.0
    if system_tokens is None:
        system_tokens = round(estimate(system) * scale)
    if tools_tokens is None:
        tools_tokens = round(request.tools_chars / CHARS_PER_TOKEN * scale)
    return system_tokens + tools_tokens, False
