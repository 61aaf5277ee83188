import pytest

from replay.verdicts import compare_calls
from tapbench.wire.model import Tool
from tests.support.dialects import call

TOOLS = [Tool("a", parameters={"properties": {"limit": {"default": 10}}})]
A, B = call("a", {"x": 5, "y": "z"}), call("b")


@pytest.mark.parametrize(
    ("original", "replayed", "verdict", "reason"),
    [
        ([], [], "both-text", None),
        ([A], [call("a", '{ "y":"z", "x":5.0, "limit":10 }', "other")], "same-call", None),
        ([A, B], [B, A], "same-call", None),
        ([A], [call("a", {"x": "5", "y": "z"})], "different-arguments", 'a x: 5 → "5"'),
        ([A], [call("a", {"x": 5})], "different-arguments", "a y: z → (missing)"),
        ([B], [call("b", "{oops")], "different-arguments", 'b arguments: "{}" → {oops'),
        ([A], [B], "different-tool", "a → b"),
        ([A], [], "call-lost", "a → (no call)"),
        ([A, B], [A], "call-lost", "b → (no call)"),
        ([], [A], "call-added", "(no call) → a"),
        ([A], [A, A], "call-added", "(no call) → a"),
    ],
)
def test_the_verdict_names_what_is_left_when_equal_calls_cancel(original, replayed, verdict, reason):
    compared = compare_calls(original, replayed, TOOLS)
    assert (compared.verdict, compared.reason) == (verdict, reason)


def test_parallel_calls_of_one_tool_are_paired_with_their_likest():
    original = [call("a", {"city": "Oslo", "day": 1}), call("a", {"city": "Rome", "day": 1})]
    replayed = [call("a", {"city": "Rome", "day": 2}), call("a", {"city": "Oslo", "day": 3})]
    assert compare_calls(original, replayed).reason == "a day: 1 → 3; a day: 1 → 2"
