"""Compares a reply's calls with the original's. The original is a reference, not the truth, and text is not judged.

Equal calls cancel, in any order. What is left is paired by name, and the verdict names what then remains.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Literal, TypeAlias, TypedDict, get_args

from tapbench.runs.wording import call_name
from tapbench.wire.calls import Difference, argument_differences, call_key
from tapbench.wire.model import Tool, ToolCall

Verdict: TypeAlias = Literal[
    "same-call",
    "both-text",
    "different-arguments",
    "different-tool",
    "call-lost",
    "call-added",
    "error",
    "no-reference",
]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
# Pairing by likeness takes a comparison for each pair of calls, and a model that runs away writes hundreds.
_PARTNERS_TRIED = 8


@dataclass(frozen=True, slots=True)
class Changed:
    tool: str
    argument: str
    """A path such as `filter.tags[0]`; empty for the arguments as a whole."""
    text: str
    """Such as `since: 2026-06-10 → 2026-06-03`."""


class ComparisonDetail(TypedDict):
    differences: list[dict[str, str]]
    lost: Sequence[str]
    added: Sequence[str]


@dataclass(frozen=True, slots=True)
class Compared:
    verdict: Verdict
    changed: tuple[Changed, ...] = ()
    lost: tuple[str, ...] = ()
    """The names of the original's calls that have no counterpart. `added` has those of the replay's."""
    added: tuple[str, ...] = ()

    @property
    def reason(self) -> str | None:
        parts = [f"{change.tool} {change.text}" for change in self.changed]
        if self.lost or self.added:
            parts.insert(0, " → ".join(", ".join(names) or "(no call)" for names in (self.lost, self.added)))
        return "; ".join(parts) or None

    @property
    def detail(self) -> ComparisonDetail:
        return ComparisonDetail(differences=list(map(asdict, self.changed)), lost=self.lost, added=self.added)


def agrees(verdict: Verdict) -> bool | None:
    """Say whether a verdict counts as agreement. Return None if the original has no reply to agree with."""
    return None if verdict == "no-reference" else verdict in ("same-call", "both-text")


def compare_calls(original: Sequence[ToolCall], replayed: Sequence[ToolCall], tools: Sequence[Tool] = ()) -> Compared:
    """Compare two lists of calls. `tools` give the defaults, which a call may leave out."""
    if not original and not replayed:
        return Compared("both-text")
    pairs = pair_calls(original, replayed, tools)
    taken = {at for at, _ in pairs.values()}
    lost = tuple(call_name(call) for at, call in enumerate(original) if at not in pairs)
    added = tuple(call_name(call) for at, call in enumerate(replayed) if at not in taken)
    changed = tuple(
        Changed(call_name(original[at]), difference.path, str(difference))
        for at, (_, differences) in pairs.items()
        for difference in differences
    )
    verdict: Verdict = "different-arguments" if changed else "same-call"
    if lost or added:
        verdict = "different-tool" if lost and added else "call-lost" if lost else "call-added"
    return Compared(verdict, changed, lost, added)


def pair_calls(
    original: Sequence[ToolCall], replayed: Sequence[ToolCall], tools: Sequence[Tool]
) -> dict[int, tuple[int, list[Difference]]]:
    """Map the index of each original call that has a counterpart to that one's index, and their differences."""
    free = {at: call_key(call, tools) for at, call in enumerate(replayed)}
    pairs: dict[int, tuple[int, list[Difference]]] = {}
    for at, call in enumerate(original):
        key = call_key(call, tools)
        if (equal := next((other for other in free if free[other] == key), None)) is not None:
            pairs[at] = equal, []
            del free[equal]
    for at, call in enumerate(original):
        named = [other for other in free if replayed[other].full_name == call.full_name][:_PARTNERS_TRIED]
        if named and at not in pairs:
            compared = [(other, argument_differences(call, replayed[other], tools)) for other in named]
            pairs[at] = min(compared, key=lambda each: len(each[1]))
            del free[pairs[at][0]]
    return pairs
