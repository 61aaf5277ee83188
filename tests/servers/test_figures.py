"""`exchanges.server` and the stored figures, from replies alone."""

import json

import pytest

from tapbench.store import exchanges
from tapbench.wire.parse import parse_reply
from tests.support.captures import capture
from tests.support.upstream import Scripted

ANSWER = {"choices": [{"message": {"content": "Yes."}, "finish_reason": "stop"}]}
ASKED = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
USAGE = {"prompt_tokens": 9, "completion_tokens": 2}


@pytest.mark.parametrize(
    ("fields", "headers", "expected"),
    [
        ({"timings": {"prompt_n": 9, "prompt_ms": 40, "predicted_ms": 70}}, {}, ("llama-server", 40, 70)),
        ({"system_fingerprint": "fp_ollama"}, {}, ("ollama", None, None)),
        ({"metrics": {"time_to_first_token_ms": 40, "generation_time_ms": 70}}, {}, ("vllm", 40, 70)),
        ({"stats": {"time_to_first_token": 0.5, "generation_time": 2}}, {}, ("lm-studio", 500, 2000)),
        ({"usage": USAGE | {"prompt_time": 0.5, "completion_time": 2}}, {"Server": "uvicorn"}, ("tabbyapi", 500, 2000)),
        ({"system_fingerprint": "0.32.2-0.32.5-macOS-15.1-arm64"}, {}, ("mlx-lm", None, None)),
        ({}, {"Server": "uvicorn", "Openai-Processing-Ms": "9"}, ("llama-cpp-python", None, None)),
        ({"system_fingerprint": "b1-3c585b3"}, {"X-Litellm-Version": "1.108"}, ("llama-server", None, None)),
        ({}, {"X-Litellm-Version": "1.108"}, ("litellm", None, None)),
        ({}, {"Server": "KoboldCppServer 1"}, ("koboldcpp", None, None)),
        ({"metrics": {"other": 1}}, {}, (None, None, None)),
    ],
)
def test_a_reply_names_its_server_and_gives_its_timings(db, fields, headers, expected):
    reply = Scripted([json.dumps(ANSWER | fields).encode()], headers={"Content-Type": "application/json"} | headers)
    stored = exchanges.get(db, capture(db, ASKED, reply))
    assert (stored.server, stored.prompt_ms, stored.generation_ms) == expected


def streamed(*thoughts):
    events = [{"choices": [{"delta": {"reasoning_content": text}}]} for text in thoughts]
    events.append({"id": "1", "choices": [{"delta": {"content": "Yes."}, "finish_reason": "stop"}]})
    return parse_reply("chat", [f"data: {json.dumps(event)}\n\n".encode() for event in events])


def test_llama_swaps_banner_is_neither_reasoning_nor_the_first_token():
    reply = streamed("━━━━━", "\n", "llama-swap loadi", "ng model: m\n", "Done! (8.21s)\n", "━━━━━", "\n", " ", "\n")
    assert (reply.reasoning, reply.content, reply.first_output_chunk) == ("", "Yes.", 9)


@pytest.mark.parametrize("thoughts", [("━━━━━", "\n", "A table."), ("━━",), ("Hm", ".")])
def test_reasoning_that_only_starts_like_the_banner_is_kept(thoughts):
    assert streamed(*thoughts).reasoning == "".join(thoughts)
