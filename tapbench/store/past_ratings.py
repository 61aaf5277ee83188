"""Reads the votes, scores and notes that people have given, for the lists on the pages and for the report."""

from collections.abc import Sequence
from dataclasses import dataclass

from tapbench.store.database import Db
from tapbench.store.ratings import Choice
from tapbench.wire import jsontext

_ALL = """
  select rater, rated_at, blind, note, choice, trial_a, trial_b, null as exchange_id, '{}' as scores from votes
  union all
  select rater, max(rated_at), min(blind), max(note), null, trial_id, null, exchange_id,
         json_group_object(dimension, score) filter (where score is not null)
  from scores where coalesce(score, note) is not null group by trial_id, exchange_id, rater"""


@dataclass(frozen=True, slots=True)
class StoredRating:
    """A vote on two trials, or all of one rater's scores and their note for a trial or an exchange."""

    rater: str
    rated_at: str
    blind: int
    note: str | None
    choice: Choice | None
    trial_a: int | None
    trial_b: int | None
    exchange_id: int | None
    scores: dict[str, float]
    task_id: int | None


@dataclass(frozen=True, slots=True)
class RatingFilter:
    run_id: int | None = None
    since: str = ""
    """Keeps the ratings of runs that started since then, and leaves out those of exchanges."""
    words: Sequence[str] | None = None
    """Keeps the ratings with a note that holds each of these, whatever the case."""


def newest_ratings(db: Db, wanted: RatingFilter, skip: int, count: int) -> list[StoredRating]:
    words = [word.casefold() for word in wanted.words or ()]
    db.create_function("has_words", 1, lambda note: bool(note) and all(word in note.casefold() for word in words))
    rows = db.execute(
        f"""select g.*, k.id as task_id from ({_ALL}) g left join trials t on t.id = g.trial_a
            left join tasks k on k.run_id = t.run_id and k.task = t.task left join runs r on r.id = t.run_id
            where (?1 is null or t.run_id = ?1) and coalesce(r.started_at, '') >= ?2 and (?3 or has_words(g.note))
            order by g.rated_at desc, g.choice is null, g.trial_a desc limit ?4 offset ?5""",
        (wanted.run_id, wanted.since, wanted.words is None, count, skip),
    )
    return [StoredRating(**{**row, "scores": jsontext.loads(row["scores"])}) for row in rows]


def dimension_scores(db: Db) -> dict[int, dict[str, float]]:
    """Map each trial that was scored on a rubric to its mean score on each dimension."""
    found: dict[int, dict[str, float]] = {}
    for trial_id, dimension, score in db.execute(
        """select trial_id, dimension, avg(score) from scores
           where trial_id is not null and dimension not in ('overall', 'mark') group by 1, 2"""
    ):
        found.setdefault(trial_id, {})[dimension] = score
    return found


def dimension_scores_in_run(db: Db, run_id: int) -> dict[str, list[dict[str, float]]]:
    """Map each of a run's contenders to the rubric's scores of its answers."""
    scored, found = dimension_scores(db), dict[str, list[dict[str, float]]]()
    for trial_id, contender in db.execute("select id, contender from trials where run_id = ?", (run_id,)):
        if trial_id in scored:
            found.setdefault(contender, []).append(scored[trial_id])
    return dict(sorted(found.items()))
