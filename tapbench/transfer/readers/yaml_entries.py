"""Reads the items of a YAML file's top-level list one at a time, as plain data: no tag can build an object.

It uses PyYAML, which writes vcrpy's cassettes, for the speed of its C parser.
"""

from collections.abc import Container, Iterator
from typing import IO, Any

import yaml
from yaml.composer import Composer
from yaml.constructor import SafeConstructor
from yaml.cyaml import CParser
from yaml.resolver import Resolver

from tapbench.wire.model import Json

_MOST_ALIASED = 16 * 1024 * 1024


class _ItemLoader(CParser, Composer, SafeConstructor, Resolver):  # type: ignore[misc]
    def __init__(self, file: IO[bytes]) -> None:
        CParser.__init__(self, file)
        for part in (Composer, SafeConstructor, Resolver):
            part.__init__(self)
        self._size = self._aliased = 0
        self._anchor_sizes: dict[str, int] = {}

    def next_value(self) -> Json:
        self._aliased = 0
        return self.construct_document(self.compose_node(None, None))

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Count what aliases stand for, since a few lines of them can stand for gigabytes."""
        event, before = self.peek_event(), self._size
        if isinstance(event, yaml.AliasEvent):
            node = super().compose_node(parent, index)
            size = self._anchor_sizes.get(event.anchor, _MOST_ALIASED + 1)  # it is unknown only inside itself
            self._size, self._aliased = self._size + size, self._aliased + size
            if self._aliased > _MOST_ALIASED:
                raise ValueError(f"its aliases stand for more than {_MOST_ALIASED >> 20} MiB")
            return node
        self._size += 1 + len(getattr(event, "value", ""))
        node = super().compose_node(parent, index)
        if event.anchor:
            self._anchor_sizes[event.anchor] = self._size - before
        return node

    def construct_untagged(self, node: Any) -> Json:
        if isinstance(node, yaml.MappingNode):
            return self.construct_mapping(node, deep=True)
        return self.construct_sequence(node, deep=True) if isinstance(node, yaml.SequenceNode) else node.value


_ItemLoader.add_constructor("!binary", SafeConstructor.construct_yaml_binary)  # as Ruby writes it
_ItemLoader.add_constructor("tag:yaml.org,2002:timestamp", _ItemLoader.construct_untagged)
_ItemLoader.add_constructor(None, _ItemLoader.construct_untagged)


def items(file: IO[bytes], keys: Container[str]) -> Iterator[Json]:
    """Yield the items listed under any of these top-level keys, in every document. Raise ValueError for bad YAML."""
    loader = _ItemLoader(file)
    try:
        while event := loader.get_event():
            if isinstance(event, yaml.DocumentStartEvent) and loader.check_event(yaml.MappingStartEvent):
                loader.get_event()
                yield from _listed(loader, keys)
    except yaml.MarkedYAMLError as error:
        raise ValueError(f"line {error.problem_mark.line + 1} is not YAML ({error.problem})") from None
    except yaml.YAMLError:
        raise ValueError("it is not UTF-8 text") from None
    except (KeyError, IndexError):  # as from `!!bool maybe`
        raise ValueError("a value does not fit its YAML tag") from None


def _listed(loader: _ItemLoader, keys: Container[str]) -> Iterator[Json]:
    while not loader.check_event(yaml.MappingEndEvent):
        if str(loader.next_value()) in keys and loader.check_event(yaml.SequenceStartEvent):
            loader.get_event()
            while not loader.check_event(yaml.SequenceEndEvent):
                yield loader.next_value()
            loader.get_event()
        else:
            loader.next_value()
