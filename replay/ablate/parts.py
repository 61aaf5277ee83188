"""Splits a request into parts that can be taken out: system paragraphs, tools and earlier turns.

A call and its results are one part. The last user message and the last turn are not parts, and always stay: without
them there is no question, and many chat templates refuse the request.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal, TypeAlias

from tapbench.wire.edit import Body
from tapbench.wire.model import Message, Request

PartKind: TypeAlias = Literal["paragraph", "tool", "turn"]
_BLANK_LINES = re.compile(r"(\r?\n(?:[ \t]*\r?\n)+)")


@dataclass(frozen=True, slots=True)
class RemovablePart:
    kind: PartKind
    number: int
    """Its place among those of its kind, from 1."""
    name: str | None
    """A tool's name, or a turn's role."""
    text: str


class SplitPrompt:
    def __init__(self, request: Request, body: bytes) -> None:
        self._body = Body.parse(request.dialect, body)
        self._messages_count = len(request.messages)
        self._texts = self._body.system_texts()
        self._turns = _earlier_turns(request.messages)
        paragraphs = (paragraph for text in self._texts for _, paragraph in _paragraphs(text))
        tools = {tool.full_name: tool.description for tool in request.tools}
        turns = ([request.messages[at] for at in turn] for turn in self._turns)
        self.parts = (
            *(RemovablePart("paragraph", number, None, text) for number, text in enumerate(paragraphs, 1)),
            *(RemovablePart("tool", number, name, tools[name]) for number, name in enumerate(tools, 1)),
            *(RemovablePart("turn", n, turn[0].role, "\n".join(_lines(turn))) for n, turn in enumerate(turns, 1)),
        )

    def keeping(self, indexes: Collection[int]) -> bytes:
        """Return the request with only these of `parts`. All else stays as it was sent."""
        gone = [part for at, part in enumerate(self.parts) if at not in indexes]
        paragraphs = {part.number for part in gone if part.kind == "paragraph"}
        tools = {part.name for part in gone if part.kind == "tool"}
        messages = {at for part in gone if part.kind == "turn" for at in self._turns[part.number - 1]}
        body = self._body.keeping_messages(set(range(self._messages_count)) - messages)
        numbers = count(1)
        body = body.with_system_texts([_without(text, paragraphs, numbers) for text in self._texts])
        return body.with_tools(lambda tool: tool.full_name not in tools).encode()


def _paragraphs(text: str) -> list[tuple[str, str]]:
    """Split a text into paragraphs, each with the blank lines before it."""
    pieces = ["", *_BLANK_LINES.split(text)]
    return [(gap, piece) for gap, piece in zip(pieces[::2], pieces[1::2], strict=True) if piece.strip()]


def _without(text: str, gone: Collection[int], numbers: Iterator[int]) -> str:
    paragraphs = _paragraphs(text)
    kept = [paragraph for paragraph in paragraphs if next(numbers) not in gone]
    if len(kept) == len(paragraphs):
        return text
    return "".join(gap + piece if at else piece for at, (gap, piece) in enumerate(kept))


def _earlier_turns(messages: Sequence[Message]) -> list[list[int]]:
    """List the turns that can be taken out, each as the indexes of its messages."""
    turns: list[list[int]] = []
    asked_by: dict[str, list[int]] = {}
    for at, message in enumerate(messages):
        if message.role == "system":
            continue
        turn = asked_by.get(message.call_id or "")
        if turn is None and message.role == "tool" and turns and _takes_results(messages[turns[-1][0]]):
            turn = turns[-1]  # Ollama's calls have no ids
        if turn is None:
            turns.append(turn := [])
        turn.append(at)
        asked_by |= {call.id: turn for call in message.calls if call.id}
    spoken = [at for at, message in enumerate(messages) if message.role != "system"]
    staying = {*spoken[-1:], *[at for at in spoken if messages[at].role == "user"][-1:]}
    return [turn for turn in turns if staying.isdisjoint(turn)]


def _takes_results(opening: Message) -> bool:
    return bool(opening.calls) or opening.role == "tool"


def _lines(turn: Sequence[Message]) -> Iterator[str]:
    for message in turn:
        if text := " ".join(filter(None, (message.text, *(f"[{kind}]" for kind in message.attachments)))):
            yield f"result: {text}" if message.role == "tool" else text
        yield from (f"call: {call.full_name} {call.arguments}" for call in message.calls)
