"""Reports, for each kind of work, how each contender did, and which is best if the votes can say.

A prompt counts under each of its tags, or under `untagged`. Replay and bench tasks are not the user's own prompts, so
they count under `run:replay` and `run:bench`.
"""

import math
import time
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from tapbench.output.commands import pasteable
from tapbench.output.document import Block, Heading, Table
from tapbench.output.text import UNKNOWN, counted, dollars, duration
from tapbench.ratings import by_rater
from tapbench.ratings.dimensions import dimension_tables, mean_scores
from tapbench.ratings.versions import ContenderVersion, version_notes, versions_by_trial
from tapbench.runs.stats import Rate, Spread, Standing, Strength, Vote, recommend, spread, standings
from tapbench.runs.wording import format_rate
from tapbench.store import ratings
from tapbench.store.database import Db, timestamp
from tapbench.store.past_ratings import dimension_scores
from tapbench.store.ratings import Ballot, EndedTrial
from tapbench.store.runs import NO_ANSWER


@dataclass(frozen=True, slots=True)
class ContenderRow:
    """One contender's figures in a category. Latency and cost are those of the trials that were answered."""

    name: str
    served_model: str | None
    votes: int
    win_rate: Rate | None
    strength: Strength | None
    mean_score: float | None
    mean_mark: float | None
    trials: int
    failures: int
    latency_ms: Spread | None
    cold_start_ms: Spread | None
    mean_cost_usd: float | None
    dimensions: Mapping[str, float]
    """Its mean score on each dimension of the rubric."""


@dataclass(frozen=True, slots=True)
class WeeklyRate:
    """A contender's win rate on the prompts of one week, which starts on this Monday in UTC."""

    week: str
    contender: str
    win_rate: Rate


@dataclass(frozen=True, slots=True)
class Category:
    category: str
    best: str | None
    verdict: str
    more_ratings: int | None
    votes: int
    blind_votes: int
    contenders: tuple[ContenderRow, ...]
    trend: tuple[WeeklyRate, ...]
    notes: tuple[str, ...]
    new_prompts: int
    """About how many more prompts a recommendation needs, after a vote on every pair that is there."""
    raters: tuple[by_rater.RaterResult, ...]
    rater_agreement: tuple[by_rater.RaterAgreement, ...]


@dataclass(frozen=True, slots=True)
class RatingsReport:
    days: int | None
    categories: tuple[Category, ...]
    pairs_waiting: int


def plain_tag(text: str) -> str:
    """Normalise a tag, so that `#Coding` and `coding` are one, as are two spellings of an accent."""
    return unicodedata.normalize("NFC", text.strip().removeprefix("#").lower())


def start_of(days: int | None) -> str:
    """Return the timestamp at which the last `days` days began. For all time it is empty."""
    return timestamp(max(0, time.time() - days * 86400)) if days else ""


def build(db: Db, days: int | None = None, tag: str | None = None) -> RatingsReport:
    """Build the report, from all runs or from those that started in the last `days` days."""
    grouped: defaultdict[str, list[EndedTrial]] = defaultdict(list)
    for showing in ratings.ended_trials(db, start_of(days)):
        for name in (showing.tags or ("untagged",)) if showing.kind == "ask" else (f"run:{showing.kind}",):
            grouped[name].append(showing)
    ballots, unvoted, scored = ratings.ballots(db), ratings.unvoted_pairs(db, start_of(days)), dimension_scores(db)
    names = [name for name in sorted(grouped) if tag is None or name == plain_tag(tag)]
    categories = tuple(_category(name, grouped[name], ballots, unvoted, scored) for name in names)
    return RatingsReport(days, categories, ratings.count_waiting(db, None, None))


