"""The pieces in which a stream spells out its texts, in any API and in every choice. A secret can span several."""

import re
from collections import defaultdict

from tapbench.transfer import sensitive

_DELTAS = frozenset(
    "arguments content delta input partial_json reasoning reasoning_content refusal response text thinking".split()  # noqa: SIM905
)
_PLACE = re.compile(r'"(?:\w*index|item_id)"\s*:\s*([^,}]+)')
_RESPONSES_EVENT = re.compile(r'"type"\s*:\s*"(response\.[\w.]+)"')
_LINE = re.compile(r"[^\r\n]+")


def channels(text: str) -> list[list[re.Match[str]]]:
    """A stream's deltas, grouped by the text that they add up to: the content, the reasoning, each call's arguments."""
    found: defaultdict[tuple[str, ...], list[re.Match[str]]] = defaultdict(list)
    for line in _LINE.finditer(text):
        kind = _RESPONSES_EVENT.findall(line[0])[:1]
        place = (*kind, *_PLACE.findall(line[0]))
        for string in sensitive.STRING.finditer(text, *line.span()):
            if string["name"] == "delta" if kind else string["name"] in _DELTAS:
                found[string["name"], *place].append(string)
    return list(found.values())


def joined(text: str) -> list[str]:
    """The whole text of each channel."""
    return ["".join(sensitive.unescaped(delta["text"]) or "" for delta in channel) for channel in channels(text)]
