import itertools
import signal
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapbench.bot.texts import pieces, tags_and_prompt
from tests.support.bakeoffs import ANSWERS, write_config
from tests.support.product import Process, rows, tapbench, wait_until
from tests.support.telegram import TOKEN, Telegram, refusal
from tests.support.upstream import Scripted, chat_reply, json_reply

ME, STRANGER = 42, 666


@pytest.fixture
def hold():
    """A prompt that says "slow" is answered only once this is set."""
    yield (event := threading.Event())
    event.set()


@pytest.fixture
def telegram(upstream, hold, monkeypatch):
    def answer(seen):
        if b"slow" in seen.body:
            hold.wait(60)
        return chat_reply(ANSWERS[seen.json["model"]]) if seen.body else json_reply({})

    upstream.answer = answer
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", TOKEN)
    with Telegram() as server:
        configure(server, **{name: {"url": upstream.url, "model": name} for name in ("hermes", "openclaw")})
        yield server


def configure(server, chats=(ME,), **targets):
    write_config(f'[telegram]\nallowed_chats = {list(chats)}\nurl = "{server.url}"', **targets)


def test_a_prompt_gets_blind_answers_and_a_button_votes_while_a_slow_prompt_runs(telegram, upstream, database):
    with Process("telegram", "--db", database):
        telegram.write(ME, "#Coding #py Write a #context manager")
        [keys] = wait_until(telegram.keyboards)
        assert not any(name in str(telegram.sent) for name in ANSWERS)
        side = "A" if "A:\nTake the bus." in telegram.texts() else "B"
        telegram.write(ME, "slow")
        wait_until(lambda: b"slow" in upstream.seen[-1].body)
        for data in (keys[side], keys[side], "a:nonsense"):
            telegram.press(ME, data)
        wait_until(lambda: len(telegram.toasts) == 3)
    assert telegram.toasts == ["Saved.", "That is your vote already.", "That button is no longer valid."]
    assert f"{side} was openclaw" in telegram.texts()[-1]
    sql = "select contender, rater, blind from votes join trials t on t.id = iif(choice = 'a', trial_a, trial_b)"
    assert rows(database, sql) == [("openclaw", "telegram:42", 1)]
    assert rows(database, "select tags, prompt from tasks")[0] == ('["coding","py"]', "Write a #context manager")


def test_among_three_each_pair_has_its_buttons_and_the_names_follow_the_last_vote(telegram, upstream, database):
    configure(telegram, **{name: {"url": upstream.url, "model": name} for name in ANSWERS})
    with Process("telegram", "--db", database):
        telegram.write(ME, "Hi")
        wait_until(lambda: len(telegram.keyboards()) == 3)
        for keys in telegram.keyboards():
            telegram.press(ME, keys["Tie"])
        wait_until(lambda: "hermes" in telegram.texts()[-1])
    assert ["".join(list(keys)[:2]) for keys in telegram.keyboards()] == ["AB", "AC", "BC"]
    assert rows(database, "select choice, blind from votes") == [("tie", 1)] * 3


def test_other_chats_get_no_word_and_their_buttons_do_nothing(telegram, database):
    with Process("telegram", "--db", database):
        telegram.write(ME, "Hi")
        [keys] = wait_until(telegram.keyboards)
        telegram.write(STRANGER, "Hi")
        telegram.press(STRANGER, keys["A"])
        wait_until(lambda: not telegram.pending)
    assert ({message["chat_id"] for message in telegram.sent}, telegram.toasts) == ({ME}, [])
    assert rows(database, "select (select count(*) from runs), count(*) from votes") == [(1, 0)]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_after_a_restart_a_prompt_is_neither_lost_nor_asked_twice(telegram, upstream, hold, database, ending):
    telegram.deaf = True
    with Process("telegram", "--db", database) as bot:
        telegram.write(ME, "quick")
        telegram.write(ME, "slow")
        wait_until(lambda: any(b"slow" in seen.body for seen in upstream.seen))
        bot.stop(ending)
    hold.set()
    with Process("telegram", "--db", database):
        wait_until(lambda: len(telegram.keyboards()) == 2)
    assert rows(database, "select prompt from tasks") == [("quick",), ("slow",)]
    assert sum(b"quick" in seen.body for seen in upstream.seen) == 2
    assert sum(text.startswith("I was restarted before I had answered “slow”") for text in telegram.texts()) == 1


