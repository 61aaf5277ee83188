import json
import threading

import pytest

from tapbench.ask.engine import ASK, new_run
from tapbench.config import Target
from tapbench.output import progress
from tapbench.runs import runner, sender
from tapbench.runs.lifecycle import claim
from tapbench.runs.runner import RunOptions
from tapbench.store.runs import Contender
from tests.support.product import be_slow, rows, tapbench
from tests.support.upstream import Scripted, Upstream, chat_reply, json_reply


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(sender, "_LEAST_SILENCE_S", 1)
    monkeypatch.setattr(sender, "_UNSTREAMED_WRITING_S", 0)
    monkeypatch.setattr(sender, "_SLOWEST_READING_BYTES_PER_S", 10**9)
    monkeypatch.setattr(runner, "_HUNG_AFTER_S", 2)


def test_a_hung_target_is_named_and_given_up_and_the_healthy_one_finishes(db, database, upstream, impatient):
    released, waited_for = threading.Event(), set()
    options = RunOptions(
        on_waiting=lambda waiting: waiting and waiting.seconds > 0.5 and waited_for.add(waiting.contender)
    )
    with Upstream(lambda seen: (seen.method == "GET" or released.wait(60)) and json_reply({})) as hung:
        contenders = [Contender(Target("hung", hung.url)), Contender(Target("fine", upstream.url))]
        [problem] = claim(db, ASK, new_run(list("abcd"), (), contenders)).execute(options)
        released.set()
    assert problem.startswith("gave up on hung: it seems to hang.") and "nothing came for 1 s" in problem
    assert "hung" in waited_for
    assert rows(database, "select contender, status, count(*) from trials group by 1, 2") == [
        ("fine", "done", 4),
        ("hung", "timeout", 2),
    ]


def test_a_long_reply_that_keeps_coming_is_no_silence(db, database, upstream, impatient):
    def slowly():
        for _ in range(15):
            yield b": reading\n\n"
            be_slow(0.1)
        yield from chat_reply("at last", stream=True).chunks

    upstream.answer = lambda seen: (
        Scripted(slowly(), headers={"Content-Type": "text/event-stream"}) if seen.body else json_reply({})
    )
    claim(db, ASK, new_run(["a"], (), [Contender(Target("slow", upstream.url))])).execute(RunOptions())
    assert rows(database, "select answer from trials") == [("at last",)]


@pytest.mark.parametrize(("stream", "size", "seconds"), [(True, 40, 121), (False, 40, 301), (True, 400_000, 10_120)])
def test_the_limit_on_silence_allows_for_the_prompt_and_for_an_unstreamed_answer(stream, size, seconds):
    assert sender.silence_limit_s(json.dumps({"stream": stream}).encode().ljust(size)) == seconds


def test_progress_says_whom_a_long_wait_is_for_but_not_at_every_look(capsys):
    with progress.progress("run 1", "trials") as show:
        show(0, 8)
        for seconds in (1, 6, 7):
            show.waiting_for("qwen", seconds)
    assert capsys.readouterr().err == "run 1: 0 of 8 trials\nrun 1: 0 of 8 trials, waiting for qwen, 6 s so far\n"


def test_retry_errors_sends_only_the_failed_trials_again(database, upstream, tmp_path):
    (tmp_path / "prompts").write_text("good\nbad\n")
    upstream.answer = lambda seen: json_reply({"error": "no"}, 500) if b"bad" in seen.body else chat_reply("first")
    tapbench("ask", "--file", "prompts", "--to", upstream.url, "--db", database)
    upstream.answer = lambda seen: chat_reply("second")
    tapbench("ask", "--resume", 1, "--db", database)
    assert rows(database, "select answer from trials order by task") == [("first",), (None,)]
    tapbench("ask", "--resume", 1, "--retry-errors", "--db", database)
    assert rows(database, "select answer, error from trials order by task") == [("first", None), ("second", None)]
    assert "goes with --resume" in tapbench("ask", "Hi", "--to", upstream.url, "--retry-errors", status=2).stderr
