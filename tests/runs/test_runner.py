import json
import socket

import pytest

from tapbench.config import Target
from tapbench.errors import TapbenchError, UsageError
from tapbench.record import locks
from tapbench.runs.runner import failure_result
from tapbench.store import runs
from tapbench.store.runs import Contender, Result, Task
from tests.support.product import be_slow, rows
from tests.support.running import execute
from tests.support.upstream import Scripted, chat_reply, json_reply


async def ask(attempt):
    body = {"model": attempt.contender.name, "messages": [{"role": "user", "content": attempt.task.prompt}]}
    answer = await attempt.send("chat", json.dumps(body).encode())
    return failure_result(answer) if answer.failure else Result(answer=answer.reply.content)


def start(db, *targets, prompts="ab"):
    tasks = [Task(prompt, unit=prompt, prompt=prompt) for prompt in prompts]
    return runs.create(db, "ask", tasks, [Contender(target) for target in targets], 1, {})


def complete(database, run_id, **options):
    return execute(database, run_id, lambda runner: runner.complete(ask), **options)


def order(upstream):
    return [seen.json["model"] + seen.json["messages"][0]["content"] for seen in upstream.seen]


def test_one_contender_finishes_before_the_next_and_every_request_is_recorded(db, database, upstream):
    assert complete(database, start(db, Target("x", upstream.url), Target("y", upstream.url))) == []
    assert order(upstream) == ["xa", "xb", "ya", "yb"]
    sql = "select contender, task, answer, warm_up, origin from trials t join exchanges e on e.trial_id = t.id"
    assert sorted(rows(database, sql)) == [
        ("x", "a", "hello", 1, "ask"),
        ("x", "b", "hello", 0, "ask"),
        ("y", "a", "hello", 1, "ask"),
        ("y", "b", "hello", 0, "ask"),
    ]
    assert rows(database, "select status from runs") == [("done",)]


def test_a_contender_added_later_gets_the_same_tasks_and_the_first_gets_none_again(db, database, upstream):
    complete(database, run_id := start(db, Target("x", upstream.url)))
    runs.add_contenders(db, run_id, [Contender(Target("y", upstream.url))])
    complete(database, run_id)
    assert order(upstream) == ["xa", "xb", "ya", "yb"]


def test_a_name_cannot_be_added_again_with_other_settings(db, upstream):
    run_id = start(db, Target("x", upstream.url))
    with pytest.raises(UsageError, match="contender named x with other settings"):
        runs.add_contenders(db, run_id, [Contender(Target("x", upstream.url, model="other"))])


@pytest.mark.parametrize("status", [429, 529])
def test_a_busy_server_is_tried_four_times_and_no_more(db, database, upstream, status):
    upstream.answer = lambda seen: json_reply({"error": {"message": "slow down"}}, status, Retry_After="0")
    complete(database, start(db, Target("x", upstream.url), prompts="a"))
    assert len(upstream.seen) == 4
    assert rows(database, "select status, error from trials") == [("error", f"HTTP {status}: slow down")]


def test_a_server_that_asks_for_an_hour_is_not_tried_sooner(db, database, upstream):
    upstream.answer = lambda seen: json_reply({}, 503, Retry_After="3600")
    complete(database, start(db, Target("x", upstream.url), prompts="a"))
    assert len(upstream.seen) == 1


def test_retry_after_ms_comes_before_retry_after_unless_it_cannot_be_read(db, database, upstream):
    asked = [("121", "3600"), ("soon", "0"), ("120001", "0")]
    upstream.answer = lambda seen: json_reply({}, 429, Retry_After_Ms=asked[0][0], Retry_After=asked.pop(0)[1])
    complete(database, start(db, Target("x", upstream.url), prompts="a"))
    assert len(upstream.seen) == 3


def test_a_dead_target_is_given_up_on_and_the_next_still_runs(db, database, upstream):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        dead = complete(database, start(db, Target("x", url), Target("y", upstream.url)))
    assert dead == [f"gave up on x: cannot reach {url}: connection refused. Is the server running?"]
    assert rows(database, "select contender, status from trials order by id") == [
        ("x", "unreachable"),
        ("y", "done"),
        ("y", "done"),
    ]
    assert rows(database, "select status from runs") == [("stopped",)]


