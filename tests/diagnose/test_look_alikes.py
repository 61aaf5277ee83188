"""Healthy exchanges that look like faults, each beside the fault that it looks like."""

import json

import pytest

from tapbench.assess import findings_of
from tapbench.diagnose.observation import EarlierExchange, Observation, Prefix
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


@pytest.mark.parametrize(("message", "found"), [({"audio": {"transcript": "It is"}}, []), ({}, ["budget-exhausted"])])
def test_an_answer_in_audio_is_an_answer_when_the_limit_cuts_it(message, found):
    assert codes({"messages": [QUESTION], "max_tokens": 8}, chat_reply("length", **message)) == found


@pytest.mark.parametrize(
    ("item", "found"), [("image_generation_call", []), ("reasoning", ["empty-reply", "tool-choice-ignored"])]
)
def test_a_tool_that_the_server_runs_is_an_answer_and_meets_a_demand_for_a_call(item, found):
    request = {"input": "Draw a ferry.", "tools": [{"type": "image_generation"}], "tool_choice": "required"}
    assert sorted(codes(request, {"status": "completed", "output": [{"type": item}]}, "responses")) == found


def after_first_turn(system, added, **observed):
    request = {"messages": [{"role": "system", "content": system}, QUESTION, *added]}
    past = {"earlier": (EarlierExchange(200, 2),), "previous_prefix": Prefix("09:15. You forecast the weather.", ())}
    return codes(request, chat_reply(content="Good."), **past, **observed)


def test_another_agent_that_takes_its_turn_in_the_thread_busts_no_cache():
    as_user, as_own = {"role": "user", "content": "It is dry."}, {"role": "assistant", "content": "It is dry."}
    assert after_first_turn("Check what the forecaster says.", [as_user]) == []
    assert after_first_turn("Check what the forecaster says.", [as_own, QUESTION]) == ["cache-bust"]
    assert after_first_turn("09:16. You forecast the weather.", [as_user]) == ["cache-bust"]


@pytest.mark.parametrize(("upstream", "found"), [("https://api.anthropic.com", []), ("http://gpu", ["cache-bust"])])
def test_a_deferred_tool_that_is_added_busts_no_cache_on_a_hosted_api(upstream, found):
    request = {"messages": [QUESTION], "tools": [{"name": "tides", "input_schema": {}, "defer_loading": True}]}
    reply = {"content": [{"type": "text", "text": "Dry."}], "stop_reason": "end_turn"}
    past = {"earlier": (EarlierExchange(200, 1),), "previous_prefix": Prefix("", ())}
    assert codes(request, reply, "messages", upstream=upstream, **past) == found


@pytest.mark.parametrize(
    ("message", "code", "advice"),
    [
        ("The tool_choice parameter does not support required while thinking", "tools-rejected", 'choice to "auto"'),
        ("Extra inputs are not permitted, field: 'tools[0].function.arguments'", "tools-rejected", "of get_weather"),
        ("function calling not support", "tools-rejected", "a model that supports tools"),
        ("body.tools.list[Tool].1.type: Input should be 'function'", "tools-rejected", "Turn those tools off"),
        ("tools[1].type must be one of [function]", "tools-rejected", "Turn those tools off"),
        ("Too many strict tools (30).", "tools-rejected", "fewer tools as strict"),
        ("parameters for tool get_weather did not match schema (tool_use_failed)", "schema-violation", "description"),
        ("Tool choice is required, but model did not call a tool (tool_use_failed)", "tool-choice-ignored", "prompt"),
        ("Failed to call a function (tool_use_failed)", "parser-error", "parser"),
        ("Refused: too_many_prompt_tokens", "context-overflow", "context"),
        ("failed to decode: increase the context size", "context-overflow", "fewer requests at a time"),
        ("failed to decode the body", "upstream-error", "what the server's message names"),
    ],
)
def test_a_refusal_gets_the_code_and_the_advice_of_its_cause(message, code, advice):
    request = WITH_TOOL | {"tools": [*WITH_TOOL["tools"], {"type": "web_search"}]}
    [finding] = findings(request, {"error": {"message": message}}, status=400)
    assert (finding.code, advice in finding.fix) == (code, True)


@pytest.mark.parametrize(("fields", "is_named"), [({"toolCalls": [CALL]}, True), ({"toolCalls": []}, False)])
def test_calls_that_are_sent_back_under_another_key_are_named(fields, is_named):
    history = [QUESTION, {"role": "assistant", "content": ""} | fields, ANSWERED[2]]
    [finding] = findings(WITH_TOOL | {"messages": history}, chat_reply(content="It is dry."))
    assert (finding.code, "not as toolCalls" in finding.fix) == ("orphan-result", is_named)


@pytest.mark.parametrize(("history", "opening"), [([QUESTION, ANSWERED[2]], "Put back"), (ANSWERED, "Update t")])
def test_a_call_that_cannot_be_parsed_is_first_traced_to_a_history_that_lacks_one(history, opening):
    found = findings(WITH_TOOL | {"messages": history}, {"error": "failed to parse the tool call"}, status=500)
    assert (found[0].code, found[0].fix[:8]) == ("parser-error", opening)


def with_picture(chars, model="local"):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "iVBO" * (chars // 4)}}
    return {
        "model": model,
        "messages": [{"role": "user", "content": [{"type": "text", "text": "What is it?"}, picture]}],
    }


@pytest.mark.parametrize(
    ("request_body", "answer", "found"),
    [
        (with_picture(4000), "A red square.", []),
        (with_picture(4000), "I don't see any image.", ["image-dropped"]),
        (with_picture(90_000), "A dog.", ["image-dropped"]),
        (with_picture(90_000, "llama3.2-vision:11b"), "A dog.", []),
    ],
)
def test_a_small_picture_or_one_read_beside_the_prompt_may_take_few_tokens(request_body, answer, found):
    assert codes(request_body, chat_reply(content=answer, usage={"prompt_tokens": 18})) == found


def test_an_image_in_a_field_of_another_api_is_named():
    request = {"messages": [QUESTION | {"images": ["iVBO" * 9000]}]}
    [finding] = findings(request, chat_reply(content="Yes.", usage={"prompt_tokens": 14}))
    assert finding.fix.startswith("This API does not read a message's images field")


def test_a_model_that_takes_only_strings_is_said_to_refuse_the_image():
    [finding] = findings(with_picture(400), {"error": {"message": "messages[0].content must be a string"}}, status=400)
    assert (finding.code, finding.cause) == ("request-rejected", "image")


def test_a_hosted_api_that_breaks_a_format_is_not_told_to_update():
    request = {"messages": [QUESTION], "response_format": {"type": "json_object"}}
    [finding] = findings(request, chat_reply(content="{}\n{}"), upstream="https://api.openai.com")
    assert finding.fix == "Have the framework check the answer against the format, and retry."


def test_a_schema_under_the_wrong_key_is_named():
    request = WITH_TOOL | {"tools": [{"type": "function", "function": {"name": "tides", "args": {"type": "object"}}}]}
    [finding] = findings(request, {"error": "Unknown field tools[0].function.args"}, status=400)
    assert finding.fix == "Put the schema of tides under parameters, not under args. Or: Turn the tool tides off."
