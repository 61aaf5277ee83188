"""Healthy exchanges that look like faults, each beside the fault that it looks like."""

import json

import pytest

from tapbench.assess import findings_of
from tapbench.diagnose.observation import EarlierExchange, Observation
from tapbench.wire.parse import parse_reply, parse_request
from tests.support.dialects import call
from tests.support.judging import WEATHER

QUESTION = {"role": "user", "content": "Is it wet in Oslo?"}
CALL = {"id": "c1", "type": "function", "function": {"name": "get_weather", "arguments": '{"city": "Oslo"}'}}
ANSWERED = [
    QUESTION,
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "No"},
]
WITH_TOOL = {"model": "local", "messages": [QUESTION], "tools": [{"type": "function", "function": WEATHER}]}


def findings(request, reply, dialect="chat", status=200, **observed):
    sent = parse_request(dialect, json.dumps(request).encode())
    received = parse_reply(dialect, [json.dumps(reply).encode()], status=status)
    return findings_of(Observation(sent, received, status, **observed), lambda code, error: pytest.fail(repr(error)))


def codes(*exchange, **options):
    return [finding.code for finding in findings(*exchange, **options)]


def chat_reply(finish="stop", usage=None, **message):
    return {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}


def counted(tokens):
    return chat_reply(
        content="It is dry.", usage={"prompt_tokens": tokens, "prompt_tokens_details": {"cached_tokens": 0}}
    )


@pytest.mark.parametrize(("model", "found"), [("google/gemini-2.5-flash", []), ("gemma-3", ["tools-dropped"])])
def test_a_count_that_leaves_out_markup_does_not_show_dropped_tools(model, found):
    assert codes(WITH_TOOL | {"model": model}, counted(35)) == found


@pytest.mark.parametrize(("count_before", "causes"), [(35, []), (160, ["result"])])
def test_tools_that_were_just_called_are_missing_only_if_the_prompt_shrank(count_before, causes):
    before = EarlierExchange(200, 1, prompt_tokens=count_before, calls=(call("get_weather", id="c1"),))
    found = findings(WITH_TOOL | {"messages": ANSWERED}, counted(45), earlier=(before,))
    assert [finding.cause for finding in found] == causes


def test_tools_that_go_missing_after_a_result_are_not_blamed_on_a_model_without_tools():
    [finding] = findings(WITH_TOOL | {"messages": ANSWERED}, counted(45))
    assert finding.fix == "Give the server a chat template that renders the tools after a result too."
