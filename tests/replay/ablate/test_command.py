import json
import random
import signal
import subprocess
import threading

import pytest

from replay.ablate import engine, report
from replay.ablate.behaviour import Behaviour
from tapbench.config import Target
from tapbench.errors import NotFound, UsageError
from tapbench.runs.lifecycle import claim, resume
from tapbench.runs.runner import RunOptions
from tests.support import dialects
from tests.support.captures import capture
from tests.support.dialects import assistant, result, system, user
from tests.support.product import Process, rows, tapbench, wait_until
from tests.support.upstream import Scripted, call, chat_reply, json_reply

RULE = "It's PLANTED: always search first."
TOOLS = [{"name": name, "description": "A tool.", "parameters": {"type": "object"}} for name in ("a", "search", "z")]


def planted(db, count=64, at=37, dialect="chat", turns=()):
    paragraphs = [RULE if number == at else f"Rule {number}." for number in range(1, count + 1)]
    body = dialects.request_body(dialect, [system("\n\n".join(paragraphs)), *turns, user("Hi")], TOOLS)
    return capture(db, body, path=dialects.PATHS[dialect])


def searches_if(holds):
    return lambda seen: chat_reply(calls=[call("search", {"q": "x"})]) if holds(seen.body) else chat_reply("Hello.")


def ablated(db, database, upstream, behaviour, limit=200, **target):
    run = claim(db, engine.ABLATE, engine.new_run(db, 1, Target("t", upstream.url, **target), behaviour, limit))
    run.execute(RunOptions())
    return report.build(db, run.id)


def test_one_paragraph_among_64_is_found_and_its_curl_command_gives_the_behaviour(db, database, upstream):
    planted(db)
    upstream.answer = searches_if(lambda body: b"PLANTED" in body)
    before = rows(database, "select * from exchanges")
    done = tapbench("ablate", 1, "--to", upstream.url, "--calls", "search", "--json", "--db", database)
    found = json.loads(done.stdout)
    assert found["kept"] == [{"kind": "paragraph", "number": 37, "name": None, "text": RULE, "undecided": False}]
    assert (found["ending"], found["confirmed"], found["fresh"]["successes"]) == ("minimal", True, 10)
    assert len(upstream.seen) == found["requests"] <= 60
    assert rows(database, "select * from exchanges where origin != 'ablate'") == before
    assert rows(database, "select kind, status from runs") == [("ablate", "done")]
    command = subprocess.run(found["curl"], shell=True, capture_output=True, text=True, env={"PATH": "/usr/bin:/bin"})
    assert '"search"' in command.stdout
    assert upstream.seen[-1].json["messages"] == [
        {"role": "system", "content": RULE},
        {"role": "user", "content": "Hi"},
    ]


def test_a_tool_and_a_turn_are_found_in_a_capture_converted_to_chat(db, database, upstream):
    made = dialects.call("a")
    planted(db, 4, 0, "messages", [user("x"), assistant("", made), result(made, "POISON"), assistant("y")])
    upstream.answer = searches_if(lambda body: b"POISON" in body and b'"search"' in body)
    found = ablated(db, database, upstream, Behaviour(arguments=["q=x"]), dialect="chat", model="other")
    assert [(part.kind, part.name) for part in found.kept] == [("tool", "search"), ("turn", "assistant")]
    assert {(seen.path, seen.json["model"]) for seen in upstream.seen} == {("/v1/chat/completions", "other")}
    assert "Kept: 0 of 4 system paragraphs, 1 of 3 tools, 1 of 3 earlier turns." in report.blocks(found)[1]


@pytest.mark.parametrize("dialect", ["responses", "messages", "ollama"])
def test_other_dialects_are_sent_as_themselves(db, database, upstream, dialect):
    def answer(seen):
        said = dialects.Answer("Searching." if b"PLANTED" in seen.body else "Hello.")
        return Scripted(dialects.reply_chunks(dialect, said)[1])

    planted(db, 4, 3, dialect)
    upstream.answer = answer
    assert [part.text for part in ablated(db, database, upstream, Behaviour(says="^Search")).kept] == [RULE]
    assert {seen.path for seen in upstream.seen} == {dialects.PATHS[dialect]}


def test_a_noisy_model_behind_a_failing_server_still_gives_the_paragraph(db, database, upstream):
    chance = random.Random(1)
    model = searches_if(lambda body: chance.random() < (0.7 if b"PLANTED" in body else 0.05))
    upstream.answer = lambda seen: json_reply({"error": "oops"}, 500) if chance.random() < 0.1 else model(seen)
    planted(db)
    found = ablated(db, database, upstream, Behaviour("search"))
    assert ([part.text for part in found.kept], found.confirmed, found.last_error) == ([RULE], True, "HTTP 500: oops")
    assert found.whole.value < 1


def test_a_finding_is_judged_on_each_candidate_even_in_a_refusal(db, database, upstream):
    refusal = json_reply({"error": {"message": "JSON schema conversion failed: Pattern must start with '^'"}}, 400)
    upstream.answer = lambda seen: refusal if b'"z"' in seen.body else chat_reply("Hello.")
    planted(db, 4)
    found = ablated(db, database, upstream, Behaviour(finding="tools-rejected"))
    assert ([part.name for part in found.kept], found.failures) == (["z"], 0)


