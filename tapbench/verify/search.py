"""Looks for the smallest set of changes that cures a fault. It does no I/O: a function tries each set.

Each try offers the remedies of whatever is still wrong, so a cure that uncovers the next fault leads on to that one's.
Sets with fewer edits of the request go first. Once a set works, each of its changes is left out in turn.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from tapbench.verify.changes import Changes, edits_in

_MOST_ROUNDS = 6
"""How often changes are added to changes, since a remedy such as a larger limit can always be offered again."""


@dataclass(frozen=True, slots=True)
class Tried:
    is_cured: bool
    uncovered: frozenset[str] = frozenset()
    """The codes of what else is wrong now."""
    offers: Sequence[Changes] = ()
    """The sets to try next. Each holds the changes that were tried."""


class OutOfTries(Exception):
    """Raised by the function that tries a set, when no more may be tried."""


class CureSearch:
    def __init__(self, attempt: Callable[[Changes], Awaitable[Tried]]) -> None:
        self._attempt = attempt
        self._tried: dict[frozenset[object], Tried] = {}
        self.best: Changes | None = None
        self.uncovered: frozenset[str] = frozenset()
        """What is still wrong with the best set."""

    async def run(self, unchanged: Tried) -> None:
        """Search until the best set is as small as it can be. After OutOfTries, `best` is the best so far."""
        self._tried[frozenset()] = unchanged
        waiting = [(offer, 1) for offer in unchanged.offers]
        while waiting and (self.best is None or self.uncovered):
            changes, rounds = min(waiting, key=lambda each: (len(edits_in(each[0])), -each[1]))
            waiting.remove((changes, rounds))
            if frozenset(changes) in self._tried:
                continue
            tried = await self._try(changes)
            if tried.is_cured and (self.best is None or len(tried.uncovered) < len(self.uncovered)):
                self.best, self.uncovered = changes, tried.uncovered
            waiting += [(offer, rounds + 1) for offer in tried.offers if rounds < _MOST_ROUNDS]
        await self._leave_out_what_is_not_needed()

    async def _leave_out_what_is_not_needed(self) -> None:
        before = None
        while self.best and self.best != before:
            before = self.best
            for change in (*edits_in(before), *reversed(before)):
                fewer = tuple(each for each in self.best if each != change)
                tried = await self._try(fewer)
                if tried.is_cured and tried.uncovered <= self.uncovered:
                    self.best, self.uncovered = fewer, tried.uncovered

    async def _try(self, changes: Changes) -> Tried:
        if frozenset(changes) not in self._tried:
            self._tried[frozenset(changes)] = await self._attempt(changes)
        return self._tried[frozenset(changes)]
