"""Decides whether an exchange without a fault's finding is evidence that the fault is over."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from tapbench.diagnose.chances import ALWAYS_NEEDED, NEEDED_WITH_TOOLS, Feature, combined, features_of
from tapbench.diagnose.judge import RULES
from tapbench.diagnose.observation import Finding, Observation

_AS_LARGE_SHARE = 0.95
_LIES_BEHIND = {("tools-dropped", ""): ("tool types", "tool search")}


def lies_behind(code: str, cause: str, later: Finding) -> bool:
    """Say whether a later finding for the same request has a cause that shows only once this one is over.

    A template that drops every tool hides that the server also skips some types of tool.
    """
    return later.code == code and later.cause in _LIES_BEHIND.get((code, cause), ())


@dataclass(frozen=True, slots=True)
class Occasion:
    """What matters of an exchange to the state of a fault."""

    features: Feature
    answered: bool
    request_bytes: int
    called: Collection[str]
    codes: Collection[str]

    @classmethod
    def of(cls, seen: Observation, codes: Collection[str]) -> Self:
        called = {call.full_name for call in seen.reply.calls}
        return cls(features_of(seen), seen.answered, seen.request_bytes or 0, called, codes)


@dataclass(frozen=True, slots=True)
class Watched:
    """A fault, and its latest exchange's features and size."""

    code: str
    cause: str
    features: Feature
    request_bytes: int

    @property
    def needs(self) -> Feature:
        possible = self.features | ALWAYS_NEEDED
        if Feature.TOOLS in self.features:
            possible |= NEEDED_WITH_TOOLS if self.cause else Feature.CALL
        return possible & RULES[self.code].needs if self.code in RULES else possible

    def lacking_in(self, later: Occasion) -> Feature:
        """Return what the fault needs and the later exchange does not have."""
        relative = {
            Feature.SAME_TOOL: self.cause in later.called,
            Feature.AS_LARGE: later.request_bytes >= _AS_LARGE_SHARE * self.request_bytes,
        }
        return self.needs & ~(later.features | combined(dict(relative)))

    def hidden_by(self, later: Occasion) -> list[str]:
        """List the later exchange's findings that would have been raised in this fault's place."""
        rule = RULES.get(self.code)
        return [code for code in later.codes if rule and code in RULES and rule.gives_way_to(RULES[code])]

    def is_absent_from(self, later: Occasion) -> bool:
        """Return whether the later exchange could have shown the fault, and did not."""
        return later.answered and self.code not in later.codes and not (self.hidden_by(later) or self.lacking_in(later))
