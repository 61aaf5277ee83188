"""What is inferred from counts, where no server shows its prompt."""

import json

import pytest

from tapbench.assess import findings_of
from tapbench.diagnose.observation import EarlierExchange, Observation, ServerFacts
from tapbench.wire.model import Reply, ToolCall, Usage
from tapbench.wire.parse import parse_request

PROSE = "The ferry leaves the north pier at nine and is back by noon. " * 30  # about 450 tokens
ASK = {"role": "user", "content": "What does the timetable say?"}
CALLS = [{"id": "c1", "type": "function", "function": {"name": "read", "arguments": "{}"}}]
CALL = {"role": "assistant", "content": "", "tool_calls": CALLS}
READ = {"type": "function", "function": {"name": "read", "description": "Read the timetable."}}


def result(content):
    return {"role": "tool", "tool_call_id": "c1", "content": content}


def picture(chars):
    return {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "iVBO" * (chars // 4)}}


def found(count, *messages, thought=0, dialect="chat", **observed):
    """Judge a request that follows one of a single message and 100 tokens, if it has an assistant's message."""
    key = "input" if dialect == "responses" else "messages"
    body = json.dumps({key: messages, "tools": observed.pop("tools", [READ])}).encode()
    first = EarlierExchange(200, 1, 200, 100, (ToolCall("c1", "read", "{}"),), reasoning_chars=thought)
    earlier = (first,) if any(each["role"] == "assistant" for each in messages) else ()
    reply = Reply(content="Nine.", finished=True, stop="end", usage=Usage(prompt_tokens=count))
    seen = Observation(parse_request(dialect, body), reply, request_bytes=len(body) + 200, earlier=earlier, **observed)
    findings = findings_of(seen)
    return [(each.code, each.cause, each.inferred) for each in findings if each.layer == 1 and "bloat" not in each.code]


def test_a_result_that_does_not_raise_the_count_was_dropped():
    assert found(125, ASK, CALL, result(PROSE)) == [("message-dropped", "tool results", True)]
    assert found(560, ASK, CALL, result(PROSE)) == []


def test_a_short_result_is_never_judged_by_the_count():
    assert found(112, ASK, CALL, result("At nine.")) == []


def test_developer_text_for_which_the_count_has_no_room_was_dropped():
    developer = {"role": "developer", "content": PROSE}
    assert found(60, developer, ASK) == [("message-dropped", "developer messages", True)]
    assert found(520, developer, ASK) == []


def test_reasoning_that_is_sent_back_and_not_counted_was_dropped():
    sent = (ASK, CALL | {"reasoning_content": PROSE}, result("At nine."))
    assert found(125, *sent) == [("reasoning-dropped", "not rendered", True)]
    assert found(570, *sent) == []


@pytest.mark.parametrize(
    ("thought", "messages", "raised"),
    [
        (900, (ASK, CALL, result("At nine.")), True),
        (40, (ASK, CALL, result("At nine.")), False),
        (900, (ASK, CALL, result("At nine."), {"role": "user", "content": "And on Sunday?"}), False),
        (900, (ASK, CALL | {"reasoning_details": [{"data": "sealed"}]}, result("At nine.")), False),
    ],
)
def test_reasoning_is_owed_back_only_within_its_turn(thought, messages, raised):
    assert found(135, *messages, thought=thought) == [("reasoning-dropped", "not sent back", False)] * raised


@pytest.mark.parametrize(("count", "cause"), [(120, "not rendered"), (900, None), (42_000, "as text")])
def test_an_image_must_take_about_a_pictures_tokens(count, cause):
    assert found(count, ASK, CALL, result([picture(60_000)])) == [("image-dropped", cause, True)] * bool(cause)


def test_a_clients_error_line_in_place_of_an_image_is_noticed_and_a_question_about_one_is_not():
    line = "ERROR: Cannot read image (this model does not support image input). Inform the user."
    assert found(90, {"role": "user", "content": line}) == [("image-dropped", "replaced by the client", False)]
    assert found(90, {"role": "user", "content": f"Why do I get this? {line}"}) == []


def test_a_request_that_cannot_fit_ollamas_context_was_cut_though_the_stream_has_no_count():
    long = {"role": "user", "content": PROSE * 2}
    assert found(None, long, facts=ServerFacts("ollama", 512)) == [("prompt-truncated", "", True)]
    assert found(None, long, facts=ServerFacts("ollama", 2048)) == []


def test_namespaces_are_suspected_only_of_the_server_that_skips_them():
    tools = [{"type": "namespace", "name": "sea", "tools": [{"type": "function", "name": "tide"}]}]
    asked = {"dialect": "responses", "tools": tools}
    assert found(60, ASK, **asked, facts=ServerFacts("llama-server")) == [("tools-dropped", "tool types", True)]
    assert found(60, ASK, **asked, facts=ServerFacts("vllm")) == []
