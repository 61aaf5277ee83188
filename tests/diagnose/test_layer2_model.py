import pytest

from tests.support.dialects import Answer, assistant, call, result, user
from tests.support.judging import ASKED, FINE, tool

OSLO = call("get_weather", {"city": "Oslo"})


def rounds(*pairs):
    """A call and its result for each pair of arguments and text."""
    calls = [call("search", arguments, f"call_{number}") for number, (arguments, _) in enumerate(pairs)]
    return [
        turn for each, (_, text) in zip(calls, pairs, strict=True) for turn in (assistant("", each), result(each, text))
    ]


def test_a_promised_call_that_never_comes_is_narrated(talk):
    finding = talk.only(Answer("Good question. I'll call get_weather for Oslo now."))
    assert (finding.code, finding.layer, finding.cause) == ("narrated-call", 2, "get_weather")
    assert "“I'll call get_weather for Oslo now.”" in finding.evidence


def test_a_promise_that_is_kept_is_fine(talk):
    assert talk.codes(Answer("I'll call get_weather now.", calls=(OSLO,))) == []


@pytest.mark.parametrize(
    "text",
    [
        "Let me use the `get_weather` tool to find out.",
        "I’m going to check that with get_weather. One moment, please.",
        "I will now run the search tool:",
        "Calling get_weather for Oslo...",
        "Sure! I need to call **get_weather** first. Please wait.",
        "Let me use get_weather to see if it is raining.",
        "Now I'll look it up using the get_weather function.",
        "I don't have that yet, so I'll call get_weather now.",
        "I'll use get_weather for Oslo, then summarize it.",
        "I'll call get_weather to confirm.",
        "Using get_weather to fetch the forecast now.",
    ],
)
def test_a_call_can_be_promised_in_many_words(chat, text):
    assert chat.codes(Answer(text)) == ["narrated-call"]


@pytest.mark.parametrize(
    "text",
    [
        "I'll call get_weather. Which city do you mean?",
        "I'll call get_weather once you give me the city.",
        "If you like, I'll use get_weather.",
        "I'll use get_weather if you want.",
        "I used get_weather, and it is sunny.",
        "I can use get_weather for that.",
        "I will not call get_weather, since you gave the forecast.",
        "Which city do you mean? I'll call get_weather then.",
        "Next time I'll use get_weather.",
        "Let me search my memory: it rains a lot there.",
        "Let me explain how to use get_weather: it takes a city.",
        "Let me know the city and I'll run get_weather.",
        "Give me the city and I'll run get_weather.",
        "Calling get_weather returns the forecast for a city.",
        "Calling get_weather failed, so I have no forecast.",
        "I'll keep it short: get_weather takes a city.",
        "I'll need a city name to call get_weather.",
    ],
)
def test_other_talk_of_a_tool_is_no_promise(chat, text):
    assert chat.codes(Answer(text)) == []


def test_a_plan_that_was_asked_for_is_no_promise(chat):
    assert chat.codes(Answer("I'll call get_weather."), [user("Don't call anything yet. What is your plan?")]) == []


def test_a_name_that_was_not_offered_is_unknown(talk):
    finding = talk.only(Answer(calls=(call("get_wether", {"city": "Oslo"}),)))
    assert (finding.code, finding.cause) == ("unknown-tool", "get_wether")
    assert finding.fix.startswith("It may have meant get_weather.")


def test_markup_on_a_name_is_blamed_on_the_parser(chat):
    assert "left markup" in chat.only(Answer(calls=(call("get_time<|channel|>commentary"),))).fix


def test_good_calls_raise_nothing(talk):
    assert talk.codes(Answer(calls=(OSLO, call("get_time", id="call_2")))) == []


def test_arguments_that_are_not_json_are_bad(with_text_arguments):
    finding = with_text_arguments.only(Answer(calls=(call("get_weather", "{'city': 'Oslo'}"),)))
    assert finding.code == "bad-arguments"
    assert "{'city': 'Oslo'}" in finding.evidence


def test_empty_arguments_mean_none(with_text_arguments):
    assert with_text_arguments.codes(Answer(calls=(call("get_time", ""),))) == []


@pytest.mark.parametrize(
    ("arguments", "evidence"),
    [({}, "'city' is a required property"), ({"city": "Oslo", "days": "3"}, "days: '3' is not of type 'integer'")],
)
def test_arguments_can_break_the_schema(talk, arguments, evidence):
    finding = talk.only(Answer(calls=(call("get_weather", arguments),)))
    assert (finding.code, finding.cause) == ("schema-violation", "get_weather")
    assert evidence in finding.evidence


def test_an_extra_argument_and_a_whole_float_are_within_the_schema(talk):
    assert talk.codes(Answer(calls=(call("get_weather", {"city": "Oslo", "days": 3.0, "unit": "C"}),))) == []


