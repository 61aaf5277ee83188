import json

import pytest

from tests.support.captures import capture
from tests.support.fake_llama import FakeLlama
from tests.support.product import Proxy, rows, tapbench
from tests.support.upstream import call, chat_reply, json_reply, tool


def asking(text):
    return {"messages": [{"role": "user", "content": text}], "tools": [tool("search")]}


@pytest.fixture
def faults(db):
    capture(db, asking("One"), chat_reply("Done.<|im_end|>"), client="quiet")
    for text, name in (("Two", "find"), ("Three", "look"), ("Four", "look")):
        capture(db, asking(text), chat_reply(calls=[call(name)]))


def causes(database, *flags):
    listed = json.loads(tapbench("findings", "--json", "--db", database, *flags).stdout)
    return [(each["code"], each["cause"], each["count"]) for each in listed]


def test_findings_are_grouped_by_cause_worst_first(database, faults):
    assert causes(database) == [
        ("unknown-tool", "look", 2),
        ("unknown-tool", "find", 1),
        ("template-leak", "<|im_end|>", 1),
    ]
    assert causes(database, "--limit", 1) == [("unknown-tool", "look", 1)]
    assert causes(database, "--where", "id = 2 and client = 'test'") == [("unknown-tool", "find", 1)]


def test_a_fault_of_the_connection_is_named_so_and_keeps_its_layer_in_json(database, db):
    capture(db, asking("One"), json_reply({"error": "no luck"}, 502))
    for command in (["findings"], ["show", 1]):
        assert "error: upstream-error (connection)" in tapbench(*command, "--db", database).stdout
    assert json.loads(tapbench("findings", "--json", "--db", database).stdout)[0]["layer"] == 3


def test_fail_on_counts_that_severity_and_worse(database, faults):
    tapbench("findings", "--db", database, "--client", "quiet", "--fail-on", "error")
    done = tapbench("findings", "--db", database, "--fail-on", "warning", status=1)
    assert done.stderr == "Error: 4 findings at or above --fail-on warning.\n"
    assert "2 times, from #3 to #4; test -> local" in done.stdout


def test_a_muted_code_is_hidden_unless_it_is_asked_for(database, faults, tmp_path):
    assert "[unknown-tool]" in tapbench("log", "--db", database).stdout
    assert "== error: unknown-tool (layer 2)" in tapbench("show", 2, "--db", database).stdout
    (tmp_path / "tapbench.toml").write_text('mute = ["unknown-tool"]', encoding="utf-8")
    for command in (["findings", "--fail-on", "error"], ["log"], ["show", 2]):
        assert "unknown-tool" not in tapbench(*command, "--db", database).stdout
    assert len(causes(database, "--finding", "unknown-tool")) == 2


def test_an_unknown_code_is_named(database, faults, tmp_path):
    done = tapbench("log", "--db", database, "--finding", "tools-droped", status=2)
    assert (
        done.stderr
        == "Error: --finding names 'tools-droped', which is no finding code. Did you mean 'tools-dropped'?\n"
    )
    (tmp_path / "tapbench.toml").write_text('mute = ["cache"]', encoding="utf-8")
    assert "tapbench.toml: mute names 'cache'" in tapbench("findings", "--db", database, status=2).stderr


def test_recheck_derives_everything_again_and_keeps_ids_and_ratings(database, db, faults):
    db.execute(
        "insert into scores (exchange_id, dimension, score, rater, blind, rated_at) "
        "values (2, 'overall', 4, 'me', 0, '')"
    )
    tables = ("exchanges", "tool_calls order by 1", "request_messages", "findings", "scores", "conversations")
    before = [rows(database, f"select * from {table}") for table in tables]
    db.executescript("""
        update exchanges set content = 'stale', tools_count = 9, finish_reason = null, prompt_tokens = 1;
        update tool_calls set name = 'stale' where exchange_id = 3;
        update requests set message_ids = '[]';
        update findings set evidence = 'stale';
        insert into findings (exchange_id, layer, code, severity, evidence, fix) values (1, 2, 'gone', 'note', '', '');
    """)
    assert "Rechecked 4 exchanges." in tapbench("findings", "--recheck", "--db", database).stderr
    assert [rows(database, f"select * from {table}") for table in tables] == before


def test_recheck_goes_on_past_a_damaged_exchange(database, db, faults):
    db.executescript("update requests set sha256 = x'00' where exchange_id = 2; delete from findings")
    done = tapbench("findings", "--recheck", "--db", database, status=1)
    assert "the stored request of exchange 2 is damaged" in done.stderr
    assert rows(database, "select exchange_id from findings") == [(1,), (3,), (4,)]


def test_recheck_judges_by_the_stored_probes_and_asks_no_server(database, db):
    with FakeLlama("chatml") as server:
        with Proxy(database, server.url) as proxy:
            proxy.chat("Weather?", tools=[tool("get_weather")])
        server.template, server.probed = "tools", []
        db.execute("delete from findings")
        assert causes(database, "--recheck") == [("tools-dropped", "", 1)]
    assert (server.probed, rows(database, "select inferred from findings")) == ([], [(0,)])
