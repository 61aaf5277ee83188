"""Edits a captured request in its own dialect.

What an edit does not touch survives: key order, unknown fields, and numbers as they were written. A body that no
edit changed is the same bytes; any other is compact JSON.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from tapbench.wire.dialect_spec import DialectSpec
from tapbench.wire.dialects import DIALECTS
from tapbench.wire.jsontext import dumps, loads_verbatim
from tapbench.wire.model import Dialect, Json, Message, Tool
from tapbench.wire.offered_tools import TOOL_CHANGES, read_tool, tools_of
from tapbench.wire.parse import request_object
from tapbench.wire.request_fields import (
    defines_tools,
    kind_of,
    members_of,
    plain_text,
    tool_choice_of,
    tool_name,
)
from tapbench.wire.shapes import Object, as_list, as_object, as_objects, as_text, type_name

_TOOL_LISTS = ("tools", "functions")
_CHOICES = ("tool_choice", "function_call")


@dataclass(frozen=True, slots=True)
class Body:
    dialect: Dialect
    _fields: Object
    _captured: Object
    _bytes: bytes

    @classmethod
    def parse(cls, dialect: Dialect, body: bytes) -> Self:
        """Parse a body for editing. Raise ValueError if it is not a JSON object."""
        fields = request_object(body, loads_verbatim)
        return cls(dialect, fields, fields, body)

    def encode(self) -> bytes:
        if self._fields is self._captured:
            return self._bytes
        written = dumps(self._fields)
        return self._bytes if written == dumps(self._captured) else written.encode()

    def with_field(self, key: str, value: Json) -> Self:
        """Set a field. `a.b` is `b` in the object `a`, which is made if need be; ValueError if `a` is no object."""
        return self._with(_set(self._fields, key, value))

    def with_system(self, text: str) -> Self:
        """Put this in place of all system and developer text, where the first of it was. Empty text removes it."""
        messages = self._spec.read_messages(self._fields)
        system = [at for at, each in enumerate(messages) if each.message.role == "system"]
        first = system[0] if system and text else None
        body = self.keeping_messages(
            set(range(len(messages))) - set(system) | ({first} if first is not None else set())
        )
        if not text or (first is not None and messages[first].message.text == text):
            return body
        items, key = body._items(), self._spec.system_key
        if first is not None and messages[first].items:
            at = messages[first].items[0]
            return body._with_items([*items[:at], {**items[at], "content": text}, *items[at + 1 :]])
        if key:
            return body._with({**body._fields, key: text})
        return body._with_items([{"role": "system", "content": text}, *items])

    def system_texts(self) -> list[str]:
        """List each string of system or developer text, in order. A message of several blocks gives one for each."""
        return [plain_text([block]) for _, content in self._system_contents() for block in _blocks(content)]

    def with_system_texts(self, texts: Sequence[str]) -> Self:
        """Replace each of `system_texts` with the text at its index. Remove a block or message left empty."""
        if list(texts) == self.system_texts():
            return self
        body, items, remaining = self, dict(enumerate(self._items())), iter(texts)
        for at, content in self._system_contents():
            blocks = [new for block in _blocks(content) for new in _block_with_text(block, next(remaining))]
            if blocks == _blocks(content):
                continue
            written = blocks[0] if blocks and not isinstance(content, list) else blocks
            if at is None:
                key = self._spec.system_key or ""
                body = body._with({**body._fields, key: written}) if blocks else body._without_system_field()
            elif blocks:
                items[at] = {**items[at], "content": written}
            else:
                del items[at]
        return body if list(items.values()) == self._items() else body._with_items(list(items.values()))

    def with_tools(self, keep: Callable[[Tool], bool]) -> Self:
        """Keep the tools for which `keep(tool)` is true, and drop the settings that depend on a removed tool."""
        offered = tools_of(self._fields)
        if all(map(keep, offered)):
            return self
        # A choice or a reference gives only a name, which holds as long as any tool has it.
        gone = {tool.name for tool in offered} - {tool.name for tool in offered if keep(tool)}
        fields = dict(self._fields)
        for key in fields.keys() & _TOOL_LISTS:
            fields[key] = _kept_tools(fields[key], keep)
        if any(map(defines_tools, items := as_list(fields.get("input")))):
            fields["input"] = [
                {**item, "tools": _kept_tools(item["tools"], keep)} if defines_tools(item) else item for item in items
            ]
        if isinstance(fields.get("messages"), list):
            fields["messages"] = _without_references(fields["messages"], gone)
        dropped = {key for key in _TOOL_LISTS if not fields.get(key)}
        if not tools_of(fields):
            dropped |= {*_CHOICES, "parallel_tool_calls"}
        elif kind_of(as_object(fields.get("tool_choice"))) == "allowed_tools":
            fields["tool_choice"] = _filter_allowed_tools(fields["tool_choice"], lambda tool: tool.name not in gone)
            dropped |= set() if fields["tool_choice"] else {"tool_choice"}
        elif (tool_choice_of(fields).name or kind_of(as_object(fields.get("tool_choice")))) in gone:
            dropped |= set(_CHOICES)
        return self._with({key: value for key, value in fields.items() if key not in dropped})

    def keeping_messages(self, indexes: Iterable[int]) -> Self:
        """Keep only the messages at these indexes of `Request.messages`. Items that are not messages stay."""
        kept = set(indexes)
        dropped = [each for at, each in enumerate(self._spec.read_messages(self._fields)) if at not in kept]
        body = self._without_system_field() if any(not each.items for each in dropped) else self
        if not any(each.items for each in dropped):
            return body
        items = dict(enumerate(self._items()))
        lost_blocks: dict[int, set[int]] = {}
        for each in dropped:
            if each.blocks is not None:
                lost_blocks.setdefault(each.items[0], set()).update(each.blocks)
                continue
            for at in each.items:
                del items[at]
        for at, lost in lost_blocks.items():
            blocks = [block for number, block in enumerate(as_list(items[at]["content"])) if number not in lost]
            items[at] = {**items[at], "content": blocks}
            if not blocks:
                del items[at]
        return body._with_items(list(items.values()))

    def appending(self, messages: Sequence[Message]) -> Self:
        """Add messages after the items that were sent."""
        body, items = self, self._items()
        if (key := self._spec.system_key) and not self._spec.takes_system_items:
            for text in (message.text for message in messages if message.role == "system"):
                body = body._with({**body._fields, key: _append_text(body._fields.get(key), text)})
            messages = [message for message in messages if message.role != "system"]
        return body._with_items(items + self._spec.write_items(messages, len(items))) if messages else body

    @property
    def _spec(self) -> DialectSpec:
        return DIALECTS[self.dialect]

    def _system_contents(self) -> list[tuple[int | None, Json]]:
        """List each system message's item index (None for the top-level field) and content."""
        system = [each.items for each in self._spec.read_messages(self._fields) if each.message.role == "system"]
        top, items = self._fields.get(self._spec.system_key or ""), self._items()
        return [(at[0], items[at[0]].get("content")) if at else (None, top) for at in system]

    def _items(self) -> list[Json]:
        sent = self._fields.get(self._spec.items_key)
        if self._spec.items_may_be_text and isinstance(sent, str):
            return [{"role": "user", "content": sent}]
        return as_list(sent)

    def _with(self, fields: Object) -> Self:
        return replace(self, _fields=fields)

    def _with_items(self, items: list[Json]) -> Self:
        return self._with({**self._fields, self._spec.items_key: items})

    def _without_system_field(self) -> Self:
        return self._with({key: value for key, value in self._fields.items() if key != self._spec.system_key})


