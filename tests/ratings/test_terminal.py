import os
import select
import subprocess

import pytest

from tapbench import ratings
from tapbench.store.runs import Result
from tests.support.bakeoffs import ANSWERS, finished_run, side_of
from tests.support.product import COMMAND, rows, tapbench

termios = pytest.importorskip("termios")


class Terminal:
    """`tapbench rate` in a pseudo-terminal."""

    def __init__(self, database, *flags):
        self.master, self.slave = os.openpty()
        termios.tcsetwinsize(self.slave, (40, 100))
        environment = {name: value for name, value in os.environ.items() if name != "COLUMNS"}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        arguments = [*COMMAND, "rate", "--rater", "ann", "--db", database, *flags]
        self.process = subprocess.Popen(arguments, env=environment, start_new_session=True, **streams)
        self.unread = b""

    def until(self, text, keys=""):
        """Type the keys, and return the screen's new text up to `text`."""
        os.write(self.master, keys.encode())
        while text.encode() not in self.unread:
            assert select.select([self.master], [], [], 60)[0], self.unread
            self.unread += os.read(self.master, 4096)
        shown, _, self.unread = self.unread.partition(text.encode())
        return shown.decode()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)


def test_no_name_or_latency_appears_before_the_vote_which_is_saved_at_once(db, database):
    finished_run(db, tags=["travel"])
    side = side_of(ratings.next_pair(db, "ann"), "openclaw")
    with Terminal(database) as terminal:
        before = terminal.until("[n] note") + terminal.until("Saved", side)
        assert not any(word in before for word in ("hermes", "openclaw", "4.3 s", "4321"))
        assert any("Take the train." in line and "Take the bus." in line for line in before.splitlines())
        assert rows(database, "select choice, rater, blind from votes") == [("b", "ann", 1)]
        after = terminal.until("That was the last pair")
        assert all(word in after for word in ("hermes", "openclaw", "4.3 s"))
        terminal.until("1 vote saved; 0 pairs left", "q")
        assert terminal.process.wait(60) == 0
        assert termios.tcgetattr(terminal.slave)[3] & termios.ECHO


def test_arrow_keys_do_not_vote_and_scores_and_a_note_go_with_the_vote(db, database):
    finished_run(db)
    a_first = side_of(ratings.next_pair(db, "ann"), "hermes") == "a"
    with Terminal(database) as terminal:
        terminal.until("[n] note")
        terminal.until("Note: ", "\x1b[A\x1b[1;5B\x1bOA42n")
        terminal.until("Saved", "très bien\nt")
    assert rows(database, "select choice, note from votes") == [("tie", "très bien")]
    assert (
        rows(database, "select score, blind from scores order by trial_id") == [(4, 1), (2, 1)][:: 1 if a_first else -1]
    )


def test_a_models_control_characters_are_spelled_out(db, database):
    finished_run(db, results={"hermes": Result(answer="\x1b]0;title\x07\x9b2J [red]")})
    with Terminal(database) as terminal:
        shown = terminal.until("[n] note")
    assert "\\x1b]0;title\\x07\\x9b2J [red]" in shown
    assert "\x1b" not in shown


def test_a_rubric_is_scored_blind_but_for_speed_which_follows_the_reveal(db, database):
    finished_run(db)
    with Terminal(database, "--rubric") as terminal:
        terminal.until("[n] note")
        assert "hermes" not in terminal.until("B, ux", "a" + "55555" + "3333")
        assert "hermes" in terminal.until("A, speed", "s")
        terminal.until("Marks out of 100: A 92, B 60", "13")
    assert rows(database, "select distinct dimension from scores where not blind order by 1") == [("mark",), ("speed",)]


def test_skip_leaves_a_pair_and_a_vote_after_undo_is_not_blind(db, database):
    finished_run(db, 3)
    printed = tapbench("rate", "--db", database, input="u\ns\na\nu\nx\n").stdout
    assert "There is no vote to undo." in printed
    assert printed.endswith("1 vote saved; 2 pairs left to rate.\n\n")
    assert rows(database, "select trial_a, choice, blind from votes") == [(2, "both-bad", 0)]


def test_among_three_every_vote_comes_before_any_name(db, database):
    finished_run(db, names=ANSWERS)
    before, _, after = tapbench("rate", "--db", database, input="aab").stdout.partition("B is better")
    assert [(name in before, name in after) for name in ANSWERS] == [(False, True)] * 3


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--winner 1", 2, "give --winner with --loser"),
        ("--trial 1 --exchange 1 --score 3", 2, "give --winner with --loser"),
        ("--winner 1 --loser 1", 2, "the same trial"),
        ("--winner 1 --loser 2", 2, "not answers to the same task"),
        ("--winner 1 --loser 99", 1, "there is no trial 99"),
        ("--exchange 7 --score 3", 1, "no exchange 7"),
    ],
)
def test_a_scripts_mistake_is_named(db, database, flags, status, message):
    finished_run(db, 2)
    assert message in tapbench("rate", *flags.split(), "--db", database, status=status).stderr


def test_a_script_votes_and_scores_by_id_and_neither_counts_as_blind(db, database):
    finished_run(db)
    tapbench("rate", "--winner", 2, "--loser", 1, "--note", "shorter", "--db", database)
    tapbench("rate", "--trial", 2, "--score", 5, "--db", database)
    assert rows(database, "select trial_a, trial_b, choice, blind, note from votes") == [(1, 2, "b", 0, "shorter")]
    assert rows(database, "select trial_id, score, blind from scores") == [(2, 5, 0)]


def test_undo_names_the_prompt_and_gives_the_note_back_and_a_cut_answer_is_marked(db, database):
    finished_run(db, results={"hermes": Result(answer="Take the", hit_cap=True)})
    with Terminal(database) as terminal:
        assert "[A limit cut this answer short.]" in terminal.until("[n] note")
        terminal.until("Note: ", "n")
        terminal.until("That was the last pair", "too short\na")
        assert "It was on “Question 1?”" in terminal.until("Note: too short", "u")
        terminal.until("Saved", "t")
    assert rows(database, "select choice, note from votes") == [("tie", "too short")]
