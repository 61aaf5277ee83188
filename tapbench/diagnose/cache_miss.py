"""What a cache miss is: tokens that the server had read in a conversation's previous request, and read again."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from tapbench.diagnose.remedies import Remedy
from tapbench.wire.model import Usage

LEAST_LOST = 100

MissCause: TypeAlias = Literal[
    "system-changed",
    "tools-changed",
    "history-changed",
    "settings-changed",
    "compacted",
    "template",
    "evicted",
    "cache-off",
    "unexplained",
]


@dataclass(frozen=True, slots=True)
class CacheMiss:
    """A row of `cache_misses`."""

    cause: MissCause
    evidence: str
    fix: str
    lost_tokens: int
    lost_ms: float | None
    """The lost tokens at this request's own speed of reading; None if that is not known."""
    inferred: bool = False
    evicted_by: int | None = None


@dataclass(frozen=True, slots=True)
class Explained:
    """A miss whose fix is not yet put in any program's terms."""

    cause: MissCause
    evidence: str
    fix: str | Remedy | tuple[str | Remedy, ...]
    inferred: bool = False
    evicted_by: int | None = None
    lost_tokens: int = 0
    lost_ms: float | None = None
    before_change: float = 0
    """Where most of the lost tokens lie before the change that is its cause, about how many do."""


def lost_tokens(earlier_prompt_tokens: int | None, usage: Usage) -> int:
    """Count the earlier prompt's tokens that were read again. Return 0 for too few, or if the server does not say."""
    if not (earlier_prompt_tokens and usage.prompt_tokens) or usage.cached_tokens is None:
        return 0
    lost = min(earlier_prompt_tokens, usage.prompt_tokens) - usage.cached_tokens
    return lost if lost >= LEAST_LOST else 0