def test_a_loop_is_raised_at_its_third_result_only(talk):
    same, other = ({"query": "a", "n": 1}, "none"), ({"query": "b"}, "none")
    history = rounds(same, other, ('{"n":1,"query":"a"}', "none"), same, same)
    raised = [talk.codes(FINE, [*ASKED, *history[:end]]) for end in range(2, 11, 2)]
    assert raised == [[], [], [], ["tool-loop"], []]


def test_a_loop_shows_behind_a_frameworks_own_reminders(talk):
    history = rounds(*[({"query": "a"}, "none")] * 3)
    history.insert(2, user("<reminder>Be brief.</reminder>"))
    assert talk.codes(FINE, [*ASKED, *history, user("Context: a laptop.")]) == ["tool-loop"]


def test_polling_with_changing_results_is_no_loop(talk):
    assert talk.codes(FINE, [*ASKED, *rounds(*[({"query": "a"}, text) for text in "1123"])]) == []


def test_the_same_call_in_three_user_turns_is_no_loop(talk):
    turn = [user("Again."), *rounds(({"query": "a"}, "none")), assistant("Nothing.")]
    assert talk.codes(FINE, [*turn, *turn, *turn[:-1]]) == []


@pytest.mark.parametrize("text", [{"reasoning": "First the"}, {"content": "<think>First the"}])
def test_thinking_can_use_up_the_output_limit(talk, text):
    finding = talk.only(Answer(**text, stop="length", completion_tokens=64), limit=64)
    assert finding.code == "budget-exhausted"
    field = {"responses": "max_output_tokens", "ollama": "num_predict"}.get(talk.dialect, "max_tokens")
    assert finding.fix.startswith(f"Raise {field} above 64")


def test_an_answer_that_is_cut_short_is_still_an_answer(talk):
    assert talk.codes(Answer("It is sunny and", stop="length", completion_tokens=4), limit=4) == []


def test_a_cut_call_is_bad_arguments_too(with_text_arguments):
    answer = Answer(calls=(call("get_weather", '{"city": "Os'),), stop="length", completion_tokens=9)
    assert with_text_arguments.codes(answer, limit=9) == ["bad-arguments", "budget-exhausted"]


def test_a_whole_call_that_ends_at_the_limit_is_fine(talk):
    assert talk.codes(Answer(calls=(OSLO,), completion_tokens=9), limit=9) == []


@pytest.mark.parametrize(
    ("answer", "cause"),
    [(Answer("\n"), ""), (Answer(reasoning="Sunny."), "reasoning only"), (Answer(completion_tokens=30), "output lost")],
)
def test_a_reply_with_no_text_and_no_call_is_empty(talk, answer, cause):
    finding = talk.only(answer)
    assert (finding.code, finding.cause) == ("empty-reply", cause)


def test_one_character_is_a_reply(talk):
    assert talk.codes(Answer("4")) == []


@pytest.mark.parametrize(
    ("choice", "answer"), [("required", FINE), ("get_time", FINE), ("get_time", Answer(calls=(OSLO,)))]
)
def test_a_forced_call_must_come(with_choice, choice, answer):
    assert with_choice.codes(answer, choice=choice) == ["tool-choice-ignored"]


@pytest.mark.parametrize("choice", ["required", "get_weather"])
def test_a_forced_call_may_finish_with_stop(with_choice, choice):
    assert with_choice.codes(Answer(calls=(OSLO,), stop="end"), choice=choice) == []


def test_arguments_encoded_twice_break_the_schema(with_text_arguments):
    assert with_text_arguments.codes(Answer(calls=(call("get_weather", '"{}"'),))) == ["schema-violation"]


def test_a_forced_call_that_the_limit_kept_back_is_blamed_on_the_limit(with_choice):
    assert with_choice.codes(Answer("Well, I", stop="length"), choice="required", limit=3) == ["budget-exhausted"]


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        ("I'll call get_weather to determine when it rains.", ["narrated-call"]),
        ("We need to call get_weather for Oslo.", ["narrated-call"]),
        ("I am now going to make a get_weather call.", ["narrated-call"]),
        ("I will look at https://example.org/?city=Oslo with get_weather.", ["narrated-call"]),
        ("I should have used get_weather earlier.", []),
        ("I'm using get_weather for these figures, so they are official.", []),
        ("It is sunny. I'll use get_weather again tomorrow.", []),
    ],
)
def test_a_promise_is_told_from_other_talk_of_a_tool(chat, text, codes):
    assert chat.codes(Answer(text)) == codes


def test_a_promise_may_leave_out_an_mcp_prefix(chat):
    finding = chat.only(Answer("I'll call list_trips now."), tools=[tool("mcp__diary__list_trips")])
    assert (finding.code, finding.cause) == ("narrated-call", "mcp__diary__list_trips")


def test_the_limit_can_come_inside_any_familys_think_block(chat):
    assert chat.codes(Answer("[THINK]First I will weigh", stop="length")) == ["budget-exhausted"]
