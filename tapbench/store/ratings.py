"""Votes, scores and reveals, and the pairs of answers that wait for a vote."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from tapbench.store.database import Db, timestamp, writing
from tapbench.store.runs import UNFINISHED
from tapbench.wire import jsontext

Choice: TypeAlias = Literal["a", "b", "tie", "both-bad"]
Subject: TypeAlias = Literal["trial_id", "exchange_id"]

_RATED_KINDS = "('ask', 'replay', 'bench')"
_MIRRORED: dict[Choice, Choice] = {"a": "b", "b": "a"}
# A resume replaces the answer of an unfinished trial, and runs a bench conversation that was cut short again from its
# start. A rating would then be lost or pass to another answer, so only a final trial can be rated.
_FINAL = f"""{{t}}.status not in {UNFINISHED} and (
  (select kind from runs where id = {{t}}.run_id) != 'bench' or not exists (
    select 1 from tasks own cross join tasks turn on turn.run_id = own.run_id and turn.unit = own.unit
    left join trials f on f.run_id = turn.run_id and f.task = turn.task and f.contender = {{t}}.contender
      and f.repeat = {{t}}.repeat and f.status not in {UNFINISHED}
    where own.run_id = {{t}}.run_id and own.task = {{t}}.task and f.id is null))"""
BLANKS = " \t\r\n"
"""Two answers that differ only in these at their ends are identical, and are not offered as a pair."""
_DIFFER = f"trim(ifnull(a.answer, ''), '{BLANKS}') != trim(ifnull(b.answer, ''), '{BLANKS}')"
# A replay has a pair for each request, which would bury the rest. Its pairs wait only when its run is named.
_QUEUED = f"kind in {_RATED_KINDS} and iif(:run is null, kind != 'replay', r.id = :run)"
# Whether a trial is final is the dearest test. The `iif` keeps SQLite from making it before there is a pair.
_WAITING = f"""trials a cross join trials b
  on b.run_id = a.run_id and b.task = a.task and b.repeat = a.repeat and b.id > a.id
  where iif(a.status = 'done' and b.status = 'done' and {_DIFFER} and not exists (
              select 1 from votes where trial_a = a.id and trial_b = b.id and (:rater is null or rater = :rater)),
            {_FINAL.format(t="a")} and {_FINAL.format(t="b")}, 0)"""
# Replay and bench runs are reported here only once someone has rated them.
_REPORTED = f"""r.started_at >= :since and r.kind in {_RATED_KINDS} and (r.kind = 'ask' or exists (
  select 1 from trials x where x.run_id = r.id and (
    exists (select 1 from votes where trial_a = x.id) or exists (select 1 from scores where trial_id = x.id))))"""


@dataclass(frozen=True, slots=True)
class Round:
    """One task, given once to each contender. Only its trials are compared with each other."""

    task_id: int
    repeat: int


class EndedTrial(NamedTuple):
    """One trial's figures for the standings. A year has tens of thousands, and a tuple is the quickest to make."""

    id: int
    kind: str
    asked_at: str
    task_id: int
    tags: tuple[str, ...]
    contender: str
    fingerprint: str
    served_model: str | None
    status: str
    latency_ms: float | None
    cold_start_ms: float | None
    cost_usd: float | None
    score: float | None
    mark: float | None


@dataclass(frozen=True, slots=True)
class Ballot:
    trial_a: int
    trial_b: int
    choice: Choice
    blind: bool
    rater: str


def count_waiting(db: Db, rater: str | None, run_id: int | None) -> int:
    sql = f"select count(*) from runs r cross join {_WAITING} and a.run_id = r.id and {_QUEUED}"
    return int(db.execute(sql, {"rater": rater, "run": run_id}).fetchone()[0])


def waiting_rounds(db: Db, rater: str, run_id: int | None) -> Iterator[Round]:
    """Yield the rounds with a pair that this rater has not voted on: `ask` runs first, then the newest run first."""
    listed = f"select id from runs r where {_QUEUED} order by kind = 'ask' desc, id desc"
    sql = f"""select distinct k.id, a.repeat from tasks k cross join {_WAITING}
              and k.run_id = :run and a.run_id = k.run_id and a.task = k.task order by 1, 2"""
    for (run,) in db.execute(listed, {"run": run_id}).fetchall():
        yield from [Round(*row) for row in db.execute(sql, {"rater": rater, "run": run})]


def unvoted_pairs(db: Db, since: str) -> list[tuple[int, int]]:
    """List the pairs of trials in the reported runs that nobody has voted on."""
    sql = f"select a.id, b.id from {_WAITING} and a.run_id in (select id from runs r where {_REPORTED})"
    return [(a, b) for a, b in db.execute(sql, {"rater": None, "since": since})]


