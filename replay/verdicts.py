"""How a reply's calls compare with the original's. The original is a reference, not the truth, and text is not judged.

Equal calls cancel, in any order. What is left is paired by name, and the verdict names what then remains.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from tapbench.wire.calls import argument_differences, call_key
from tapbench.wire.model import Json, Reply, Tool, ToolCall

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


@dataclass(frozen=True, slots=True)
class Compared:
    verdict: Verdict
    changed: tuple[Changed, ...] = ()
    lost: tuple[str, ...] = ()
    """The names of the original's calls that have no counterpart, and so for `added`."""
    added: tuple[str, ...] = ()

    @property
    def reason(self) -> str | None:
        parts = [f"{change.tool} {change.text}" for change in self.changed]
        if self.lost or self.added:
            parts.insert(0, " → ".join(", ".join(names) or "(no call)" for names in (self.lost, self.added)))
        return "; ".join(parts) or None

    @property
    def detail(self) -> dict[str, Json]:
        changed = [{"tool": c.tool, "argument": c.argument, "text": c.text} for c in self.changed]
        return {"differences": changed, "lost": list(self.lost), "added": list(self.added)}


def agrees(verdict: Verdict) -> bool | None:
    """None where there is nothing to agree with."""
    return None if verdict == "no-reference" else verdict in ("same-call", "both-text")


def compare_calls(original: Sequence[ToolCall], replayed: Sequence[ToolCall], tools: Sequence[Tool] = ()) -> Compared:
    """`tools` give the defaults, which a call may leave out."""
    if not original and not replayed:
        return Compared("both-text")
    before, after = without(original, replayed, tools), without(replayed, original, tools)
    changed: list[Changed] = []
    unpaired = []
    for call in before:
        partners = [at for at, other in enumerate(after) if other.name == call.name][:_PARTNERS_TRIED]
        if not partners:
            unpaired.append(call)
            continue
        differences = {at: argument_differences(call, after[at], tools) for at in partners}
        nearest = min(differences, key=lambda at: len(differences[at]))
        changed += [Changed(name_of(call), difference.path, str(difference)) for difference in differences[nearest]]
        del after[nearest]
    lost, added = tuple(map(name_of, unpaired)), tuple(map(name_of, after))
    verdict: Verdict = "different-arguments" if before else "same-call"
    if lost or added:
        verdict = "different-tool" if lost and added else "call-lost" if lost else "call-added"
    return Compared(verdict, tuple(changed), lost, added)


def without(calls: Sequence[ToolCall], others: Sequence[ToolCall], tools: Sequence[Tool]) -> list[ToolCall]:
    """The calls that are left when each of the others has cancelled one equal call."""
    keys = [call_key(call, tools) for call in others]
    left = []
    for call in calls:
        if (key := call_key(call, tools)) in keys:
            keys.remove(key)
        else:
            left.append(call)
    return left


def name_of(call: ToolCall) -> str:
    return call.name or "(no name)"


def spelled(call: ToolCall) -> str:
    return f"{name_of(call)}({call.arguments.strip()})"


def answer_of(reply: Reply) -> str:
    """The reply as a person rates it: its text, then a line for each call."""
    return "\n".join(filter(None, [reply.content.strip(), *(f"→ {spelled(call)}" for call in reply.calls)]))
