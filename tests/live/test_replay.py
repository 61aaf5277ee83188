import json

import pytest
from openai import OpenAI

from tests.support.llama import WEATHER, WITH_TOOLS, free_port, llama_server
from tests.support.product import Proxy, rows, tapbench

pytestmark = pytest.mark.live


def converse(client, city, stream):
    settings = {"model": "local", "tools": [WEATHER], "temperature": 0, "max_tokens": 48}

    def ask():
        if not stream:
            return client.chat.completions.create(messages=messages, **settings).choices[0].message
        with client.chat.completions.stream(messages=messages, **{**settings, "tools": [strict]}) as events:
            return events.until_done().current_completion_snapshot.choices[0].message

    strict = {**WEATHER, "function": {**WEATHER["function"], "strict": True}}
    messages = [{"role": "user", "content": f"What is the weather in {city}?"}]
    [call] = ask().tool_calls
    made = {
        "id": call.id,
        "type": "function",
        "function": {"name": "get_weather", "arguments": call.function.arguments},
    }
    messages.append({"role": "assistant", "content": "", "tool_calls": [made]})
    messages.append({"role": "tool", "tool_call_id": call.id, "content": "Sunny, 21 C"})
    ask()


def test_captures_from_the_larger_model_replay_on_the_smaller_turn_by_turn_and_followed(database):
    def replay(*flags):
        return json.loads(tapbench("replay", "--db", database, "--json", *flags).stdout)

    port = free_port()
    with llama_server("360M", *WITH_TOOLS, port=port) as url:
        with Proxy(database, url) as proxy:
            client = OpenAI(base_url=f"{proxy.url}/v1", api_key="none", max_retries=0)
            converse(client, "Paris", stream=False)
            converse(client, "Oslo", stream=True)
        [baseline] = replay("--baseline")["contenders"]
    assert (baseline["agreement"]["trials"], baseline["agreement"]["clusters"]) == (4, 2)
    assert baseline["verdicts"]["same-call"] >= 2

    with llama_server("135M", *WITH_TOOLS, port=port, context=1024) as url:
        refused = tapbench("replay", "--db", database, "--to", url, "--baseline", status=1)
        [planned] = replay("--to", url, "--dry-run")["contenders"]
        _, small = replay("--add-to", 1, "--to", f"small={url}")["contenders"]
        followed = replay("--to", f"small={url}", "--follow")

    assert "now serves another model" in refused.stderr
    assert [(each["context"], each["fits"]) for each in planned["requests"]] == [(1024, True)] * 4
    assert "135M" in small["served_models"][0]
    assert (small["agreement"]["trials"], small["missing"], small["skipped"]) == (4, 0, {})
    assert small["against_baseline"]["verdict"] == "too little data"
    assert small["speed"]["tokens_per_second"]["median"] > 0
    assert [(each["recorded_turns"], each["recorded_calls"] >= 1) for each in followed["journeys"]] == [(1, True)] * 2
    assert rows(database, "select count(*) from exchanges where origin = 'proxy'") == [(4,)]
