"""Shrinks a prompt by delta debugging with noisy samples. It does no I/O: a function samples each candidate.

Runs of parts are taken out, halving their length, until no single part can go. A candidate is sampled until the odds
favour one of two rates (Wald's sequential test): the whole prompt's, or a sixth of that. So a steady model costs two
or three requests a candidate and a noisy one more, and a behaviour that now and then comes by itself seldom misleads.

No sample is thrown away, and no decision is stored: it is worked out from the tally whenever it is needed. If fresh
samples refute a result, the search starts again and asks for longer odds, paying only for the samples that it lacks.
"""

import contextlib
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

Candidate: TypeAlias = tuple[int, ...]
"""The indexes of the parts that are kept, in order."""
Sample: TypeAlias = Callable[[Candidate, bool], Awaitable[bool | None]]
"""Whether the behaviour came, or None for no evidence. The flag marks a sample that confirms a result."""
Ending: TypeAlias = Literal["minimal", "limit", "not-reproduced", "target-failed", "unfinished"]

_RATE_RATIO = 6
_HIGHEST_RATE = 0.9  # so that one miss never decides
_ODDS = math.log(20)
_CONFIRMING_ODDS = math.log(100)
_STEADY_HITS, _NOISY_HITS, _TRIES_TO_REPRODUCE = 3, 6, 10
_CONFIRMING_SAMPLES = 10
_MOST_SAMPLES = 30
_ERRORS_TO_PASS_OVER, _ERRORS_TO_GIVE_UP = 3, 6  # in a row: on a candidate; on the whole prompt or the result


class TargetFailed(Exception):
    """Raised by `sample` when the target can take no more requests."""


class _OutOfRequests(Exception):
    pass


@dataclass(slots=True)
class _Tally:
    seen: int = 0
    missed: int = 0
    errors_in_a_row: int = 0

    @property
    def samples(self) -> int:
        return self.seen + self.missed

    @property
    def failing(self) -> bool:
        return self.errors_in_a_row >= _ERRORS_TO_PASS_OVER


