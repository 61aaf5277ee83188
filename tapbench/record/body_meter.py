"""Decides, as a body passes through the relay, how much of it goes into the journal."""

import hashlib
from dataclasses import replace

from tapbench.output.text import size
from tapbench.wire import limits
from tapbench.wire.exchange import BodyNotKept


class BodyMeter:
    """Counts and hashes one body. Once it has refused a piece, it refuses all that follow."""

    __slots__ = ("_hash", "_limit", "_pieces", "_refusal", "_size")

    def __init__(self, limit: int, *, hashed: bool, declared: int = 0, passed: tuple[int, int] = (0, 0)) -> None:
        """`declared` is the body's announced length. One that is over the limit is refused from its first byte.

        `passed` is the bytes and the pieces that were kept before this meter was made.
        """
        self._limit = limit
        self._hash = hashlib.sha256() if hashed else None
        self._size, self._pieces = passed
        self._refusal = self._too_long() if declared > limit else None

    def admit(self, piece: bytes, journal_is_crowded: bool) -> bool:
        """Count the next piece, and return whether to keep it."""
        self._size += len(piece)
        self._pieces += 1
        if self._hash:
            self._hash.update(piece)
        if self._refusal:
            return False
        if self._size > self._limit:
            self._refusal = self._too_long()
        elif self._pieces > limits.KEPT_CHUNKS:
            self._refusal = f"it came in over {limits.KEPT_CHUNKS:,} pieces"
        elif journal_is_crowded and self._size > limits.LARGE_BODY_BYTES:
            self._refusal = "the journal was nearly full"
        return not self._refusal

    def not_kept(self) -> BodyNotKept | None:
        """Describe the body so far, or return None if all of it was kept."""
        if not (self._refusal and self._size):
            return None
        return BodyNotKept(self._size, self._hash.hexdigest() if self._hash else None, self._refusal)

    def cut_short(self) -> BodyNotKept:
        """Describe a body of which only a part came."""
        why = "the exchange ended before all of it had come"
        if part := self.not_kept():
            return replace(part, reason=f"{part.reason}; they are those of a part, as {why}")
        return BodyNotKept(self._size, None, why)

    def _too_long(self) -> str:
        return f"it is over {size(self._limit)}"
