from tests.support.captures import capture
from tests.support.upstream import call, chat_reply, json_reply, tool

GOOD, BAD = call("add", {"n": 1}), call("add", {"n": "one"})


def ask(*texts, system="Be brief."):
    turns = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
    return {"messages": [{"role": "system", "content": system}, *turns], "tools": [tool("add", n="integer")]}


def test_findings_go_away_only_where_the_contender_answered_and_could_have_had_them(db, upstream, cli):
    for text in ("mended", "kept", "failed"):
        capture(db, ask(text), chat_reply(calls=[BAD]))
    capture(db, ask("new"), chat_reply(calls=[GOOD]))
    capture(db, ask("chat"))
    capture(db, ask("chat", "hello", "more", system="It is later now. Be brief."))
    assert db.execute("select count(*) from findings where code = 'cache-bust'").fetchone()[0] == 1
    replies = {
        "mended": [json_reply({}, 503, Retry_After="0"), chat_reply(calls=[GOOD])],
        "kept": [chat_reply(calls=[BAD])],
        "failed": [json_reply({"error": "boom"}, 500)],
        "new": [chat_reply(calls=[call("subtract")])],
        "chat": [chat_reply("Hi."), chat_reply("Hi.")],
    }
    upstream.answer = lambda seen: replies[seen.json["messages"][1]["content"]].pop(0)
    found = cli("--to", upstream.url, "--json").json
    [new] = found["contenders"]
    assert new["finding_changes"] == [
        {"code": "schema-violation", "gone": 1, "kept": 1, "new": 0},
        {"code": "unknown-tool", "gone": 0, "kept": 0, "new": 1},
        {"code": "upstream-error", "gone": 0, "kept": 0, "new": 1},
    ]
    valid = [side["valid_calls"] for side in (new, found["original"])]
    assert [(each["successes"], each["trials"]) for each in valid] == [(1, 3), (1, 4)]


def test_the_report_opens_with_whether_one_can_switch(db, upstream, cli):
    capture(db, ask("one"), chat_reply(calls=[GOOD]))
    upstream.answer = lambda seen: chat_reply(calls=[GOOD])
    heading, _, answer = cli("--to", f"new={upstream.url}").stdout.splitlines()[:3]
    assert heading == "== Can I switch?"
    assert answer.startswith("To new: Not known yet. It agrees with the original in 1 of 1, but these are too few.")


def test_a_followed_conversation_is_held_against_all_the_captures_that_it_covers(db, upstream, cli):
    capture(db, ask("chat"))
    capture(db, ask("chat", "hello", "more"), chat_reply("Bye.<|im_end|>"))
    [new] = cli("--to", upstream.url, "--follow", "--json").json["contenders"]
    assert new["finding_changes"] == [{"code": "template-leak", "gone": 1, "kept": 0, "new": 0}]


def test_speed_leaves_out_the_warm_up_and_cost_does_not(db, upstream, cli, tmp_path):
    def answer(seen):
        choices = [{"message": {"content": "Hi."}, "finish_reason": "stop"}]
        usage = {"prompt_tokens": 1000, "completion_tokens": 50}
        timings = {"predicted_n": 50, "predicted_ms": 60_000 if len(upstream.seen) == 1 else 2000}
        return json_reply({"choices": choices, "usage": usage, "timings": timings})

    capture(db, ask("one"))
    upstream.answer = answer
    prices = "usd_per_million_input = 1000\nusd_per_million_output = 20000\n"
    (tmp_path / "tapbench.toml").write_text(f'[targets.new]\nurl = "{upstream.url}"\n{prices}', encoding="utf-8")
    [new] = cli("--to", "new", "--repeat", 3, "--json").json["contenders"]
    speed = new["speed"]
    assert (speed["latency_ms"]["count"], speed["tokens_per_second"]["min"], speed["ttft_ms"]) == (2, 25, None)
    assert (new["cost_usd"], new["agreement"]["trials"], new["agreement"]["clusters"]) == (6, 3, 1)