def round_of_trial(db: Db, trial_id: int) -> Round:
    sql = "select k.id, t.repeat from trials t join tasks k on k.run_id = t.run_id and k.task = t.task where t.id = ?"
    return Round(*db.execute(sql, (trial_id,)).fetchone())


def last_finish_reason(db: Db, trial_id: int) -> str | None:
    """Return why a trial's last reply ended. An agent's side calls, as for a title, are not its answer."""
    sql = """select finish_reason from exchanges e left join conversations c on c.id = e.conversation_id
             where trial_id = ? and dialect is not null and ifnull(c.kind, 'main') = 'main' order by e.id desc"""
    row = db.execute(sql, (trial_id,)).fetchone()
    return row[0] if row else None


def rounds_of(db: Db, run_id: int) -> list[Round]:
    sql = """select distinct k.id, t.repeat from tasks k join trials t on t.run_id = k.run_id and t.task = k.task
             where k.run_id = ? order by 1, 2"""
    return [Round(*row) for row in db.execute(sql, (run_id,))]


def trials_in(db: Db, round: Round) -> list[tuple[int, str]]:
    """List the id of each trial in a round, with its run's random uid."""
    sql = """select t.id, r.uid from tasks k join trials t on t.run_id = k.run_id and t.task = k.task
             join runs r on r.id = k.run_id where k.id = ? and t.repeat = ?"""
    return [(trial_id, uid) for trial_id, uid in db.execute(sql, (round.task_id, round.repeat))]


def is_final(db: Db, trial_id: int) -> bool:
    sql = f"select 1 from trials t where t.id = ? and {_FINAL.format(t='t')}"
    return db.execute(sql, (trial_id,)).fetchone() is not None


def choice_made(db: Db, first: int, second: int, rater: str) -> Choice | None:
    """Return the rater's vote on two trials, in which `a` means `first`."""
    sql = "select choice from votes where trial_a = ? and trial_b = ? and rater = ?"
    row = db.execute(sql, (*sorted((first, second)), rater)).fetchone()
    return _in_id_order(row[0], first, second) if row else None


def vote_note(db: Db, first: int, second: int, rater: str) -> str | None:
    sql = "select note from votes where trial_a = ? and trial_b = ? and rater = ?"
    row = db.execute(sql, (*sorted((first, second)), rater)).fetchone()
    return row[0] if row else None


def latest_vote(db: Db, rater: str) -> tuple[int, int] | None:
    """Return the two trials of the rater's latest vote."""
    sql = "select trial_a, trial_b from votes where rater = ? order by rated_at desc, id desc limit 1"
    row = db.execute(sql, (rater,)).fetchone()
    return (row[0], row[1]) if row else None


def _in_id_order(choice: Choice, first: int, second: int) -> Choice:
    return choice if first < second else _MIRRORED.get(choice, choice)


def save_vote(db: Db, first: int, second: int, choice: Choice, rater: str, blind: bool, note: str | None) -> None:
    """Store a vote, in which `a` means `first`. It replaces this rater's earlier vote on the pair."""
    stored = _in_id_order(choice, first, second)
    db.execute(
        """insert or replace into votes (trial_a, trial_b, choice, rater, blind, rated_at, note)
           values (?, ?, ?, ?, ?, ?, ?)""",
        (*sorted((first, second)), stored, rater, blind, timestamp(), jsontext.clean(note) if note else None),
    )


def delete_vote(db: Db, first: int, second: int, rater: str) -> None:
    """Delete a vote, and the rater's scores of each answer on which they have no other vote."""
    db.execute("delete from votes where trial_a = ? and trial_b = ? and rater = ?", (*sorted((first, second)), rater))
    db.executemany(
        """delete from scores where trial_id = ?1 and rater = ?2
           and not exists (select 1 from votes where (trial_a = ?1 or trial_b = ?1) and rater = ?2)""",
        [(first, rater), (second, rater)],
    )


def save_score(
    db: Db, subject: Subject, subject_id: int, dimension: str, score: float, rater: str, blind: bool, note: str | None
) -> None:
    db.execute(
        f"""insert or replace into scores ({subject}, dimension, score, rater, blind, rated_at, note)
            values (?, ?, ?, ?, ?, ?, ?)""",
        (subject_id, dimension, score, rater, blind, timestamp(), jsontext.clean(note) if note else None),
    )


def save_note(db: Db, subject: Subject, subject_id: int, rater: str, note: str | None) -> None:
    """Store or remove a note, and leave any score as it is."""
    db.execute(
        f"""insert into scores ({subject}, dimension, rater, blind, rated_at, note) values (?, 'overall', ?, 0, ?, ?)
            on conflict ({subject}, dimension, rater) where {subject} is not null
            do update set note = excluded.note, rated_at = excluded.rated_at""",
        (subject_id, rater, timestamp(), jsontext.clean(note) if note else None),
    )
    db.execute(f"delete from scores where {subject} = ? and score is null and note is null", (subject_id,))


