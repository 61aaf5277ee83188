import pytest

from tapbench.diagnose.observation import ServerFacts
from tests.support.dialects import Answer, assistant, call, result, system, user
from tests.support.judging import ASKED, Conversation, Refusal

PAGE = "The ferry leaves at nine and calls at each of the islands. " * 100
LOOK = call("search", {"query": "ferries"})
GROWN = [*ASKED, *[assistant("", LOOK), result(LOOK, PAGE), assistant("Found."), user("Go on.")] * 3]
TOO_LONG = Refusal(400, "request (4500 tokens) exceeds the available context size (4096 tokens)")
NO_USER = Refusal(500, "no user query found in messages")
CUT_CALL = (call("get_weather", '{"city": "Os'),)


def test_an_overflow_that_the_history_grew_into_names_the_frameworks_window(talk):
    assert "Set the framework's context window to 4096 tokens" in talk.only(TOO_LONG, GROWN).fix


def test_a_first_message_that_is_too_long_has_no_history_to_compact(talk):
    assert "compact" not in talk.only(TOO_LONG, [user(PAGE * 3)]).fix


def test_one_result_that_fills_the_context_is_named_in_place_of_the_window(talk):
    fix = talk.only(TOO_LONG, [*ASKED, assistant("", LOOK), result(LOOK, PAGE * 3)]).fix
    assert fix.startswith("Have the tool return less: its last result alone takes about 4,425 tokens.")


def test_include_usage_is_asked_for_only_where_a_stream_needs_it(talk):
    assert ("include_usage" in talk.only(TOO_LONG, GROWN).fix) == (talk.stream and talk.dialect == "chat")
    assert "include_usage" not in talk.only(TOO_LONG, GROWN, settings={"stream_options": {"include_usage": True}}).fix


@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum context length is 8192 tokens. However, you requested 8200 tokens (200 in the messages, "
        "8000 in the completion).",
        "This model's maximum context length is 8192 tokens. However, you requested 8000 output tokens and your prompt "
        "contains at least 193 input tokens.",
        "input length and `max_tokens` exceed context limit: 200 + 8000 > 8192",
        "`inputs` tokens + `max_new_tokens` must be <= 8192. Given: 200 `inputs` tokens and 8000 `max_new_tokens`",
    ],
)
def test_a_limit_that_leaves_the_prompt_no_room_is_lowered(with_choice, message):
    field = "max_output_tokens" if with_choice.dialect == "responses" else "max_tokens"
    assert f"Lower {field} to 2048" in with_choice.only(Refusal(400, message), limit=8000).fix


def test_a_lower_limit_is_not_advised_for_a_prompt_that_does_not_fit(with_choice):
    assert "Lower" not in with_choice.only(TOO_LONG, GROWN, limit=4000).fix


@pytest.mark.parametrize("error", [NO_USER, Refusal(500, f'Backend said: {{"error": "{NO_USER.message}"}}')])
def test_a_user_message_that_truncation_removed_is_an_overflow(talk, error):
    finding = talk.only(error, [*ASKED, assistant("", LOOK), result(LOOK, PAGE * 3)])
    assert (finding.code, finding.inferred) == ("context-overflow", True)
    assert finding.fix.startswith("Set OLLAMA_CONTEXT_LENGTH to 8192 or more")


@pytest.mark.parametrize(
    ("messages", "facts"),
    [
        ([system(PAGE * 3), assistant("", LOOK), result(LOOK, "None.")], None),
        ([user(f"<tool_response>{PAGE * 3}</tool_response>")], None),
        (GROWN, ServerFacts(kind="ollama", context=65_536)),
        (GROWN, ServerFacts(kind="vllm")),
    ],
    ids=["none sent", "only a result", "it fits", "a server that never cuts"],
)
def test_no_user_query_is_otherwise_the_templates_error(chat, messages, facts):
    assert chat.codes(NO_USER, messages, facts=facts) == ["template-error"]


@pytest.mark.parametrize("stop", ["length", "calls"])
@pytest.mark.parametrize("facts", [ServerFacts(context=6144), None])
def test_a_context_that_fills_inside_a_call_is_not_blamed_on_the_limit(with_text_arguments, stop, facts):
    answer = Answer(calls=CUT_CALL, stop=stop, prompt_tokens=5003, completion_tokens=1141)
    found = with_text_arguments.findings(answer, GROWN, limit=32_000, facts=facts)
    assert [finding.code for finding in found] == ["context-overflow", "bad-arguments"]
    assert found[1].fix == "Give the server a context of 8192 tokens or more, or send less."


def test_a_limit_that_was_not_reached_is_not_the_one_to_raise(talk):
    answer = Answer(reasoning="Let me see. " * 9, stop="length", completion_tokens=27)
    assert talk.only(answer, limit=8000).fix.startswith("The request's own limit was not reached")


def test_a_count_that_was_rounded_down_still_reached_the_limit(chat):
    answer = Answer(reasoning="Let me see.", stop="length", completion_tokens=1984)
    assert chat.only(answer, limit=2000).fix.startswith("Raise max_tokens above 2,000")


def test_with_no_count_a_reply_far_shorter_than_the_limit_did_not_reach_it(chat):
    answer = Answer(reasoning="Let me see. " * 9, stop="length")
    assert chat.only(answer, limit=8000).fix.startswith("The request's own limit was not reached")
    assert chat.only(answer, limit=30).fix.startswith("Raise max_tokens above 30")


def test_a_round_count_of_output_tokens_is_the_servers_own_limit():
    answer = Answer(reasoning="Let me see.", stop="length", prompt_tokens=2560, completion_tokens=512)
    assert Conversation().only(answer).fix.startswith("Set a larger max_tokens")


@pytest.mark.parametrize(("context", "code"), [(4096, "context-overflow"), (None, "empty-reply")])
def test_a_long_prompt_that_gets_no_token_points_to_the_context(with_choice, context, code):
    answer = Answer(prompt_tokens=4700, completion_tokens=0)
    finding = with_choice.only(answer, GROWN, facts=ServerFacts(context=context))
    assert (finding.code, "a context of 8192 tokens" in finding.fix) == (code, True)


@pytest.mark.parametrize(("written", "context"), [(1, None), (0, 65_536)])
def test_silence_is_not_blamed_on_a_context_that_had_room(with_choice, written, context):
    answer = Answer(prompt_tokens=4700, completion_tokens=written)
    assert "context" not in with_choice.only(answer, GROWN, facts=ServerFacts(context=context)).fix
