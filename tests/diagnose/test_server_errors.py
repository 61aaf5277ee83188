import json

import pytest

from tapbench.assess import findings_of
from tapbench.diagnose.observation import Observation
from tapbench.wire.parse import parse_reply, parse_request
from tests.support.dialects import assistant, call, request_body, result
from tests.support.judging import ASKED, TOOLS, Refusal

TOO_LONG = (
    "You passed 9000 input tokens and requested 0 output tokens. However, the model's context length is only 8192"
)

LLAMAS_WORDS = "request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it"
LLAMAS_BODY = '{"error":{"code":400,"message":"' + LLAMAS_WORDS + '","type":"exceed_context_size_error"}}'


def judged(dialect, reply, status=200, body=None):
    request = parse_request(dialect, body or request_body(dialect, ASKED, TOOLS))
    parsed = parse_reply(dialect, [json.dumps(reply).encode()], status=status)
    return findings_of(Observation(request, parsed, status))


@pytest.mark.parametrize(
    ("status", "message", "code"),
    [
        (400, TOO_LONG, "context-overflow"),
        (400, "max_tokens=32000 cannot be greater than max_model_len=16384.", "context-overflow"),
        (400, "max_tokens must be at least 1, got -2317.", "context-overflow"),
        (400, "max_tokens must be at least 1, got -1.", "upstream-error"),
        (400, "Cannot truncate prompt with n_keep (9000) >= n_ctx (4096)", "context-overflow"),
        (400, "Unexpected message role.", "template-error"),
        (400, "System role not supported", "template-error"),
        (400, 'can only concatenate str (not "list") to str', "template-error"),
        (404, "model 'my-jinja-fix' not found", "upstream-error"),
        (400, "'type' of tool must be 'function'", "tools-rejected"),
        (400, '[{"path": [3, "function", "parameters", "properties"], "message": "Required"}]', "tools-rejected"),
        (500, "expected element type <function> but have <parameter>", "parser-error"),
        (
            500,
            'llama-server returned invalid tool call arguments for "f": unexpected end of JSON input',
            "parser-error",
        ),
        (500, "invalid character ']' after object key:value pair", "parser-error"),
        (400, "invalid character 'x' looking for beginning of value", "upstream-error"),
    ],
)
def test_a_servers_words_give_the_code(chat, status, message, code):
    assert chat.codes(Refusal(status, message)) == [code]


@pytest.mark.parametrize("message", [TOO_LONG, "Cannot truncate prompt with n_keep (9000) >= n_ctx (8192)"])
def test_an_overflow_gives_the_servers_own_figures(chat, message):
    assert "The prompt takes 9,000 tokens, and the context holds 8,192." in chat.only(Refusal(400, message)).evidence


@pytest.mark.parametrize(
    "error",
    [{"message": "Invalid", "param": "tools.1.type"}, [{"path": [1, "function", "parameters"], "message": "Required"}]],
)
def test_an_error_may_name_the_tool_beside_its_message(error):
    [finding] = judged("responses", {"error": error}, 400)
    assert (finding.code, finding.cause) == ("tools-rejected", "search")


def test_a_refused_type_of_tool_is_traced_to_the_built_in_ones():
    tools = [{"type": "function", **TOOLS[0]}, {"type": "web_search"}]
    body = json.dumps({"input": "Oslo?", "tools": tools}).encode()
    [finding] = judged("responses", {"error": {"message": "'type' of tool must be 'function'"}}, 400, body)
    assert (finding.code, finding.cause, finding.inferred) == ("tools-rejected", "web_search", True)


@pytest.mark.parametrize(
    ("dialect", "reply", "codes"),
    [
        ("ollama", {"error parsing tool call": "invalid character 'c'"}, ["parser-error"]),
        ("ollama", {"message": {"content": ""}, "done": True, "done_reason": "load"}, ["empty-reply"]),
        ("chat", {"choices": [{"message": {"content": "It"}, "finish_reason": "abort"}]}, ["upstream-error"]),
        ("responses", {"status": "incomplete", "output": []}, ["budget-exhausted"]),
        ("responses", {"status": "queued", "output": []}, []),
        ("messages", {"content": [], "stop_reason": "pause_turn"}, []),
    ],
)
def test_a_200_can_end_in_failure(dialect, reply, codes):
    assert [finding.code for finding in judged(dialect, reply)] == codes


def test_an_aborted_answer_is_not_read_as_the_servers_error():
    [finding] = judged("chat", {"choices": [{"message": {"content": "Jinja is"}, "finish_reason": "abort"}]})
    assert finding.evidence == "The server reported an error inside a 200: “finish reason abort”."


def test_an_error_on_ollamas_own_api_gets_ollamas_fix():
    [finding] = judged("ollama", {"error": "unexpected end of JSON input"}, 500)
    assert finding.fix.startswith("Update Ollama")


@pytest.mark.parametrize(
    ("message", "observed", "fix"),
    [
        (LLAMAS_WORDS, {}, "Restart llama-server"),
        (LLAMAS_WORDS, {"upstream": "http://localhost:11434"}, "Set OLLAMA_"),
        (LLAMAS_WORDS, {"upstream": "http://localhost:11434", "headers": {"server": "llama.cpp"}}, "Restart llama"),
        (LLAMAS_BODY, {}, "Set OLLAMA_"),
        (f"Engine protocol predict request returned 400: {LLAMAS_BODY}", {}, "Load the model again in LM Studio"),
        ("the prompt is longer than the context length currently available to the model", {}, "Set OLLAMA_"),
    ],
)
def test_a_server_with_llama_server_inside_gets_its_own_fix(chat, message, observed, fix):
    assert chat.only(Refusal(400, message), **observed).fix.startswith(fix)


def test_ollama_refusing_a_broken_call_in_a_responses_history_is_not_its_parser():
    broken = call("get_weather", '{"city": "Os')
    body = request_body("responses", [*ASKED, assistant("", broken), result(broken, "Bad call.")], TOOLS)
    said = "failed to parse function call arguments: unexpected end of JSON input"
    [finding] = judged("responses", {"error": {"message": said}}, 400, body)
    assert (finding.code, finding.inferred) == ("poisoned-history", False)


def test_arguments_sent_as_text_to_ollamas_own_api_are_named():
    weather = call("get_weather", {"city": "Oslo"})
    body = request_body("chat", [*ASKED, assistant("", weather), result(weather, "Sunny.")], TOOLS)
    [finding] = judged("ollama", {"error": "Value looks like object, but can't find closing '}' symbol"}, 400, body)
    assert "arguments back as an object" in finding.fix
