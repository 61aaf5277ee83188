"""Where a fault lies, as people are shown it: in the connection, or in one of the four layers of tool calling.

A fault of the connection is stored with layer 3, which is the server's, but it says nothing about parsing calls.
"""

from dataclasses import dataclass
from typing import Protocol

CONNECTION_CODES = ("stream-cut", "upstream-error")


@dataclass(frozen=True, slots=True)
class Stage:
    name: str
    meaning: str
    """What happens there when all is well."""


CONNECTION = Stage("connection", "the server takes the request, and its whole reply arrives")
LAYERS = {
    1: Stage("layer 1", "the tool definitions reach the prompt"),
    2: Stage("layer 2", "the model writes a call"),
    3: Stage("layer 3", "the server parses the call out of the text"),
    4: Stage("layer 4", "the framework runs the call and sends the result back"),
}
STAGES = (CONNECTION, *LAYERS.values())


class _Coded(Protocol):
    @property
    def code(self) -> str: ...
    @property
    def layer(self) -> int: ...


def stage_of(finding: _Coded) -> Stage:
    """Return where a finding, a group of findings or a rule lies."""
    return CONNECTION if finding.code in CONNECTION_CODES else LAYERS[finding.layer]