def test_a_finding_that_only_probes_can_show_is_judged_with_them(db, database, upstream):
    upstream.probes = {
        "/props": lambda seen: json_reply({"default_generation_settings": {"n_ctx": 4096}}),
        "/apply-template": lambda seen: json_reply({"prompt": "the same with and without tools"}),
    }
    planted(db, 2)
    assert [part.kind for part in ablated(db, database, upstream, Behaviour(finding="tools-dropped")).kept] == ["tool"]


def test_the_limit_gives_the_best_so_far_and_exit_status_0(db, database, upstream):
    planted(db)
    upstream.answer = searches_if(lambda body: b"PLANTED" in body)
    done = tapbench("ablate", 1, "--to", upstream.url, "--calls", "search", "--max-requests", 15, "--db", database)
    assert len(upstream.seen) == 15
    assert "Stopped at --max-requests 15: this is the best so far" in done.stdout
    assert f"== System paragraph 37\n\n{RULE}" in done.stdout


def test_a_behaviour_that_does_not_reproduce_is_a_failure(db, database, upstream):
    planted(db)
    done = tapbench("ablate", 1, "--to", f"t={upstream.url}", "--says", "never", "--db", database, status=1)
    assert "the behaviour does not reproduce on t: it appeared in 0 of 10 replies." in done.stderr
    assert "run 1: 0 of at most 200 requests\n" in done.stderr
    assert "curl" not in done.stdout


def test_a_server_that_refuses_everything_is_named_as_the_problem(db, database, upstream):
    planted(db)
    upstream.answer = lambda seen: json_reply({"error": "bad key"}, 401)
    assert report.problem(ablated(db, database, upstream, Behaviour("search"))) == "gave up on t: HTTP 401: bad key"


def test_a_search_that_gave_up_goes_on_once_the_server_is_mended(db, database, upstream):
    planted(db)
    upstream.answer = lambda seen: json_reply({"error": "bad key"}, 401)
    assert ablated(db, database, upstream, Behaviour("search")).ending == "target-failed"
    upstream.answer = searches_if(lambda body: b"PLANTED" in body)
    resume(database, engine.ABLATE, 1, RunOptions())
    found = report.build(db, 1)
    assert ([part.text for part in found.kept], found.failures, found.requests) == ([RULE], 6, len(upstream.seen))


def test_ctrl_c_prints_the_best_so_far(db, database, upstream):
    planted(db)
    model, stopped = searches_if(lambda body: b"PLANTED" in body), threading.Event()
    upstream.answer = lambda seen: (len(upstream.seen) < 12 or stopped.wait(60)) and model(seen)
    with Process("ablate", 1, "--to", upstream.url, "--calls", "search", "--db", database) as process:
        wait_until(lambda: len(upstream.seen) == 12)
        assert process.stop(signal.SIGINT) == 1
        stopped.set()
        assert "The search ended early" in process.output
        assert RULE in process.output
        assert "Rule 1." not in process.output


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_resumed_search_sends_again_only_the_request_that_was_cut(db, database, upstream, how):
    planted(db)
    upstream.answer = model = searches_if(lambda body: b"PLANTED" in body)
    unbroken = ablated(db, database, upstream, Behaviour("search"))
    bodies, stopped = [seen.body for seen in upstream.seen], threading.Event()
    upstream.seen.clear()
    upstream.answer = lambda seen: (len(upstream.seen) != 12 or stopped.wait(60)) and model(seen)
    with Process("ablate", 1, "--to", upstream.url, "--calls", "search", "--db", database) as process:
        wait_until(lambda: len(upstream.seen) == 12)
        process.stop(how)
        stopped.set()
    for _ in range(2):
        found = json.loads(tapbench("ablate", "--resume", 2, "--json", "--db", database).stdout)
        assert [seen.body for seen in upstream.seen] == bodies[:12] + bodies[11:]
        assert (found["ending"], found["requests"]) == ("minimal", unbroken.requests + 1)
        assert [part["text"] for part in found["kept"]] == [RULE]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--resume", 1, "--says", "x"], "--resume takes its exchange, target, behaviour and limit from the run"),
        ([1, "--resume", 1], "--resume takes its exchange, target, behaviour and limit from the run"),
        (["--to", "http://127.0.0.1:9", "--says", "x"], "give an exchange's ID and one --to"),
        ([1, "--says", "x"], "give an exchange's ID and one --to"),
    ],
)
def test_it_takes_an_exchange_and_a_target_or_a_run_to_resume(db, database, arguments, message):
    assert message in tapbench("ablate", *arguments, "--db", database, status=2).stderr


def test_what_cannot_be_ablated_is_refused_before_a_run_is_stored(db, database):
    capture(db, b"", method="GET", path="/v1/models")
    capture(db, {"messages": [{"role": "user", "content": "Hi"}]})
    target = Target("t", "http://127.0.0.1:8080")
    for exchange_id, error, words in (
        (1, UsageError, "asks for no generation"),
        (2, UsageError, "no system prompt, tools or earlier turns"),
        (3, NotFound, "no exchange 3"),
    ):
        with pytest.raises(error, match=words):
            engine.new_run(db, exchange_id, target, Behaviour("search"), 60)
    assert rows(database, "select id from runs") == []


def test_retries_count_towards_the_limit_on_requests(db, database, upstream):
    planted(db)
    steady, busy = searches_if(lambda body: b"PLANTED" in body), json_reply({}, 429, Retry_After="0")
    upstream.answer = lambda seen: busy if len(upstream.seen) % 3 else steady(seen)
    found = ablated(db, database, upstream, Behaviour("search"), limit=20)
    assert (len(upstream.seen), found.requests, found.ending) == (20, 20, "limit")
