"""Tell markup that a model meant from markup that it quotes, and its thinking from its answer."""

import re
from typing import Literal, TypeAlias

from tapbench.diagnose.formats import THINK_TAGS

Quoting: TypeAlias = Literal["bare", "fenced", "inline"]

_LINE_CHARS = 400
_THINKING = re.compile("|".join(re.escape(opening) for opening, _ in THINK_TAGS))
_WORDS_AFTER_MARKUP = re.compile(r"</[^<>]{1,40}>\s{0,8}[^\W\d_][^<>{}]{20,}$")
_PROSE_AT_END = re.compile(r"(?:[^\W\d_]{1,30}[,;:]? ){2}[^<>{}\[\]\n]{1,200}[.!?]\s*$")


def quoting_at(text: str, position: int) -> tuple[Quoting, int]:
    """Return how the text at a position is quoted, and where the quoting opens."""
    for fence in ("```", "~~~"):
        if text.count(fence, 0, position) % 2:
            return "fenced", text.rfind(fence, 0, position)
    line = text[max(0, position - _LINE_CHARS) : position].rpartition("\n")[2]
    if line.replace("```", "").count("`") % 2:
        return "inline", position - len(line) + line.rfind("`")
    indented = line.startswith("    ") and ":\n\n    " in text[max(0, position - _LINE_CHARS) : position]
    if indented or re.match(r" {0,3}> ", line):
        return "inline", position - len(line)
    if re.search(r"(?:^|[\s(])[\"'“‘]$", line):
        return "inline", position - 1
    return "bare", position


def ends_in_prose(text: str) -> bool:
    ending = text[-_LINE_CHARS:].rstrip()
    if _WORDS_AFTER_MARKUP.search(ending):
        return True
    return ending.endswith((".", "!", "?")) and bool(_PROSE_AT_END.search(ending.rpartition("\n")[2]))


def split_thinking(content: str) -> tuple[str, str | None]:
    """Return the opening think block, if any, and the rest, which is None if the block is never closed."""
    text = content.strip()
    if not (opening := _THINKING.match(text)):
        return "", text
    thought, closed, rest = text[opening.end() :].partition(dict(THINK_TAGS)[opening[0]])
    return thought, rest.strip() if closed else None


def outside_thinking(content: str) -> str:
    return split_thinking(content)[1] or ""
