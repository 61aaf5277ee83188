"""Rates pairs at the terminal: shows a pair, takes a vote, saves it, and only then shows the names."""

import contextlib
from collections.abc import Mapping, Sequence

from tapbench.output.document import Block, Heading, SideBySide, as_text
from tapbench.output.text import counted, one_line, safe
from tapbench.ratings import keyboard
from tapbench.ratings.pairs import CUT_MARK, Pair, aliases, get_pair, identities, next_pair, reveal, waiting
from tapbench.ratings.scores import AFTER_REVEAL, score_side
from tapbench.ratings.votes import FilledForm, undo, vote
from tapbench.store.database import Db, writing

_VOTES = {"a": "a", "b": "b", "t": "tie", "x": "both-bad"}
_SAVED_AS = {"a": "A is better", "b": "B is better", "t": "a tie", "x": "both are bad"}
_SCORES = ("1", "2", "3", "4", "5")
_HELP = """[a] A  [b] B  [t] tie  [x] both bad  [s] skip  [u] undo  [q] quit
Before the vote, if you like: [1-5] scores A, and then B  [n] note"""


class _Quit(Exception):
    pass


class RatingSession:
    def __init__(self, db: Db, rater: str, run_id: int | None, rubric: Mapping[str, float] | None) -> None:
        self._db = db
        self._rater = rater
        self._run_id = run_id
        self._rubric = rubric or {}
        self._skipped: set[str] = set()
        self._voted: list[str] = []
        self._drafts: dict[str, tuple[dict[str, int], str | None]] = {}
        """The scores and the note of each pair whose vote was taken back, or that an undo put aside."""
        self._unrevealed: list[str] = []
        """The pairs that have a vote, but whose names stay hidden until the task's other pairs have one too."""
        self._marked: set[tuple[str, str]] = set()
        """Each (answer, dimension) that was asked about. An answer may be in several pairs, and is scored once."""

    def run(self) -> None:
        with contextlib.suppress(_Quit, KeyboardInterrupt), keyboard.mode(lines=False):
            again: Pair | None = None
            while True:
                pair = again or next_pair(self._db, self._rater, self._skipped, self._run_id)
                again = self._rate(pair) if pair else self._at_the_end()
        left = waiting(self._db, self._rater, self._run_id)
        _show(f"{counted(len(self._voted), 'vote')} saved; {counted(left, 'pair')} left to rate.")

    def _at_the_end(self) -> Pair | None:
        if self._voted:
            _show("That was the last pair. [u] undo; any other key ends.")
            if keyboard.key() == "u":
                return self._undo()
        raise _Quit

    def _rate(self, pair: Pair) -> Pair | None:
        """Show a pair and take its vote. Return the pair to show next, if an undo has chosen one."""
        left = counted(waiting(self._db, self._rater, self._run_id), "pair")
        title = " ".join([f"{pair.kind} {pair.run_id}", *(f"#{tag}" for tag in pair.tags), f"({left} to rate)"])
        answers = [
            (text or "(empty)") + (f"\n\n{CUT_MARK}" if side in pair.cut else "")
            for side, text in (("a", pair.a), ("b", pair.b))
        ]
        _show(Heading(title), pair.prompt, SideBySide("AB", [answers]), _HELP)
        side, (scores, note) = "a", self._drafts.pop(pair.key, ({}, None))
        kept = [f"{name.upper()}: {score} of 5" for name, score in scores.items()] + ([f"Note: {note}"] if note else [])
        if kept:
            _show("\n".join(kept))
        while (pressed := _key()) not in _VOTES:
            if pressed == "s":
                self._skipped.add(pair.key)
                return None
            if pressed == "u" and (undone := self._undo()):
                self._drafts[pair.key] = scores, note
                return undone
            if pressed == "n":
                print("Note: ", end="", flush=True)
                note = keyboard.line()
            elif pressed in _SCORES:
                print(f"{side.upper()}: {pressed} of 5", flush=True)
                scores[side], side = int(pressed), "b" if side == "a" else "a"
        self._save(pair, pressed, scores, note)
        self._ask_rubric(pair.key, [name for name in self._rubric if name != AFTER_REVEAL])
        self._reveal_names()
        return None

    def _save(self, pair: Pair, pressed: str, scores: Mapping[str, int], note: str | None) -> None:
        with writing(self._db):
            blind = vote(self._db, pair.key, _VOTES[pressed], self._rater, note)
            for side, score in scores.items():
                score_side(self._db, pair.key, side, {"overall": score}, self._rater)
        self._voted.append(pair.key)
        self._unrevealed.append(pair.key)
        caveat = "" if blind else " You had seen the names, or which answer is new, so this vote is not blind."
        _show(f"Saved: {_SAVED_AS[pressed]}.{caveat}")

    def _reveal_names(self) -> None:
        latest = self._unrevealed[-1]
        for key in list(self._unrevealed):
            if known := reveal(self._db, key, self._rater):
                self._unrevealed.remove(key)
                earlier = [] if key == latest else ["An earlier pair for this prompt:"]
                _show(*earlier, identities(zip("AB", known, strict=True)))
                self._ask_rubric(key, [name for name in self._rubric if name == AFTER_REVEAL], last=True)
        if latest in self._unrevealed:
            _show("The names follow the last vote on this prompt.")

    def _ask_rubric(self, key: str, dimensions: Sequence[str], *, last: bool = False) -> None:
        marks = {}
        for side, alias in zip("ab", aliases(key), strict=True):
            for dimension in (name for name in dimensions if (alias, name) not in self._marked):
                print(safe(f"{side.upper()}, {dimension.replace('_', ' ')} [1-5, s skips]: "), end="", flush=True)
                while (pressed := _key()) not in (*_SCORES, "s"):
                    pass
                print(pressed)
                if pressed != "s":
                    score_side(self._db, key, side, {dimension: int(pressed)}, self._rater, self._rubric)
                self._marked.add((alias, dimension))
            if last and (mark := score_side(self._db, key, side, {}, self._rater, self._rubric)) is not None:
                marks[side.upper()] = mark
        if marks:
            _show("Marks out of 100: " + ", ".join(f"{side} {mark:.0f}" for side, mark in marks.items()))

    def _undo(self) -> Pair | None:
        if not self._voted:
            _show("There is no vote to undo.")
            return None
        key = self._voted.pop()
        undone, pair = undo(self._db, key, self._rater), get_pair(self._db, key)
        self._drafts[key] = _overall_scores(undone), undone.note
        self._unrevealed = [other for other in self._unrevealed if other != key]
        self._marked = {(alias, name) for alias, name in self._marked if alias not in aliases(key)}
        _show(f"Your last vote is taken back. It was on “{one_line(pair.prompt)}”.")
        return pair


def _overall_scores(form: FilledForm) -> dict[str, int]:
    return {side: own["overall"] for side, own in form.scores.items() if "overall" in own}


def _key() -> str:
    if (pressed := keyboard.key()) == "q":
        raise _Quit
    return pressed


def _show(*blocks: Block) -> None:
    print(as_text(blocks), end="\n\n", flush=True)
