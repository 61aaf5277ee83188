"""Probes of a scripted Ollama and llama-server: what they prove, how seldom they ask, and that they do no harm."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.fake_llama import FakeLlama
from tests.support.fake_ollama import FakeOllama
from tests.support.product import Proxy, rows, tapbench, wait_until
from tests.support.upstream import chat_reply, json_reply, tool

FOUND = "select exchange_id, code, inferred from findings where layer = 1 and code != 'prompt-bloat'"
ASK = {"role": "user", "content": "Weather in <b>Oslo</b>?"}


def rounds(count):
    messages = [ASK]
    for number in range(count):
        call = {
            "id": f"c{number}",
            "type": "function",
            "function": {"name": "look", "arguments": f'{{"day": {number}}}'},
        }
        messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": f"Sleet on day {number} " * 9})
    return messages


def notes(count):
    return [{"role": "user", "content": f"Note {number}: " + "a b " * 20} for number in range(count)]


def send(proxy, database, messages, path="/v1/chat/completions", **fields):
    """Sends a request, and waits until it is stored with its probes."""
    [(before,)] = rows(database, "select count(end_order) from exchanges")
    proxy.client.post(path, json={"model": "m", "messages": messages, **fields})
    wait_until(lambda: rows(database, "select count(end_order) from exchanges") == [(before + 1,)])


def test_a_shape_is_rendered_once_and_its_fault_is_proved_of_every_turn_until_the_fix(database):
    with FakeOllama(hidden=("tool",)) as server, Proxy(database, server.url) as proxy:
        for count in range(1, 7):
            server.hidden = ("tool",) if count < 5 else ()
            send(proxy, database, rounds(count))
    assert rows(database, FOUND) == [(number, "message-dropped", 0) for number in (1, 2, 3, 4)]
    assert [len(body["messages"]) for body in server.renders] == [3, 11]
    assert (server.harm, rows(database, "select distinct server from exchanges")) == ([], [("ollama",)])


def test_a_count_that_does_not_fit_the_last_proof_is_cause_to_ask_again(database):
    with FakeLlama() as server, Proxy(database, server.url) as proxy:
        send(proxy, database, rounds(1))
        send(proxy, database, rounds(2))
        whole = server.prompt
        server.prompt = lambda body: whole(body | {"messages": body["messages"][:-1]})
        send(proxy, database, [*rounds(3)[:-1], {"role": "tool", "tool_call_id": "c2", "content": "Hail. " * 90}])
    assert rows(database, "select exchange_id from probes where prompt is not null") == [(1,), (3,)]
    assert rows(database, FOUND) == [(3, "message-dropped", 0)]


def test_a_rendering_that_has_another_count_than_the_reply_proves_nothing(database):
    with FakeLlama("chatml") as server, Proxy(database, server.url) as proxy:
        server.answer = lambda seen: chat_reply("Sunny.", usage=(90, 2))
        proxy.chat("Weather?", tools=[tool("get_weather")])
    assert rows(database, FOUND) == []


@pytest.mark.parametrize("version", ["0.24.0", "0.12.0"])
def test_the_turns_that_ollama_cut_are_named_in_a_stream_with_no_count(database, version):
    with FakeOllama(version, context=200) as server, Proxy(database, server.url) as proxy:
        send(proxy, database, notes(2), stream=True)
        send(proxy, database, notes(7), stream=True)
    assert rows(database, FOUND) == [(2, "prompt-truncated", 0)]
    [(evidence,)] = rows(database, "select evidence from findings where code = 'prompt-truncated'")
    assert "left out messages 1 to 3 of 7, from “Note 0: " in evidence
    assert evidence.endswith("The context holds 200 tokens.")


@pytest.mark.parametrize(
    ("version", "path", "fields", "renders"),
    [
        ("0.11.4", "/api/chat", {}, 0),
        ("0.11.5", "/api/chat", {}, 1),
        ("0.11.5", "/v1/chat/completions", {}, 0),
        ("0.24.0", "/api/chat", {"keep_alive": 0}, 0),
        ("0.24.0", "/api/chat", {"options": {"num_ctx": 9000}, "shift": False}, 1),
        ("0.24.0", "/v1/messages", {}, 1),
    ],
)
def test_ollama_is_asked_to_render_only_where_that_is_harmless(database, version, path, fields, renders):
    with FakeOllama(version) as server, Proxy(database, server.url) as proxy:
        if path == "/v1/messages":
            server.loaded = server.context
            message = {"type": "message", "content": [{"type": "text", "text": "Yes."}], "stop_reason": "end_turn"}
            server.answer = lambda seen: json_reply(message)
        send(proxy, database, [ASK], path, **fields)
    assert (len(server.renders), server.harm) == (renders, [])
    assert all(body | fields == body for body in server.renders)


def test_ollama_does_not_render_while_a_request_for_another_model_waits(database):
    released = threading.Event()
    with FakeOllama() as server, Proxy(database, server.url) as proxy, ThreadPoolExecutor() as pool:
        generate = server.answer
        server.answer = lambda seen: (seen.json["model"] == "m" or released.wait(60)) and generate(seen)
        waiting = pool.submit(proxy.chat, "Hello", model="large")
        wait_until(lambda: server.seen)
        send(proxy, database, [ASK])
        released.set()
        waiting.result()
    assert server.renders == []


def test_the_prompt_is_shown_with_what_is_missing_and_says_when_the_server_has_changed(database):
    def shown(exchange_id, *flags, **options):
        return tapbench("show", exchange_id, "--prompt", "--db", database, *flags, **options)

    with FakeOllama(hidden=("tool",)) as server, Proxy(database, server.url, ui=True) as proxy:
        send(proxy, database, rounds(1))
        send(proxy, database, rounds(2))
        lines = shown(2).stdout.splitlines()
        assert lines[2].startswith("This is the prompt that the server renders now, as it ran at the time. It lacks 2")
        assert [line[:46] for line in lines[-3::2]] == ["⟦MISSING, left out: the result of look (messag"] * 2
        server.hidden = ()
        report = json.loads(shown(1, "--json").stdout)
        assert (report["server_changed"], "Sleet" in report["prompt"], len(report["missing"])) == (True, False, 1)
        page = httpx.get(f"{proxy.ui_url}/-/exchange/1", trust_env=False).text
        assert "The server has changed since: its template." in page
        assert "&lt;user&gt; Weather in &lt;b&gt;Oslo&lt;/b&gt;?" in page
        assert '<span class="removed">⟦MISSING, left out: the result of look (message 3)' in page
        server.loaded = None
        assert "asking Ollama now could load or wake the model" in shown(2, status=1).stderr
    assert server.harm == []


def test_the_server_of_an_imported_exchange_is_not_asked_and_its_stored_prompt_can_be_forgotten(database, tmp_path):
    other = tmp_path / "other.db"
    with FakeLlama() as server:
        whole = server.prompt
        server.prompt = lambda body: f"Only the template says kumquat. {whole(body)}"
        with Proxy(database, server.url) as proxy:
            proxy.chat("Hello")
        tapbench("import", "-", "--db", other, input=tapbench("export", "--db", database).stdout)
        server.probed.clear()
        assert "kumquat" in tapbench("show", 1, "--prompt", "--db", other).stdout
        assert server.probed == []
    tapbench("forget", "--containing", "kumquat", "--yes", "--db", other)
    assert rows(other, "select count(*) from probes") == [(0,)]
