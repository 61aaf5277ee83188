"""Reads YAML text as a tree of JSON values that remember their lines, and writes JSON values as YAML.

The tree is built from the parser's events, so no constructor ever runs. A plain scalar is null, a boolean or a
number only where JSON would spell it so; `2026-03-20`, `no`, `on`, `007` and `12:30` stay text.
"""

import io
import math
import re
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.representer import SafeRepresenter

from tapbench.errors import UsageError
from tapbench.validation import suggestion
from tapbench.wire.jsontext import dumps, loads_clean
from tapbench.wire.model import Json

MAX_DEPTH = 64
_MAX_ALIASED_SIZE = 5_000_000
_HINTS = {
    "'\\t'": "Indent with spaces, not tabs",
    "escape character": "Put a regular expression in single quotes",
    "'`'": "Remove a Markdown fence, and quote text that starts with a backtick",
}
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,400})(\.[0-9]+)?([eE][-+]?[0-9]+)?")


@dataclass(frozen=True, slots=True)
class Node:
    source: str
    line: int
    value: Any
    """A scalar, a list of nodes, or a dict of nodes."""
    label: str = "the file"
    written: str = ""
    """A scalar as it was typed."""
    size: int = 1
    depth: int = 0

    def fail(self, cause: str) -> NoReturn:
        raise UsageError(f"{self.source}, line {self.line}: {cause}")

    def json(self) -> Json:
        if isinstance(self.value, dict):
            return {key: node.json() for key, node in self.value.items()}
        return [node.json() for node in self.value] if isinstance(self.value, list) else self.value

    def _must_be(self, wanted: str) -> NoReturn:
        kinds = {dict: "a mapping", list: "a list", type(None): "empty"}
        self.fail(f"{self.label} must be {wanted}, but is {kinds.get(type(self.value)) or repr(self.written[:40])}.")

    def text(self) -> str:
        if self.value is None or isinstance(self.value, list | dict):
            self._must_be("text")
        return self.written

    def optional_text(self) -> str:
        return "" if self.value is None else self.text()

    def flag(self) -> bool:
        if not isinstance(self.value, bool):
            self._must_be("true or false")
        return self.value

    def count(self, least: int = 0) -> int:
        number = plain_value(self.written)
        if type(number) is not int or number < least:
            self._must_be(f"a whole number, {least} or more")
        return number

    def items(self) -> list["Node"]:
        if not isinstance(self.value, list):
            self._must_be("a list")
        return [node.at(node.line, f"an item of {self.label}") for node in self.value]

    def one_or_more(self) -> list["Node"]:
        return self.items() if isinstance(self.value, list) else [self]

    def mapping(self, known: Collection[str] | None = None, required: Collection[str] = ()) -> dict[str, "Node"]:
        if not isinstance(self.value, dict):
            self._must_be("a mapping")
        for key, node in self.value.items():
            if known is not None and key not in known:
                node.fail(f"unknown key {key!r}.{suggestion(key, known)}")
        for key in required:
            if key not in self.value:
                self.fail(f"{self.label} needs the key {key!r}.")
        return self.value

    def choice(self, known: Collection[str], noun: str) -> str:
        if self.text() not in known:
            self.fail(f"there is no {noun} named {self.written!r}.{suggestion(self.written, known)}")
        return self.written

    def at(self, line: int, label: str) -> "Node":
        return Node(self.source, line, self.value, label, self.written, self.size, self.depth)


def parse(text: str, source: str) -> Node:
    try:
        return _Builder(source, YAML(typ="safe", pure=True).parse(text)).document()
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        cause = " ".join(str(error.problem or error.context).split())
        if error.context and error.context_mark and error.context_mark.line != mark.line:
            cause += f" ({error.context} that starts on line {error.context_mark.line + 1})"
        cause += "".join(f". {hint}" for sign, hint in _HINTS.items() if sign in cause)
        if space := re.search(r"(?m)(?:^ *-?|:)\u00a0", text):
            line = text.count("\n", 0, space.start()) + 1
            cause += f". Line {line} has a no-break space where YAML needs a plain one"
        Node(source, mark.line + 1, None).fail(f"not valid YAML: {cause}.")
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        Node(source, line, None).fail(f"YAML does not allow the character U+{error.character:04X}.")
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:
        # ruamel.yaml asserts on an unknown %YAML version, and passes on chr()'s error for an escape past U+10FFFF.
        raise UsageError(f"{source}: not valid YAML: {' '.join(str(error).split())}.") from None


