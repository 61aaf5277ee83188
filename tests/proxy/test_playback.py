import asyncio
import contextlib
import json
import threading
import time

import httpx
import openai
import pytest

from tapbench.errors import UsageError
from tapbench.proxy.listen import listen, serve_until, url_of
from tapbench.proxy.playback import Playback
from tapbench.store.selection import Selection
from tests.support import dialects
from tests.support.captures import capture
from tests.support.upstream import Scripted, call, chat_reply, json_reply, tool

CHAT = "/v1/chat/completions"


@contextlib.contextmanager
def playing(database, *arguments, **options):
    """Gives a client, whose `told` is what the terminal was told."""
    told, stop = [], threading.Event()
    app = Playback(database, *arguments, log=told.append, **options)
    with listen("127.0.0.1", 0, "--port") as listener:
        client = httpx.Client(base_url=url_of(listener), trust_env=False, verify=False, timeout=60)
        client.told = told
        thread = threading.Thread(target=asyncio.run, args=(serve_until(app, listener, stop),))
        thread.start()
        try:
            yield client
        finally:
            client.close()
            stop.set()
            thread.join()


def ask(text="hi", **fields):
    return {"model": "m", "messages": [{"role": "user", "content": text}], **fields}


def said(response):
    return response.json()["choices"][0]["message"]["content"] if response.is_success else response.status_code


def history(first="a", second="b", arguments='{"city": "Oslo", "days": 5}'):
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Weather?"},
        {"role": "assistant", "tool_calls": [call("weather", arguments, first), call("clock", {}, second)]},
        {"role": "tool", "tool_call_id": first, "content": "rain"},
        {"role": "tool", "tool_call_id": second, "content": "noon"},
    ]
    return {"model": "m", "messages": messages, "tools": [tool("weather", city="string"), tool("clock")]}


def test_the_status_headers_and_bytes_are_as_recorded_less_masked_headers(db, database):
    headers = {"Content-Type": "text/event-stream", "Set-Cookie": "REDACTED", "Connection": "close", "Server": "x"}
    capture(db, ask(), Scripted([b"data: \xff", b"one\n\n", b"data: [DONE]\n\n"], 201, headers))
    with playing(database) as client:
        response = client.post(CHAT, json=ask())
    assert (response.status_code, response.content) == (201, b"data: \xffone\n\ndata: [DONE]\n\n")
    assert dict(response.headers) == {
        "content-type": "text/event-stream",
        "server": "x",
        "transfer-encoding": "chunked",
    }


def test_a_cut_is_played_as_a_cut_after_its_chunks(db, database):
    capture(db, ask(), Scripted([b"data: one\n\n", b"data: tw"]), outcome="upstream-cut")
    chunks = []
    with playing(database) as client, pytest.raises(httpx.RemoteProtocolError):  # noqa: SIM117
        with client.stream("POST", CHAT, json=ask()) as response:
            chunks += response.iter_raw()
    assert chunks == [b"data: one\n\n", b"data: tw"]


def test_spelling_ids_sampling_and_the_order_of_tools_and_results_make_no_difference(db, database):
    capture(db, history() | {"temperature": 0}, chat_reply("wet"))
    asked = history("x9", "y7", '{"days":5.0,"city":"Oslo"}') | {"temperature": 1, "max_tokens": 9, "stream": False}
    asked["messages"][3:] = asked["messages"][:2:-1]
    asked["tools"].reverse()
    with playing(database) as client:
        assert said(client.post("/chat/completions", content=json.dumps(asked, indent=3, sort_keys=True))) == "wet"


