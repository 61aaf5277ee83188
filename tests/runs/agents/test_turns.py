import os
import signal
import sys
import threading

import pytest

from tapbench.config import Target
from tapbench.errors import TapbenchError
from tapbench.runs.agents.turns import AgentSession, send_turn
from tapbench.store import runs
from tapbench.store.runs import Contender, Task
from tests.support.product import Proxy, be_slow, rows, wait_until
from tests.support.running import execute
from tests.support.upstream import Upstream, chat_reply, json_reply


def start(db, target, prompts=("hi",)):
    tasks = [Task(prompt, prompt, prompt) for prompt in prompts]
    return runs.create(db, "ask", tasks, [Contender(target)], 1, {})


def converse(db, database, target, prompts=("hi",)):
    """Each prompt is a trial, and each of its words a turn."""
    turns = []

    async def perform(attempt):
        session = AgentSession()
        own = [await send_turn(attempt, session, word) for word in attempt.task.prompt.split()]
        turns.extend(own)
        return own[-1].result

    execute(database, start(db, target, prompts), lambda runner: runner.complete(perform))
    return turns


def test_a_session_keeps_its_history_and_a_new_trial_gets_a_fresh_one(db, database, upstream):
    turns = converse(db, database, Target("agent", upstream.url, client="lab"), ["one two", "three"])
    sent = [seen.json for seen in upstream.seen]
    assert [[message["content"] for message in body["messages"]] for body in sent] == [
        ["one"],
        ["one", "hello", "two"],
        ["three"],
    ]
    assert sent[0]["user"] == sent[1]["user"] != sent[2]["user"]
    assert turns[0].why_incomplete.startswith("no traffic arrived under the label lab.")
    assert rows(database, "select prompt_tokens, n_tools from trials") == [(None, None)] * 2


def test_a_call_made_after_the_answer_is_waited_for_and_tokens_are_counted_once(db, database, upstream):
    def model(seen):
        if b"title" in seen.body:
            be_slow(1.5)
        return chat_reply("ok", usage=(100, 10))

    def agent(seen):
        proxy.chat("work", client="lab")
        proxy.chat("unrelated", client="other")
        threading.Timer(0.1, proxy.chat, ["title", "lab"]).start()
        return chat_reply("done", usage=(100, 10))

    upstream.answer = model
    with Proxy(database, upstream.url) as proxy, Upstream(agent) as endpoint:
        turns = converse(db, database, Target("agent", endpoint.url, client="lab"), ["one two"])
    assert [[call.outcome for call in turn.exchanges] for turn in turns] == [["complete", "complete"]] * 2
    assert rows(database, "select answer, prompt_tokens, completion_tokens from trials") == [("done", 200, 20)]
    [(waited,)] = rows(database, "select latency_ms from exchanges where origin = 'ask' order by id desc limit 1")
    assert rows(database, "select latency_ms from trials") == [(pytest.approx(waited, abs=1500),)]


@pytest.mark.skipif(sys.platform != "linux", reason="finds the recorder through /proc")
def test_a_recorder_that_is_behind_is_not_taken_for_silence(db, database, upstream):
    def agent(seen):
        os.kill(recorder, signal.SIGSTOP)
        threading.Timer(2.5, os.kill, [recorder, signal.SIGCONT]).start()
        proxy.chat("work", client="lab")
        return chat_reply("done")

    with Proxy(database, upstream.url) as proxy, Upstream(agent) as endpoint:
        proxy.chat("warm up")
        wait_until(lambda: rows(database, "select 1 from exchanges"))
        [recorder] = proxy.children()
        [turn] = converse(db, database, Target("agent", endpoint.url, client="lab"))
    assert (len(turn.exchanges), turn.why_incomplete) == (1, None)


def test_an_agent_whose_model_refused_every_call_has_failed_whatever_it_says(db, database, upstream):
    upstream.answer = lambda seen: json_reply({"error": {"message": "too long"}}, 400)

    def agent(seen):
        proxy.chat("work", client="lab")
        return chat_reply("Sorry.")

    with Proxy(database, upstream.url) as proxy, Upstream(agent) as endpoint:
        [turn] = converse(db, database, Target("agent", endpoint.url, client="lab"))
    assert turn.result.error == "each of the agent's model calls failed, the last with: too long\nSorry."


def test_two_runs_cannot_use_one_label_at_once(db, database):
    first, second = (start(db, Target(name, command=("true",), client="a:b")) for name in "xy")

    async def meanwhile(runner):
        execute(database, second, lambda runner: runner.complete(None))

    with pytest.raises(TapbenchError, match="another run is using the client label a:b"):
        execute(database, first, meanwhile)
    assert rows(database, "select count(*) from trials") == [(0,)]
