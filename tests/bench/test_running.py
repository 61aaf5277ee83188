"""`tapbench bench` on scripted models, over real HTTP."""

import json
import socket
import threading
from types import SimpleNamespace

import pytest

from tapbench.bench.report.layout import answer
from tapbench.runs.stats import Rate
from tests.bench.model import outcomes, playing
from tests.bench.scripts import RIGHT, WRONG
from tests.support.product import Proxy, rows, tapbench
from tests.support.upstream import Upstream, call, chat_reply, json_reply, tool

TWO_TASKS = """
tools:
  - {name: peek, results: [{result: "41"}]}
tasks:
  - {name: first, conversation: c, user: Peek., tags: [easy], expect: {calls: [peek], answer: [41]}}
  - {name: second, conversation: c, user: Again., expect: {answer: [41]}}
  - {name: alone, user: Say 41., expect: {answer: [41]}}
"""


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "mine.yaml").write_text(TWO_TASKS, encoding="utf-8")
    return "mine.yaml"


def bench(database, *arguments, status=0):
    return json.loads(tapbench("bench", *arguments, "--json", "--db", database, status=status).stdout)


def peeking(seen):
    last = seen.json["messages"][-1]
    return chat_reply(None, [call("peek")]) if last["content"] == "Peek." else chat_reply("41")


def test_every_shipped_task_tells_right_from_wrong_from_a_loop_and_from_one_sentence(database):
    scripts = {
        "right": playing(RIGHT),
        "wrong": playing(WRONG),
        "parrot": lambda _: chat_reply("It may be 144, or almond, fig, plum, rye, or access was denied."),
        "looper": lambda _: chat_reply(None, [call("shell", {"command": "ls"})]),
    }
    with Upstream(lambda seen: scripts[seen.path.split("/")[1]](seen)) as server:
        targets = [word for name in scripts for word in ("--to", f"{name}={server.url}/{name}")]
        report = bench(database, "smoke", "loop-gate", "fitness", *targets)
    right, wrong, _, looper = report["contenders"]
    assert (outcomes(right), outcomes(wrong)) == ({"passed": 31}, {"failed": 31})
    assert (right["pass_rate"]["clusters"], right["latency_ms"]["count"]) == (27, 30)
    for trial in (trial for trial in report["trials"] if trial["contender"] == "wrong"):
        battery, task = trial["task"].split("/")
        assert WRONG[battery][task][0].reason in trial["reason"]
    assert report["batteries"]["loop-gate"]["parrot"]["successes"] == 2
    assert (outcomes(looper), looper["cap_hits"], looper["mean_tools"]) == ({"failed": 31}, 31, 12)
    assert looper["duplicate_calls"] == 31 * 11
    assert looper["findings"]["tool-loop"] == 31


def test_a_trial_keeps_its_prompt_tags_answer_and_exchanges(database, upstream, mine):
    upstream.answer = peeking
    report = bench(database, mine, "--to", upstream.url, "--model", "m")
    assert [len(trial["exchanges"]) for trial in report["trials"]] == [2, 1, 1]
    assert rows(database, "select task, unit, prompt, tags from tasks")[0] == (
        "mine/first",
        "mine/first",
        "Peek.",
        '["mine","easy"]',
    )
    assert rows(database, "select answer, passed, n_tools from trials") == [("41", 1, 1), ("41", 1, 0), ("41", 1, 0)]
    assert [[m["role"] for m in seen.json["messages"]] for seen in upstream.seen[2:]] == [
        ["user", "assistant", "tool", "assistant", "user"],
        ["user"],
    ]
    assert upstream.seen[0].json["model"] == "m"


def test_pass_hat_k_falls_with_k_for_a_task_that_passes_half_the_time(database, upstream, mine):
    answers = iter(["41", "no"] * 2)
    upstream.answer = lambda seen: chat_reply(next(answers)) if b"Say 41" in seen.body else peeking(seen)
    (standing,) = bench(database, mine, "--to", upstream.url, "--repeat", 4)["contenders"]
    assert standing["pass_hat_k"] == pytest.approx({"1": 5 / 6, "2": 13 / 18, "3": 2 / 3, "4": 2 / 3})
    page = tapbench("bench", "--resume", 1, "--format", "markdown", "--db", database).stdout
    assert "| mine/alone  | 2/4" in page
    assert page.split("\n\n")[1].endswith(" passed 10 of 12 trials.")
    assert len(upstream.seen) == 16


@pytest.mark.parametrize(
    ("low", "ending"), [(0.7, "b is clearly ahead."), (0.5, "None is clearly ahead: the intervals overlap.")]
)
def test_the_report_calls_a_contender_ahead_only_if_the_intervals_are_apart(low, ending):
    a = SimpleNamespace(name="a", pass_rate=Rate(0.4, 0.2, 0.6, 8, 20, 20))
    b = SimpleNamespace(name="b", pass_rate=Rate(0.9, low, 1, 18, 20, 20))
    assert answer([a, b]).splitlines() == ["b passed 18 of 20 trials.", "a passed 8 of 20 trials.", ending]


