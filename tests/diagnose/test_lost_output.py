"""Output that the server lost, cut or spoiled is not blamed on the model, nor on the wrong parser."""

import itertools
import json

import pytest

from tapbench.assess import findings_of
from tapbench.diagnose.observation import Observation, ServerFacts
from tapbench.wire.parse import parse_reply, parse_request
from tests.support.dialects import Answer, assistant, call, request_body, result, user
from tests.support.judging import ASKED, FINE, TOOLS, Refusal, tool

OSLO, BERGEN = call("get_weather", {"city": "Oslo"}), call("get_weather", {"city": "Bergen"}, "call_2")
GLUED = call("get_weather", OSLO.arguments + BERGEN.arguments)
VLLM, OLLAMA = ServerFacts(kind="vllm"), ServerFacts(kind="ollama")
TRIP = tool("book", "Book a trip.", ["leg"], leg={"type": "object", "required": ["port"]}, seats={"minimum": 1})


def stopping_at(talk, *stops):
    return {"ollama": {"options": {"stop": stops}}, "messages": {"stop_sequences": stops}}.get(
        talk.dialect, {"stop": stops}
    )


def only_for(dialect, reply, tools=TOOLS):
    request = parse_request(dialect, request_body(dialect, ASKED, tools))
    [finding] = findings_of(Observation(request, parse_reply(dialect, [json.dumps(reply).encode()])))
    return finding


@pytest.mark.parametrize(
    ("answer", "code"),
    [(Answer(reasoning="I wait for the"), "empty-reply"), (Answer("<think>I wait for the"), "template-leak")],
)
def test_a_stop_sequence_that_ends_the_thinking_is_named(talk, answer, code):
    finding = talk.only(answer, settings=stopping_at(talk, "Result:"))
    assert (finding.code, finding.cause, finding.inferred) == (code, "stop sequence", True)
    assert ("“Result:”" in finding.evidence, "parser" in finding.fix) == (True, False)


@pytest.mark.parametrize(
    ("dialect", "reply"),
    [
        ("chat", {"choices": [{"message": {"reasoning": "So"}, "finish_reason": "stop", "stop_reason": "END"}]}),
        ("chat", {"choices": [{"message": {"reasoning": "So"}, "finish_reason": "stop", "matched_stop": "END"}]}),
        ("messages", {"content": [], "stop_reason": "stop_sequence", "stop_sequence": "END"}),
    ],
)
def test_a_server_that_names_the_stop_sequence_proves_it(dialect, reply):
    assert only_for(dialect, reply).evidence.endswith("It stopped at the stop sequence “END”.")


def test_a_stop_sequence_after_an_answer_is_fine_and_an_end_token_is_no_suspect(talk):
    assert talk.codes(Answer("Sunny.", "They ask."), settings=stopping_at(talk, "Result:")) == []
    assert talk.only(Answer(reasoning="Sunny."), settings=stopping_at(talk, "<|im_end|>")).cause == "reasoning only"


def test_tokens_that_are_missing_after_the_reasoning_are_a_swallowed_call(talk):
    finding = talk.only(Answer(reasoning="I need the forecast.", completion_tokens=44), facts=VLLM)
    assert (finding.cause, "--tool-call-parser" in finding.fix) == ("output lost", True)
    assert "--reasoning-parser" not in finding.fix


def test_reasoning_that_accounts_for_the_tokens_swallowed_no_call(talk):
    fix = talk.only(Answer(reasoning="It is sunny, says get_weather.", completion_tokens=10), facts=VLLM).fix
    assert ("--reasoning-parser" in fix, "--tool-call-parser" in fix) == (True, False)


def test_with_no_count_thinking_that_ends_on_a_tool_points_to_the_tool_parser(talk):
    assert talk.only(Answer(reasoning="I will use get_weather.")).fix.startswith("The thinking ends on get_weather")


@pytest.mark.parametrize(("reasoning_tokens", "cause"), [(398, ""), (350, "output lost")])
def test_reasoning_that_is_counted_and_not_shown_is_not_lost(reasoning_tokens, cause):
    usage = {"input_tokens": 300, "output_tokens": 400, "output_tokens_details": {"reasoning_tokens": reasoning_tokens}}
    assert only_for("responses", {"status": "completed", "output": [], "usage": usage}).cause == cause


@pytest.mark.parametrize(("written", "swallowed"), [(50, True), (9, False)])
def test_an_announced_call_may_have_been_swallowed(talk, written, swallowed):
    finding = talk.only(Answer("I'll call get_weather now.", completion_tokens=written))
    assert (finding.code, "swallowed" in finding.fix) == ("narrated-call", swallowed)


@pytest.mark.parametrize(("written", "lost"), [(60, True), (20, False)])
def test_arguments_that_were_written_and_did_not_arrive_are_the_parsers_loss(talk, written, lost):
    finding = talk.only(Answer(calls=(call("get_weather"),), completion_tokens=written))
    assert (finding.code, "parser likely lost an argument" in finding.fix) == ("schema-violation", lost)


@pytest.mark.parametrize(
    "arguments",
    [
        {"city": "Oslo", "days": "3\n</parameter>"},
        {"city</arg_key><arg_value>Oslo": ""},
        {"days": 3, "note": 'x</｜DSML｜parameter><｜DSML｜parameter name="city">Oslo'},
        {"city": "Oslo", "days": '<|"|>3<|"|>'},
    ],
)
def test_tags_in_the_arguments_are_the_parsers(talk, arguments):
    assert talk.only(Answer(calls=(call("get_weather", arguments),))).fix.startswith("The server's parser left")


