"""Finds the strings in raw JSON text, with their positions, even where the JSON is broken or is a stream's events.

A stream spells out each text in deltas, so a text that is searched for or masked can span several strings.
"""

import json
import re
from collections import defaultdict

STRING = re.compile(r'(?:"(?P<name>[\w-]{1,80})"\s*+:\s*+)?"(?P<text>(?:[^"\\\n]++|\\.)*+)"?')
"""A JSON string, perhaps cut short, with its field's name."""
_DELTAS = frozenset(
    "arguments content delta input partial_json reasoning reasoning_content refusal response text thinking".split()  # noqa: SIM905
)
_PLACE = re.compile(r'"(?:\w*index|item_id)"\s*:\s*([^,}]+)')
_RESPONSES_EVENT = re.compile(r'"type"\s*:\s*"(response\.[\w.]+)"')
_LINE = re.compile(r"[^\r\n]+")


def unescaped(raw: str) -> str | None:
    """Decode what stands between a JSON string's quotes. Return None if it has a bad escape."""
    try:
        return str(json.loads(f'"{raw}"', strict=False)) if "\\" in raw else raw
    except ValueError:
        return None


def delta_groups(text: str) -> list[list[re.Match[str]]]:
    """Group a stream's deltas, in any dialect, by the text that they make up: content, reasoning or one call."""
    found: defaultdict[tuple[str, ...], list[re.Match[str]]] = defaultdict(list)
    for line in _LINE.finditer(text):
        kind = _RESPONSES_EVENT.findall(line[0])[:1]
        place = (*kind, *_PLACE.findall(line[0]))
        for string in STRING.finditer(text, *line.span()):
            if string["name"] == "delta" if kind else string["name"] in _DELTAS:
                found[string["name"], *place].append(string)
    return list(found.values())


def streamed_texts(text: str) -> list[str]:
    """Join each group of deltas into its whole text."""
    return ["".join(unescaped(delta["text"]) or "" for delta in group) for group in delta_groups(text)]