def test_a_timeout_is_told_apart_from_an_error(db, database, upstream):
    def endless():
        for _ in range(500):
            yield b": thinking\n\n"
            be_slow(0.02)

    upstream.answer = lambda seen: Scripted(endless(), headers={"Content-Type": "text/event-stream"})
    complete(database, start(db, Target("x", upstream.url), prompts="a"), timeout_s=0.2)
    assert rows(database, "select status, error from trials") == [("timeout", "no whole reply within 0.2 s")]


@pytest.mark.parametrize(
    ("usage", "prices", "cost"),
    [
        ((1000, 500), {"usd_per_million_input": 2, "usd_per_million_output": 10, "usd_per_hour": 99}, 0.007),
        (None, {"usd_per_million_input": 2, "usd_per_million_output": 10}, None),
        ((1000, 500), {}, None),
    ],
)
def test_cost_comes_from_token_prices_and_is_null_where_unknown(db, database, upstream, usage, prices, cost):
    upstream.answer = lambda seen: chat_reply("hello", usage=usage)
    complete(database, start(db, Target("x", upstream.url, **prices), prompts="a"))
    assert rows(database, "select cost_usd from trials") == [(pytest.approx(cost),)]


def test_an_hourly_rate_is_charged_for_the_duration(db, database, upstream):
    complete(database, start(db, Target("x", upstream.url, usd_per_hour=3600), prompts="a"))
    [(cost, latency_ms)] = rows(database, "select cost_usd, latency_ms from trials")
    assert cost == pytest.approx(latency_ms / 1000)


def test_the_key_is_sent_and_never_stored(db, database, upstream, monkeypatch):
    monkeypatch.setenv("X_KEY", "sk-runner-secret")
    complete(database, start(db, Target("x", upstream.url, api_key_env="X_KEY"), prompts="a"))
    assert upstream.seen[0].header("authorization") == "Bearer sk-runner-secret"
    assert not [file for file in database.parent.rglob("*") if file.is_file() and b"runner-secret" in file.read_bytes()]


def test_two_processes_cannot_work_on_one_run(db, database, upstream):
    run_id = start(db, Target("x", upstream.url))
    with locks.holding(database, f"run-{run_id}"), pytest.raises(TapbenchError, match="run by another process"):
        complete(database, run_id)
    assert upstream.seen == []


@pytest.mark.parametrize(
    ("after", "tries"), [("Fri, 31 Dec 9999 23:59:59 GMT", 1), ("Fri, 31 Dec 99999999999 23:59:59 GMT", 2), ("soon", 2)]
)
def test_retry_after_may_be_a_date_and_is_ignored_if_it_cannot_be_read(db, database, upstream, after, tries):
    replies = [Scripted([], 429, {"Retry-After": after}), Scripted([], 400)]
    upstream.answer = lambda seen: replies.pop(0)
    complete(database, start(db, Target("x", upstream.url), prompts="a"))
    assert rows(database, "select error from trials") == [({1: "HTTP 429", 2: "HTTP 400"}[tries],)]


@pytest.mark.parametrize(("stateful", "sent", "resent"), [(False, "bc", "a"), (True, "c", "ab")])
def test_a_fault_of_tapbench_stops_no_other_conversation_and_can_be_resumed(
    db, database, upstream, stateful, sent, resent
):
    async def faulty(attempt):
        return {}["x"] if attempt.task.key == "a" else await ask(attempt)

    tasks = [Task(key, unit, key) for key, unit in ("a1", "b1", "c2")]
    run_id = runs.create(db, "ask", tasks, [Contender(Target("x", upstream.url))], 1, {})
    given_up = execute(database, run_id, lambda runner: runner.complete(faulty, stateful=stateful))
    assert given_up == ["gave up on trial 1: tapbench itself failed with KeyError: 'x'."]
    assert rows(database, "select r.status, t.status from runs r, trials t where t.id = 1") == [
        ("stopped", "interrupted")
    ]
    assert complete(database, run_id) == []
    assert order(upstream) == [f"x{key}" for key in sent + resent]
