"""Each threshold is held by two cases, one token apart, that get different answers."""

import pytest

from tapbench.diagnose.observation import Observation, ServerFacts
from tapbench.diagnose.shortfall import shortfall_of
from tapbench.servers.recognising import recognise
from tapbench.wire.model import Message, Reply, Request, Tool, Usage


def said(floor, role="user"):
    """A message with this floor. Its estimate is twice the floor."""
    return Message(role, "abcdefg " * (floor - 2))


def missing(count, *messages, tools=0, kind=None, context=None, cached=0):
    """What is missing from a request whose tools have the floor `tools`, when the server counts `count`."""
    offered = (Tool("t", "abcdefg " * (tools - 8), chars=8 * tools),) if tools else ()
    reply = Reply(content="Hi", finished=True, usage=Usage(prompt_tokens=count, cached_tokens=cached))
    request = Request("chat", messages=messages, tools=offered)
    seen = recognise(Observation(request, reply, facts=ServerFacts(kind=kind, context=context)))
    short = shortfall_of(seen, request)
    return short and short.missing


def test_a_count_of_85_percent_of_the_estimate_is_ordinary():
    dense = Message("user", "a " * 19_992)  # The estimate is 10,000, and the floor about twice that.
    assert [missing(count, dense) for count in (8499, 8500)] == ["messages", None]


def test_a_count_of_95_percent_of_the_floor_is_whole():
    assert [missing(count, said(5000), tools=5000) for count in (9499, 9500)] == ["tools", None]


def test_under_80_percent_of_the_messages_it_is_they_that_were_cut():
    assert [missing(count, said(10_000), tools=500) for count in (7999, 8000)] == ["messages", "tools"]


def test_a_count_under_200_is_no_context():
    assert [missing(count, said(5000)) for count in (199, 200)] == [None, "messages"]


def test_a_loss_under_200_tokens_is_no_cut():
    assert [missing(count, said(700)) for count in (500, 501)] == ["messages", None]


def test_a_count_under_1000_may_be_the_uncached_part():
    assert [missing(count, said(5000), cached=None) for count in (999, 1000)] == [None, "messages"]


def test_over_1000_tokens_ollama_cut_the_messages_and_not_the_tools():
    assert [missing(count, said(1000), tools=900, kind="ollama") for count in (1000, 1001)] == ["tools", "messages"]


def test_a_tiny_count_from_ollama_is_a_cut_if_the_messages_take_over_1000():
    assert [missing(50, said(floor), kind="ollama") for floor in (1000, 1001)] == [None, "messages"]


@pytest.mark.parametrize(("context", "edge"), [(3000, 3000), (6000, 3000), (None, 1024), (None, 262_144)])
def test_a_count_within_8_of_a_window_is_a_cut(context, edge):
    found = [missing(edge + off, said(edge), tools=edge, context=context) for off in (-9, -8, 8, 9)]
    assert found == ["tools", "messages", "messages", "tools"]


@pytest.mark.parametrize("count", [512, 524_288])
def test_no_window_is_assumed_under_1024_or_over_262144(count):
    assert missing(count, said(count), tools=count) == "tools"


def test_a_count_the_size_of_the_latest_turn_may_be_the_uncached_part():
    history = (said(20_000), said(500, "assistant"), said(2000))  # The latest turn's estimate is 5,000.
    found = [missing(count, *history, cached=None) for count in (1899, 1900, 6564, 6565)]
    assert found == ["messages", None, None, "messages"]


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_a_hosted_api_is_never_suspected(kind):
    assert [missing(3000, said(9000), kind=each) for each in (kind, "vllm")] == [None, "messages"]
