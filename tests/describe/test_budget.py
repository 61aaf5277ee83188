import pytest

from tapbench.config import Config
from tapbench.describe.budget import budget_page, budget_report
from tapbench.doctor.recount import recount
from tapbench.errors import TapbenchError
from tapbench.output.document import as_text
from tests.support.captures import capture
from tests.support.fake_llama import FakeLlama
from tests.support.product import Proxy, tapbench
from tests.support.upstream import call, chat_reply, json_reply, tool

SYSTEM = {"role": "system", "content": "# Rules\nBe very brief.\n# Memory\nThe user lives in Paris with a cat.\n"}


def request(*names, text="Weather?"):
    return {"messages": [SYSTEM, {"role": "user", "content": text}], "tools": [tool(name) for name in names]}


def test_unused_tools_are_those_that_this_client_always_sends_and_never_calls(db):
    capture(db, request("used", "idle", "sometimes"), chat_reply(calls=[call("used")]))
    capture(db, request("used", "idle", text="Other"))
    capture(db, request("idle"), chat_reply(calls=[call("idle")]), client="another")
    report = budget_report(db, 1)
    assert [part.name for part in report.unused_tools] == ["idle"]
    assert (report.client_requests, report.context, report.total_estimated) == (2, None, True)
    assert "In its last 2 requests with tools, test has never called: idle.\nDropping them would save ~" in as_text(
        budget_page(report)
    )


def test_unused_tools_come_largest_first(db):
    capture(db, request("short", "much_longer_" * 5), chat_reply())
    assert [part.name for part in budget_report(db, 1).unused_tools] == ["much_longer_" * 5, "short"]


def test_an_overflow_gives_the_total_and_the_context_and_says_that_compaction_cannot_help(db):
    error = {"type": "exceed_context_size_error", "message": "too long", "n_prompt_tokens": 1100, "n_ctx": 512}
    capture(db, request(*(f"tool_{n}" for n in range(30))), json_reply({"error": error}, 400))
    page = as_text(budget_page(budget_report(db, 1)))
    assert "The context holds 512 tokens, so the prompt is 588 too long.\nCompaction cannot help" in page


def test_an_exchange_without_a_prompt_is_refused(db):
    capture(db, b"", json_reply({}), method="GET", path="/v1/models")
    with pytest.raises(TapbenchError, match="exchange 1 has no prompt to size: GET /v1/models asks for no generation"):
        budget_report(db, 1)


def test_sections_are_counted_only_while_the_same_server_answers(database, db):
    with FakeLlama() as server:
        with Proxy(database, server.url) as proxy:
            proxy.client.post("/v1/chat/completions", json=request("get_weather"))
        system = budget_report(db, 1, recount(db, 1, Config())).groups[0]
        assert [(part.name, part.tokens, part.estimated) for part in system.parts] == [
            ("Rules", 5, False),
            ("Memory", 10, False),
        ]
        server.template = "another"
        assert recount(db, 1, Config()) is None
    system = budget_report(db, 1).groups[0]
    assert (system.tokens, system.estimated, system.parts[0].estimated) == (15, False, True)
    assert "The context holds 4,096 tokens" in tapbench("show", 1, "--budget", "--db", database).stdout