def test_each_thing_that_decides_a_reply_makes_a_miss_that_the_terminal_explains(db, database):
    capture(db, ask("Something else"))
    capture(db, history())
    swapped, reworded = history(), history()
    swapped["messages"][3]["tool_call_id"], swapped["messages"][4]["tool_call_id"] = "b", "a"
    reworded["messages"][0]["content"] = "Be \x1b[2Jlong."
    changes = {
        "model: m → n": history() | {"model": "n"},
        "stream: false → true": history() | {"stream": True},
        "tool_choice: auto → required": history() | {"tool_choice": "required"},
        'response_format: null → {"type":"json_object"}': history() | {"response_format": {"type": "json_object"}},
        "tools.weather.parameters.properties.city.type: string → number": history()
        | {"tools": [tool("weather", city="number"), tool("clock")]},
        "messages.3.calls[0].arguments.city: Oslo → Rome": history(arguments='{"city": "Rome", "days": 5}'),
        "messages.4.text: rain → noon\n  messages.5.text: noon → rain": swapped,
        'messages.1.text: Be brief. → "Be \\u001b[2Jlong."': reworded,
    }
    with playing(database) as client:
        assert [said(client.post(f"/t/c{CHAT}", json=asked)) for asked in changes.values()] == [404] * 8
    opening = f"miss  c POST {CHAT}: the nearest capture is #2 (recorded → asked)\n  "
    assert client.told == [opening + difference for difference in changes]


def test_the_nearest_capture_is_found_behind_much_later_traffic(db, database):
    capture(db, history())
    for number in range(30):
        capture(db, ask(f"other {number}"))
    asked = history()
    asked["messages"][4]["content"] = "one o'clock"
    with playing(database) as client:
        client.post(CHAT, json=asked)
    assert client.told[0].endswith("#1 (recorded → asked)\n  messages.5.text: noon → one o'clock")


def test_a_miss_is_not_retried_by_the_openai_client_and_shows_it_no_recorded_text(db, database):
    capture(db, ask("the secret plan"))
    with playing(database) as client, pytest.raises(openai.NotFoundError) as raised:
        openai.OpenAI(base_url=f"{client.base_url}/v1", api_key="k").chat.completions.create(**ask("the plan"))
    assert len(client.told) == 1
    assert raised.value.body == {
        "message": "tapbench: no recorded request matches. Playback's terminal shows the nearest one.",
        "type": "playback_error",
        "param": None,
        "code": "not_recorded",
    }


def test_requests_that_differ_only_in_an_image_are_told_apart(db, database):
    def picture(data):
        return ask([{"type": "text", "text": "What is it?"}, {"type": "image_url", "image_url": {"url": data}}])

    capture(db, picture("data:1"), chat_reply("cat"))
    capture(db, picture("data:2"), chat_reply("dog"))
    with playing(database) as client:
        assert [said(client.post(CHAT, json=picture(f"data:{n}"))) for n in (2, 1, 3)] == ["dog", "cat", 404]


def test_a_repeated_request_is_answered_in_order_and_then_with_the_last_for_each_client(db, database):
    for reply in (json_reply({}, 503), chat_reply("one"), chat_reply("two")):
        capture(db, ask(), reply)
    with playing(database) as client:
        answers = [said(client.post(f"/t/{name}{CHAT}", json=ask())) for name in "aaaab"]
    assert answers == [503, "one", "two", "two", 503]


def test_a_client_gets_its_own_captures_first_and_a_runs_traffic_comes_last(db, database):
    capture(db, ask(), chat_reply("replayed"), client="tapbench-replay", origin="replay")
    capture(db, ask(), chat_reply("a's"), client="a")
    capture(db, ask(), chat_reply("b's"), client="b", upstream="big")
    with playing(database) as client:
        prefixes = ("/t/b", "/t/a", "/t/a", "/t/new", "/t/a/u/big", "/u/none")
        answers = [said(client.post(prefix + CHAT, json=ask())) for prefix in prefixes]
    assert answers == ["b's", "a's", "a's", "a's", "b's", 404]


def test_a_reply_that_the_client_broke_off_plays_only_when_there_is_no_other(db, database):
    for text in ("again", "once"):
        capture(db, ask(text), Scripted([b"data: "]), outcome="client-left")
    capture(db, ask("again"), chat_reply("whole"))
    with playing(database) as client:
        assert said(client.post(CHAT, json=ask("again"))) == "whole"
        with pytest.raises(httpx.RemoteProtocolError):
            client.post(CHAT, json=ask("once"))