def _category(
    name: str,
    showings: Sequence[EndedTrial],
    every_ballot: Sequence[Ballot],
    unvoted: Sequence[tuple[int, int]],
    scored: Mapping[int, Mapping[str, float]],
) -> Category:
    of_trial, trials = versions_by_trial(showings), {showing.id: showing for showing in showings}
    ballots = [ballot for ballot in every_ballot if ballot.trial_a in of_trial and ballot.trial_b in of_trial]
    labels = {trial_id: version.label for trial_id, version in of_trial.items()}
    votes = [Vote(trials[b.trial_a].task_id, labels[b.trial_a], labels[b.trial_b], b.choice) for b in ballots]
    by_label: defaultdict[str, list[EndedTrial]] = defaultdict(list)
    for showing in showings:
        by_label[labels[showing.id]].append(showing)
    own = {of_trial[listed[0].id]: listed for listed in by_label.values()}
    current = {version.label for version in own if version.current}
    deciding = [vote for vote in votes if vote.a in current and vote.b in current]
    advice = recommend(deciding)
    ranked = {standing.contender: standing for standing in standings(votes)}
    places = {label: place for place, label in enumerate(ranked)}
    order = sorted(own, key=lambda version: (places.get(version.label, len(places)), version.label))
    rows = tuple(_row(version, own[version], ranked.get(version.label), scored) for version in order)
    left_out = sorted(current - {label for vote in deciding for label in (vote.a, vote.b)}) if deciding else []
    notes = (*version_notes(order), *(f"{label} is not ranked: no votes against the others." for label in left_out))
    trend = _trend(votes, {showing.task_id: showing.asked_at for showing in showings})
    blind = sum(ballot.blind for ballot in ballots)
    # All votes on one prompt and two contenders count as one, so only those that have none yet can add evidence.
    unused = {(trials[a].task_id, frozenset((labels[a], labels[b]))) for a, b in unvoted if a in trials and b in trials}
    unused = {match for match in unused if match[1] <= current} - {(v.task, frozenset((v.a, v.b))) for v in votes}
    new_prompts = math.ceil(max(0, (advice.more_ratings or 0) - len(unused)) / max(1, math.comb(len(current), 2)))
    cast = list(zip(ballots, votes, strict=True))
    return Category(
        category=name,
        best=advice.winner,
        verdict=advice.verdict,
        more_ratings=advice.more_ratings,
        votes=len(votes),
        blind_votes=blind,
        contenders=rows,
        trend=trend,
        notes=notes,
        new_prompts=new_prompts,
        raters=by_rater.results(cast),
        rater_agreement=by_rater.agreements(cast),
    )


def _row(
    version: ContenderVersion,
    showings: Sequence[EndedTrial],
    standing: Standing | None,
    scored: Mapping[int, Mapping[str, float]],
) -> ContenderRow:
    answered = [showing for showing in showings if showing.status == "done"]
    return ContenderRow(
        name=version.label,
        served_model=version.served_model,
        votes=standing.votes if standing else 0,
        win_rate=standing.win_rate if standing else None,
        strength=standing.strength if standing else None,
        mean_score=_mean(spread(showing.score for showing in showings)),
        mean_mark=_mean(spread(showing.mark for showing in showings)),
        trials=len(showings),
        failures=sum(showing.status in NO_ANSWER for showing in showings),
        latency_ms=spread(showing.latency_ms for showing in answered),
        cold_start_ms=spread(showing.cold_start_ms for showing in showings),
        mean_cost_usd=_mean(spread(showing.cost_usd for showing in answered)),
        dimensions=mean_scores(scored[showing.id] for showing in showings if showing.id in scored),
    )


def _mean(found: Spread | None) -> float | None:
    return found.mean if found else None


def _trend(votes: Sequence[Vote], asked_at: Mapping[object, str]) -> tuple[WeeklyRate, ...]:
    weeks: defaultdict[date, list[Vote]] = defaultdict(list)
    for vote in votes:
        day = date.fromisoformat(asked_at[vote.task][:10])
        weeks[day - timedelta(days=day.weekday())].append(vote)
    return tuple(
        WeeklyRate(week.isoformat(), standing.contender, standing.win_rate)
        for week in sorted(weeks)
        for standing in standings(weeks[week], fit=False)
    )


