"""The one list of rules, which feeds both `judge` and the page on finding codes.

A rule yields a Fault for each thing it sees, and knows nothing of other rules. Where one fault explains another, the
lesser rule names the greater in `unless`, so that only the layer that broke first is blamed.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from tapbench.diagnose.observation import Observation, Severity
from tapbench.wire.model import Request


@dataclass(frozen=True, slots=True)
class Fault:
    evidence: str
    fix: str
    cause: str = ""
    inferred: bool = False


Check: TypeAlias = Callable[[Observation, Request], Iterator[Fault]]


@dataclass(frozen=True, slots=True)
class Rule:
    code: str
    layer: int
    severity: Severity
    description: str
    unless: tuple[str, ...]
    check: Check


RULES: dict[str, Rule] = {}


def rule(code: str, layer: int, severity: Severity, *, unless: tuple[str, ...] = ()) -> Callable[[Check], Check]:
    """Register a check. Its docstring is the description that users read."""

    def register(check: Check) -> Check:
        RULES[code] = Rule(code, layer, severity, " ".join((check.__doc__ or "").split()), unless, check)
        return check

    return register
