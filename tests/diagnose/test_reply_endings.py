"""Replies that a limit ends: in a loop, or in the middle of an answer."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapbench.diagnose.cycles import closing_cycle
from tests.support.diagnosing import diagnosed, only
from tests.support.dialects import Answer, call, request_body
from tests.support.judging import ASKED, SEARCH

LOOP = "Let me think. " + "The road may be closed, so check again. " * 30 + "The road m"
PROSE = " ".join(f"On day {day} you drive {day * 7} km." for day in range(60))


def body(dialect="chat", limit=300, **settings):
    return json.loads(request_body(dialect, ASKED, [SEARCH], limit=limit)) | settings


def cut(content="", reasoning="", tokens=300, **more):
    return Answer(content, reasoning, stop="length", completion_tokens=tokens, **more)


@pytest.mark.parametrize("answer", [cut(LOOP), cut(reasoning=LOOP)])
def test_a_loop_replaces_the_advice_to_raise_the_limit(talk, answer):
    found = only("repetition-loop", body(talk.dialect), answer, talk.dialect, talk.stream)
    assert "repeated 30 times" in found.finding.evidence


def test_a_loop_inside_a_call_is_not_blamed_on_the_arguments():
    answer = cut(calls=(call("search", '{"query": "' + "cheap hotels " * 40),))
    assert "The last call ends in" in only("repetition-loop", body(), answer).finding.evidence


def test_a_loop_whose_items_are_numbered_is_still_a_loop():
    items = "".join(f"{number}. Pack a warm coat for the evening.\n" for number in range(1, 40))
    only("repetition-loop", body(), cut(items + "4"))


@pytest.mark.parametrize(
    ("sent", "cause", "edit"),
    [
        ({"temperature": 0}, "temperature", {"temperature": 0.7}),
        ({"top_k": 1}, "top_k", {"top_k": 40}),
        ({"temperature": 0, "repeat_penalty": 0.5}, "repeat_penalty", {"repeat_penalty": 1}),
        ({"frequency_penalty": -1}, "frequency_penalty", {"frequency_penalty": 0}),
        ({"temperature": 1, "presence_penalty": 1.5}, "presence_penalty", {"presence_penalty": None}),
        ({"frequency_penalty": 0}, "sampling", {"presence_penalty": 1.0}),
    ],
)
def test_a_loop_names_the_sampling_setting(sent, cause, edit):
    found = only("repetition-loop", body(**sent), cut(LOOP))
    assert (found.finding.cause, found.remedies[0][1].fields) == (cause, edit)


def test_a_setting_among_options_is_changed_there():
    found = only("repetition-loop", body("ollama", options={"temperature": 0, "seed": 1}), cut(LOOP), "ollama")
    assert found.remedies[0][1].fields == {"options": {"temperature": 0.7, "seed": 1}}


@pytest.mark.parametrize("answer", [cut("?" * 300), cut("<unused24>" * 300), Answer("G" * 31, cut=True)])
def test_one_token_over_and_over_points_to_the_backend(answer):
    found = diagnosed(body(temperature=0), answer, stream=True)["repetition-loop"].finding
    assert (found.cause, "flash" in found.fix) == ("backend", True)


def test_endless_white_space_is_traced_to_the_format():
    found = only("repetition-loop", body(response_format={"type": "json_object"}), cut("{" + "\n  " * 300))
    assert found.finding.cause == "response_format"


def test_repetition_that_ends_by_itself_is_no_loop(talk):
    assert diagnosed(body(talk.dialect), "0,0,0,0\n" * 100, talk.dialect, talk.stream) == {}


@given(st.text("abc ", max_size=30), st.text("abc ", min_size=1, max_size=9), st.integers(5, 20))
def test_any_unit_that_is_repeated_at_the_end_is_found(opening, unit, times):
    text = opening + unit * times
    cycle = closing_cycle(text)
    assert cycle.chars >= len(unit) * times
    assert text[-cycle.chars :] == (cycle.unit * (cycle.repeats + 1))[: cycle.chars]


def test_a_cut_answer_names_the_requests_own_limit(talk):
    found = only("answer-cut", body(talk.dialect), cut(PROSE), talk.dialect, talk.stream)
    assert (found.finding.cause, "above 300" in found.finding.fix) == ("request", True)


@pytest.mark.parametrize(("limit", "tokens"), [(None, 512), (4096, 512), (100, 512)])
def test_a_cut_answer_names_the_servers_limit_if_the_requests_did_not_apply(limit, tokens):
    found = only("answer-cut", body(limit=limit), cut(PROSE, tokens=tokens), server="ollama")
    assert (found.finding.cause, "num_predict" in found.finding.fix) == ("server", True)


def test_a_limit_of_a_few_tokens_and_an_answer_that_ends_are_not_cuts(talk):
    assert diagnosed(body(talk.dialect, limit=5), cut("It is", tokens=5), talk.dialect, talk.stream) == {}
    assert diagnosed(body(talk.dialect), Answer(PROSE, completion_tokens=290), talk.dialect, talk.stream) == {}


def test_a_full_context_explains_a_cut_answer():
    only("context-overflow", body(limit=None), cut(PROSE, prompt_tokens=724), server="llama-server", context=1024)
