"""Errors and fixes in the terms that each server's own source has."""

import pytest

from tapbench.diagnose.cache_remedies import KeepLoaded
from tapbench.diagnose.observation import Observation, ServerFacts
from tapbench.diagnose.remedies import CallParser, MoreContext, ReasoningParser
from tapbench.servers import server_named
from tapbench.wire.model import Request
from tests.support.judging import Conversation, Refusal


@pytest.mark.parametrize(
    ("server", "remedy", "words"),
    [
        ("tabbyapi", MoreContext(9000), "max_seq_len and cache_size to 16384 or more"),
        ("tabbyapi", ReasoningParser(), "reasoning: true"),
        ("llama-swap", KeepLoaded(), "set it to 0"),  # without a ttl, globalTTL applies
        ("lm-studio", ReasoningParser(), "separates reasoning_content"),
        ("sglang", CallParser("deepseek_v41"), "--tool-call-parser deepseekv41."),
    ],
)
def test_a_fix_names_every_setting_that_it_takes(server, remedy, words):
    assert words in server_named(server).advise(remedy, Observation(Request("chat"))).words


@pytest.mark.parametrize(
    ("stream", "choice", "command"),
    [
        (False, "auto", ["--chat_format", "chatml-function-calling"]),
        (True, {"type": "function", "function": {"name": "get_time"}}, ["--chat_format", "chatml-function-calling"]),
        (True, "auto", []),
    ],
)
def test_llama_cpp_pythons_calling_format_is_tried_only_where_it_can_answer(stream, choice, command):
    seen = Observation(Request("chat", stream=stream, settings={"tool_choice": choice}))
    assert server_named("llama-cpp-python").advise(CallParser(), seen).applied_to([]) == command


def test_llama_cpp_pythons_refusal_to_stream_a_call_is_answered_with_another_way():
    refusal = Refusal(500, "Automatic streaming tool choice is not supported")
    finding = Conversation(stream=True).only(refusal, facts=ServerFacts(kind="llama-cpp-python"))
    assert "turn streaming off" in finding.fix


@pytest.mark.parametrize(
    ("status", "message", "fix"),
    [
        (500, "unspecific error: health check timed out after 2m0s", "raise healthCheckTimeout"),
        (500, "unspecific error: failed to start command 'vllm serve m --tool-call-parser x': no file", "cmd by hand"),
        (503, "[m] process is not ready", "cmd by hand"),
        (404, "no router for requested model", "exactly as the server lists it"),
        (404, "no local server found for requested model", "exactly as the server lists it"),
    ],
)
def test_llama_swaps_errors_get_their_own_fix(status, message, fix):
    finding = Conversation().only(Refusal(status, message))
    assert (finding.code, fix in finding.fix) == ("upstream-error", True)


def test_tabbyapis_overflow_gives_the_size_that_is_needed():
    refusal = Refusal(400, "Prompt length 9000 exceeds the available context size of 4096 tokens")
    assert "to 16384 or more" in Conversation().only(refusal, facts=ServerFacts(kind="tabbyapi")).fix


def test_sglangs_refusal_of_an_output_limit_above_its_context_is_an_overflow():
    refusal = Refusal(
        400, "max_completion_tokens is too large: 32000.This model supports at most 8192 completion tokens."
    )
    assert "Lower max_tokens to 2048" in Conversation().only(refusal, settings={"max_tokens": 32000}).fix


def test_openais_refusal_of_an_output_limit_is_about_that_setting_alone():
    refusal = Refusal(400, "max_tokens is too large: 32000. This model supports at most 8192 completion tokens.")
    finding = Conversation().only(refusal, settings={"max_tokens": 32000})
    assert finding.fix == "Set max_tokens to a value that the error allows."


@pytest.mark.parametrize(("cap", "context"), [(4096, 4096), (65536, 32768)])
def test_a_cap_on_each_of_llama_servers_slots_limits_its_context(cap, context):
    command = f"llama-server -c 32768 --kv-unified-per-slot {cap}"
    assert server_named("llama-server").read_command(command).context == context
