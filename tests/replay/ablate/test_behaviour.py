import pytest

from replay.ablate.behaviour import Behaviour
from tapbench.errors import UsageError
from tapbench.runs.sender import Answer
from tapbench.wire.exchange import Received
from tests.support.upstream import call, chat_reply, json_reply


def answer(scripted):
    received = Received("complete", scripted.status, (), scripted.chunks)
    return Answer(received, received.parse("chat"))


def test_an_argument_is_bare_text_or_json_and_may_be_nested():
    reply = answer(chat_reply(calls=[call("f", {"city": "Oslo", "days": 5.0, "on": True, "q": {"tags": ["a=b"]}})]))
    held = ["city=Oslo", 'city="Oslo"', "days=5", "on=true", "q.tags[0]=a=b", 'q={"tags": ["a=b"]}']
    not_held = ["city=oslo", 'days="5"', "on=1", "town=Oslo", "q.tags[1]=a=b", "city.x=O", "gone=null", "city="]
    assert [each for each in held + not_held if Behaviour(arguments=[each]).seen_in(reply, [])] == held


def test_the_name_and_the_arguments_must_be_those_of_one_call():
    reply = answer(chat_reply("Let me see.", [call("f", {"n": 1}), call("g", {"n": 2}), call("h", "{broken")]))
    behaviours = [Behaviour("g", ["n=2"], "(?i)let"), Behaviour("f", ["n=2"]), Behaviour("g", says="^see")]
    assert [behaviour.seen_in(reply, []) for behaviour in behaviours] == [True, False, False]


def test_a_failure_is_no_evidence_unless_it_is_the_finding_looked_for():
    refused, busy = (answer(json_reply({"error": {"message": "no"}}, status)) for status in (400, 503))
    assert Behaviour(says="^$").seen_in(refused, []) is None
    assert Behaviour(finding="tools-rejected").seen_in(refused, ["upstream-error"]) is None
    assert Behaviour(finding="tools-rejected").seen_in(refused, ["tools-rejected"]) is True
    assert Behaviour(finding="upstream-error").seen_in(busy, ["upstream-error"]) is None


@pytest.mark.parametrize(
    ("behaviour", "words"),
    [
        (Behaviour(), "say which behaviour"),
        (Behaviour(arguments=["city"]), "give KEY=VALUE"),
        (Behaviour(says="("), "bad --says"),
        (Behaviour(finding="tool-lop"), "Did you mean 'tool-loop'"),
        (Behaviour(finding="cache-bust"), "no one prompt shows it"),
    ],
)
def test_a_behaviour_that_cannot_be_looked_for_is_wrong_usage(behaviour, words):
    with pytest.raises(UsageError, match=words):
        behaviour.check()
