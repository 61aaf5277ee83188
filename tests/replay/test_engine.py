import json
import signal
import threading

import pytest

from tests.support.captures import capture
from tests.support.llama import free_port
from tests.support.product import Process, rows, wait_until
from tests.support.upstream import Scripted, call, chat_reply, json_reply, tool

TOOLS = [tool("workouts", since="string", limit="integer"), tool("sleep")]
LISTING = call("workouts", {"since": "2026-06-10", "limit": 5})
BOOM = json_reply({"error": {"message": "boom"}}, 500)
# What the user asks, what the original answered, and what the contender does.
CHANGES = {
    "same-call": (chat_reply(calls=[LISTING]), [call("workouts", '{"limit":5.0,"since":"2026-06-10"}', "other")]),
    "different-arguments": (chat_reply(calls=[LISTING]), [call("workouts", {"since": "2026-06-03", "limit": 5})]),
    "different-tool": (chat_reply(calls=[LISTING]), [call("sleep")]),
    "call-lost": (chat_reply(calls=[LISTING]), []),
    "call-added": (chat_reply("Fine."), [LISTING]),
    "both-text": (chat_reply("Fine."), []),
    "error": (chat_reply("Fine."), None),
    "no-reference": (BOOM, []),
}


def ask(text):
    return {"model": "m", "messages": [{"role": "user", "content": text}], "tools": TOOLS}


def changed(seen):
    calls = CHANGES[seen.json["messages"][-1]["content"].split()[0]][1]
    return BOOM if calls is None else chat_reply(None if calls else "Other words.", calls)


def test_every_verdict_count_is_exact_after_a_kill_and_a_resume(db, database, upstream, cli):
    for count, (verdict, (original, _)) in enumerate(CHANGES.items(), 1):
        for number in range(count):
            capture(db, ask(f"{verdict} {number}"), original)
    before = rows(database, "select * from exchanges")
    killed = threading.Event()

    def hold_the_twentieth(seen):
        if len(upstream.seen) == 20:
            killed.wait(60)
        return changed(seen)

    upstream.answer = hold_the_twentieth
    with Process("replay", "--db", database, "--to", upstream.url) as process:
        wait_until(lambda: len(upstream.seen) == 20)
        process.stop(signal.SIGKILL)
    killed.set()
    [new] = cli("--resume", 1, "--json").json["contenders"]

    assert new["verdicts"] == {verdict: count for count, verdict in enumerate(CHANGES, 1)}
    assert (new["agreement"]["successes"], new["agreement"]["trials"]) == (7, 28)
    assert len(upstream.seen) == 37
    assert rows(database, "select * from exchanges where origin = 'proxy'") == before


def test_a_trial_keeps_the_prompt_the_answer_and_the_argument_that_differs(db, database, upstream, cli):
    capture(db, ask("different-arguments"), chat_reply(calls=[LISTING]))
    upstream.answer = changed
    assert "workouts since: 2026-06-10 → 2026-06-03" in cli("--to", upstream.url).stdout
    [(prompt, answer, detail)] = rows(database, "select prompt, answer, detail from trials join tasks using (task)")
    assert (prompt, answer) == ("different-arguments", '→ workouts({"since": "2026-06-03", "limit": 5})')
    assert json.loads(detail)["differences"] == [
        {"tool": "workouts", "argument": "since", "text": "since: 2026-06-10 → 2026-06-03"}
    ]


def test_a_200_that_is_no_whole_reply_is_an_error_and_no_reference(db, upstream, replayed):
    cut = Scripted(chat_reply("Fi", stream=True).chunks[:1], headers={"Content-Type": "text/event-stream"})
    broken = [cut, json_reply({"status": "ok"}), json_reply({"error": {"message": "out of memory"}})]
    for number, reply in enumerate(broken):
        capture(db, ask(f"{number} answered"))
        capture(db, ask(f"{number} failed"), reply)
    upstream.answer = lambda seen: broken[int(seen.json["messages"][0]["content"][0])]
    [new] = replayed().contenders
    assert (new.verdicts["error"], new.verdicts["no-reference"], new.failures) == (3, 3, 6)


def test_turns_go_in_order_one_target_after_the_other_and_one_can_be_added(db, upstream, cli):
    def turn(*texts):
        roles = zip(("user", "assistant", "user"), texts, strict=False)
        capture(db, {"messages": [{"role": role, "content": text} for role, text in roles]})

    turn("a1"), turn("b1"), turn("a1", "hello", "a2"), turn("b1", "hello", "b2")
    capture(db, ask("not proxied"), origin="bench")
    capture(db, b"", method="GET", path="/v1/models")
    cli("--to", f"one={upstream.url}/one", "--to", f"two={upstream.url}/two")
    turn("later")
    found = cli("--add-to", 1, "--to", f"new={upstream.url}/new", "--json").json
    assert [(seen.path[1:4], seen.json["messages"][-1]["content"]) for seen in upstream.seen] == [
        (name, text) for name in ("one", "two", "new") for text in ("a1", "a2", "b1", "b2")
    ]
    assert [(c["agreement"]["trials"], c["agreement"]["clusters"]) for c in found["contenders"]] == [(4, 2)] * 3


def test_a_dead_target_stops_the_run_and_cannot_pass_the_gate(db, cli):
    capture(db, ask("one")), capture(db, ask("two"))
    done = cli("--to", f"dead=http://127.0.0.1:{free_port()}", "--min-agreement", 0, status=1)
    assert "gave up on dead: cannot reach" in done.stderr
    assert "dead cannot pass --min-agreement with 2 trials missing." in done.stderr


def test_the_gate_counts_errors_and_needs_data(db, upstream, cli):
    for verdict in ("both-text", "error", "no-reference"):
        capture(db, ask(verdict), CHANGES[verdict][0])
    upstream.answer = changed
    cli("--to", f"new={upstream.url}", "--min-agreement", 0.5)
    below = cli("--resume", 1, "--min-agreement", 0.51, status=1)
    empty = cli("--to", f"new={upstream.url}", "--id", 3, "--min-agreement", 0, status=1)
    assert "new agrees in 1 of 2 (50.0%), which is below --min-agreement 0.51." in below.stderr
    assert "none of its trials could be compared" in empty.stderr


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ([], 2, "say where to send it"),
        (["--to", "new", "--client", "nobody"], 1, "nothing to replay"),
        (["--to", "agent"], 2, "agent, which would run tools"),
        (["--resume", 1, "--set", "seed=1"], 2, "--set cannot go with --resume"),
        (["--add-to", 1, "--to", "new", "--repeat", 2], 2, "--repeat cannot go with --add-to"),
        (["--baseline", "--model", "x"], 2, "--model applies to the --to targets"),
    ],
)
def test_wrong_usage_is_named_and_nothing_is_sent(db, upstream, cli, tmp_path, flags, status, message):
    capture(db, ask("one"))
    settings = f'[targets.new]\nurl = "{upstream.url}"\n[targets.agent]\nurl = "{upstream.url}"\nclient = "agent"\n'
    (tmp_path / "tapbench.toml").write_text(settings, encoding="utf-8")
    assert message in cli(*flags, status=status).stderr
    assert upstream.seen == []