def plain_value(text: str) -> Json:
    """Return the value that a scalar without quotes stands for."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if number := _NUMBER.fullmatch(text):
        if not (number[2] or number[3]):
            return int(text)
        if math.isfinite(float(text)):
            return float(text)
    return text


def to_yaml(document: dict[str, Json]) -> str:
    """Write YAML that `parse` reads back unchanged, with keys in their order and no line folded."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.Representer, yaml.default_flow_style, yaml.width = _Representer, False, sys.maxsize
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(loads_clean(dumps(document)), text)  # strict JSON, with no shared value that would become an alias
    return text.getvalue()


class _Representer(SafeRepresenter):
    def represent_data(self, data: Json) -> Any:
        if not isinstance(data, str):
            return super().represent_data(data)
        style = "|" if "\n" in data else None if plain_value(data) == data else "'"
        # Only double quotes are sure to keep leading white space and line breaks such as U+0085.
        needs_escapes = data[:1].isspace() or not data.replace("\n", "").isprintable()
        return self.represent_scalar("tag:yaml.org,2002:str", data, '"' if needs_escapes else style)


class _Merge(str):
    """The key `<<` without quotes, which takes in the keys of other mappings."""


class _Builder:
    def __init__(self, source: str, stream: Iterator[Any]) -> None:
        self._source = source
        self._stream = stream
        self._anchors: dict[str, Node] = {}
        self._aliased = 0

    def document(self) -> Node:
        next(self._stream)
        if isinstance(next(self._stream), events.StreamEndEvent):
            Node(self._source, 1, None).fail("the file is empty.")
        root = self._node(next(self._stream), 0)
        next(self._stream)
        while not isinstance(event := next(self._stream), events.StreamEndEvent):
            if isinstance(event, events.NodeEvent) and getattr(event, "value", None) != "":
                self._here(event).fail("a second YAML document starts here. Give each a file of its own.")
        return root

    def _here(self, event: Any) -> Node:
        return Node(self._source, event.start_mark.line + 1, None)

    def _node(self, event: Any, depth: int) -> Node:
        here = self._here(event)
        if isinstance(event, events.AliasEvent):
            return self._alias(event.anchor, here, depth)
        if depth > MAX_DEPTH:
            here.fail(f"values are nested more than {MAX_DEPTH} deep.")
        if event.tag is not None and event.tag != "tag:yaml.org,2002:str":
            here.fail(f"the YAML tag {event.tag!r} is not allowed: a scenario holds only data.")
        if isinstance(event, events.ScalarEvent):
            # JSON writes a character past U+FFFF as two escapes, which YAML reads as two halves.
            text = event.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            value = text if event.style or event.tag else plain_value(text)
            if text == "<<" and not event.style:
                value = _Merge(text)
            node = Node(self._source, here.line, value, written=text, size=len(text) + 10)
        else:
            children = []
            while not isinstance(child := next(self._stream), events.CollectionEndEvent):
                children.append(self._node(child, depth + 1))
            value = children if isinstance(event, events.SequenceStartEvent) else _pairs(children)
            size, below = sum(c.size for c in children) + 10, max((c.depth + 1 for c in children), default=0)
            node = Node(self._source, here.line, value, size=size, depth=below)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _alias(self, name: str, here: Node, depth: int) -> Node:
        if name not in self._anchors:
            here.fail(f"*{name} names no anchor that ends before it. Quote text that starts with *.")
        node = self._anchors[name]
        self._aliased += node.size
        if self._aliased > _MAX_ALIASED_SIZE or depth + node.depth > MAX_DEPTH:
            here.fail("the aliases expand to more than a scenario may hold.")
        return node.at(here.line, node.label)


def _pairs(children: list[Node]) -> dict[str, Node]:
    merged: dict[str, Node] = {}
    own: dict[str, Node] = {}
    for key, node in zip(children[::2], children[1::2], strict=True):
        if isinstance(key.value, list | dict):
            key.fail("a key must be text. Quote text that starts with { or [.")
        if key.written in own:
            key.fail(f"duplicate key {key.written!r}, first used on line {own[key.written].line}.")
        if isinstance(key.value, _Merge):
            for source in node.at(key.line, "'<<'").one_or_more():
                merged = source.mapping() | merged
        else:
            own[key.written] = node.at(key.line, repr(key.written))
    return merged | own
