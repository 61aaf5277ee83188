import pytest

from tapbench.assess import findings_of
from tapbench.diagnose.observation import Observation, ServerFacts
from tapbench.wire.parse import parse_reply, parse_request
from tests.support.captures import capture
from tests.support.dialects import DIALECTS, PATHS, Answer, request_body, user
from tests.support.judging import ASKED, Conversation, Refusal
from tests.support.upstream import json_reply

NOT_FOUND = Refusal(404, "404 page not found")
OLLAMA = ServerFacts(kind="ollama")


def only_for(dialect, body, status=200, content_type=None, stream=False, **observed):
    request = parse_request(dialect, request_body(dialect, ASKED, stream=stream))
    reply = parse_reply(dialect, [body], status=status, content_type=content_type)
    [finding] = findings_of(Observation(request, reply, status, **observed))
    return finding


@pytest.mark.parametrize("dialect", ["chat", "responses", "messages"])
@pytest.mark.parametrize(
    ("status", "body"),
    [
        (404, b"404 page not found"),
        (404, b'{"detail": "Not Found"}'),
        (404, b'{"error": {"message": "File Not Found", "code": 404}}'),
        (404, b""),
        (405, b'{"detail": "Method Not Allowed"}'),
        (200, b'{"error": "Unexpected endpoint or method. (POST /x). Returning 200 anyway"}'),
        (200, b"<html>Welcome</html>"),
    ],
)
def test_a_base_url_without_v1_is_named(dialect, status, body):
    finding = only_for(dialect, body, status, path=PATHS[dialect].removeprefix("/v1"))
    assert finding.fix.endswith("Add /v1 to the end of the framework's base URL.")


@pytest.mark.parametrize(
    ("dialect", "path", "ending"),
    [
        ("messages", "/v1/v1/messages", "Take /v1 out of the framework's base URL."),
        ("chat", "/deployments/big/chat/completions", "update it, or use another API."),
        ("ollama", "/v1/api/chat", "Take /v1 out of the framework's base URL."),
        ("ollama", "/api/generate/api/chat", "Take /api/generate out of the framework's base URL."),
        ("chat", "/api/chat/completions", "end in /v1, in place of /api."),
        ("chat", "/v1/chat/completions/chat/completions", "end in /v1, in place of /v1/chat/completions."),
        (
            "responses",
            "/v1/responses",
            "has no /v1/responses: update it, or use another API.",
        ),
    ],
)
def test_a_path_that_is_not_found_is_compared_with_the_usual_one(dialect, path, ending):
    assert Conversation(dialect).only(NOT_FOUND, path=path).fix.endswith(ending)


def test_a_server_that_answers_without_v1_is_not_corrected(chat):
    assert chat.codes(path="/chat/completions") == []
    assert "/v1" not in chat.only(Refusal(404, "model 'x' not found"), path="/chat/completions").fix


def test_the_recorded_path_reaches_the_rule(db):
    capture(db, {"messages": []}, json_reply({"detail": "Not Found"}, 404), path="/chat/completions")
    assert "Add /v1" in db.execute("select fix from findings").fetchone()[0]


@pytest.mark.parametrize(
    ("status", "message", "fix"),
    [
        (500, "litellm.APIConnectionError: Cannot connect to host gpu:8000", "correct the model's api_base"),
        (502, "unable to start process: upstream command exited prematurely", "Run the model's cmd by hand"),
        (500, "dial tcp 127.0.0.1:9000: connect: connection refused", "start that server"),
        (503, "no healthy upstream", "start that server"),
        (502, "", "start that server"),
        (500, "CUDA out of memory. Tried to allocate 2 GiB", "smaller"),
        (500, "model requires more system memory (9 GiB) than is available (4 GiB)", "Lower OLLAMA_CONTEXT_LENGTH"),
        (500, "llama runner process has terminated: exit status 2", "The process that runs the model ended"),
        (408, "Too slow", "Raise the timeout"),
        (500, "Request timed out.", "Raise the timeout"),
        (404, "The model `big` does not exist.", "exactly as the server lists it"),
    ],
)
def test_a_known_error_gets_its_own_fix(talk, status, message, fix):
    finding = talk.only(Refusal(status, message))
    assert (finding.code, fix in finding.fix) == ("upstream-error", True)


