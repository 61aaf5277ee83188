"""The official openai client, through the proxy, on a real llama-server; then Datasette, and a replay."""

import json

import httpx
import openai
import openai.lib.streaming.chat
import pytest

from tests.support.llama import WEATHER, WITH_TOOLS, llama_server
from tests.support.product import Proxy, rows, tapbench, wait_until

pytestmark = pytest.mark.live
SYSTEM = "You are a helpful assistant."


def turn(client, messages, stream):
    asked = {"model": "local", "messages": messages, "tools": [WEATHER], "temperature": 0, "max_tokens": 60}
    if not stream:
        return client.chat.completions.create(**asked)
    state = openai.lib.streaming.chat.ChatCompletionStreamState()
    for chunk in client.chat.completions.create(**asked, stream=True, stream_options={"include_usage": True}):
        state.handle_chunk(chunk)
    return state.current_completion_snapshot


def converse(proxy, label, city, stream):
    client = openai.OpenAI(base_url=f"{proxy.url}/t/{label}/v1", api_key="sk-live-secret", max_retries=0)
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": f"What is the weather in {city}?"}]
    first = turn(client, messages, stream)
    [made] = first.choices[0].message.tool_calls
    assert (made.function.name, json.loads(made.function.arguments)) == ("get_weather", {"city": city})
    function = {"name": made.function.name, "arguments": made.function.arguments}
    result = f"The weather in {city} is sunny, 21C. Now answer the user in one plain sentence."
    messages += [
        {"role": "assistant", "tool_calls": [{"id": made.id, "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": made.id, "content": result},
    ]
    second = turn(client, messages, stream)
    assert "21" in second.choices[0].message.content
    return [first, second]


def test_a_tool_conversation_is_recorded_shown_and_replayed_on_a_second_model(database):
    with llama_server("360M", *WITH_TOOLS) as url, Proxy(database, url, ui=True) as proxy:
        replies = converse(proxy, "whole", "Paris", stream=False) + converse(proxy, "streamed", "Rome", stream=True)
        proxy.wait_for("#4 ")

        def table():
            try:
                return httpx.get(f"{proxy.ui_url}/tap/exchanges.json?_shape=array&_sort=id", trust_env=False).json()
            except httpx.TransportError:
                return None

        shown = wait_until(table)
    print(proxy.output)
    columns = (
        "client",
        "stream",
        "conversation_id",
        "system_chars",
        "tools_count",
        "tool_calls_count",
        "finish_reason",
    )
    assert [tuple(row[name] for name in columns) for row in shown] == [
        ("whole", 0, 1, len(SYSTEM), 1, 1, "tool_calls"),
        ("whole", 0, 1, len(SYSTEM), 1, 0, "stop"),
        ("streamed", 1, 2, len(SYSTEM), 1, 1, "tool_calls"),
        ("streamed", 1, 2, len(SYSTEM), 1, 0, "stop"),
    ]
    for row, reply in zip(shown, replies, strict=True):
        assert (row["prompt_tokens"], row["completion_tokens"]) == (
            reply.usage.prompt_tokens,
            reply.usage.completion_tokens,
        )
        assert (row["model"], row["served_model"]) == ("local", "SmolLM2-360M.gguf")
        assert row["content"] == (reply.choices[0].message.content or None)
        assert row["tools_chars"] == len(json.dumps(WEATHER, separators=(",", ":")))
        # The server's own clock runs inside the proxy's.
        assert 0 < row["prompt_ms"] + row["generation_ms"] <= row["latency_ms"]
        assert row["prompt_ms"] <= row["ttft_ms"] < row["latency_ms"] if row["stream"] else row["ttft_ms"] is None

    with llama_server("135M", *WITH_TOOLS) as url:
        print(tapbench("replay", "--to", f"small={url}", "--db", database).stdout)
    replayed = rows(
        database,
        """select source_exchange_id, t.status, verdict != 'error', served_model
           from trials t join exchanges e on e.trial_id = t.id order by t.id""",
    )
    assert replayed == [(number, "done", 1, "SmolLM2-135M.gguf") for number in (1, 2, 3, 4)]
    assert not [file for file in database.parent.rglob("*") if file.is_file() and b"sk-live" in file.read_bytes()]
