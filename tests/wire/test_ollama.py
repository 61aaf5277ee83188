from tapbench.wire.model import Message
from tapbench.wire.parse import parse_reply
from tests.wire.samples import calls, request, whole


def test_calls_need_no_id_but_their_arguments_must_be_objects():
    sent = [{"function": {"name": "f", "arguments": arguments}} for arguments in ({"n": 10**30}, None, "{}")]
    reply = whole("ollama", {"message": {"tool_calls": sent}, "done": True})
    assert calls(reply) == [(None, "f", f'{{"n":{10**30}}}'), (None, "f", ""), (None, "f", "{}")]
    assert reply.call_defects == ("the arguments of call 3 (f) are a string, not an object",)


def test_durations_are_nanoseconds():
    timings = whole("ollama", {"done": True, "prompt_eval_duration": 2_500_000, "eval_duration": 10**9}).timings
    assert (timings.prompt_ms, timings.generation_ms, timings.raw["eval_duration"]) == (2.5, 1000.0, 10**9)


def test_a_stream_cut_after_its_first_line_is_not_finished():
    reply = parse_reply("ollama", [b'{"message":{"content":"a"},"done":false}\n'])
    assert (reply.content, reply.streamed, reply.finished, reply.first_output_chunk) == ("a", True, False, 0)


def test_images_and_named_results_are_read():
    sent = [{"role": "user", "images": ["aGk="]}, {"role": "tool", "tool_name": "f", "content": "1"}]
    parsed = request("ollama", messages=sent, stream=False, options={"num_predict": -1})
    assert parsed.messages == (Message("user", attachments=("image",)), Message("tool", "1", name="f"))
    assert (parsed.stream, parsed.max_output_tokens) == (False, None)