def test_an_error_in_a_stream_gets_the_same_fix(streamed):
    finding = streamed.only(Answer("It is", error="CUDA error: out of memory"))
    assert (finding.code, "smaller" in finding.fix) == ("stream-cut", True)


def test_an_unknown_error_is_quoted_with_no_guess(talk):
    finding = talk.only(Refusal(500, "flux capacitor misaligned"))
    assert finding.evidence == "The server answered 500: “flux capacitor misaligned”."
    assert finding.fix == "Read the server's log at this time."


@pytest.mark.parametrize(("status", "message"), [(400, "Fetching the image timed out"), (404, "No such deployment")])
def test_a_refusal_that_only_resembles_a_known_one_gets_no_guess(chat, status, message):
    fix = chat.only(Refusal(status, message), path="/chat/completions").fix
    assert fix == "Correct what the server's message names."


def test_a_context_that_the_request_sets_is_named_when_memory_runs_out():
    settings = {"options": {"num_ctx": 200_000}}
    finding = Conversation("ollama").only(Refusal(500, "cudaMalloc failed: out of memory"), settings=settings)
    assert "lower options.num_ctx from 200000" in finding.fix


@pytest.mark.parametrize(("model", "named"), [("ollama_chat/tiny", True), ("ollama:tiny", True), ("acme/tiny", False)])
def test_only_the_servers_own_name_is_taken_for_a_prefix(talk, model, named):
    fix = talk.only(Refusal(404, f"model '{model}' not found"), settings={"model": model}, facts=OLLAMA).fix
    assert fix.startswith("Send the model's name as tiny") == named


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(("kind", "code"), [("text/event-stream", "stream-cut"), (None, "upstream-error")])
def test_an_empty_200_points_to_the_context_unless_the_prompt_fits(dialect, kind, code):
    unknown = only_for(dialect, b"", content_type=kind, stream=True)
    roomy = only_for(dialect, b"", content_type=kind, stream=True, facts=ServerFacts(context=8192))
    assert (unknown.code, "overflows the context" in unknown.fix, "context" in roomy.fix) == (code, True, False)


def test_a_stream_that_breaks_off_after_output_is_not_blamed_on_the_context(streamed):
    assert "context" not in streamed.only(Answer("It is", cut=True), [user("word " * 9000)], ()).fix


@pytest.mark.parametrize(("reason", "codes"), [("null", ["wrong-finish-reason"]), ('"stop"', [])])
def test_a_whole_stream_needs_a_finish_reason(reason, codes):
    body = f'data: {{"choices": [{{"delta": {{"content": "Hi"}}, "finish_reason": {reason}}}]}}\n\ndata: [DONE]\n\n'
    seen = Observation(parse_request("chat", request_body("chat", ASKED)), parse_reply("chat", [body.encode()]))
    assert [finding.code for finding in findings_of(seen)] == codes


@pytest.mark.parametrize(
    ("dialect", "body", "codes"),
    [
        (
            "messages",
            b'data: {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hi"}}\n\n'
            b'data: {"type": "message_stop"}\n\n',
            ["wrong-finish-reason"],
        ),
        (
            "responses",
            b'data: {"type": "response.output_text.delta", "delta": "Hi"}\n\ndata: [DONE]\n\n',
            ["wrong-finish-reason"],
        ),
        ("ollama", b'{"message": {"content": "Hi"}, "done": false}\n{"done": true}\n', []),
    ],
)
def test_a_finish_reason_is_missed_only_where_clients_wait_for_one(dialect, body, codes):
    seen = Observation(parse_request(dialect, request_body(dialect, ASKED)), parse_reply(dialect, [body]))
    assert [finding.code for finding in findings_of(seen)] == codes
