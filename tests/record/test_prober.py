import contextlib
import itertools
import os
import signal
import sqlite3
import threading
from collections import Counter
from pathlib import Path

import pytest

from tapbench.record import ingest
from tapbench.record.keys import Keys
from tapbench.record.prober import Prober
from tapbench.store.database import timestamp
from tapbench.wire.exchange import Received, Sent
from tests.support.fake_llama import FakeLlama
from tests.support.product import Proxy, be_slow, rows, tapbench, wait_until
from tests.support.upstream import Scripted, Upstream, chat_reply, json_reply, tool

TOOLS = [tool("get_weather", city="string")]
PROVED = "select exchange_id from findings where code = 'tools-dropped' and not inferred"
PROBED = "select exchange_id from probes"
on_linux = pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="finds the recorder through /proc")


def stored(database, count):
    wait_until(lambda: rows(database, "select count(*) from exchanges where outcome != 'running'") == [(count,)])


def test_probes_prove_dropped_tools_and_the_finding_stops_with_the_fix(database):
    with FakeLlama("chatml") as server, Proxy(database, server.url) as proxy:
        for count, template in enumerate(("chatml", "chatml", "tools", "tools"), 1):
            server.template = template
            proxy.chat(f"Weather {count}?", tools=TOOLS)
            stored(database, count)
    assert rows(database, PROVED) == [(1,), (2,)]
    assert rows(database, "select snapshot_id from probes") == [(1,), (1,), (2,), (2,)]
    assert (
        rows(database, "select model_file, context, build from snapshots")
        == [("/models/small.gguf", 4096, "b9222-abc")] * 2
    )
    assert len(server.asked("/apply-template")) == 6  # the request, and its tools and none, for each template
    assert [seen.path for seen in server.seen] == ["/v1/chat/completions"] * 4


def test_other_dialects_are_probed_with_a_chat_body_even_when_serve_stops_at_once(database):
    reply = {"type": "message", "content": [{"type": "text", "text": "Sunny."}], "stop_reason": "end_turn"}
    body = {"messages": [{"role": "user", "content": "Hi"}], "tools": [{"name": "f", "input_schema": {}}]}
    with FakeLlama("chatml") as server, Proxy(database, server.url) as proxy:
        server.answer = lambda seen: json_reply(reply)
        proxy.client.post("/v1/messages", json=body)
    assert rows(database, PROVED) == [(1,)]
    assert server.asked("/apply-template")[0].json["tools"] == [
        {"type": "function", "function": {"name": "f", "description": "", "parameters": {}}}
    ]


def test_no_probe_sends_none_and_falls_back_on_token_counts(database):
    with FakeLlama("chatml") as server, Proxy(database, server.url, flags=["--no-probe"]) as proxy:
        server.answer = lambda seen: chat_reply("Sunny.", usage=(12, 3))
        proxy.chat("Weather?", tools=[tool(f"tool_{n}", city="string") for n in range(9)])
    assert server.probed == []
    assert rows(database, "select code, inferred from findings") == [("tools-dropped", 1)]


@on_linux
def test_a_key_goes_to_its_own_upstream_only_and_outlives_the_recorder(database):
    with (
        FakeLlama("chatml", key="sk-first-secret") as first,
        FakeLlama("chatml") as second,
        Proxy(database, first.url, f"second={second.url}") as proxy,
    ):

        def send(prefix, key):
            body = {"messages": [{"role": "user", "content": "Hi"}], "tools": TOOLS}
            proxy.client.post(f"{prefix}/v1/chat/completions", json=body, headers={"authorization": f"Bearer {key}"})

        send("", "sk-first-secret")
        send("", "sk-wrong-secret")
        send("/u/second", "sk-other-secret")
        stored(database, 3)
        [recorder] = proxy.children()
        assert b"secret" not in b"".join(Path(f"/proc/{recorder}/{n}").read_bytes() for n in ("cmdline", "environ"))
        os.kill(recorder, signal.SIGKILL)
        for count in itertools.count(4):
            send("", "sk-first-secret")
            stored(database, count)
            if len(rows(database, PROVED)) > 2:
                break
    assert rows(database, PROVED)[:2] == [(1,), (3,)]
    assert {seen.header("authorization") for seen in first.probed} == {"Bearer sk-first-secret"}
    assert {seen.header("authorization") for seen in second.probed} == {"Bearer sk-other-secret"}
    assert not any(b"-secret" in file.read_bytes() for file in database.parent.rglob("*") if file.is_file())


