"""Each server is known by what it says of itself. The answers are a table here, so no network is used."""

import asyncio
import dataclasses
import json
import subprocess
import sys

import pytest

from tapbench.servers.asking import NotReady, ProbeAnswer
from tapbench.servers.identifying import find_server
from tapbench.servers.proving import examine_prompt
from tapbench.wire.parse import parse_request

PROPS = {"default_generation_settings": {"n_ctx": 4096}, "total_slots": 1}
LLAMA = {"/props": PROPS | {"build_info": "b9222-abc"}}
OLLAMA = {"/api/version": {"version": "0.24.0"}, "/api/ps": {"models": [{"name": "m:latest", "context_length": 4096}]}}
LOADED = {"key": "m", "max_context_length": 131072, "loaded_instances": [{"config": {"context_length": 4096}}]}
SWAP = {
    "/api/version": {"version": "250", "commit": "abc"},
    "/running": {"running": [{"model": "m", "cmd": "/opt/llama-server -m m.gguf -c 8192 -np 2 --api-key sk-1"}]},
}


@dataclasses.dataclass
class Table:
    """An `Asker`. An answer is an object, a status, or a function of the body."""

    answers: dict
    prefix: str = ""
    asked: list = dataclasses.field(default_factory=list)

    def under(self, prefix):
        return dataclasses.replace(self, prefix=prefix)

    async def ask(self, path, body=None):
        self.asked.append(self.prefix + path)
        answer = self.answers.get(self.prefix + path, 404)
        answer = answer(body) if callable(answer) else answer
        return ProbeAnswer(200, answer) if isinstance(answer, dict) else ProbeAnswer(answer, {})


def listing(owner, **fields):
    return {"/v1/models": {"data": [{"id": "m", "owned_by": owner, **fields}]}}


def naming(software):
    return {"/props": PROPS, "/.well-known/serviceinfo": {"software": {"name": software}}}


def described(asker):
    snapshot = asyncio.run(find_server(asker, "m")).snapshot
    return snapshot.server, snapshot.gateway, snapshot.context


def examined(answers, dialect, body, counted):
    async def run():
        running = await find_server(Table(answers), "m")
        return await examine_prompt(running, parse_request(dialect, json.dumps(body).encode()), counted)

    return asyncio.run(run())


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        (LLAMA, ("llama-server", None, 4096)),
        ({"/props": PROPS}, ("llama-server", None, 4096)),
        (
            {"/props": {"role": "router"}, "/props?model=m&autoload=false": LLAMA["/props"]},
            ("llama-server", None, 4096),
        ),
        ({"/props": {"role": "router"}, "/props?model=m&autoload=false": 400}, ("llama-server", None, None)),
        (OLLAMA, ("ollama", None, 4096)),
        (listing("vllm", max_model_len=4096), ("vllm", None, 4096)),
        (listing("sglang", max_model_len=4096), ("sglang", None, 4096)),
        ({"/api/v1/models": {"models": [LOADED]}}, ("lm-studio", None, 4096)),
        ({"/api/v1/models": {"models": [LOADED | {"loaded_instances": []}]}}, ("lm-studio", None, None)),
        (listing("me"), ("llama-cpp-python", None, None)),
        (naming("TabbyAPI"), ("tabbyapi", None, 4096)),
        (naming("KoboldCpp") | OLLAMA, ("koboldcpp", None, 4096)),
        (SWAP, ("llama-server", "llama-swap", 4096)),
        ({"/health/liveliness": {}} | listing("openai"), (None, "litellm", None)),
        (listing("someone", context_length=4096), (None, None, 4096)),
        ({}, (None, None, None)),
    ],
)
def test_each_server_is_known_with_its_running_context(answers, expected):
    assert described(Table(answers)) == expected


@pytest.mark.parametrize("running", [SWAP["/running"], {"running": []}, 401])
def test_nothing_is_asked_under_llama_swaps_direct_route(running):
    asker = Table({"/running": running}, "/upstream/m")
    described(asker)
    assert asker.asked == ["/running"]


def test_llama_cpp_python_is_not_asked_for_its_models_which_would_end_a_stream():
    asker = Table({"/extras/tokenize/count": 405} | listing("me"))
    assert described(asker)[0] == "llama-cpp-python"
    assert "/v1/models" not in asker.asked


@pytest.mark.parametrize("status", [None, 503])
def test_a_server_that_is_absent_or_starting_is_asked_one_question(status):
    asker = Table({"/props": status})
    with pytest.raises(NotReady):
        described(asker)
    assert asker.asked == ["/props"]


def test_a_rendering_with_another_count_than_the_replys_proves_nothing():
    answers = LLAMA | {"/apply-template": {"prompt": "nothing of it"}, "/tokenize": {"tokens": [1, 2, 3]}}
    body = {"messages": [{"role": "user", "content": "Hello"}]}
    assert examined(answers, "chat", body, 3).proof.dropped == ("user 0.0",)
    assert examined(answers, "chat", body, 4).proof is None


def test_a_request_that_cannot_be_converted_truly_is_proved_by_counting_it_as_sent():
    answers = LLAMA | {
        "/apply-template": {"prompt": "unlike"},
        "/tokenize": {"tokens": [1]},
        "/v1/messages/count_tokens": lambda body: {"input_tokens": 5 + len(body["messages"][0]["content"].split())},
    }
    body = {"system": "Be brief.", "messages": [{"role": "user", "content": "Hello"}]}
    proof = examined(answers, "messages", body, 6).proof
    assert (proof.dropped, proof.by_counts, proof.confirmed) == (("system 0.0",), True, True)


@pytest.mark.parametrize(
    ("owner", "field", "setting", "gone"),
    [("vllm", "prompt", {"truncate_prompt_tokens": 2}, "user 0.0"), ("sglang", "text", {}, "user 1.0")],
)
def test_a_cut_by_tokens_names_the_message_that_went(owner, field, setting, gone):
    answers = listing(owner, max_model_len=3) | {
        "/tokenize": lambda body: {"tokens": [word for each in body["messages"] for word in each["content"].split()]},
        "/detokenize": lambda body: {field: " ".join(body["tokens"])},
    }
    body = {"messages": [{"role": "user", "content": "first words"}, {"role": "user", "content": "last remark"}]}
    proof = examined(answers, "chat", body | setting, 2).proof
    assert (proof.cut, proof.dropped, proof.needed_tokens) == ((gone,), (), 4)


@pytest.mark.parametrize(("capability", "dropped"), [("vision", ()), ("tools", ("image 0.0",))])
def test_an_image_reaches_only_an_ollama_model_that_has_vision(capability, dropped):
    answers = OLLAMA | {
        "/api/show": {"capabilities": ["completion", capability]},
        "/api/chat": {"_debug_info": {"rendered_template": "[img-0]What is this?", "image_count": 1}},
    }
    body = {"model": "m", "messages": [{"role": "user", "content": "What is this?", "images": ["iVBO"]}]}
    assert examined(answers, "ollama", body, None).proof.dropped == dropped


def test_the_servers_files_import_no_network_code():
    script = "import sys, tapbench.servers as s; s.known_servers(); print({'httpx', 'asyncio', 'ssl'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
