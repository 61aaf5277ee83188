"""What a rule is, and the `@rule` decorator. Outside diagnose/, import these names from `judge`, which loads the rules.

A rule yields a Symptom for each problem that it sees. Its `unless` names the codes, or the traits, of findings that
would explain the same problem, so that only the layer that broke first is blamed. Its `needs` says which later
exchanges could show the problem again, and so count toward its being gone.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeAlias

from tapbench.diagnose.chances import Feature
from tapbench.diagnose.observation import Observation, Severity
from tapbench.diagnose.remedies import Remedy
from tapbench.wire.model import Request

Fix: TypeAlias = str | Remedy | tuple[str | Remedy, ...]
"""What to do, in order: remedies, which each program words in its own way, and sentences that name no program."""


class Trait(Enum):
    HIDES_TOOLS = auto()  # The model may not have seen the tools.
    EXPLAINS_FAILURE = auto()  # It says why the server failed the request.
    INVALID_CALL = auto()  # A call in the reply cannot be run as it is.
    CALLS_STILL_RUN = auto()  # The framework is still expected to run the reply's calls.
    ABOUT_HISTORY = auto()  # It judges how the framework wrote the history, whichever model answers.
    ABOUT_EARLIER_CALLS = auto()  # It judges the calls in the history, which another model may have made.
    COMPARES_REQUESTS = auto()  # It needs the earlier requests, so no single one shows it.
    NEEDS_CONTEXT_SIZE = auto()  # Many servers do not give that size, so its absence proves nothing.
    SHOWN_BY_START = auto()  # The start of a reply shows it, so it holds for one that was parsed only in part.
    AGENT_CURES = auto()  # No change to a server helps. This goes without saying for layer 4.


@dataclass(frozen=True, slots=True)
class Symptom:
    evidence: str
    fix: Fix
    cause: str = ""
    inferred: bool = False


Detector: TypeAlias = Callable[[Observation, Request], Iterator[Symptom]]


@dataclass(frozen=True, slots=True)
class Rule:
    code: str
    layer: int
    severity: Severity
    traits: tuple[Trait, ...]
    unless: tuple[str | Trait, ...]
    lost_call: str  # If the model tried a call that did not arrive as one, a few words that say how.
    needs: Feature
    expected: str  # What a bug report says should happen instead. Without it, the report says what its layer is for.
    detect: Detector

    def gives_way_to(self, other: "Rule") -> bool:
        return other is not self and any(each in self.unless for each in (other.code, *other.traits))


RULES: dict[str, Rule] = {}


def rule(
    code: str,
    layer: int,
    severity: Severity,
    *traits: Trait,
    unless: tuple[str | Trait, ...] = (),
    lost_call: str = "",
    needs: Feature = Feature.TURN | Feature.TOOLS,
    expected: str = "",
) -> Callable[[Detector], Rule]:
    """Register a function as the rule for a code. Its docstring says when it is raised, in docs/finding-codes.md."""
    if code in RULES:
        raise ValueError(f"two rules have the code {code}: give each a code of its own.")
    fields = (code, layer, severity, traits, unless, lost_call, needs, expected)
    return lambda detect: RULES.setdefault(code, Rule(*fields, detect))


def codes_with(*traits: Trait) -> frozenset[str]:
    """Return the codes of the rules that have any of these traits."""
    return frozenset(code for code, each in RULES.items() if any(trait in each.traits for trait in traits))
