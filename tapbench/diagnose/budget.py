"""Where a request's context goes: the system prompt by section, each tool, the history and the tool results.

Real counts are used where the caller has them. What is left of a known total is shared among the other parts by their
size, so the parts add up to the total; every such share is marked as an estimate.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise, takewhile
from typing import Literal, TypeAlias

from tapbench.diagnose.excerpts import clip, printable
from tapbench.diagnose.history import pair_up
from tapbench.diagnose.observation import ServerFacts, system_text
from tapbench.diagnose.tokens import CHARS_PER_TOKEN, TOKENS_PER_MESSAGE, estimate, message_text
from tapbench.wire.model import Request

Kind: TypeAlias = Literal["system", "tools", "history", "results", "template"]

_HEADING = re.compile(r"^(?:```|#{1,3} +(\S[^\n]*)|<([A-Za-z][\w-]{0,60})>[ \t]*$)", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Part:
    name: str
    chars: int
    tokens: int
    estimated: bool


@dataclass(frozen=True, slots=True)
class Group:
    kind: Kind
    tokens: int
    estimated: bool
    parts: tuple[Part, ...]


@dataclass(frozen=True, slots=True)
class Budget:
    groups: tuple[Group, ...]
    """In the order of Kind, without the empty ones."""
    total: int
    total_estimated: bool
    context: int | None
    tools_dropped: bool
    """The tools do not reach this server's prompt. They are sized as if they did."""

    @property
    def fixed(self) -> int:
        """The tokens that every turn pays, whatever is done to the history."""
        return sum(group.tokens for group in self.groups if group.kind in ("system", "tools"))

    @property
    def fixed_estimated(self) -> bool:
        return any(group.estimated for group in self.groups if group.kind in ("system", "tools"))

    @property
    def free(self) -> int | None:
        """Negative when the prompt does not fit."""
        return None if self.context is None else self.context - self.total

    @property
    def compaction_cannot_help(self) -> bool:
        return self.context is not None and self.fixed >= self.context

    def tools_other_than(self, called: Collection[str]) -> tuple[Part, ...]:
        """The tools that were never called, largest first. Their tokens are what dropping them would save."""
        tools = (part for group in self.groups if group.kind == "tools" for part in group.parts)
        return tuple(sorted((part for part in tools if part.name not in called), key=lambda part: -part.tokens))


@dataclass(frozen=True, slots=True)
class _Piece:
    name: str
    chars: int
    weight: float


def budget_of(
    request: Request,
    *,
    facts: ServerFacts | None = None,
    prompt_tokens: int | None = None,
    context: int | None = None,
    count: Callable[[str], int] | None = None,
) -> Budget:
    """`prompt_tokens` is the server's count of this request, and `count` its tokenizer."""
    facts = facts or ServerFacts()
    pieces = {kind: found for kind, found in _pieces(request, count).items() if found}
    weights = {kind: sum(piece.weight for piece in found) for kind, found in pieces.items()}
    same = facts.same_prompt_without_tools
    dropped = bool(request.tools) and (same or (same is None and facts.supports_tools is False))
    counts: dict[Kind, int | None] = {"system": facts.system_tokens, "tools": None if dropped else facts.tools_tokens}
    known = {kind: tokens for kind, tokens in counts.items() if tokens and kind in pieces}
    if count:
        known = {kind: round(weight) for kind, weight in weights.items() if kind != "tools"} | known
    open_kinds = [kind for kind in pieces if kind not in known and not (dropped and kind == "tools")]
    likely = sum(weights[kind] for kind in open_kinds)
    left = (prompt_tokens or 0) - sum(known.values())
    # A total far below the request's size counts a prompt that the server cut, not the one that was sent.
    trusted = bool(prompt_tokens) and left >= 0.5 * likely
    # Tokens of an image, or of history that the server holds, must not be spread over the text.
    unseen = request.previous_response_id or any(message.attachments for message in request.messages)
    shared = min(left, round(likely if unseen else 2 * likely)) if trusted else round(likely)
    tokens = {kind: round(weight) for kind, weight in weights.items()} | known
    tokens |= zip(open_kinds, _share(shared, [weights[kind] for kind in open_kinds]), strict=True)
    groups = [_group(kind, found, tokens[kind], kind in known, count is not None) for kind, found in pieces.items()]
    if trusted and left > shared:
        rest = Part("template, attachments and history held by the server", 0, left - shared, bool(open_kinds))
        groups.append(Group("template", rest.tokens, rest.estimated, (rest,)))
    total = sum(group.tokens for group in groups)
    return Budget(tuple(groups), total, not trusted or dropped, context or facts.context or None, dropped)


def _group(kind: Kind, pieces: Sequence[_Piece], tokens: int, exact: bool, tokenized: bool) -> Group:
    shares = _share(tokens, [piece.weight for piece in pieces])
    parts_exact = exact and (len(pieces) == 1 or (tokenized and kind != "tools"))
    parts = (Part(piece.name, piece.chars, share, not parts_exact) for piece, share in zip(pieces, shares, strict=True))
    return Group(kind, tokens, not exact, tuple(parts))


def _share(total: int, weights: Sequence[float]) -> list[int]:
    """Whole numbers in proportion to the weights, which add up to the total."""
    whole = sum(weights) or 1.0
    marks = [0, *(round(total * running / whole) for running in accumulate(weights))]
    return [end - start for start, end in pairwise(marks)]


def _pieces(request: Request, count: Callable[[str], int] | None) -> dict[Kind, list[_Piece]]:
    def piece(name: str, texts: Sequence[str], framing: int) -> _Piece:
        text = "\n".join(texts)
        weight = count(text) if count else estimate(text) + framing * len(texts)
        return _Piece(printable(clip(name, 60)), sum(map(len, texts)), weight)

    called = {step.result_index: step.call.name for step in pair_up(request)[0]}
    opening = sum(1 for _ in takewhile(lambda message: message.role == "system", request.messages))
    history: dict[str, list[str]] = defaultdict(list)
    results: dict[str, list[str]] = defaultdict(list)
    for index, message in enumerate(request.messages[opening:], opening):
        if message.role == "tool":
            results[called.get(index) or message.name or "unknown tool"].append(message.text)
        else:
            history[f"{message.role} messages"].append(message_text(message))
    return {
        "system": [piece(name, [text], 0) for name, text in _sections(system_text(request))],
        "tools": [_Piece(tool.name, tool.chars, tool.chars / CHARS_PER_TOKEN) for tool in request.tools],
        "history": [piece(name, texts, TOKENS_PER_MESSAGE) for name, texts in history.items()],
        "results": [piece(name, texts, TOKENS_PER_MESSAGE) for name, texts in results.items()],
    }


def _sections(prompt: str) -> list[tuple[str, str]]:
    """Split at Markdown headings and at tags on a line of their own, but not inside a code fence."""
    starts, fenced = [(0, "opening")], False
    for match in _HEADING.finditer(prompt):
        if match[0] == "```":
            fenced = not fenced
        elif not fenced:
            starts.append((match.start(), (match[1] or f"<{match[2]}>").strip()))
    bounds = pairwise([*starts, (len(prompt), "")])
    return [(name, prompt[start:end]) for (start, name), (end, _) in bounds if end > start]