def test_flood_control_and_outages_are_waited_out_and_the_token_is_kept_nowhere(telegram, database):
    prints = {"command": [sys.executable, "-c", "import os; print('😀' * 3000, os.getenv('TELEGRAM_BOT_TOKEN'))"]}
    configure(telegram, x=prints, y={"command": [sys.executable, "-c", "print(input())"]})
    telegram.troubles = {
        "getUpdates": [Scripted([b"<html>"], 502), refusal(500, f"no route for /bot{TOKEN}/getUpdates")],
        "sendMessage": [refusal(429, "Too Many Requests: retry after 2", parameters={"retry_after": 2})],
    }
    with Process("telegram", "--db", database) as bot:
        telegram.write(ME, f"Is {TOKEN} safe?")
        wait_until(telegram.keyboards)
    refused, tried_again = telegram.times["sendMessage"][:2]
    assert tried_again - refused >= 2
    assert telegram.texts()[0] == "Asking 2 contenders."
    assert "".join(telegram.texts()).count("😀") == 3000
    assert "Telegram answered 500: no route for /bot123456:[token]/getUpdates. Trying again." in bot.output
    files = [path for path in database.parent.rglob("*") if path.is_file()]
    assert not any(b"sEcReT" in data for data in (bot.output.encode(), *(path.read_bytes() for path in files)))


def test_after_a_silence_a_lower_update_id_is_still_heard(telegram, database):
    with Process("telegram", "--db", database):
        telegram.write(ME, "/start")
        wait_until(lambda: telegram.sent and not telegram.pending and "offset" not in telegram.seen[-1].json)
        telegram.ids = itertools.count(7)
        telegram.write(ME, "/help")
        wait_until(lambda: len(telegram.sent) == 2)
    assert rows(database, "select count(*) from runs") == [(0,)]


def test_it_does_not_start_without_allowed_chats(telegram, database):
    configure(telegram, chats=(), x={"command": ["true"]})
    assert "telegram.allowed_chats" in tapbench("telegram", "--db", database, status=2).stderr
    assert telegram.seen == []


def test_a_wrong_token_and_a_second_poller_each_end_it_with_advice(telegram, database, monkeypatch):
    telegram.troubles = {"getUpdates": [refusal(409, "Conflict: terminated by other getUpdates request")]}
    assert "Stop the other program" in tapbench("telegram", "--db", database, status=1).stderr
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", "1:wrong")
    said = tapbench("telegram", "--db", database, status=1).stderr
    assert said == "Error: Telegram answered 401: Unauthorized. Check the token in $TELEGRAM_BOT_TOKEN.\n"


def test_only_leading_words_are_tags():
    assert tags_and_prompt("#café\n#b-2 fix #3") == (["café", "b-2"], "fix #3")
    assert tags_and_prompt("#!/bin/sh fails") == ([], "#!/bin/sh fails")
    assert tags_and_prompt("/helper.py fails") == ([], "/helper.py fails")


@given(st.lists(st.tuples(st.sampled_from("aé😀\n "), st.integers(1, 5000)), max_size=6))
def test_long_text_is_split_within_the_limit_and_nothing_but_blanks_is_lost(stretches):
    text = "".join(character * count for character, count in stretches)
    split = list(pieces(text))
    assert all(piece.strip() and len(piece.encode("utf-16-le")) <= 8192 for piece in split)
    assert "".join("".join(split).split()) == "".join(text.split())
