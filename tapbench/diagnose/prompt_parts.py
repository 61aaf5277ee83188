"""A request as the list of parts that should each reach the model."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from tapbench.wire.calls import arguments_of
from tapbench.wire.dialects import DIALECTS
from tapbench.wire.model import Json, Message, Request, ToolCall, full_name
from tapbench.wire.request_fields import kind_of
from tapbench.wire.shapes import Object, as_list, as_object, as_objects, as_text

PartKind: TypeAlias = Literal[
    "tool", "system", "user", "assistant", "reasoning", "call", "arguments", "result", "image"
]

_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")


@dataclass(frozen=True, slots=True)
class PromptPart:
    kind: PartKind
    position: int
    """The index of its message in `request.messages`, or of the tool in `request.tools`."""
    text: str = ""
    """What a prompt holds if the part arrived: for a tool its description, and for an image its address or data."""
    form: str = ""
    """How it was sent, where a server may treat that differently: "developer", "list", "namespace" and so on."""
    name: str = ""
    """The tool that it defines, calls or answers."""
    number: int = 0
    """Which of its message's calls or images."""
    namespace: str | None = None

    @property
    def full_name(self) -> str:
        return full_name(self.namespace, self.name)

    @property
    def key(self) -> str:
        """Name the part within its request. Proofs are stored by this name."""
        return f"{self.kind} {self.position}.{self.number}"

    @property
    def sort(self) -> str:
        """Name the parts that a template can be expected to treat alike."""
        return f"{self.kind} {self.form}"

    @property
    def label(self) -> str:
        if self.kind == "tool":
            return f"the tool {self.full_name}"
        tool = self.name or "a tool"
        what = {
            "system": f"the {'developer' if 'developer' in self.form else 'system'} text",
            "user": "the user's text",
            "assistant": "the assistant's text",
            "reasoning": "the reasoning",
            "call": f"the call to {tool}",
            "arguments": f"the arguments of {tool}",
            "result": f"the result of {tool}",
            "image": "the image",
        }[self.kind]
        return f"{what} (message {self.position + 1})"


def parts_of(request: Request) -> list[PromptPart]:
    """List the tools, and then the messages' parts in order. Blank text and deferred tools are not owed."""
    parts = list(tool_parts(request))
    turn_start = start_of_turn(request)
    called: dict[str | None, str] = {}
    for position, (message, items) in enumerate(zip(request.messages, items_as_sent(request), strict=True)):
        called |= {call.id: call.name or "" for call in message.calls}
        if message.reasoning.strip():
            field = next((key for item in items for key in _REASONING_FIELDS if item.get(key)), "")
            form = f"{'current' if position >= turn_start and message.calls else 'old'} {field}".strip()
            parts.append(PromptPart("reasoning", position, message.reasoning, form))
        if message.text.strip():
            kind: PartKind = "result" if message.role == "tool" else message.role
            name = (called.get(message.call_id) or message.name or "") if kind == "result" else ""
            parts.append(PromptPart(kind, position, message.text, _form_of(request, position, items), name))
        for number, call in enumerate(message.calls):
            form = "further" if number else "beside text" if message.text.strip() else ""
            parts.append(PromptPart("call", position, call.name or "", form, call.name or "", number))
            if value := _longest_argument(call):
                parts.append(PromptPart("arguments", position, value, form, call.name or "", number))
        parts += _image_parts(message, position, items)
    return parts


def start_of_turn(request: Request) -> int:
    """Return the position of the last user message. Templates rightly drop the reasoning that comes before it."""
    return max((at for at, message in enumerate(request.messages) if message.role == "user"), default=0)


def tool_parts(request: Request) -> Iterator[PromptPart]:
    for position, tool in enumerate(request.tools):
        if not tool.deferred:
            form = "namespace" if tool.namespace else "" if tool.kind == "function" else tool.kind
            yield PromptPart("tool", position, tool.description, form, tool.name, namespace=tool.namespace)


def items_as_sent(request: Request) -> list[list[Object]]:
    """Find the JSON behind each message: its items, or only its blocks where an item holds several messages."""
    spec = DIALECTS[request.dialect]
    located = spec.read_messages(request.as_sent)
    if len(located) != len(request.messages):
        return [[] for _ in request.messages]
    sent, found = as_list(request.as_sent.get(spec.items_key)), []
    for _, places, blocks in located:
        items = [sent[at] for at in places if at < len(sent)]
        found.append(items if blocks is None else [as_object(as_list(items[0]["content"])[at]) for at in blocks])
    return found


def _form_of(request: Request, position: int, items: list[Object]) -> str:
    message = request.messages[position]
    before = request.messages[position - 1].role if position else None
    marks = {
        "developer": any(item.get("role") == "developer" for item in items),
        "later": message.role == "system" and position > 0,
        "list": any(isinstance(item.get("content") or item.get("output"), list) for item in items),
        "repeated": message.role == before != "system",
        "beside calls": bool(message.calls),
    }
    return " ".join(mark for mark, applies in marks.items() if applies)


def _longest_argument(call: ToolCall) -> str:
    """Pick the value to look for. Templates write keys, numbers and nesting in many ways, but not a string."""
    if call.freeform:
        return call.arguments
    try:
        values = as_object(arguments_of(call)).values()
    except ValueError:
        return ""
    return max((value for value in values if isinstance(value, str)), key=len, default="")


def _image_parts(message: Message, position: int, items: list[Object]) -> Iterator[PromptPart]:
    if count := message.attachments.count("image"):
        sources = list(_image_sources(items))
        for number in range(count):
            source = sources[number] if number < len(sources) else ""
            yield PromptPart("image", position, source, "in result" if message.role == "tool" else "", number=number)


def _image_sources(items: Json) -> Iterator[str]:
    """Yield each image's URL, or its Base64 data without the header of a data URL."""
    for item in as_objects(items):
        source, linked = as_object(item.get("source")), item.get("image_url")
        found = [as_text(data) for data in as_list(item.get("images"))]
        if "image" in kind_of(item):
            found.append(as_text(as_object(linked).get("url") or linked or source.get("data") or source.get("url")))
        yield from (each.partition(",")[2] if each.startswith("data:") else each for each in found)
        for key in ("content", "output"):
            yield from _image_sources(item.get(key))
