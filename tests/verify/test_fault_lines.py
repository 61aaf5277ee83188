"""Open and past faults in `findings`, the live log and the summary of `launch`."""

import json

from tapbench.config import Config
from tapbench.launch.summary import read_recorded, summary_lines
from tapbench.store import faults
from tests.support.captures import capture
from tests.support.faulty import LEFT_AS_TEXT, asking, parsed, unparsed
from tests.support.product import Proxy, tapbench
from tests.support.upstream import call, chat_reply, tool


def test_findings_folds_a_dismissed_fault_away_and_only_open_leaves_it_out_of_the_gate(db, database):
    unparsed(db)
    capture(db, asking(), chat_reply("Done.<|im_end|>"), client="quiet")
    done = tapbench("findings", "--db", database, "--dismiss", 1, "--fail-on", "error", status=1)
    assert done.stdout.startswith("1 fault is open: template-leak.\n")
    assert [line for line in done.stdout.splitlines() if line.startswith(("==", "Fault"))] == [
        "== warning: template-leak (layer 3), <|im_end|>",
        "Fault 2 is open.",
        "== 1 past fault",
    ]
    listed = json.loads(tapbench("findings", "--db", database, "--open", "--fail-on", "error", "--json").stdout)
    assert [each["faults"] for each in listed] == [[{"id": 2, "client": "quiet", "state": "open", "progress": ""}]]


def test_the_summary_of_launch_leads_with_open_faults(db, database):
    capture(db, asking(), chat_reply(calls=[call("lookup")]))
    faults.dismiss(db, 1)
    unparsed(db)
    parsed(db)
    lines = list(summary_lines(read_recorded(database, Config(), "test", "2020"), 1000))
    assert "1 time, in #2; not seen in 1 request since (5 make it gone)\n" in lines[1]
    assert lines[2] == "  Past faults: unknown-tool (dismissed)."


def test_the_live_log_says_when_a_fault_is_gone(db, database, upstream):
    capture(db, asking(), chat_reply(calls=[call("lookup")]), client="earlier")
    upstream.answer = lambda seen: (
        chat_reply(LEFT_AS_TEXT) if b"First" in seen.body else chat_reply(calls=[call("search")])
    )
    with Proxy(database, upstream.url) as proxy:
        for text in ("First", "Second", "Third", "Fourth"):
            proxy.chat(text, tools=[tool("search")])
        proxy.wait_for("Still open from earlier: unknown-tool")
        proxy.wait_for(r"Fault 2, unparsed-tool-call, is gone: not seen in 3 requests since\.")
    assert proxy.wait_for(r"Past faults: (.*)")[1] == "unparsed-tool-call (gone)."
