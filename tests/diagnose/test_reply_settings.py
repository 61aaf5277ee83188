"""A format or a thinking switch that the request sets, and the reply does not obey."""

import json

import pytest

from tests.support.diagnosing import diagnosed, edited, only
from tests.support.dialects import Answer, assistant, call, request_body, result
from tests.support.judging import ASKED, CLOCK

SCHEMA = {"type": "object", "properties": {"degrees": {"type": "integer"}}, "required": ["degrees"]}
FORMATS = {
    "chat": {"response_format": {"type": "json_schema", "json_schema": {"name": "response", "schema": SCHEMA}}},
    "responses": {"text": {"format": {"type": "json_schema", "name": "response", "schema": SCHEMA}}},
    "messages": {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}},
    "ollama": {"format": SCHEMA},
}
THINKING_OFF = {
    "chat": {"enable_thinking": False},
    "responses": {"reasoning": {"effort": "none"}},
    "messages": {"thinking": {"type": "disabled"}},
    "ollama": {"options": {"think": False}},
}
FITS = '{"degrees": 4}'
THOUGHTFUL = Answer("It is sunny.", "The user wants the weather, so I look at the sky.")


def body(dialect="chat", messages=ASKED, tools=(), **options):
    return json.loads(request_body(dialect, messages, tools, **options))


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ("It is 4 degrees.", "is not JSON"),
        (f"```json\n{FITS}\n```", "code fence"),
        ('{"degrees": "4"}', "breaks the schema (degrees: "),
    ],
)
def test_an_answer_that_does_not_fit_the_format_is_reported(talk, answer, said):
    found = only("format-ignored", body(talk.dialect) | FORMATS[talk.dialect], answer, talk.dialect, talk.stream)
    assert said in found.finding.evidence
    assert "The server did not enforce it." in found.finding.evidence


@pytest.mark.parametrize(
    "answer",
    [Answer(FITS), Answer("It is", stop="length"), Answer('{"degrees'), Answer("Wait.", calls=(call("get_time"),))],
)
def test_an_answer_that_fits_was_cut_or_calls_is_not_blamed_on_the_format(talk, answer):
    sent = body(talk.dialect, tools=[CLOCK]) | FORMATS[talk.dialect]
    assert "format-ignored" not in diagnosed(sent, answer, talk.dialect, talk.stream)


def test_plain_text_is_a_format_that_any_answer_fits():
    assert diagnosed(body() | {"response_format": {"type": "text"}}, "It is sunny.") == {}


@pytest.mark.parametrize(
    ("dialect", "sent"),
    [
        ("chat", {"response_format": {"type": "json_schema", "schema": SCHEMA}}),
        ("chat", {"response_format": {"type": "json_schema", "json_schema": SCHEMA}}),
        ("chat", {"response_format": SCHEMA}),
        ("chat", FORMATS["ollama"]),
        ("ollama", FORMATS["chat"]),
        ("responses", FORMATS["chat"]),
        ("responses", {"text": {"format": FORMATS["chat"]["response_format"]}}),
    ],
)
def test_a_schema_in_the_wrong_place_is_moved_to_the_apis_own(dialect, sent):
    found = only("format-ignored", body(dialect) | sent, "It is 4 degrees.", dialect)
    assert edited(body(dialect) | sent, found.remedies[0][1]) == body(dialect) | FORMATS[dialect]


def test_a_route_that_ignores_its_own_field_gets_the_one_that_the_server_reads():
    found = only(
        "format-ignored", body("responses") | FORMATS["responses"], "Cold.", "responses", server="llama-server"
    )
    assert found.remedies[0][1].fields == FORMATS["chat"]


def test_a_format_beside_tools_that_are_never_called_is_taken_off(talk):
    plain = body(talk.dialect, tools=[CLOCK])
    found = only("format-blocks-tools", plain | FORMATS[talk.dialect], FITS, talk.dialect, talk.stream, server="vllm")
    assert found.finding.inferred
    assert edited(plain | FORMATS[talk.dialect], found.remedies[0][1]) == plain


def test_a_format_blocks_nothing_after_a_call_on_a_hosted_server_or_with_calls_forbidden():
    asked = call("get_time")
    after_a_call = body(messages=(*ASKED, assistant("", asked), result(asked, "9")), tools=[CLOCK])
    for sent, server in (
        (after_a_call, "vllm"),
        (body(tools=[CLOCK]), "openai"),
        (body(tools=[CLOCK], choice="none"), "vllm"),
    ):
        assert diagnosed(sent | FORMATS["chat"], FITS, server=server) == {}


def test_reasoning_that_comes_although_thinking_is_off_is_reported(talk):
    sent = body(talk.dialect) | THINKING_OFF[talk.dialect]
    found = only("thinking-off-ignored", sent, THOUGHTFUL, talk.dialect, talk.stream)
    assert "49 characters of reasoning came" in found.finding.evidence
    assert diagnosed(sent, "It is sunny.", talk.dialect, talk.stream) == {}


@pytest.mark.parametrize(
    ("server", "fields"),
    [
        ("ollama", {"reasoning_effort": "none"}),
        ("vllm", {"chat_template_kwargs": {"enable_thinking": False}}),
        ("llama-server", {"chat_template_kwargs": {"enable_thinking": False}}),
    ],
)
def test_the_fix_is_the_servers_own_switch_unless_that_was_sent(server, fields):
    found = only("thinking-off-ignored", body() | {"think": False}, THOUGHTFUL, server=server)
    assert found.remedies[0][1].fields == fields
    assert "does not obey it" in only("thinking-off-ignored", body() | fields, THOUGHTFUL, server=server).finding.fix


@pytest.mark.parametrize("sent", [{"reasoning_effort": "low"}, {"think": True}, {"reasoning": {"effort": "minimal"}}])
def test_a_low_effort_does_not_turn_thinking_off(sent):
    assert diagnosed(body() | sent, THOUGHTFUL) == {}
