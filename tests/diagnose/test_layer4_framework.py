import json

import pytest

from tapbench.assess import findings_of
from tapbench.diagnose.observation import EarlierExchange, Observation, Prefix
from tapbench.wire.model import Reply
from tapbench.wire.parse import parse_request
from tests.support.dialects import Answer, assistant, call, result, user
from tests.support.judging import ASKED, FINE, Refusal

OSLO = call("get_weather", {"city": "Oslo"}, "call_a")
CLOCK = call("get_time", {}, "call_b")
BROKEN = call("get_weather", '{"city": "Os', "call_c")
POISONED = (*ASKED, assistant("", BROKEN), result(BROKEN, "error"))
LATER = (assistant("Sunny."), user("Thanks."))


def test_a_missing_result_is_raised_once(talk):
    history = [*ASKED, assistant("", OSLO, CLOCK), result(CLOCK, "09:41")]
    talk.findings(Answer(calls=(OSLO, CLOCK)))
    finding = talk.only(FINE, history)
    assert (finding.code, finding.layer, finding.cause) == ("result-missing", 4, "get_weather")
    assert talk.codes(FINE, history) == []
    assert talk.codes(FINE, [*history, *LATER]) == []


def test_results_may_come_in_any_order(talk):
    assert talk.codes(FINE, [*ASKED, assistant("", OSLO, CLOCK), result(CLOCK, "09:41"), result(OSLO, "")]) == []


def test_an_id_may_be_used_again_in_a_later_reply(talk):
    step = [assistant("", OSLO), result(OSLO, "sun")]
    assert talk.codes(FINE, [*ASKED, *step, *step]) == []


def test_a_call_that_the_framework_forgot_is_missing_its_result(talk):
    talk.findings(Answer(calls=(OSLO,)))
    finding = talk.only(FINE, [*ASKED, assistant(""), user("Well?")])
    assert (finding.code, finding.inferred) == ("result-missing", True)


def test_a_result_sent_back_as_text_is_not_missing(talk):
    talk.findings(Answer(calls=(OSLO,)))
    assert talk.codes(FINE, [*ASKED, assistant("Calling the tool."), user("Observation: sun")]) == []


def test_an_orphan_result_is_raised_once(talk):
    history = [*ASKED, assistant("One moment."), result(OSLO, "sun")]
    talk.findings()
    finding = talk.only(FINE, history)
    assert finding.code == "orphan-result"
    assert "“sun”" in finding.evidence
    assert talk.codes(FINE, [*history, *LATER]) == []


def test_a_result_under_another_id_leaves_both_sides_alone(with_choice):
    assert with_choice.codes(FINE, [*ASKED, assistant("", OSLO), result(CLOCK, "sun")]) == [
        "orphan-result",
        "result-missing",
    ]


def test_trimming_a_call_from_the_history_orphans_its_result(talk):
    talk.findings(FINE, [*ASKED, assistant("", OSLO), result(OSLO, "sun"), *LATER])
    assert talk.codes(FINE, [ASKED[0], result(OSLO, "sun"), *LATER]) == ["orphan-result"]


@pytest.mark.parametrize(("answered", "codes"), [("call_a", []), ("call_z", ["result-missing", "orphan-result"])])
def test_history_that_the_server_holds_is_checked_against_the_previous_reply(answered, codes):
    item = {"type": "function_call_output", "call_id": answered, "output": "sun"}
    request = parse_request("responses", json.dumps({"previous_response_id": "resp_1", "input": [item]}).encode())
    observation = Observation(
        request, status=None, outcome="client-left", earlier=(EarlierExchange(200, calls=(OSLO,)),)
    )
    assert [finding.code for finding in findings_of(observation)] == codes


@pytest.mark.parametrize(
    ("refusal", "inferred"),
    [
        (Refusal(500, "Failed to parse tool call arguments as JSON: parse error"), False),
        (Refusal(400, "Unterminated string starting at: line 1 column 10 (char 9)"), False),
        (Refusal(500, "Internal Server Error"), True),
    ],
)
def test_a_broken_call_sent_back_poisons_the_history(talk, refusal, inferred):
    finding = talk.only(refusal, POISONED)
    assert (finding.code, finding.inferred) == ("poisoned-history", inferred)
    assert '{"city": "Os' in finding.evidence


def test_a_broken_call_that_the_server_accepts_is_no_poison(talk):
    assert talk.codes(FINE, POISONED) == []
    assert talk.codes(Refusal(500, "Internal Server Error"), [*POISONED, *LATER]) == ["upstream-error"]


def test_a_refusal_with_another_cause_is_no_poison(talk):
    assert talk.codes(Refusal(503, "Loading model"), POISONED) == ["upstream-error"]


def test_a_refusal_over_a_missing_result_is_blamed_on_the_framework(talk):
    refusal = Refusal(400, "An assistant message with 'tool_calls' must be followed by tool messages")
    finding = talk.only(refusal, [*ASKED, assistant("", OSLO), user("Well?")])
    assert finding.code == "result-missing"
    assert "The server answered 400" in finding.evidence


def test_a_call_that_the_user_broke_off_is_owed_no_result(streamed):
    streamed.findings(Answer(calls=(OSLO,), cut=True), outcome="client-left")
    assert streamed.codes(FINE, [*ASKED, user("Never mind.")]) == []


def test_a_template_error_about_something_else_is_no_poison(talk):
    assert talk.codes(Refusal(500, "Jinja Exception: roles must alternate"), POISONED) == ["template-error"]


def codes_of_responses(body, **past):
    seen = Observation(
        parse_request("responses", json.dumps(body).encode()), Reply(content="Ok", finished=True), **past
    )
    return [finding.code for finding in findings_of(seen)]


def output(call_id):
    return {"type": "function_call_output", "call_id": call_id, "output": "Sunny"}


def test_a_result_may_answer_a_call_that_is_sent_by_reference():
    assert codes_of_responses({"input": [{"type": "item_reference", "id": "fc_1"}, output("call_1")]}) == []


@pytest.mark.parametrize(("ids", "codes"), [(["call_1"], []), (["call_1", "call_9"], ["orphan-result"])])
def test_a_history_that_the_server_holds_is_judged_by_the_previous_reply(ids, codes):
    body = {"previous_response_id": "resp_1", "input": list(map(output, ids))}
    past = {
        "earlier": (EarlierExchange(200, 2, calls=(call("get_time"),)),),
        "previous_prefix": Prefix("You plan trips.", ()),
    }
    assert codes_of_responses(body, **past) == codes