def save_vote_note(db: Db, first: int, second: int, rater: str, note: str | None) -> bool:
    """Store or remove the note of a vote. Return False if the rater has no vote on these trials."""
    sql = "update votes set note = ? where trial_a = ? and trial_b = ? and rater = ?"
    return db.execute(sql, (jsontext.clean(note) if note else None, *sorted((first, second)), rater)).rowcount > 0


def trial_note(db: Db, trial_id: int, rater: str) -> str | None:
    [(note,)] = db.execute("select max(note) from scores where trial_id = ? and rater = ?", (trial_id, rater))
    return str(note) if note else None


def note_viewed(db: Db, trial_ids: Sequence[int], rater: str) -> None:
    """Record that the rater saw these answers. A trigger then counts a later answer to their task as revealed."""
    sql = "select 1 from viewings where trial_id = ? and rater = ?"
    if new := [(each, rater) for each in trial_ids if not db.execute(sql, (each, rater)).fetchone()]:
        with writing(db):
            db.executemany("insert or ignore into viewings values (?, ?)", new)


def scores_of(db: Db, trial_id: int, rater: str) -> dict[str, tuple[float, bool]]:
    """Map each dimension to the rater's score of a trial, and whether that score was blind."""
    sql = "select dimension, score, blind from scores where trial_id = ? and rater = ? and score is not null"
    rows = db.execute(sql, (trial_id, rater))
    return {dimension: (score, bool(blind)) for dimension, score, blind in rows}


def note_revealed(db: Db, trial_ids: Sequence[int], rater: str) -> None:
    db.executemany("insert or ignore into reveals values (?, ?, ?)", [(id, rater, timestamp()) for id in trial_ids])


def awaits_blind_vote(db: Db, trial_id: int | None) -> bool:
    """Say whether this is a trial of an `ask` that has or may get an answer, and whose name nobody has been shown."""
    sql = """select 1 from trials t join runs r on r.id = t.run_id
             where t.id = ? and r.kind = 'ask' and t.status in ('running', 'done')
             and not exists (select 1 from reveals where trial_id = t.id)"""
    return db.execute(sql, (trial_id,)).fetchone() is not None


def was_revealed(db: Db, trial_id: int, rater: str) -> bool:
    sql = "select 1 from reveals where trial_id = ? and rater = ?"
    return db.execute(sql, (trial_id, rater)).fetchone() is not None


def trials_with_differing_verdicts(db: Db, run_id: int) -> list[int]:
    """List the trials whose verdict, or the reason for it, differs from that of another answer in their round."""
    sql = """select a.id from trials a where run_id = ? and status = 'done' and exists (
               select 1 from trials b where b.run_id = a.run_id and b.task = a.task and b.repeat = a.repeat
               and b.status = 'done' and (b.verdict, b.passed, b.reason) is not (a.verdict, a.passed, a.reason))"""
    return [trial_id for (trial_id,) in db.execute(sql, (run_id,))]


def ended_trials(db: Db, since: str) -> list[EndedTrial]:
    """List the trials that have ended, oldest first. An agent's model is the one that served its largest request."""
    cursor = db.cursor()
    cursor.row_factory = None
    rows = cursor.execute(
        f"""select t.id, r.kind, r.started_at as asked_at, k.id as task_id, k.tags, t.contender, c.fingerprint,
              (select served_model from exchanges where trial_id = t.id and served_model is not null
                 and (origin = 'proxy') = (t.client is not null) order by request_bytes desc limit 1) as served_model,
              t.status, t.latency_ms, t.cold_start_ms, t.cost_usd, s.score, s.mark
            from runs r cross join contenders c on c.run_id = r.id cross join tasks k on k.run_id = r.id
            cross join trials t on t.run_id = r.id and t.task = k.task and t.contender = c.name
            left join (select trial_id, avg(score) filter (where dimension = 'overall') as score,
                         avg(score) filter (where dimension = 'mark') as mark
                       from scores where trial_id is not null group by trial_id) s on s.trial_id = t.id
            where r.id in (select id from runs r where {_REPORTED})
              and t.status not in ('running', 'interrupted', 'skipped')
            order by t.started_at, t.id""",
        {"since": since},
    )
    tags = functools.cache(lambda text: tuple(jsontext.loads(text)))
    return [EndedTrial._make((*row[:4], tags(row[4]), *row[5:])) for row in rows]


def ballots(db: Db) -> list[Ballot]:
    rows = db.execute("select trial_a, trial_b, choice, blind, rater from votes order by id")
    return [Ballot(a, b, choice, bool(blind), rater) for a, b, choice, blind, rater in rows]
