from tapbench.wire.model import Usage
from tests.wire.samples import EVENTS, calls, streamed, whole


def start(index, **block):
    return {"type": "content_block_start", "index": index, "content_block": block}


def test_the_prompt_includes_what_the_cache_held_and_took():
    usage = {"input_tokens": 0, "cache_read_input_tokens": 600, "cache_creation_input_tokens": 30, "output_tokens": 2}
    assert whole("messages", {"content": [], "usage": usage}).usage == Usage(630, 600, 2)


def test_usage_may_come_late_and_a_later_zero_does_not_undo_it():
    opening = {"type": "message_start", "message": {"usage": {"input_tokens": 0, "cache_read_input_tokens": 5}}}
    closing = {"type": "message_delta", "usage": {"input_tokens": 9, "cache_read_input_tokens": 0, "output_tokens": 2}}
    assert streamed("messages", opening, closing).usage == Usage(14, 5, 2)


def test_a_cut_stream_has_no_output_count():
    assert streamed("messages", *EVENTS["messages"][:4]).usage == Usage(30)


def test_a_server_side_tool_is_no_call():
    query = {"type": "content_block_delta", "index": 1, "delta": {"partial_json": '{"query":"x"}'}}
    events = start(0, type="tool_use", id="a", name="f", input={}), start(1, type="server_tool_use", id="b"), query
    assert calls(streamed("messages", *events)) == [("a", "f", "{}")]


def test_input_must_be_an_object():
    reply = whole("messages", {"content": [{"type": "tool_use", "id": "a", "name": "f", "input": "{}"}]})
    assert reply.call_defects == ("the arguments of call 1 (f) are a string, not an object",)