@pytest.mark.parametrize(("days", "converts"), [("3", True), ("a few", False)])
def test_only_a_value_that_came_as_its_own_text_points_to_the_parser(talk, days, converts):
    fix = talk.only(Answer(calls=(call("get_weather", {"city": "Oslo", "days": days}),))).fix
    assert ("parser" in fix) == converts


def test_a_tag_in_another_value_does_not_explain_a_violation(talk):
    answer = Answer(calls=(call("get_weather", {"city": "</parameter>", "days": 1.5}),))
    assert talk.only(answer).fix.startswith("Spell out `type`")


@pytest.mark.parametrize("arguments", [{"leg": {"harbour": "Oban"}}, {"leg": {"port": "Oban"}, "seats": 0}])
@pytest.mark.parametrize(("facts", "hidden"), [(OLLAMA, True), (VLLM, False)])
def test_a_part_of_the_schema_that_the_server_hides_is_not_the_models_fault(talk, arguments, facts, hidden):
    fix = talk.only(Answer(calls=(call("book", arguments),)), tools=[TRIP], facts=facts).fix
    assert ("Flatten the schema" in fix) == hidden


def test_a_missing_top_level_argument_was_not_hidden(talk):
    assert "Flatten" not in talk.only(Answer(calls=(call("book", {"seats": 2}),)), tools=[TRIP], facts=OLLAMA).fix


@pytest.mark.parametrize(
    ("arguments", "fix"),
    [
        (GLUED.arguments, "Calls are glued together when a stream gives them all the same index."),
        (OSLO.arguments * 2, "The server's parser sent them again."),
        ("{}" + OSLO.arguments, "The server's parser sent them again."),
        ('{"city": <|"|>Oslo<|"|>}', "The server's parser left that markup in them."),
        (OSLO.arguments + "}", "Have the server hold the model to the schema."),
    ],
)
def test_broken_arguments_are_traced_to_what_broke_them(with_text_arguments, arguments, fix):
    assert with_text_arguments.only(Answer(calls=(call("get_weather", arguments),))).fix.startswith(fix)


@pytest.mark.parametrize(
    ("answer", "code"), [(Refusal(400, "Extra data: line 1 column 17"), "poisoned-history"), (FINE, "result-missing")]
)
def test_calls_that_the_framework_glued_together_are_traced_to_their_index(talk, answer, code):
    assert talk.codes(Answer(calls=(OSLO, BERGEN))) == []
    finding = talk.only(answer, [*ASKED, assistant("", GLUED), result(GLUED, "Not JSON.")])
    assert (finding.code, "same index" in finding.fix) == (code, True)
    assert "those of 2 calls that came apart in the previous reply" in finding.evidence


def test_calls_that_are_sent_back_apart_are_fine(talk):
    talk.codes(Answer(calls=(OSLO, BERGEN)))
    assert talk.codes(FINE, [*ASKED, assistant("", OSLO, BERGEN), result(OSLO, "Sun."), result(BERGEN, "Rain.")]) == []


def test_thinking_that_circles_is_not_told_to_raise_the_limit(talk):
    doubts = ("Wait, the user may mean another Oslo.", "But the tool needs one city.", "Let me check that again.")
    orders = itertools.permutations(doubts)
    circling = " ".join(f"{' '.join(order)} Try {n * n}." for n, order in enumerate([*orders] * 3))
    advancing = " ".join(f"The ferry number {n} leaves at {n + 3} past." for n in range(60))
    fixes = [talk.only(Answer(reasoning=text, stop="length"), limit=500).fix for text in (circling, advancing)]
    assert [fix.startswith("Raise") for fix in fixes] == [False, True]


@pytest.mark.parametrize("answer", [Answer("<think>Hm.</think>\nSunny."), Answer("<think>\n</think>", calls=(OSLO,))])
def test_a_whole_think_block_in_the_content_is_a_leak(talk, answer):
    finding = talk.only(answer, facts=VLLM)
    assert (finding.code, finding.cause, "--reasoning-parser" in finding.fix) == ("template-leak", "think block", True)


def test_a_think_block_that_was_asked_for_is_no_leak(talk):
    answer = Answer("<think>Hm.</think>\nSunny.")
    assert talk.codes(answer, [ASKED[0], user("Reason inside <think> tags first. Is it sunny?")]) == []
    assert talk.codes(answer, settings={"reasoning_format": "none"}) == []


def test_a_call_under_tool_choice_none_is_reported_and_an_answer_is_not(with_choice):
    finding = with_choice.only(Answer(calls=(OSLO,)), choice="none")
    assert (finding.code, finding.cause) == ("tool-choice-ignored", "none")
    assert with_choice.codes(FINE, choice="none") == []


@pytest.mark.parametrize("facts", [None, ServerFacts(kind="llama-server")])
@pytest.mark.parametrize(("choice", "advised"), [("required", False), ("get_weather", True)])
def test_required_is_advised_only_if_it_was_not_sent(with_choice, facts, choice, advised):
    found = with_choice.findings(Answer("I'll call get_weather now."), choice=choice, facts=facts)
    assert any('"required"' in finding.fix for finding in found) == advised
