"""Lists past votes, scores and notes with their contenders' names, and holds back those that would spoil a vote."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tapbench.output.document import Block, Heading
from tapbench.output.text import counted, one_line
from tapbench.ratings.pairs import key_of, names_shown, sides, unrated
from tapbench.store import ratings, runs
from tapbench.store.database import Db
from tapbench.store.past_ratings import RatingFilter, StoredRating, newest_ratings
from tapbench.store.ratings import Choice, Round

PAGE = 50


@dataclass(frozen=True, slots=True)
class PastRating:
    rater: str
    rated_at: str
    blind: bool
    note: str | None
    scores: Mapping[str, float]
    exchange_id: int | None = None
    trial_id: int | None = None
    pair: str | None = None
    run_id: int | None = None
    prompt: str | None = None
    contenders: tuple[str, ...] = ()
    """For a vote, A and then B as they were shown, since a note may speak of them so."""
    choice: Choice | None = None


@dataclass(frozen=True, slots=True)
class RatingsPage:
    ratings: tuple[PastRating, ...]
    held_back: int
    """How many more on this page are of answers on which the viewer has yet to vote blind."""
    next_skip: int | None


def history(db: Db, viewer: str, wanted: RatingFilter, skip: int = 0, *, reveal: bool = False) -> RatingsPage:
    """List a page of ratings, the newest first, and record that the viewer has seen the names in it."""
    stored = newest_ratings(db, wanted, skip, PAGE + 1)
    is_open = functools.cache(lambda round: any(unrated(db, round, viewer)))
    shown: list[PastRating] = []
    named: list[int] = []
    for each in stored[:PAGE]:
        ids = [trial_id for trial_id in (each.trial_a, each.trial_b) if trial_id]
        unknown = [trial_id for trial_id in ids if not ratings.was_revealed(db, trial_id, viewer)]
        if reveal or not (unknown and each.task_id and is_open(Round(each.task_id, runs.trial(db, ids[0]).repeat))):
            shown.append(_described(db, each))
            named += unknown
    names_shown(db, named, viewer)
    return RatingsPage(tuple(shown), len(stored[:PAGE]) - len(shown), skip + PAGE if len(stored) > PAGE else None)


def note_blocks(notes: RatingsPage) -> Iterator[Block]:
    """Lay out ratings that have a note, for the terminal."""
    if notes.ratings or notes.held_back:
        yield Heading("The latest notes")
    for each in notes.ratings:
        if each.pair:
            about = f"A {each.contenders[0]} and B {each.contenders[1]}, voting {each.choice}"
        else:
            about = each.contenders[0] if each.contenders else f"exchange {each.exchange_id}"
        where = f", in run {each.run_id}, “{one_line(each.prompt or '')}”" if each.run_id else ""
        yield f"{each.rater} on {about}{where}:\n{each.note}"
    if notes.held_back:
        yield f"{counted(notes.held_back, 'note is', 'notes are')} hidden until you have voted on the same answers."


def _described(db: Db, stored: StoredRating) -> PastRating:
    rating = functools.partial(
        PastRating, stored.rater, stored.rated_at, bool(stored.blind), stored.note, stored.scores
    )
    if stored.trial_a is None:
        return rating(exchange_id=stored.exchange_id)
    trial = runs.trial(db, stored.trial_a)
    rating = functools.partial(rating, run_id=trial.run_id, prompt=trial.task.prompt or trial.task.key)
    if stored.trial_b is None:
        return rating(trial_id=trial.id, contenders=(trial.contender,))
    key = key_of(db, trial.id, stored.trial_b)
    a, b = sides(db, key, final=False)
    return rating(
        pair=key, contenders=(a.contender, b.contender), choice=ratings.choice_made(db, a.id, b.id, stored.rater)
    )