def _blocks(content: Json) -> list[Json]:
    return content if isinstance(content, list) else [content]


def _block_with_text(block: Json, text: str) -> list[Json]:
    if text == plain_text([block]):
        return [block]
    return [{**block, "text": text} if isinstance(block, dict) else text] if text else []


def _set(fields: Object, key: str, value: Json) -> Object:
    head, dot, rest = key.partition(".")
    if not dot or key in fields:
        return {**fields, key: value}
    inner = fields.get(head)
    if inner is not None and not isinstance(inner, dict):
        raise ValueError(f"cannot set {key}: {head} is {type_name(inner)}, not an object")
    return {**fields, head: _set(inner or {}, rest, value)}


def _append_text(system: Json, text: str) -> Json:
    blocks = [{"type": "text", "text": system}] if as_text(system) else as_list(system)
    return [*blocks, {"type": "text", "text": text}] if blocks else text


def _kept_tools(entries: Json, keep: Callable[[Tool], bool]) -> list[Object]:
    kept = []
    for entry in as_objects(entries):
        namespace = as_text(entry.get("name")) or None if kind_of(entry) == "namespace" else None
        if members := [member for member in members_of(entry) if keep(read_tool(member, namespace))]:
            kept.append({**entry, "tools": members} if kind_of(entry) == "namespace" else entry)
    return kept


def _filter_allowed_tools(choice: Object, keep: Callable[[Tool], bool]) -> Object | None:
    """Remove the dropped tools from an `allowed_tools` choice. Chat nests its list, and Responses does not."""
    nested = as_object(choice.get("allowed_tools"))
    tools = _kept_tools((nested or choice).get("tools"), keep)
    if not tools:
        return None
    return {**choice, "allowed_tools": {**nested, "tools": tools}} if nested else {**choice, "tools": tools}


def _without_references(items: list[Json], gone: set[str]) -> list[Json]:
    """Remove the blocks that define or name a dropped tool, and a message that had no others."""

    def pruned(holder: Json, levels: int) -> Json:
        if not levels or not isinstance(blocks := as_object(holder).get("content"), list):
            return holder
        kept = [pruned(block, levels - 1) for block in blocks if _tool_named_by(as_object(block)) not in gone]
        return {**holder, "content": kept}

    edited = ((item, pruned(item, 2)) for item in items)
    return [new for old, new in edited if new == old or new["content"]]


def _tool_named_by(block: Object) -> str | None:
    if kind_of(block) not in TOOL_CHANGES:
        return None
    named = as_object(block.get("tool"))
    return as_text(block.get("tool_name")) or tool_name(as_object(named.get("definition")) or named)
