"""Reads the text protocol for tools that a prompt teaches, where a client parses calls out of the reply itself."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from tapbench.diagnose.formats import FORMATS
from tapbench.diagnose.observation import system_text
from tapbench.wire.model import Request, Tool

_PROMPT_CHARS = 200_000
_MOST_TOOLS = 100
_NAME = r"[A-Za-z][\w.-]{1,63}"
_ELEMENT = re.compile(r"<([a-z][\w-]{1,63})(?:>\s{0,16}<([a-z][\w-]{0,63})>| ([a-z][\w-]{0,63})=[\"'])")
_DECLARED = re.compile(
    rf"^[ \t]{{0,8}}(?:#{{2,4}} |[-*•>] |\d{{1,2}}[.)] |(?:Tool )?Name: )?"
    rf"[`*]{{0,3}}({_NAME})[`*]{{0,3}}(?:[ \t]?[:(—–]| - |$)"
    rf"|\"name\": ?\"({_NAME})\"",
    re.MULTILINE,
)
_TAG_HEADING = re.compile(rf"^(?:#{{2,4}} |[-*•] |\d{{1,2}}[.)] )[`*]{{0,3}}({_NAME})", re.MULTILINE)
_JSON_CALL = re.compile(r"\{\s{0,16}\"(?:tool|tool_name|action|name|function|command)\"\s?:")
_ASKS_FOR_JSON = re.compile(r"\b(?:reply|respond|answer|output|write|return|call|use)\b[^\n]{0,120}\bjson\b", re.I)


@dataclass(frozen=True, slots=True)
class TextProtocol:
    form: str
    """Its name in a sentence, such as "XML tags"."""
    marks: tuple[str, ...]
    """A reply that follows the protocol has one of these."""
    tools: tuple[Tool, ...]
    is_native: bool = False
    """It is a model family's own format, which a server may parse."""


def taught_protocol(request: Request) -> TextProtocol | None:
    """Return the protocol that the system text teaches or, if there is no such text, the first message."""
    prompt = system_text(request) or (request.messages[0].text if request.messages else "")
    return _taught(prompt[:_PROMPT_CHARS])


@lru_cache(maxsize=16)
def _taught(prompt: str) -> TextProtocol | None:
    if not re.search(r"\b(?:[Tt]ool|TOOL|[Ff]unction)", prompt):
        return None
    tagged = tuple(_tools_as_tags(prompt))[:_MOST_TOOLS]
    names = dict.fromkeys(listed or in_json for listed, in_json in _DECLARED.findall(prompt))
    tools = tagged or tuple(Tool(name) for name in names if not name.istitle())[:_MOST_TOOLS]
    markers = tuple(dict.fromkeys(form.marker for form in FORMATS if form.marker in prompt))
    if tagged:
        return TextProtocol("XML tags", (*markers, *(f"<{tool.name}" for tool in tagged)), tools)
    if markers:
        return TextProtocol(f"{markers[0]} markup", markers, tools, is_native=True)
    if "Action Input:" in prompt:
        return TextProtocol("Action and Action Input lines", ("Action:", "Final Answer:"), tools)
    if _JSON_CALL.search(prompt) and _ASKS_FOR_JSON.search(prompt):
        return TextProtocol("JSON", (), tools)
    return None


def _tools_as_tags(prompt: str) -> Iterator[Tool]:
    """Yield each element that the prompt both shows with a parameter and lists by name, unlike a section's tag."""
    headings = set(_TAG_HEADING.findall(prompt))
    shown = {name: child or attribute for name, child, attribute in _ELEMENT.findall(prompt)}
    speaks_of_xml = "xml" in prompt.lower()
    for name, parameter in shown.items():
        if name in headings or (speaks_of_xml and not headings & shown.keys() and f"<{name}>" != "<tool_call>"):
            yield Tool(name, parameters={"properties": {parameter: {}}})