@on_linux
def test_a_backlog_left_by_a_crash_is_not_judged_by_the_next_server(database):
    with FakeLlama() as server:
        with Proxy(database, server.url) as proxy:
            os.kill(next(iter(proxy.children())), signal.SIGSTOP)
            proxy.chat("Weather?", tools=TOOLS)
            proxy.stop(signal.SIGKILL)
        server.template = "chatml"
        with Proxy(database, server.url) as proxy:
            proxy.chat("Weather now?", tools=TOOLS)
    assert rows(database, PROBED) == rows(database, PROVED) == [(2,)]


@pytest.mark.parametrize(("then", "probed"), [("chatml", False), ("tools", True)])
def test_an_exchange_that_waited_is_probed_only_if_the_server_is_as_it_was(database, then, probed):
    with FakeLlama() as server, Proxy(database, server.url) as proxy:
        proxy.chat("One?", tools=TOOLS)
        stored(database, 1)
        with contextlib.closing(sqlite3.connect(database, isolation_level=None)) as other:
            other.execute("begin immediate")
            proxy.chat("Two?", tools=TOOLS)
            be_slow(1.2)  # a writer that keeps the recorder from the lock for over a second
            proxy.chat("Three?", tools=TOOLS)
            server.template = then
            be_slow(0.2)
    assert ((3,) in rows(database, PROBED)) is probed


def test_a_router_is_never_made_to_load_a_model_nor_a_sleeper_to_wake(database):
    with FakeLlama("chatml") as server, Proxy(database, server.url) as proxy:
        router = {"role": "router", "default_generation_settings": {"n_ctx": 0}}
        server.probes["/props"] = lambda seen: server.props(seen) if "model=" in seen.path else json_reply(router)
        proxy.chat("Weather?", model="org/small:Q4", tools=TOOLS)
        stored(database, 1)
        server.more_props = {"is_sleeping": True}
        proxy.chat("Time?", model="org/small:Q4", tools=[tool("get_time")])
    assert [seen.path for seen in server.probed] == [
        "/props",
        "/props?model=org%2Fsmall%3AQ4&autoload=false",
        *["/apply-template?autoload=false", "/tokenize?autoload=false"] * 3,
        "/props",
        "/props?model=org%2Fsmall%3AQ4&autoload=false",
    ]
    assert server.asked("/tokenize")[0].json["model"] == "org/small:Q4"


@pytest.mark.parametrize("kind", ["missing", "hanging", "garbage"])
def test_a_server_without_props_is_asked_once(database, kind):
    released = threading.Event()
    answers = {
        "missing": lambda seen: json_reply({}, 404),
        "hanging": lambda seen: released.wait(60) and json_reply({}),
        "garbage": lambda seen: json_reply([1, {"default_generation_settings": 3}]),
    }
    with Upstream(probes={"/props": answers[kind]}) as server, Proxy(database, server.url) as proxy:
        for count in (1, 2, 3):
            proxy.chat(f"Hello {count}")
            stored(database, count)
        released.set()
    assert (max(Counter(seen.path for seen in server.probed).values()), rows(database, PROBED)) == (1, [])


def test_an_overflow_on_a_clamped_context_is_not_told_to_raise_it(database):
    refusal = {"error": {"message": "request (9000 tokens) exceeds the available context size (8192 tokens)"}}
    with FakeLlama(context=8192) as server, Proxy(database, server.url) as proxy:
        server.answer = lambda seen: json_reply(refusal, 400)
        proxy.chat("Long")
    assert "The model was trained on 8,192 tokens" in tapbench("findings", "--db", database).stdout


def test_a_reply_from_another_build_is_not_tied_to_the_snapshot(database):
    with FakeLlama() as server, Proxy(database, server.url) as proxy:
        [body] = chat_reply("Hi").chunks
        server.answer = lambda seen: Scripted([body[:-1] + b', "system_fingerprint": "b1-old"}'])
        proxy.chat("Hello")
    assert (len(server.asked("/props")), rows(database, PROBED)) == (1, [])


def test_a_fault_in_the_probes_is_told_once_without_its_text(monkeypatch, capsys):
    def fail(*_, **__):
        raise KeyError("a prompt's words")

    monkeypatch.setattr("tapbench.record.prober.find_server", fail)
    route = ("local", "http://127.0.0.1:9", "proxy", None, "POST", "/v1/chat/completions", "")
    sent = Sent("00" * 16, timestamp(), "writer", "test", *route, [], b'{"messages": []}')
    ended = ingest.parse_received(ingest.parse_sent(sent), Received("complete", 200))
    with contextlib.closing(Prober(Keys({}, "writer"), 0)) as prober:
        assert [prober.probe([ended]), prober.probe([ended])] == [{}, {}]
    told = "tapbench: probing http://127.0.0.1:9 failed (KeyError), so some findings may be inferred or missing.\n"
    assert capsys.readouterr().err == told
