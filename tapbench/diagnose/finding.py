"""The result of a rule. It has a module of its own so that `tapbench.Finding` loads none of the rules."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

Severity: TypeAlias = Literal["error", "warning", "note"]


@dataclass(frozen=True, slots=True)
class Finding:
    layer: int
    code: str
    severity: Severity
    evidence: str
    fix: str
    inferred: bool = False
    """The evidence points this way but does not prove it. The evidence says so too."""
    cause: str = ""
    """A short key, such as a tool's name. Findings with the same code and cause are repeats of one fault."""
