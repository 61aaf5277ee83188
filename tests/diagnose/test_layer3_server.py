import pytest

from tapbench.assess import findings_of
from tapbench.diagnose.observation import Observation, ServerFacts
from tapbench.servers.recognising import fingerprint_in
from tapbench.wire.parse import parse_reply
from tests.support.dialects import DIALECTS, Answer, call, user
from tests.support.judging import ASKED, Conversation, Refusal

OSLO = call("get_weather", {"city": "Oslo"})
HERMES = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Oslo"}}\n</tool_call>'


@pytest.mark.parametrize("field", ["content", "reasoning"])
def test_a_call_left_as_text_is_unparsed(talk, field):
    finding = talk.only(Answer(**{field: HERMES}))
    assert (finding.code, finding.layer, finding.inferred) == ("unparsed-tool-call", 3, False)
    assert finding.evidence.startswith(f"The {field} holds a call to get_weather in Hermes or Qwen JSON form")


def test_markup_without_tools_in_the_request_is_the_clients_own(talk):
    assert talk.codes(Answer(HERMES), ASKED, ()) == []


def test_a_draft_in_the_reasoning_is_no_lost_call(talk):
    assert talk.codes(Answer("Which Oslo?", f"{HERMES}\nNo, I should ask the user first."), ASKED) == []


def test_a_call_drafted_and_then_made_is_fine(talk):
    assert talk.codes(Answer(reasoning=HERMES, calls=(OSLO,))) == []


def test_a_second_call_left_beside_a_parsed_one_is_unparsed(talk):
    assert talk.codes(Answer(HERMES.replace("Oslo", "Bergen"), calls=(OSLO,))) == ["unparsed-tool-call"]


def test_the_text_of_a_call_that_was_parsed_is_only_a_leak(talk):
    assert talk.codes(Answer(HERMES, calls=(OSLO,))) == ["template-leak"]


@pytest.mark.parametrize(
    ("hint", "fix"),
    [
        ({"facts": ServerFacts(kind="vllm")}, "vLLM with --enable-auto-tool-choice --tool-call-parser hermes."),
        ({"headers": {"server": "llama.cpp"}}, "without --skip-chat-parsing"),
        ({"fingerprint": fingerprint_in(b'{"id":"a","system_fingerprint":"fp_ollama"}')}, "Update Ollama"),
        ({"upstream": "http://127.0.0.1:1234/v1"}, "LM Studio"),
        ({}, "Update the server"),
    ],
)
def test_the_fix_is_for_the_server_at_hand(chat, hint, fix):
    assert fix in chat.only(Answer(HERMES), **hint).fix


@pytest.mark.parametrize(
    "message",
    [
        "Failed to parse input at pos 37: <tool_call>maximum context length",
        "error parsing tool call: raw='{\"city\":', err=unexpected end of JSON input",
        "Failed to parse tool call arguments as JSON: parse error at line 1",
    ],
)
def test_the_servers_own_parser_can_fail(talk, message):
    assert talk.codes(Refusal(500, message)) == ["parser-error"]


def test_a_parser_error_in_mid_stream_explains_the_cut(streamed):
    assert streamed.codes(Answer("So", error="Failed to parse input at pos 2")) == ["parser-error"]


def test_a_request_that_the_server_cannot_parse_is_no_parser_error(talk):
    assert talk.codes(Refusal(500, "[json.exception.parse_error.101] parse error at line 1")) == ["upstream-error"]


def test_a_call_without_a_name_is_malformed(talk):
    assert talk.only(Answer(calls=(call("", {"city": "Oslo"}),))).evidence.endswith("call 1 has no name.")


@pytest.mark.parametrize("calls", [(call("get_time", id=None),), (OSLO, call("get_time"))], ids=["missing", "doubled"])
def test_ids_matter_only_where_the_api_has_them(talk, calls):
    assert talk.codes(Answer(calls=calls)) == ([] if talk.dialect == "ollama" else ["malformed-call"])


@pytest.mark.parametrize("dialect", ["messages", "ollama"])
def test_arguments_must_be_an_object_where_the_api_sends_one(dialect):
    assert Conversation(dialect).codes(Answer(calls=(call("get_time", '"{}"'),))) == ["malformed-call"]


def test_stop_with_calls_is_wrong_only_where_the_api_has_a_word_for_calls(talk):
    wrong = talk.dialect in ("chat", "messages")
    assert talk.codes(Answer(calls=(OSLO,), stop="end")) == ["wrong-finish-reason"] * wrong


