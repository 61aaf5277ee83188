from tests.support.product import Proxy, rows
from tests.support.upstream import call, chat_reply, tool


def test_a_fault_is_printed_once_and_its_repeats_are_counted(database, upstream, tmp_path):
    (tmp_path / "tapbench.toml").write_text('mute = ["empty-reply"]', encoding="utf-8")
    replies = iter([chat_reply(calls=[call("nope\x1b")])] * 3 + [chat_reply("")])
    upstream.answer = lambda seen: next(replies)
    with Proxy(database, upstream.url) as proxy:
        for number in range(4):
            proxy.chat(f"Question {number}", tools=[tool("search")])
    lines = proxy.output[proxy.output.index("#1") :].splitlines()
    assert lines[1] == "  error: unknown-tool (layer 2)"
    assert lines[2].startswith("    The model called nope")
    assert lines[3].startswith("    Fix: ")
    assert [line[:2] for line in lines[4:7]] == ["#2", "#3", "#4"]
    assert lines[5].endswith("[same fault as #1, 3 times]")
    assert lines[8].endswith(": 3 times, from #1 to #3")
    assert "empty-reply" not in proxy.output
    assert "\x1b" not in proxy.output
    assert rows(database, "select code from findings where exchange_id = 4") == [("empty-reply",)]
