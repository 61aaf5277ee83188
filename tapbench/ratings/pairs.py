"""Chooses which two answers are shown, on which sides, and when their contenders' names may be revealed.

Trial ids follow the contenders' order, so a trial goes by an alias: a hash of its id and its run's random uid. Sides
are in the order of the aliases, which is random, and the same wherever and whenever the pair is shown.
"""

import hashlib
import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from tapbench.errors import NotFound, UsageError
from tapbench.output.document import Table
from tapbench.output.text import dollars, duration, number
from tapbench.store import ratings, runs
from tapbench.store.database import Db, writing
from tapbench.store.ratings import Round
from tapbench.store.runs import Trial
from tapbench.wire.draft import stop_of

CUT_MARK = "[A limit cut this answer short.]"
_KEY = re.compile(r"([0-9]{1,18})-([0-9]{1,10})-([0-9a-f]{8})-([0-9a-f]{8})")


@dataclass(frozen=True, slots=True)
class Pair:
    key: str
    """Stands for the pair and its sides, in at most 47 letters, digits and dashes."""
    run_id: int
    kind: str
    prompt: str
    tags: tuple[str, ...]
    a: str
    b: str
    cut: tuple[str, ...]
    """The sides, `a` or `b`, whose answer a limit cut short."""


@dataclass(frozen=True, slots=True)
class Identity:
    """Who gave an answer, and the figures that would give that away. It is hidden until the vote."""

    trial_id: int
    contender: str
    latency_ms: float | None
    cold_start_ms: float | None
    prompt_tokens: int | None
    completion_tokens: int | None
    cost_usd: float | None

    @classmethod
    def of(cls, trial: Trial) -> "Identity":
        r = trial.result
        return cls(
            trial.id, trial.contender, r.latency_ms, r.cold_start_ms, r.prompt_tokens, r.completion_tokens, r.cost_usd
        )


def waiting(db: Db, rater: str | None = None, run_id: int | None = None) -> int:
    """Count the pairs that this rater has yet to vote on or, with no rater, that nobody has voted on."""
    return ratings.count_waiting(db, rater, run_id)


def next_pair(db: Db, rater: str, skipped: Collection[str] = (), run_id: int | None = None) -> Pair | None:
    """Return the next pair that the rater has not voted on. `skipped` holds the keys of pairs to pass over."""
    keys = (key for round in ratings.waiting_rounds(db, rater, run_id) for key in unrated(db, round, rater))
    key = next((key for key in keys if key not in skipped), None)
    return get_pair(db, key, rater) if key else None


def get_pair(db: Db, key: str, viewer: str | None = None) -> Pair:
    """Load a pair, and record that the viewer, if there is one, has seen its answers."""
    a, b = sides(db, key)
    if viewer:
        ratings.note_viewed(db, (a.id, b.id), viewer)
    cut = tuple(side for side, trial in (("a", a), ("b", b)) if was_cut(db, trial))
    kind, prompt = runs.get(db, a.run_id).kind, a.task.prompt or ""
    return Pair(key, a.run_id, kind, prompt, a.task.tags, a.result.answer or "", b.result.answer or "", cut)


def was_cut(db: Db, trial: Trial) -> bool:
    """Say whether a limit on tokens or on steps ended the answer."""
    return bool(trial.result.hit_cap) or stop_of(ratings.last_finish_reason(db, trial.id)) == "length"


def are_identical(a: Trial, b: Trial) -> bool:
    return (a.result.answer or "").strip(ratings.BLANKS) == (b.result.answer or "").strip(ratings.BLANKS)


def key_of(db: Db, first: int, second: int) -> str:
    """Return the key of the pair that two trials of one round make."""
    round = ratings.round_of_trial(db, first)
    a, b = (alias for alias, trial in lineup(db, round).items() if trial.id in (first, second))
    return f"{round.task_id}-{round.repeat}-{a}-{b}"


def reveal(db: Db, key: str, rater: str) -> tuple[Identity, Identity] | None:
    """Say who gave A and B. Return None while the rater has more votes to cast on this task."""
    a, b = sides(db, key)
    if any(unrated(db, round_of(key), rater)):
        return None
    names_shown(db, (a.id, b.id), rater)
    return Identity.of(a), Identity.of(b)


def names_shown(db: Db, trial_ids: Iterable[int], rater: str) -> None:
    """Record that the rater saw who gave these answers, so later ratings are not blind. Write only what is new."""
    if unseen := [trial_id for trial_id in trial_ids if not ratings.was_revealed(db, trial_id, rater)]:
        with writing(db):
            ratings.note_revealed(db, unseen, rater)


def verdicts_shown(db: Db, run_id: int, rater: str) -> None:
    """Record that the rater saw a run's verdicts by contender. Where those differ, they reveal who gave an answer."""
    names_shown(db, ratings.trials_with_differing_verdicts(db, run_id), rater)


def identities(sides: Iterable[tuple[str, Identity]]) -> Table:
    def cells(who: Identity) -> list[str]:
        figures = [duration(who.latency_ms), duration(who.cold_start_ms), number(who.prompt_tokens)]
        return [who.contender, str(who.trial_id), *figures, number(who.completion_tokens), dollars(who.cost_usd)]

    columns = ["side", "contender", "trial", "latency", "cold start", "tokens in", "tokens out", "cost"]
    return Table(columns, [[letter, *cells(who)] for letter, who in sides])


def lineup(db: Db, round: Round) -> dict[str, Trial]:
    """Return the round's trials by their aliases, in the order in which they are shown."""
    ids = {hashlib.sha256(f"{uid}:{id}".encode()).hexdigest()[:8]: id for id, uid in ratings.trials_in(db, round)}
    return {alias: runs.trial(db, ids[alias]) for alias in sorted(ids)}


def unrated(db: Db, round: Round, rater: str) -> Iterator[str]:
    """Yield the keys of the round's pairs that the rater has not voted on, but for those of identical answers."""
    answered = _answered(db, round)
    for a, b in itertools.combinations(answered, 2):
        first, second = answered[a], answered[b]
        if not are_identical(first, second) and not ratings.choice_made(db, first.id, second.id, rater):
            yield f"{round.task_id}-{round.repeat}-{a}-{b}"


def aliases(key: str) -> list[str]:
    return key.split("-")[2:]


def round_of(key: str) -> Round:
    if not (match := _KEY.fullmatch(key)):
        raise NotFound("there is no such pair of answers.")
    return Round(int(match[1]), int(match[2]))


def sides(db: Db, key: str, *, final: bool = True) -> tuple[Trial, Trial]:
    """Return A and B. With `final`, both must be answers that can be rated."""
    trials = (_answered if final else lineup)(db, round_of(key))
    a, b = (trials.get(alias) for alias in aliases(key))
    if a is None or b is None or a is b:
        raise NotFound("there is no such pair of answers.")
    return a, b


def final_trial(db: Db, trial_id: int) -> Trial:
    trial = runs.trial(db, trial_id)
    if not ratings.is_final(db, trial_id):
        raise UsageError(
            f"trial {trial_id} cannot be rated yet, since --resume {trial.run_id} would replace its answer. "
            "Finish the run first."
        )
    return trial


def _answered(db: Db, round: Round) -> dict[str, Trial]:
    trials = lineup(db, round).items()
    return {alias: each for alias, each in trials if each.result.status == "done" and ratings.is_final(db, each.id)}
