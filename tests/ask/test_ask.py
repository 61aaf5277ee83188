import json
import os
import socket
import sys
from pathlib import Path

import psutil
import pytest

from tapbench import ratings
from tapbench.ask.prompt_sources import read_prompts
from tapbench.errors import UsageError
from tests.support.bakeoffs import ANSWERS, side_of, write_config
from tests.support.product import Process, rows, tapbench, wait_until
from tests.support.upstream import Upstream, chat_reply, json_reply


@pytest.fixture
def stacks(upstream):
    """Two contenders on one server, told apart by the model that they ask for."""
    upstream.answer = lambda seen: (
        chat_reply(ANSWERS[seen.json["model"]], usage=(10, 5)) if seen.body else json_reply({})
    )
    write_config(**{name: {"url": upstream.url, "model": name} for name in ("hermes", "openclaw")})
    return upstream


def posted(server):
    return [seen.json for seen in server.seen if seen.method == "POST"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.mark.parametrize(
    ("wins", "losses", "best", "said"),
    [(27, 3, "hermes", "Best: hermes (30 votes, 30 blind)."), (12, 8, None, "too close to call")],
)
def test_a_clear_lead_names_the_winner_and_a_small_one_does_not(stacks, db, database, wins, losses, best, said):
    prompts = "".join(f"Question {at}\n" for at in range(wins + losses))
    tapbench("ask", "--tag", "Coding", "--file", "-", "--db", database, input=prompts)
    keys = {}
    for name in ["hermes"] * wins + ["openclaw"] * losses:
        pair = ratings.next_pair(db, "anyone", keys)
        keys[pair.key] = side_of(pair, name)
    tapbench("rate", "--db", database, input="".join(keys.values()))
    [category] = json.loads(tapbench("report", "--json", "--db", database).stdout)["categories"]
    assert (category["category"], category["best"]) == ("coding", best)
    assert [row["win_rate"]["successes"] for row in category["contenders"]] == [wins, losses]
    assert said in tapbench("report", "--db", database).stdout
    assert {body["model"] for body in posted(stacks)[::2]} == {"hermes", "openclaw"}
    assert {len(body["messages"]) for body in posted(stacks)} == {1}


def test_names_are_hidden_unless_revealed_and_then_the_vote_is_not_blind(stacks, database):
    hidden = tapbench("ask", "-", "--db", database, input="How do I\nget there?\n")
    assert "Take the bus." in hidden.stdout
    assert not any(name in hidden.stdout + hidden.stderr for name in ANSWERS)
    assert "openclaw" in tapbench("ask", "And back?", "--reveal", "--db", database).stdout
    tapbench("rate", "--db", database, input="tt")
    assert rows(
        database, "select prompt, blind from votes join trials t on t.id = trial_a join tasks using (run_id)"
    ) == [
        ("And back?", 0),
        ("How do I\nget there?", 1),
    ]


def test_failures_stop_nobody_else_keep_their_text_and_give_no_name_away(stacks, database):
    inside = {"choices": [{"message": {"content": "Context length exceeded"}, "finish_reason": "error"}]}
    port = free_port()
    with Upstream(lambda seen: json_reply(inside)) as sick, Upstream(lambda seen: chat_reply("")) as mute:
        others = ["--to", f"sick={sick.url}", "--to", f"mute={mute.url}", "--to", f"gone=http://127.0.0.1:{port}"]
        done = tapbench("ask", "Hi", "--to", "hermes", *others, "--db", database)
    assert "cannot reach …: connection refused" in done.stdout
    assert not any(word in done.stdout + done.stderr for word in ("hermes", "sick", "mute", "gone", str(port)))
    assert rows(database, "select contender, status, error from trials where contender != 'gone' order by 1") == [
        ("hermes", "done", None),
        ("mute", "error", "the answer is empty, and its finish reason is stop."),
        ("sick", "error", "Context length exceeded"),
    ]
    with Upstream(port=port) as back:
        resumed = tapbench("ask", "--resume", 1, "--db", database)
    assert (len(posted(back)), len(posted(stacks))) == (1, 1)
    assert "1 pair to rate" in resumed.stdout


def test_when_nobody_answers_the_errors_are_shown_whole_and_the_command_fails(database):
    write_config(lost={"command": ["no-such-agent"]})
    done = tapbench("ask", "Hi", "--db", database, status=1)
    assert "cannot run no-such-agent" in done.stdout


def test_an_added_contender_gets_the_same_prompts_and_its_answer_is_not_shown_apart(stacks, database):
    tapbench("ask", "Hi", "--to", "hermes", "--db", database)
    added = tapbench("ask", "--add-to", 1, "--to", "openclaw", "--db", database).stdout
    assert [body["model"] for body in posted(stacks)] == ["hermes", "openclaw"]
    assert "1 pair to rate" in added
    assert "Take the" not in added
    assert "this vote is not blind" in tapbench("rate", "--db", database, input="t").stdout


def test_a_loading_server_is_waited_for_and_each_kind_of_cost_is_kept(database, upstream):
    loading = iter([json_reply({"error": {"message": "Loading model"}}, 503)] * 2)

    def answer(seen):
        if seen.method == "GET":
            return next(loading, json_reply({}))
        usage = {"prompt_tokens": 1000, "completion_tokens": 100} | ({"cost": 0.5} if b"own" in seen.body else {})
        return json_reply({"choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}], "usage": usage})

    upstream.answer, at = answer, {"url": upstream.url}
    prices = at | {"usd_per_million_input": 1, "usd_per_million_output": 10, "usd_per_hour": 9}
    write_config(own=prices | {"model": "own"}, priced=prices, rented=at | {"usd_per_hour": 3600}, unknown=at)
    tapbench("ask", "Hi", "--db", database)
    own, priced, rented, unknown = rows(database, "select cost_usd, latency_ms from trials order by contender")
    assert [own[0], priced[0], rented[0], unknown[0]] == [0.5, 0.002, pytest.approx(rented[1] / 1000), None]
    assert [seen.method for seen in upstream.seen[:4]] == ["GET", "GET", "GET", "POST"]
    assert rows(database, "select cold_start_ms >= 500 from trials where id = 1") == [(1,)]


def test_accents_reach_an_agent_from_an_ascii_locale(database):
    write_config(parrot={"command": ["echo", "{prompt}"]})
    tapbench("ask", "Un café ?", "--db", database, env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"})
    assert rows(database, "select answer from trials") == [("Un café ?",)]


def test_stopping_the_command_ends_the_agent(database):
    code = "import os, time; open('pid', 'w').write(str(os.getpid())); time.sleep(100)"
    write_config(slow={"command": [sys.executable, "-c", code]})
    with Process("ask", "Hi", "--db", database) as running:
        pid = int(wait_until(lambda: Path("pid").exists() and Path("pid").read_text()))
        assert running.stop() == 1
    assert "tapbench ask --resume 1" in running.output
    assert not psutil.pid_exists(pid)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_prompt_file_is_read_as_people_save_it(encoding, ending):
    Path("p.txt").write_bytes(ending.join(["Un café ?", "", "  ", "#2, s'il vous plaît ", ""]).encode(encoding))
    assert read_prompts(None, "p.txt") == ["Un café ?", "#2, s'il vous plaît"]


@pytest.mark.parametrize(("data", "message"), [(b"\n \n", "holds no prompt"), (b"ok\ncaf\xe9", "line 2: this is not")])
def test_a_prompt_file_that_cannot_be_used_says_why(data, message):
    Path("p.txt").write_bytes(data)
    with pytest.raises(UsageError, match=message):
        read_prompts(None, "p.txt")


def test_a_model_that_would_apply_to_nobody_is_refused(database):
    done = tapbench("ask", "--resume", 1, "--model", "other", "--db", database, status=2)
    assert done.stderr == "Error: --model applies to the --to targets, and there is none.\n"