class Search:
    def __init__(self, parts_count: int, max_requests: int, sample: Sample) -> None:
        self._whole: Candidate = tuple(range(parts_count))
        self._max_requests = self._allowed = max_requests
        self._sample = sample
        self._tallies: dict[Candidate, _Tally] = defaultdict(_Tally)
        self._fresh: dict[Candidate, _Tally] = defaultdict(_Tally)
        self._verdicts: dict[Candidate, bool] = {}
        """What fresh samples said."""
        self._odds_to_accept = _ODDS
        self.requests = 0
        self.kept = self._whole
        """The best so far."""

    @property
    def confirmed(self) -> bool:
        return self._verdicts.get(self.kept, False)

    @property
    def undecided(self) -> list[int]:
        """List the parts that are kept only because the server failed without them."""
        return [part for part in self.kept if self._tallies[tuple(p for p in self.kept if p != part)].failing]

    async def run(self) -> Ending:
        try:
            if not await self._reproduces():
                return "not-reproduced"
            try:
                return await self._shrink()
            except _OutOfRequests:
                await self._confirm()
                return "limit"
        except TargetFailed:
            return "target-failed"

    async def _reproduces(self) -> bool:
        tally = self._tallies[self._whole]
        with contextlib.suppress(_OutOfRequests):
            while tally.seen < (_NOISY_HITS if tally.missed else _STEADY_HITS):
                if tally.samples >= (_MOST_SAMPLES if tally.seen else _TRIES_TO_REPRODUCE):
                    break
                await self._draw(self._whole, fresh=False)
        if not tally.samples:
            raise TargetFailed
        return tally.seen > 0

    async def _shrink(self) -> Ending:
        while True:
            to_confirm = 0 if self.confirmed else min(_CONFIRMING_SAMPLES, self._max_requests // 5)
            self._allowed = self._max_requests - to_confirm
            # After a confirmation each part is tried once more, at longer odds.
            await self._reduce(1 if self.confirmed else len(self.kept))
            if self.kept in self._verdicts:
                return "minimal" if self.confirmed else "not-reproduced"
            await self._confirm()
            if self.kept not in self._verdicts:
                return "limit"
            if not self.confirmed:
                self._odds_to_accept += _ODDS
                self.kept = self._whole

    async def _reduce(self, length: int) -> None:
        while self.kept:
            length = math.ceil(min(length, len(self.kept)) / 2)
            before = self.kept
            # From the end, so that the server's prefix cache serves as much as it can.
            for start in reversed(range(0, len(before), length)):
                if await self._take_out(before[start : start + length]) is None and length == 1 and start:
                    # Some templates want the roles to alternate, so a turn can go only with its neighbour.
                    await self._take_out(before[start - 1 : start + 1])
            if self.kept != before:
                continue
            if length == 1:
                return
            # No progress is also what follows a lucky acceptance, so check before paying for a finer pass.
            if self.kept != self._whole and await self._triggers(self.kept, self._odds_to_accept + _ODDS) is False:
                self.kept, length = self._whole, len(self._whole)

    async def _take_out(self, parts: Candidate) -> bool | None:
        gone = set(parts)
        candidate = tuple(part for part in self.kept if part not in gone)
        if not candidate and len(parts) > 1:
            return False  # the other half has just gone; the empty prompt is tried last
        if gives := candidate == self.kept or await self._triggers(candidate, self._odds_to_accept):
            self.kept = candidate
        return gives

    async def _triggers(self, candidate: Candidate, odds_to_accept: float) -> bool | None:
        if candidate in self._verdicts:
            return self._verdicts[candidate]
        tally = self._tallies[candidate]
        odds_to_reject = _CONFIRMING_ODDS if self.confirmed else _ODDS
        while -odds_to_reject < self._odds(tally) < odds_to_accept and tally.samples < _MOST_SAMPLES:
            if tally.failing:
                return None
            await self._draw(candidate, fresh=False)
        return self._odds(tally) > 0

    async def _confirm(self) -> None:
        """Test the result on fresh samples, which had no part in choosing it. Too few requests give no verdict."""
        self._allowed = self._max_requests
        if self.kept in self._verdicts:
            return
        tally = self._fresh[self.kept]
        while tally.samples < _CONFIRMING_SAMPLES or abs(self._odds(tally)) < _CONFIRMING_ODDS:
            if tally.samples >= _MOST_SAMPLES or self.requests >= self._allowed:
                break
            await self._draw(self.kept, fresh=True)
        if tally.samples >= _MOST_SAMPLES or abs(self._odds(tally)) >= _ODDS:
            self._verdicts[self.kept] = self._odds(tally) > 0

    def _odds(self, tally: _Tally) -> float:
        """Return the log of the odds that these samples come from a prompt that gives the behaviour."""
        trusted = [self._tallies[self._whole]]
        trusted += [self._fresh[candidate] for candidate, held in self._verdicts.items() if held]
        rate = min(_HIGHEST_RATE, (sum(t.seen for t in trusted) + 1) / (sum(t.samples for t in trusted) + 2))
        return tally.seen * math.log(_RATE_RATIO) + tally.missed * math.log((1 - rate) / (1 - rate / _RATE_RATIO))

    async def _draw(self, candidate: Candidate, *, fresh: bool) -> None:
        if self.requests >= self._allowed:
            raise _OutOfRequests
        self.requests += 1
        seen, tally = await self._sample(candidate, fresh), (self._fresh if fresh else self._tallies)[candidate]
        tally.seen += seen is True
        tally.missed += seen is False
        tally.errors_in_a_row = tally.errors_in_a_row + 1 if seen is None else 0
        if tally.errors_in_a_row >= _ERRORS_TO_GIVE_UP:
            raise TargetFailed
