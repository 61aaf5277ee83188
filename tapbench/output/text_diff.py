"""The difference between two texts of any length, as HTML: the lines that changed, and within them the characters."""

import itertools
import time
from collections.abc import Iterable, Iterator

from diff_match_patch import diff_match_patch
from markupsafe import Markup

from tapbench.output.text import counted, safe

_SECONDS = 1.0  # after this the diff is still right, but marks more than it needs to
_CONTEXT_LINES = 2
_CONTEXT_CHARS = 120
_REMOVED, _SAME, _ADDED = -1, 0, 1
_STYLES = {_REMOVED: ("removed", "-"), _SAME: ("same", " "), _ADDED: ("added", "+")}


def diff_html(before: str, after: str, *, whole: bool = False) -> Markup:
    """Show every change from one text to the other. Unless `whole`, long stretches that did not change are left out."""
    differ, deadline = diff_match_patch(), time.time() + _SECONDS
    old, new, lines = differ.diff_linesToChars(before, after)
    stretches = differ.diff_main(old, new, False, deadline)
    differ.diff_charsToLines(stretches, lines)
    html: list[Markup] = []
    for same, group in itertools.groupby(stretches, key=lambda stretch: stretch[0] == _SAME):
        texts = dict(group)
        if same:
            html += _unchanged_lines(texts[_SAME], whole)
        elif len(texts) == 1:
            html += [line for side, text in texts.items() for line in _lines(side, [(False, text)])]
        else:
            pieces = differ.diff_main(texts[_REMOVED], texts[_ADDED], False, deadline)
            differ.diff_cleanupSemantic(pieces)
            for side in (_REMOVED, _ADDED):
                own = [(kind == side, text) for kind, text in pieces if kind != -side]
                html += _lines(side, [(marked, text if marked or whole else _ends(text)) for marked, text in own])
    return _block(html)


def patch_html(patch: str) -> Markup:
    """Colour a text that is a diff already."""
    kinds = {"-": "removed", "+": "added"}
    return _block(_line(kinds.get(line[:1], "same"), safe(line)) for line in patch.removesuffix("\n").split("\n"))


def _unchanged_lines(text: str, whole: bool) -> list[Markup]:
    lines = [_line("same", " " + safe(line if whole else _ends(line))) for line in text.removesuffix("\n").split("\n")]
    hidden = len(lines) - 2 * _CONTEXT_LINES
    if not whole and hidden > 1:
        lines[_CONTEXT_LINES:-_CONTEXT_LINES] = [_line("skipped", f" … {counted(hidden, 'unchanged line')}")]
    return lines


def _ends(text: str) -> str:
    return text if len(text) <= 3 * _CONTEXT_CHARS else f"{text[:_CONTEXT_CHARS]} […] {text[-_CONTEXT_CHARS:]}"


def _lines(side: int, pieces: Iterable[tuple[bool, str]]) -> Iterator[Markup]:
    """Yield one side's lines from its pieces, each of which is marked or not. A line break alone is marked as ↵."""
    kind, sign = _STYLES[side]
    line: list[str] = []
    for marked, text in pieces:
        parts = text.split("\n")
        for at, part in enumerate(parts, 1):
            ends_line = at < len(parts)
            shown = safe(part) or ("↵" if marked and ends_line else "")
            if shown:
                line.append(Markup("<mark>{}</mark>").format(shown) if marked else shown)
            if ends_line:
                yield _line(kind, Markup().join([sign, *line]))
                line = []
    if line:
        yield _line(kind, Markup().join([sign, *line]))


def _line(kind: str, content: str) -> Markup:
    return Markup('<span class="{}">{}\n</span>').format(kind, content)


def _block(lines: Iterable[Markup]) -> Markup:
    return Markup('<pre class="code diff">{}</pre>').format(Markup().join(lines))