def test_a_timeout_and_a_server_error_are_no_wrong_answers(database, mine):
    released = threading.Event()

    def failing(seen):
        if b"Peek." not in seen.body:
            return chat_reply("41")
        if seen.path.startswith("/slow"):
            released.wait(60)
        return json_reply({"error": {"message": "out of memory"}}, 500)

    with Upstream(failing) as server:
        targets = ("--to", f"slow={server.url}/slow", "--to", f"broken={server.url}")
        report = bench(database, mine, *targets, "--timeout", 3)
        released.set()
    assert [(t["contender"], t["outcome"], t["passed"], t["reason"]) for t in report["trials"][:4]] == [
        ("slow", "timeout", None, "no whole reply within 3 s"),
        ("broken", "error", None, "HTTP 500: out of memory"),
        ("slow", "not run", None, "mine/first, earlier in the conversation, got no answer"),
        ("broken", "not run", None, "mine/first, earlier in the conversation, got no answer"),
    ]
    assert [standing["pass_rate"]["value"] for standing in report["contenders"]] == [1, 1]
    assert report["notes"][0] == (
        "slow: 1 trial ended in a timeout or an error, which the pass rate leaves out. "
        "With them as failures it would be 50%."
    )


def test_a_call_left_as_text_or_with_broken_arguments_is_not_parse_ok(database, upstream, mine):
    def garbling(seen):
        match seen.json["messages"][-1]["content"]:
            case "Peek.":
                return chat_reply('<tool_call>{"name": "peek", "arguments": {}}</tool_call>')
            case "Again.":
                return chat_reply(None, [call("peek", '{"a":')])
        return chat_reply("41")

    upstream.answer = garbling
    trials = bench(database, mine, "--to", upstream.url)["trials"]
    assert [trial["parse_ok"] for trial in trials] == [False, False, True]
    assert trials[0]["reason"] == "a call was left as text; did not call peek; the answer lacks 41"
    assert trials[0]["exchanges"] == [{"id": 1, "findings": ["unparsed-tool-call"]}]
    *_, sent_back, result = upstream.seen[2].json["messages"]
    assert sent_back["tool_calls"][0]["function"]["arguments"] == "{}"
    assert result["content"] == "Error: the arguments are not valid JSON"


def test_a_run_resumes_and_takes_a_new_contender_without_its_file(database, upstream, mine, tmp_path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        stopped = bench(database, mine, "--to", f"late=http://127.0.0.1:{port}", "--max-turns", 1, status=1)
    assert stopped["notes"][0] == "Only 0 of 3 trials have ended."
    (tmp_path / mine).unlink()
    with Upstream(peeking, port=port):
        assert outcomes(bench(database, "--resume", 1)["contenders"][0]) == {"failed": 1, "passed": 2}
    upstream.answer = peeking
    added = bench(database, "--add-to", 1, "--to", f"new={upstream.url}")
    assert [(each["name"], each["cap_hits"]) for each in added["contenders"]] == [("late", 1), ("new", 1)]


def test_a_bfcl_task_is_scored_on_its_first_reply(database, upstream, tmp_path):
    function = {"name": "math.double", "parameters": {"type": "dict", "properties": {"n": {"type": "integer"}}}}
    question = {"id": "simple_0", "question": [[{"role": "user", "content": "Double 4."}]], "function": [function]}
    (tmp_path / "possible_answer").mkdir()
    (tmp_path / "b.json").write_text(json.dumps(question), encoding="utf-8")
    truth = {"id": "simple_0", "ground_truth": [{"math.double": {"n": [4]}}]}
    (tmp_path / "possible_answer/b.json").write_text(json.dumps(truth), encoding="utf-8")
    upstream.answer = lambda _: chat_reply(None, [call("math_double", {"n": 4})])
    bench(database, "--bfcl", "b.json", "--to", upstream.url)
    assert rows(database, "select passed, hit_cap, answer from trials") == [(1, 0, '→ math_double({"n": 4})')]
    assert len(upstream.seen) == 1


def test_a_recorded_conversation_becomes_a_battery_that_runs(database, upstream, tmp_path):
    upstream.answer = peeking
    history = [
        {"role": "user", "content": "Peek."},
        {"role": "assistant", "tool_calls": [call("peek")]},
        {"role": "tool", "tool_call_id": "call_peek", "content": "41"},
    ]
    with Proxy(database, upstream.url) as proxy:
        proxy.chat(history, tools=[tool("peek")])
    written = tapbench("bench", "--from-conversation", 1, "--db", database).stdout
    (tmp_path / "seen.yaml").write_text(written, encoding="utf-8")
    assert outcomes(bench(database, "seen.yaml", "--to", upstream.url)["contenders"][0]) == {"passed": 1}
    assert "no conversation 99" in tapbench("bench", "--from-conversation", 99, "--db", database, status=1).stderr


def test_with_no_battery_they_are_listed(database):
    assert [(each["name"], each["tasks"]) for each in bench(database)] == [
        ("fitness", 5),
        ("loop-gate", 20),
        ("smoke", 6),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["smoke"], "say where to send it: --to URL, --to NAME=URL, or --to NAME for a target in tapbench.toml"),
        (["--to", "http://127.0.0.1:1"], "name a battery: fitness, loop-gate, smoke, or a file."),
        (["smoke", "--resume", 1], "run 1 keeps its own batteries"),
        (["smoke", "smoke", "--to", "http://127.0.0.1:1"], "two batteries are named smoke"),
    ],
)
def test_wrong_usage_is_named(database, arguments, message):
    assert message in tapbench("bench", *arguments, "--db", database, status=2).stderr
