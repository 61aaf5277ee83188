"""Tell an answer that documents a call in a code fence from one that tries to make the call there.

Models without a parser often put a real call in a fence, after a line such as "Here is the function call". So a fence
alone proves nothing: the user must have asked about the tool, or the text around the fence must read as a manual.
"""

import re
from collections.abc import Set

from tapbench.diagnose.prose import promises_action

_NEAR_CHARS = 600
_ASKS_ABOUT = (
    r"\b(?:document|explain|describe|list|tell me about|(?:docs?|documentation|readme|guide|tutorial|reference)"
    r"(?: \w+)? (?:for|of|on|about)|how (?:do|can|should) (?:i|we|you|one) (?:use|call)|how to (?:use|call))"
    r"\W{{1,3}}(?:(?:how|the|your|our|this|these|each|all|an?)\W{{1,3}}){{0,3}}(?:[\w-]+\W{{1,3}})?"
    r"(?:tools?|functions?|{name})\b(?!['’]s (?:result|output|answer)| (?:results?|outputs?)\b)"
)
_MANUAL_HEADING = r"(?m)^(?:#{{1,6}} |\*\*)[`*]{{0,3}}(?:usage|reference|api|parameters|{name})[`*: ]{{0,5}}$"
_MANUAL_WORDING = re.compile(
    r"^\W{0,4}(?:usage|signature)\W{0,4}$|\btypical(?:ly)?\b|\b(?:is|can be) (?:called|invoked|used)\b"
    r"|^(?:call|invoke|use) it (?:with|by|as|like)\b|\b(?:the|a|your) (?:client|caller|model|agent) (?:sends|writes)\b"
)


def documents_call(text: str, fence: int, tool: str | None, parameters: Set[str], asked: str) -> bool:
    """Tell whether the code fence that opens at `fence` documents the tool. `asked` is the user's text, lower-cased."""
    before = text[max(0, fence - _NEAR_CHARS) : fence].strip().lower()
    paragraph = before.rpartition("\n\n")[2]
    if not before or promises_action(paragraph):
        return False
    name = re.escape((tool or "tool").lower())
    return bool(
        re.search(_ASKS_ABOUT.format(name=name), asked)
        or re.search(_MANUAL_HEADING.format(name=name), before)
        or _MANUAL_WORDING.search(paragraph.rpartition("\n")[2])
        or _parameters_are_listed_after(text, fence, parameters)
    )


def _parameters_are_listed_after(text: str, fence: int, parameters: Set[str]) -> bool:
    """Tell whether a table's row, or a list's item in code style, starts with a parameter's name after the fence."""
    closing = text.find(text[fence : fence + 3], fence + 3)
    after = text[closing : closing + _NEAR_CHARS] if closing >= 0 else ""
    return not parameters.isdisjoint(re.findall(r"(?m)^(?:\| ?`?|[-*] (?:`|\*\*))([\w-]+)", after))
