from tapbench.config import Target
from tapbench.store import runs
from tapbench.store.runs import Contender, Result, Task
from tests.support.captures import capture
from tests.support.product import tapbench
from tests.support.recordings import TOOLS, ask, converse, run_with, score, user, vote
from tests.support.upstream import call, chat_reply, json_reply


def assistant(text):
    return {"role": "assistant", "content": text}


def test_a_conversation_is_one_example_with_its_tools_its_reply_and_arguments_as_objects(db, exported):
    made = call("weather", {"city": "Oslo"}, "c1")
    capture(db, {"messages": [user("Oslo?")], "tools": TOOLS}, chat_reply(calls=[made]))
    history = [user("Oslo?"), {"role": "assistant", "tool_calls": [made]}]
    history.append({"role": "tool", "tool_call_id": "c1", "content": "3 C"})
    capture(db, {"messages": history, "tools": TOOLS}, chat_reply("Cold.", stream=True))
    capture(db, {"messages": [*history, assistant("Cold."), user("So?")], "tools": TOOLS}, json_reply({}, 500))
    function = {"name": "weather", "arguments": {"city": "Oslo"}}
    messages = [
        user("Oslo?"),
        assistant("") | {"tool_calls": [{"id": "c1", "type": "function", "function": function}]},
        {"role": "tool", "name": "weather", "tool_call_id": "c1", "content": "3 C"},
        assistant("Cold."),
    ]
    assert exported("sft") == [{"messages": messages, "tools": TOOLS}]


def test_a_rating_takes_the_conversation_up_to_the_rated_reply(db, exported):
    score(db, 5, exchange_id=converse(db, "one", "two", "three")[1])
    score(db, 1, exchange_id=converse(db, "other")[0])
    assert [example["messages"][-2:] for example in exported("sft", rating="4+")] == [[user("two"), assistant("re 2")]]


def test_a_history_that_the_server_holds_is_gathered(db, exported):
    for turn, held in ((1, {}), (2, {"previous_response_id": "r1"})):
        output = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": f"a{turn}"}]}]
        reply = json_reply({"id": f"r{turn}", "status": "completed", "output": output})
        capture(db, {"input": f"q{turn}"} | held, reply, path="/v1/responses")
    assert exported("sft") == [{"messages": [user("q1"), assistant("a1"), user("q2"), assistant("a2")], "tools": []}]


def test_what_the_shape_cannot_say_is_left_out_and_counted(db, database):
    capture(db, {"messages": [user([{"type": "image_url", "image_url": {"url": "data:,"}}])]})
    capture(db, {"messages": [user("x")]}, chat_reply(calls=[call("weather", "[1]")]))
    done = tapbench("export", "--format", "sft", "--db", database)
    assert (done.stdout, done.stderr) == ("", "Exported nothing. Left out: 1 (an attachment), 1 (a broken call).\n")


def test_only_a_vote_with_a_winner_between_two_answers_gives_a_pair(db, exported):
    for choice in ("tie", "both-bad"):
        vote(db, ask(db, choice, a="x", b="y"), choice)
    vote(db, ask(db, "failed", a="x", b=None), "a")
    vote(db, ask(db, "equal", a="x", b="x"), "a")
    trials = ask(db, "Peru?", a="Cusco", b="Lima")
    for rater, choice in (("ann", "b"), ("bob", "b"), ("cy", "a")):
        vote(db, trials, choice, rater)
    pair = {"prompt": [user("Peru?")], "chosen": [assistant("Lima")], "rejected": [assistant("Cusco")], "tools": []}
    assert exported("dpo") == exported("dpo", runs=(5,)) == [pair]
    assert exported("dpo", runs=(1,)) == []


def test_a_replays_pair_has_the_whole_prompt_and_the_tools(db, exported):
    request = {"messages": [user("one"), assistant("re"), user("two")], "tools": TOOLS}
    task = Task("exchange-1", "exchange-1", "two", (), capture(db, request))
    vote(db, run_with(db, "replay", task, {"a": "x", "b": "y"}, request), "a")
    assert exported("dpo", clients=("test",)) == [
        {"prompt": request["messages"], "chosen": [assistant("x")], "rejected": [assistant("y")], "tools": TOOLS}
    ]


def test_agents_without_exchanges_are_paired_by_their_answers(db, exported):
    task, agents = Task("1", "1", "Peru?"), [Contender(Target(name, command=("true",))) for name in ("Lima", "Cusco")]
    run_id = runs.create(db, "ask", [task], agents, 1, {})
    for agent in agents:
        runs.end_trial(db, runs.begin_trial(db, run_id, task, agent, 1), Result(answer=agent.name))
    vote(db, (1, 2), "a")
    assert [pair["chosen"] for pair in exported("dpo", since="2020")] == [[assistant("Lima")]]


def test_reasoning_has_both_names_that_templates_read(db, exported):
    capture(db, {"messages": [user("x")]}, json_reply({"choices": [{"message": assistant("y") | {"reasoning": "hm"}}]}))
    assert exported("sft")[0]["messages"][-1] == assistant("y") | {"reasoning_content": "hm", "thinking": "hm"}
