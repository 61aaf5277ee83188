"""An `ask` run's answers, side by side.

Until the rater has voted on a prompt, nothing here tells who gave which answer: no name, figure, trial id or order,
and no address inside an error.
"""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tapbench.agents.registry import agent_named
from tapbench.output.commands import pasteable
from tapbench.output.document import Block, Heading, SideBySide
from tapbench.output.text import counted
from tapbench.ratings import Identity, default_rater, names_shown, waiting
from tapbench.ratings.pairs import CUT_MARK, are_identical, identities, lineup, unrated, was_cut
from tapbench.runs import state
from tapbench.runs.started.comparison import VariantFigures, compare, variant_blocks
from tapbench.runs.stats import spread
from tapbench.store import ratings, runs
from tapbench.store.database import Db
from tapbench.store.runs import Contender, Trial


@dataclass(frozen=True, slots=True)
class Side:
    side: str
    status: str
    answer: str | None
    error: str | None
    identity: Identity | None
    """None while the names are hidden."""
    cut: bool
    """A limit cut the answer short."""


@dataclass(frozen=True, slots=True)
class Prompt:
    prompt: str
    tags: tuple[str, ...]
    repeat: int
    answers: tuple[Side, ...]


@dataclass(frozen=True, slots=True)
class AskReport(state.RunHeader):
    prompts: tuple[Prompt, ...]
    pairs_waiting: int
    notes: tuple[str, ...]
    variants: tuple[VariantFigures, ...]
    """Empty while the names are hidden. An answer's quality is for the votes to say."""


def build(db: Db, run_id: int, rater: str | None = None, *, reveal: bool = False) -> AskReport:
    """Build the report, and record which names the rater has seen. Later votes on those answers are not blind."""
    run, rater = state.current(db, run_id, "ask"), rater or default_rater()
    contenders = runs.contenders(db, run_id)
    identifying = _identifying_words(contenders)
    prompts: list[Prompt] = []
    notes: set[str] = set()
    seen: list[int] = []
    viewed: list[int] = []
    for round in ratings.rounds_of(db, run_id):
        trials = sorted(lineup(db, round).values(), key=lambda trial: trial.result.status != "done")
        answered = [trial.id for trial in trials if trial.result.status == "done"]
        rated = len(answered) > 1 and not any(unrated(db, round, rater))
        named = reveal or rated or (not answered and run.status != "running")
        viewed += answered
        if any(are_identical(a, b) for a, b in itertools.combinations(trials[: len(answered)], 2)):
            notes.add("Identical answers are not offered for a vote.")
        sides = [_side(db, _letter(at), trial, None if named else identifying) for at, trial in enumerate(trials)]
        if named or len(contenders) == 1:  # a lone contender's answer can be recognised after another is added
            seen += answered
        prompts.append(Prompt(trials[0].task.prompt or "", trials[0].task.tags, round.repeat, tuple(sides)))
        notes |= {note if named else identifying.sub("…", note) for trial in trials if (note := trial.result.reason)}
    names_shown(db, seen, rater)
    ratings.note_viewed(db, viewed, rater)
    left = waiting(db, rater, run_id)
    variants = _variants(db, run_id, contenders) if reveal else ()
    return AskReport(
        **state.header_fields(run),
        prompts=tuple(prompts),
        pairs_waiting=left,
        notes=tuple(sorted(notes)),
        variants=variants,
    )


def _variants(db: Db, run_id: int, contenders: Iterable[Contender]) -> tuple[VariantFigures, ...]:
    done = [trial for trial in runs.trials(db, run_id) if trial.result.status == "done"]
    latencies = {
        c.name: spread(trial.result.latency_ms for trial in done if trial.contender == c.name) for c in contenders
    }
    return compare(db, run_id, {name: (None, latency) for name, latency in latencies.items()})


def _letter(at: int) -> str:
    return (_letter(at // 26 - 1) if at >= 26 else "") + chr(ord("A") + at % 26)


def _side(db: Db, letter: str, trial: Trial, hidden: re.Pattern[str] | None) -> Side:
    result = trial.result
    error = hidden.sub("…", result.error) if hidden and result.error else result.error
    return Side(letter, result.status, result.answer, error, None if hidden else Identity.of(trial), was_cut(db, trial))


def _identifying_words(contenders: Iterable[Contender]) -> re.Pattern[str]:
    """Return a pattern for the words by which an error could identify its contender."""
    words: set[str | None] = set()
    for target in (contender.target for contender in contenders):
        words |= {target.name, target.model, target.client, *(target.command or ())[:1]}
        words |= {target.own_name, target.agent, target.agent and agent_named(target.agent).title}
        words |= set((target.variant or {}).values())
        words |= {target.endpoint.root, target.endpoint.authority} if target.url else set()
    longest_first = sorted(filter(None, words), key=len, reverse=True)
    return re.compile(rf"(?<![^\W_])({'|'.join(map(re.escape, longest_first))})(?![^\W_])", re.IGNORECASE)


def answer_or_error(side: Side) -> str:
    if side.answer and side.cut:
        return f"{side.answer}\n\n{CUT_MARK}"
    return side.answer or f"(no answer: {side.error or side.status})"


def blocks(report: AskReport) -> Iterator[Block]:
    for prompt in report.prompts:
        yield Heading(" ".join([*(f"#{tag}" for tag in prompt.tags), *prompt.prompt.split()]))
        yield SideBySide([side.side for side in prompt.answers], [[answer_or_error(side) for side in prompt.answers]])
        if known := [(side.side, side.identity) for side in prompt.answers if side.identity]:
            yield identities(known)
    yield from variant_blocks(report.variants, "quality")
    yield from footer(report)


def footer(report: AskReport) -> Iterator[Block]:
    """Yield the notes and next steps. After --resume or --add-to this is all, since a new answer would not be blind."""
    yield from report.notes
    advice = f" Vote with: {pasteable('rate')}" if report.pairs_waiting else ""
    yield f"Run {report.run_id}: {counted(report.pairs_waiting, 'pair')} to rate.{advice}"
    if any(side.identity is None for prompt in report.prompts for side in prompt.answers):
        yield f"Names are hidden. Show them with: {pasteable('report', '--run', report.run_id, '--reveal')}"
