"""Finds where each part of a request stands in a rendered prompt.

Templates escape, trim, join and indent text, so both sides are compared by their letters and digits alone. No stretch
of the prompt counts for two parts, and messages are matched in order, so one "OK" cannot stand for another. Where the
prompt can be read either way, the part is taken to have arrived.
"""

import html
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, islice
from operator import itemgetter

from tapbench.diagnose.prompt_parts import PromptPart

_ESCAPE = re.compile(r"(?<!\\)\\++(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|U[0-9a-fA-F]{8}|[nrtbf])")
_ENTITY = re.compile(r"&(?:amp;)*(?:amp|lt|gt|quot|apos|#\d{2,3}|#x[0-9a-fA-F]{2});")
_NOT_LETTERS = re.compile("[\\W_\U00010000-\U0010ffff]+")
_TAKEN_OUT_BY_SERVERS = re.compile(r"/(?:no_?)?think\b|\Ax-anthropic-billing-header:(?: ?\w+=[^;\n]*;)*|\[img\]")
_UNMISTAKABLE = 24
"""Text of this many letters is taken for its part wherever it stands."""
_CANDIDATES = 100_000
_SAMPLES = 16
_DESCRIPTION_LETTERS = 60

Span = tuple[int, int]


def locate(parts: Sequence[PromptPart], prompt: str) -> dict[str, int | None]:
    """Return the prompt's line on which each part ends, by key, or None for a part that is not there.

    Images, and text with no letter or digit, cannot be looked for and get no entry.
    """
    lines = [letters_of(line) for line in prompt.split("\n")]
    search = _Search("".join(lines), [part for part in parts if part.kind != "image"])
    search.place_all(_unescaped(prompt))
    ends = list(accumulate(map(len, lines)))
    spans = {part.key: search.placed.get(part.key) for part in search.parts}
    return {key: None if span is None else bisect_left(ends, span[1]) for key, span in spans.items()}


def letters_of(text: str) -> str:
    return _NOT_LETTERS.sub("", unicodedata.normalize("NFKC", _unescaped(_TAKEN_OUT_BY_SERVERS.sub("", text))))


def _unescaped(text: str) -> str:
    """Undo JSON's, Python's and HTML's escapes, however many times they were applied."""
    text = _ESCAPE.sub(lambda match: chr(int(code, 16)) if (code := match[1] or match[2]) else " ", text)
    return _ENTITY.sub(lambda match: html.unescape(match[0].replace("amp;", "")) if "#" in match[0] else " ", text)


@dataclass(frozen=True, slots=True)
class _Chain:
    """Parts that were found in order. `weight` is their letters in all."""

    end: int = 0
    weight: float = 0
    last: tuple[str, Span] | None = None
    before: "_Chain | None" = None


