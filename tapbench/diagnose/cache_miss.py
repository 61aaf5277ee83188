"""What a cache miss is: tokens that the server had read in a conversation's previous request, and read again."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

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
