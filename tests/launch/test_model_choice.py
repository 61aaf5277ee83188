import pytest

from tapbench.config import Target
from tapbench.errors import UsageError
from tapbench.runs.agents.model_choice import NoServer, choose_model
from tests.support.stand_ins import listing
from tests.support.upstream import Upstream, json_reply


def chosen(upstream, model=None, context=None, key=None, on_load=None):
    choice = choose_model(Target("server", upstream.url), model, context, key, on_load)
    return choice.model, choice.context, *choice.notes


def test_the_only_model_that_can_chat_is_chosen_with_its_context(upstream):
    upstream.probes = listing("text-embedding-nomic", "qwen")
    assert (chosen(upstream), chosen(upstream, context=100)) == (("qwen", 8192), ("qwen", 100))


def test_the_context_of_a_llama_server_is_that_of_one_slot(upstream):
    upstream.probes = listing("qwen.gguf", context=None)
    upstream.probes["/props"] = lambda _: json_reply(
        {"default_generation_settings": {"n_ctx": 2048}, "build_info": "b1"}
    )
    assert chosen(upstream) == ("qwen.gguf", 2048)


def test_several_models_are_listed_as_flags(upstream):
    upstream.probes = listing("qwen:latest", "my llama")
    with pytest.raises(
        UsageError, match=r"^there are 2 models. Choose one:\n  --model qwen:latest\n  --model 'my llama'$"
    ):
        chosen(upstream)
    assert chosen(upstream, "qwen") == chosen(upstream, "openai/qwen") == ("qwen:latest", 8192)
    assert chosen(upstream, "my lama", 100) == (
        "my lama",
        100,
        "The server does not list 'my lama'. Did you mean 'my llama'?",
    )


def test_what_a_server_does_not_say_is_noted_and_not_guessed(upstream):
    upstream.probes = listing()
    assert chosen(upstream) == (
        "local",
        None,
        "The server lists no model, so the agent asks for 'local'. Name another with --model.",
        "The server does not say how large its context is. Give that with --context.",
    )


def test_the_key_is_sent_only_to_a_server_that_asks_for_one(upstream):
    upstream.probes = listing("qwen")
    chosen(upstream, key="secret")
    assert {seen.header("authorization") for seen in upstream.probed} == {None}
    models = upstream.probes["/v1/models"]
    upstream.probes["/v1/models"] = lambda seen: models(seen) if seen.header("authorization") else json_reply({}, 401)
    assert chosen(upstream, key="secret") == ("qwen", 8192)


def test_ollama_loads_a_model_to_tell_its_context_only_when_that_is_allowed(upstream):
    loaded, told = [], []

    def load(seen):
        assert list(seen.json) == ["model"]  # with no prompt it generates nothing
        loaded.append({"name": seen.json["model"], "context_length": 4096})
        return json_reply({})

    upstream.probes = listing("qwen:8b", context=None) | {
        "/api/version": lambda _: json_reply({"version": "0.24.0"}),
        "/api/ps": lambda _: json_reply({"models": loaded}),
        "/api/generate": load,
    }
    assert (chosen(upstream)[1], loaded) == (None, [])
    assert chosen(upstream, on_load=told.append) == chosen(upstream, on_load=told.append) == ("qwen:8b", 4096)
    assert told == ["qwen:8b"]


def test_a_server_that_is_down_is_named():
    with Upstream() as gone:
        pass
    with pytest.raises(NoServer, match=f"no model server answers at {gone.url}. Start it"):
        chosen(gone)