def blocks(report: RatingsReport) -> Iterator[Block]:
    if not report.categories:
        yield f"No prompt matches. Send one with `{pasteable('ask', 'PROMPT')}`."
    for category in report.categories:
        yield Heading(category.category)
        yield verdict(category)
        yield from details(category)
    if report.pairs_waiting:
        yield f"Waiting for `{pasteable('rate')}`: {counted(report.pairs_waiting, 'pair')}."


def verdict(category: Category) -> str:
    votes = counted(category.votes, "vote") + (f", {category.blind_votes:,} blind" if category.votes else "")
    if category.best:
        return f"Best: {category.best} ({votes})."
    more = counted(category.more_ratings or 0, "more rating")
    text = f"No recommendation: {category.verdict} ({votes}). About {more} would settle it."
    if category.new_prompts:
        text += f"\nThat needs about {counted(category.new_prompts, 'new prompt')}, not more votes on the same ones."
    return text


def details(category: Category) -> list[Block]:
    rubric = dimension_tables({row.name: row.dimensions for row in category.contenders})
    raters = by_rater.rater_blocks(category.raters, category.rater_agreement)
    return [_table(category.contenders), *category.notes, *rubric, *raters]


def _table(rows: Sequence[ContenderRow]) -> Table:
    def strength(found: Strength | None) -> str:
        if found is None:
            return UNKNOWN
        group = f", group {found.group + 1}" if any(row.strength and row.strength.group for row in rows) else ""
        return f"{found.value:.0f} ({found.low:.0f} to {found.high:.0f}){group}"

    columns = {
        "contender": [row.name for row in rows],
        "votes": [f"{row.votes:,}" for row in rows],
        "win rate (95%)": [format_rate(row.win_rate) for row in rows],
        "Bradley-Terry": [strength(row.strength) for row in rows],
        "score": [UNKNOWN if row.mean_score is None else f"{row.mean_score:.1f}" for row in rows],
        "mark": [UNKNOWN if row.mean_mark is None else f"{row.mean_mark:.0f}" for row in rows],
        "failures": [f"{row.failures:,} of {row.trials:,}" for row in rows],
        "median latency": [duration(row.latency_ms.median if row.latency_ms else None) for row in rows],
        "mean cost": [dollars(row.mean_cost_usd) for row in rows],
    }
    for optional in ("Bradley-Terry", "mark"):
        if set(columns[optional]) == {UNKNOWN}:
            del columns[optional]
    return Table(list(columns), list(zip(*columns.values(), strict=True)))


_CSV_COLUMNS = (
    *("category", "best", "verdict", "more_ratings", "contender", "votes"),
    *("win_rate", "win_rate_low", "win_rate_high"),
    *("strength", "mean_score", "mean_mark", "trials"),
    *("failures", "median_latency_ms", "mean_cost_usd"),
)


def sheet(report: RatingsReport) -> Table:
    """Make a row for each category and contender, with bare numbers, for CSV."""
    rows = (_sheet_row(category, row) for category in report.categories for row in category.contenders)
    return Table(_CSV_COLUMNS, [list(map(_csv_cell, row)) for row in rows])


def _sheet_row(category: Category, row: ContenderRow) -> Iterator[str | float | None]:
    yield from (category.category, category.best, category.verdict, category.more_ratings, row.name, row.votes)
    yield from (row.win_rate.value, row.win_rate.low, row.win_rate.high) if row.win_rate else (None,) * 3
    yield from (row.strength.value if row.strength else None, row.mean_score, row.mean_mark, row.trials)
    yield from (row.failures, row.latency_ms.median if row.latency_ms else None, row.mean_cost_usd)


def _csv_cell(value: str | float | None) -> str:
    if isinstance(value, float):
        return f"{value:.8f}".rstrip("0").rstrip(".")
    return "" if value is None else str(value)