def test_a_finish_reason_of_calls_needs_a_call(with_call_reason):
    assert with_call_reason.only(Answer(stop="calls")).cause == "no call"


@pytest.mark.parametrize(
    "text",
    [
        "Sunny.<|im_end|>",
        "Hmm.\n</think>\n\nSunny.",
        "<think>\nHmm. It is sunny.",
        "Sunny.<end_of_turn>",
        "Sunny.</s>",
        "analysisThey ask about Oslo.assistantfinalSunny.",
        "Sunny.<｜end▁of▁sentence｜>",
        "<|channel|>final<|message|>Sunny.",
        "<|channel>thought\n<channel|>Sunny.",
    ],
)
def test_special_tokens_and_stray_tags_are_leaks(talk, text):
    assert talk.codes(Answer(text)) == ["template-leak"]


@pytest.mark.parametrize(
    "text",
    [
        "ChatML ends a turn with `<|im_end|>`.",
        "The token <|im_end|> ends a turn, and </think> ends the thinking.",
        "A template:\n```\n<|im_start|>user\n```",
        "The old price: <s>12</s>",
        "In F#, write f <| x |> g.",
    ],
)
def test_tokens_that_are_only_spoken_of_are_no_leak(talk, text):
    assert talk.codes(Answer(text)) == []


def test_a_token_that_the_user_brought_up_is_no_leak(chat):
    assert chat.codes(Answer("<|eot_id|> ends a turn."), [user("What is <|eot_id|>?")]) == []


@pytest.mark.parametrize("outcome", ["complete", "upstream-cut"])
def test_a_stream_without_its_end_is_cut(streamed, outcome):
    finding = streamed.only(Answer("It is", cut=True), outcome=outcome)
    assert finding.code == "stream-cut"
    assert "after 5 characters" in finding.evidence


def test_an_unexplained_error_event_cuts_the_stream(streamed):
    assert streamed.codes(Answer("It is", error="CUDA error")) == ["stream-cut"]


@pytest.mark.parametrize("outcome", ["client-left", "interrupted", "too-large"])
def test_a_stream_that_others_ended_is_not_the_servers_fault(streamed, outcome):
    assert streamed.codes(Answer(calls=(call("get_weather", '{"ci'),), cut=True), outcome=outcome) == []


def test_any_other_failure_is_an_upstream_error(talk):
    finding = talk.only(Refusal(503, "Loading model"))
    assert (finding.code, finding.evidence) == ("upstream-error", "The server answered 503: “Loading model”.")


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("body", [b"<html>Welcome</html>", b'{"status": "ok"}', b""])
def test_a_200_that_is_no_reply_is_an_upstream_error(dialect, body):
    [finding] = findings_of(Observation(None, parse_reply(dialect, [body])))
    assert (finding.code, finding.cause) == ("upstream-error", "unreadable")


@pytest.mark.parametrize(
    ("failure", "ending"), [(None, "."), ("refused", ": refused."), ("refused.", ": refused."), ("up?", ": up?")]
)
def test_the_transports_words_end_the_evidence_with_one_stop(failure, ending):
    [finding] = findings_of(Observation(None, status=None, outcome="unreachable", failure=failure))
    assert finding.evidence == f"The request reached no server{ending}"


def test_a_client_that_left_before_any_reply_raises_nothing():
    assert findings_of(Observation(None, status=None, outcome="client-left")) == []


def test_thinking_that_goes_on_past_a_draft_until_the_limit_lost_no_call(talk):
    answer = Answer(reasoning=f"I might write {HERMES} but wait, let me think about the", stop="length")
    assert talk.codes(answer) == ["budget-exhausted"]


@pytest.mark.parametrize("text", ["<tool_call>\n", "</parameter>\n</function>", "</｜DSML｜tool_calls>"])
def test_a_tag_left_beside_a_parsed_call_is_a_leak_and_no_lost_call(talk, text):
    assert talk.codes(Answer(text, calls=(call("get_weather", {"city": "Oslo"}),))) == ["template-leak"]


@pytest.mark.parametrize("text", ["Sunny.<end_of_sentence>", "]~b]ai\nSunny.", "Sunny.<seed:eos>", "Hm.◁/think▷Sunny."])
def test_special_tokens_without_bars_are_leaks_too(chat, text):
    assert chat.codes(Answer(text)) == ["template-leak"]
