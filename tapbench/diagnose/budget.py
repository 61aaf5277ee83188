"""Where a request's context goes: the system prompt by section, each tool, the history and the tool results.

Real counts are used where the caller has them. What is left of a known total is shared among the other parts by their
size, so the parts add up to the total; every such share is marked as an estimate.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Literal, TypeAlias

from tapbench.diagnose.excerpts import clip, printable
from tapbench.diagnose.history import pair_up
from tapbench.diagnose.observation import ServerFacts, opening_count, system_text
from tapbench.diagnose.prompt_parts import PromptPart, tool_parts
from tapbench.diagnose.tokens import CHARS_PER_TOKEN, TOKENS_PER_MESSAGE, estimate, message_text
from tapbench.wire.model import Request

GroupKind: TypeAlias = Literal["system", "tools", "history", "results", "template"]

_HEADING = re.compile(r"^(?:```|#{1,3} +(\S[^\n]*)|<([A-Za-z][\w-]{0,60})>[ \t]*$)", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class BudgetPart:
    name: str
    chars: int
    tokens: int
    estimated: bool


@dataclass(frozen=True, slots=True)
class Group:
    kind: GroupKind
    tokens: int
    estimated: bool
    parts: tuple[BudgetPart, ...]


@dataclass(frozen=True)
class Budget:
    groups: tuple[Group, ...]
    """In the order of GroupKind, without the empty ones."""
    total: int
    total_estimated: bool
    context: int | None
    tools_dropped: bool
    """Some or all of the tools do not reach this server's prompt. Those take no tokens."""
    fixed: int
    """The system prompt and the tools, which every turn pays for."""
    fixed_estimated: bool
    compaction_cannot_help: bool
    scaled_down: bool
    """The server counted far less than the request holds, so each part was scaled to its count."""

    @property
    def free(self) -> int | None:
        """The tokens left in the context, negative when the prompt does not fit."""
        return None if self.context is None else self.context - self.total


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
    """Size each part of a request. `prompt_tokens` is the server's count of it, and `count` its tokenizer."""
    facts = facts or ServerFacts()
    lost = _lost_keys(request, facts)
    pieces = {kind: found for kind, found in _pieces(request, count, lost).items() if found}
    weights = {kind: sum(piece.weight for piece in found) for kind, found in pieces.items()}
    counts: dict[GroupKind, int | None] = {"system": facts.system_tokens, "tools": facts.tools_tokens}
    known = {kind: tokens for kind, tokens in counts.items() if tokens and weights.get(kind)}
    if count:
        known = {kind: round(weight) for kind, weight in weights.items() if kind != "tools"} | known
    uncounted = [kind for kind in pieces if kind not in known]
    likely = sum(weights[kind] for kind in uncounted)
    left = (prompt_tokens or 0) - sum(known.values())
    # A total far below the request's size counts a prompt that the server cut, not the one that was sent.
    trusted = bool(prompt_tokens) and left >= 0.5 * likely
    # Tokens of an image, or of history that the server holds, must not be spread over the text.
    unseen = request.previous_response_id or any(message.attachments for message in request.messages)
    shared = min(left, round(likely if unseen else 2 * likely)) if trusted else round(likely)
    tokens = {kind: round(weight) for kind, weight in weights.items()} | known
    tokens |= zip(uncounted, _apportion(shared, [weights[kind] for kind in uncounted]), strict=True)
    context = context or facts.context or None
    too_large = context is not None and tokens.get("system", 0) + tokens.get("tools", 0) >= context
    if prompt_tokens and not trusted:
        tokens, known = dict(zip(tokens, _apportion(prompt_tokens, list(tokens.values())), strict=True)), {}
    groups = [_group(kind, found, tokens[kind], kind in known, count is not None) for kind, found in pieces.items()]
    if trusted and left > shared:
        rest = BudgetPart("template, attachments and history held by the server", 0, left - shared, bool(uncounted))
        groups.append(Group("template", rest.tokens, rest.estimated, (rest,)))
    opening = [group for group in groups if group.kind in ("system", "tools")]
    fixed, estimated = sum(group.tokens for group in opening), any(group.estimated for group in opening)
    scaled = bool(prompt_tokens) and not trusted
    total, dropped = sum(group.tokens for group in groups), any(key.startswith("tool") for key in lost)
    return Budget(tuple(groups), total, not prompt_tokens, context, dropped, fixed, estimated, too_large, scaled)


def _lost_keys(request: Request, facts: ServerFacts) -> set[str]:
    """Return the keys of the parts that are known not to have reached the prompt."""
    if facts.proof:
        return {*facts.proof.dropped, *facts.proof.cut}
    same = facts.same_prompt_without_tools
    return {part.key for part in tool_parts(request) if same or (same is None and facts.supports_tools is False)}


def _group(kind: GroupKind, pieces: Sequence[_Piece], tokens: int, exact: bool, tokenized: bool) -> Group:
    shares = _apportion(tokens, [piece.weight for piece in pieces])
    parts_exact = exact and (len(pieces) == 1 or (tokenized and kind != "tools"))
    parts = (
        BudgetPart(piece.name, piece.chars, share, not parts_exact) for piece, share in zip(pieces, shares, strict=True)
    )
    return Group(kind, tokens, not exact, tuple(parts))


def _apportion(total: int, weights: Sequence[float]) -> list[int]:
    """Split the total into whole numbers, in proportion to the weights."""
    whole = sum(weights) or 1.0
    marks = [0, *(round(total * running / whole) for running in accumulate(weights))]
    return [end - start for start, end in pairwise(marks)]


def _pieces(request: Request, count: Callable[[str], int] | None, lost: set[str]) -> dict[GroupKind, list[_Piece]]:
    def piece(name: str, texts: Sequence[str], framing: int) -> _Piece:
        text = "\n".join(texts)
        weight = count(text) if count else estimate(text) + framing * len(texts)
        return _Piece(printable(clip(name, 60)), sum(map(len, texts)), weight)

    called = {step.result_index: step.call.full_name for step in pair_up(request)[0]}
    opening = opening_count(request)
    system = (
        "" if opening and all(PromptPart("system", at).key in lost for at in range(opening)) else system_text(request)
    )
    history: dict[str, list[str]] = defaultdict(list)
    results: dict[str, list[str]] = defaultdict(list)
    for index, message in enumerate(request.messages[opening:], opening):
        if PromptPart("result" if message.role == "tool" else message.role, index).key in lost:
            continue
        if message.role == "tool":
            results[called.get(index) or message.name or "unknown tool"].append(message.text)
        else:
            history[f"{message.role} messages"].append(message_text(message))
    return {
        "system": [piece(name, [text], 0) for name, text in _sections(system)],
        "tools": [
            _Piece(
                tool.full_name, tool.chars, 0 if PromptPart("tool", at).key in lost else tool.chars / CHARS_PER_TOKEN
            )
            for at, tool in enumerate(request.tools)
        ],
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