@pytest.mark.parametrize("dialect", dialects.DIALECTS)
def test_every_dialect_plays_whatever_the_call_ids(db, database, dialect):
    def body(call_id):
        made = dialects.call("weather", {"city": "Oslo"}, call_id)
        turns = [dialects.user("Weather?"), dialects.assistant("", made), dialects.result(made, "rain")]
        return dialects.request_body(dialect, turns, stream=True)

    _, chunks = dialects.reply_chunks(dialect, dialects.Answer("Wet."), stream=True)
    capture(db, body("call_1"), Scripted(chunks), path=dialects.PATHS[dialect])
    with playing(database) as client:
        assert client.post(dialects.PATHS[dialect], content=body("call_2")).content == b"".join(chunks)


def test_requests_for_no_generation_play_too(db, database):
    capture(db, b"", json_reply("models"), method="GET", path="/v1/models")
    capture(db, b"", json_reply("props"), method="GET", path="/props", query="model=a&key=REDACTED")
    capture(db, {"input": "é", "n": 1}, json_reply("vector"), path="/v1/embeddings")
    capture(db, b"{broken", json_reply("not JSON", 400))
    with playing(database) as client:
        assert client.get("/t/x/v1/models").json() == "models"
        assert client.get("/props?key=anything&model=a").json() == "props"
        assert client.post("/v1/embeddings", content='{"n":1,"input":"é"}').json() == "vector"
        assert client.post(CHAT, content=b"{broken").json() == "not JSON"
        assert client.get("/health").json() == {"status": "ok"}
        misses = client.get("/props?model=b"), client.post("/v1/embeddings", json={"input": "e", "n": 1})
    assert [response.status_code for response in misses] == [404, 404]


def test_an_unknown_host_and_a_large_body_are_refused(db, database):
    capture(db, ask())
    with playing(database, hosts=["box.test"], max_body=100) as client:
        hosts = ("other.test", "box.test:1", "localhost")
        assert [said(client.post(CHAT, json=ask(), headers={"host": h})) for h in hosts] == [403, "hello", "hello"]
        assert said(client.post(CHAT, json=ask("x" * 100))) == 413


def test_only_the_selection_plays_or_is_named_as_nearest(db, database):
    capture(db, ask("old"))
    capture(db, ask("new"))
    with playing(database, Selection(limit=1)) as client:
        assert [said(client.post(CHAT, json=ask(text))) for text in ("old", "new")] == [404, "hello"]
    assert "#2" in client.told[0]
    with pytest.raises(UsageError, match="bad --where"):
        Playback(database, Selection(where="nonsense"))


def test_a_paced_reply_does_not_end_before_the_recorded_one_did(db, database):
    capture(db, ask(), latency_ms=300)
    with playing(database, paced=True) as client:
        started = time.monotonic()
        client.post(CHAT, json=ask())
        assert time.monotonic() - started > 0.29


def test_a_damaged_capture_is_a_plain_error(db, database):
    capture(db, ask())
    db.execute("update requests set sha256 = x'00'")
    with playing(database) as client:
        assert said(client.post(CHAT, json=ask())) == 500
    assert "exchange 1 is damaged" in client.told[0]


def test_a_websocket_is_refused_as_the_proxy_refuses_it(db, database):
    capture(db, ask())
    with playing(database) as client:
        assert client.get("/v1/responses", headers={"connection": "upgrade", "upgrade": "websocket"}).status_code == 426


def test_tools_of_one_name_in_other_namespaces_are_another_request(db, database):
    def asked(namespace):
        return {"input": "hi", "tools": [{"type": "namespace", "name": namespace, "tools": [{"name": "search"}]}]}

    capture(db, asked("notes"), json_reply({"output": []}), path="/v1/responses")
    with playing(database) as client:
        assert [client.post("/v1/responses", json=asked(each)).status_code for each in ("notes", "seeds")] == [200, 404]