class _Search:
    def __init__(self, letters: str, parts: Sequence[PromptPart]) -> None:
        self._letters = letters
        self._whole = (0, len(letters))
        self._wanted = {part.key: letters_of(_expected_text(part)) for part in parts}
        self.parts = [part for part in parts if self._wanted[part.key]]
        self.placed: dict[str, Span] = {}
        self._taken = bytearray(len(letters))
        self._in_history = [part for part in self.parts if part.kind != "tool"]
        turns = enumerate(groupby(self._in_history, key=_is_assistants))
        self._turns = {part.key: number for number, (_, turn) in turns for part in turn}
        self._anchors: list[tuple[int, Span]] = []
        """The turn and the place of each part that was matched in order."""

    def place_all(self, prompt: str) -> None:
        """Set the tools' definitions aside before the history is matched, since a call also holds its tool's name.

        A message may quote a definition, so the long messages are placed once before that, only to cover their text.
        """
        tools = sorted((part for part in self.parts if part.kind == "tool"), key=lambda part: -len(part.name))
        named = [tool for tool in tools if re.search(rf"(?<![^\W_]){re.escape(tool.name)}(?![^\W_])", prompt)]
        texts = [part for part in self._in_history if part.kind not in ("call", "arguments")]
        self._place_history([part for part in texts if named and len(self._wanted[part.key]) >= _UNMISTAKABLE])
        quoting = list(self.placed)
        described = [tool for tool in named if self._place_described(tool)]
        for start, end in map(self.placed.pop, quoting):
            self._taken[start:end] = bytes(end - start)
        self._place_history(self._in_history)
        for tool in named:
            if tool.key not in self.placed and not (described and letters_of(tool.text)):
                self._place(tool, self._whole)

    def _place_history(self, parts: Sequence[PromptPart]) -> None:
        chain: _Chain | None = self._heaviest_chain(parts)
        while chain and chain.last:
            self._take(*chain.last)
            chain = chain.before
        in_order = (part.key for part in parts if part.key in self.placed and part.kind != "system")
        self._anchors = [(self._turns[key], self.placed[key]) for key in in_order]
        for part in sorted(parts, key=lambda part: -len(self._wanted[part.key])):
            if part.key not in self.placed:
                self._place_out_of_order(part)

    def _place_out_of_order(self, part: PromptPart) -> None:
        """Look again for a part that the server moved or changed. System text may have been moved anywhere."""
        near = self._whole if part.kind == "system" else self._around(part)
        is_unmistakable = len(self._wanted[part.key]) >= _UNMISTAKABLE and part.kind != "call"
        if not self._place(part, self._whole if is_unmistakable else near) and part.kind != "call":
            self._place_altered(part, near)

    def _heaviest_chain(self, parts: Sequence[PromptPart]) -> _Chain:
        """Match as many letters as can be matched in order. Of equal texts the later wins, as in a cut prompt."""
        starts = {text: list(self._free(text, self._whole)) for text in {self._wanted[part.key] for part in parts}}
        still_to_come = Counter(self._wanted[part.key] for part in parts)
        reach = max(8, _CANDIDATES // max(1, len(parts)) // 2)
        chains = [_Chain()]  # each ends later and weighs more than the one before
        for index, part in enumerate(parts):
            text = self._wanted[part.key]
            likeliest = max(0, len(starts[text]) - still_to_come[text])
            still_to_come[text] -= 1
            longer = []
            for start in starts[text][max(0, likeliest - reach) : likeliest + reach]:
                before = chains[bisect_right(chains, start, key=lambda chain: chain.end) - 1]
                weight = before.weight + _weight_of(part, text) + index / len(parts) ** 2
                longer.append(_Chain(start + len(text), weight, (part.key, (start, start + len(text))), before))
            for chain in longer:
                at = bisect_right(chains, chain.end, key=lambda each: each.end)
                if chain.weight > chains[at - 1].weight:
                    chains[at : bisect_right(chains, chain.weight, key=lambda each: each.weight)] = [chain]
        return chains[-1]

    def _around(self, part: PromptPart) -> Span:
        """Return the stretch of a part's turn and of the turns on either side, within which templates reorder text."""
        turn = self._turns[part.key]
        before = bisect_left(self._anchors, turn - 1, key=itemgetter(0))
        after = bisect_right(self._anchors, turn + 1, key=itemgetter(0))
        start = self._anchors[before - 1][1][1] if before else 0
        return start, self._anchors[after][1][0] if after < len(self._anchors) else len(self._letters)

    def _place(self, part: PromptPart, within: Span) -> bool:
        text = self._wanted[part.key]
        start = next(self._free(text, within), None)
        if start is not None:
            self._take(part.key, (start, start + len(text)))
        return start is not None

    def _place_altered(self, part: PromptPart, within: Span) -> None:
        """Accept text of which the server changed a little: most samples of it are there, in order."""
        text = self._wanted[part.key]
        size = min(40, max(8, len(text) // 4))
        offsets = range(0, len(text) - size + 1, max(size, len(text) // _SAMPLES))
        found: list[int] = []
        for offset in offsets:
            rest = (found[-1] + size if found else within[0], within[1])
            found += islice(self._free(text[offset : offset + size], rest), 1)
        if len(offsets) > 1 and 2 * len(found) >= len(offsets):
            self._take(part.key, (found[0], min(found[-1] + size, found[0] + len(text))))

    def _place_described(self, tool: PromptPart) -> bool:
        description, name = letters_of(tool.text), self._wanted[tool.key]
        texts = list(self._free(description[:_DESCRIPTION_LETTERS], self._whole)) if description else []
        names = list(self._free(name, self._whole)) if texts else []
        # A description may repeat the name, which is then no sign of the name's own place.
        pairs = ((text, at) for text in texts for at in _beside(names, text, text + len(description)))
        best = min(pairs, key=lambda pair: _distance(pair[0], pair[1], len(description), len(name)), default=None)
        if best is None:
            return False
        text, at = best
        if self._letters.startswith(description, text):
            self._take(tool.key, (text, text + len(description)))
        self._take(tool.key, (at, at + len(name)))
        return True

    def _free(self, text: str, within: Span) -> Iterator[int]:
        """Yield the places of a text that other parts do not wholly cover."""
        start, end = within
        while (start := self._letters.find(text, start, end)) >= 0:
            if self._taken.find(0, start, start + len(text)) >= 0:
                yield start
            start += len(text)

    def _take(self, key: str, span: Span) -> None:
        self.placed[key] = span
        self._taken[span[0] : span[1]] = b"\1" * (span[1] - span[0])


def _expected_text(part: PromptPart) -> str:
    if part.kind == "tool":
        return part.name
    # Templates cut an assistant's turn down to what follows its thinking.
    return part.text.rpartition("</think>")[2] if part.kind == "assistant" else part.text


def _weight_of(part: PromptPart, letters: str) -> int:
    """Weigh a match. A tool's name says little, and a result that echoes an argument must not take its place."""
    return 1 if part.kind == "call" else len(letters) + (part.kind == "arguments")


def _is_assistants(part: PromptPart) -> bool:
    return part.kind in ("assistant", "reasoning", "call", "arguments")


def _beside(starts: list[int], start: int, end: int) -> list[int]:
    """Return the last of these sorted places before a stretch, and the first after it."""
    return starts[: bisect_left(starts, start)][-1:] + starts[bisect_left(starts, end) :][:1]


def _distance(description_at: int, name_at: int, description_length: int, name_length: int) -> int:
    if name_at < description_at:
        return description_at - name_at - name_length
    return name_at - description_at - description_length
