import socket
from dataclasses import replace

from tests.support.captures import capture
from tests.support.product import Proxy, rows
from tests.support.upstream import call, chat_reply, json_reply, tool

FOUND = "select exchange_id, code, cause from findings order by id"


def turn(system, *said, tools=("a", "b")):
    messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(said)]
    return {"messages": [{"role": "system", "content": system}, *messages], "tools": [tool(name) for name in tools]}


def test_a_turn_is_judged_against_the_one_before_it(db, database):
    capture(db, turn("It is 10:00.", "Hi"))
    capture(db, turn("It is 10:00.", "Hi", "hello", "And?"))
    capture(db, turn("It is 10:01.", "Hi", "hello", "And?", "hello", "So?"))
    capture(db, turn("It is 10:01.", "Hi", "hello", "And?", "hello", "So?", "hello", "Well?", tools="ba"))
    assert rows(database, FOUND) == [(3, "cache-bust", "system prompt"), (4, "cache-bust", "tools")]


def test_traffic_that_is_no_generation_is_not_judged(db, database):
    capture(db, b"", json_reply({"error": "no"}, 404), method="GET", path="/api/tags")
    capture(db, turn("", "Hi"), json_reply({"error": "no"}, 404))
    assert rows(database, FOUND) == [(2, "upstream-error", "status 404")]


def test_hostile_replies_and_schemas_neither_stall_the_recorder_nor_reach_the_network(database, upstream):
    def offering(schema):
        return [{"type": "function", "function": {"name": "f", "parameters": schema}}]

    costly = {"type": "object", "properties": {"text": {"type": "string", "pattern": "^(a+)+$"}}}
    cases = [
        (offering({}), chat_reply("<tool_call><think><function=" * 380_000)),
        (offering(costly), chat_reply(calls=[call("f", {"text": "a" * 100 + "!"})])),
        (offering({"$ref": f"{upstream.url}/schema.json"}), chat_reply(calls=[call("f", {"text": "a"})])),
        (offering({}), chat_reply(calls=[call("g")])),
    ]
    with Proxy(database, upstream.url) as proxy:
        for number, (tools, reply) in enumerate(cases):
            upstream.answer = lambda seen, reply=reply: reply
            proxy.chat(f"Case {number}", tools=tools)
    assert rows(database, "select outcome, parse_error from exchanges") == [("complete", None)] * 4
    assert rows(database, "select code from findings where exchange_id = 4") == [("unknown-tool",)]
    assert [seen.path for seen in upstream.seen] == ["/v1/chat/completions"] * 4


def test_a_call_that_the_client_did_not_wait_for_is_owed_no_result(db, database):
    whole = chat_reply(calls=[call("a")], stream=True)
    for outcome, chunks in (("complete", whole.chunks), ("client-left", whole.chunks[:1])):
        asked = turn("Be brief.", outcome)
        capture(db, asked, replace(whole, chunks=chunks), outcome=outcome)
        asked["messages"].append({"role": "user", "content": "Stop it."})
        capture(db, asked)
    assert rows(database, FOUND) == [(2, "result-missing", "a")]


def test_an_error_of_the_proxys_own_is_not_quoted_as_the_servers(database, upstream):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{closed.getsockname()[1]}"
        upstream.answer = lambda seen: None  # it hangs up without a word
        with Proxy(database, f"up={upstream.url}", f"down={down}", flags=("--max-body", "1K")) as proxy:
            for name, text in (("down", "Hi"), ("typo", "Hi"), ("up", "Hi"), ("up", "long " * 300)):
                proxy.client.post(f"/u/{name}/v1/chat/completions", json=turn("", text, tools=()))
    refused, unknown, dropped, large = (text for (text,) in rows(database, "select evidence from findings order by id"))
    assert refused == f"The request reached no server: cannot reach {down}: connection refused. Is the server running?"
    assert unknown == "The request reached no server: there is no upstream named 'typo'. Choose from: up, down."
    assert dropped.startswith(f"The connection dropped: {upstream.url} did not finish its reply: ")
    assert large.startswith("tapbench refused the request: the request's body is over the limit of 1 KiB.")


def test_a_turn_on_another_model_had_no_cache_to_lose(db, database):
    capture(db, turn("Be brief.", "Hi") | {"model": "small"})
    capture(db, turn("Be brief.", "Hi", "hello", "And?", tools="abc") | {"model": "large"})
    capture(db, turn("Be brief.", "Hi", "hello", "And?", "hello", "So?") | {"model": "large"})
    assert rows(database, "select previous_id from exchanges order by id") == [(None,), (1,), (2,)]
    assert rows(database, FOUND) == [(3, "cache-bust", "tools")]
