import gzip
import json

import pytest

from replay.edits import Edits
from tapbench.errors import UsageError
from tests.support import dialects
from tests.support.captures import capture
from tests.support.fake_ollama import FakeOllama
from tests.support.upstream import Scripted, call, chat_reply, tool

ODD = b'{"zeta": 1.10, "model": "old", "seed": 123456789012345678901234567890, "messages": [{"role": "user", "content": "q"}]}'  # noqa: E501


def capture_in(db, dialect, messages, answer, **sent):
    content_type, chunks = dialects.reply_chunks(dialect, answer, stream=True)
    body = dialects.request_body(dialect, messages, [{"name": "a", "description": "", "parameters": {}}], stream=True)
    reply = Scripted(chunks, headers={"Content-Type": content_type})
    return capture(db, body, reply, path=dialects.PATHS[dialect], **sent)


def test_a_request_goes_byte_for_byte_and_an_edit_changes_nothing_else(db, upstream, replayed):
    capture(db, ODD)
    replayed()
    replayed(Edits(set=["kwargs.think=false", "big=99999999999999999999999"]), model="new")
    assert [seen.body for seen in upstream.seen] == [
        ODD,
        b'{"zeta":1.10,"model":"new","seed":123456789012345678901234567890,"messages":[{"role":"user","content":"q"}],'
        b'"kwargs":{"think":false},"big":99999999999999999999999}',
    ]


def test_the_system_prompt_and_the_tools_can_be_edited(db, upstream, cli, tmp_path):
    messages = [{"role": "system", "content": "Long."}, {"role": "user", "content": "q"}]
    capture(db, {"messages": messages, "tools": [tool("gym_list"), tool("gym_delete"), tool("shell")]})
    (tmp_path / "short.txt").write_text("Short.", encoding="utf-8")
    done = cli(
        "--to", f"new={upstream.url}", "--system", "short.txt", "--keep-tools", "gym_*", "--drop-tools", "*delete"
    )
    assert upstream.seen[0].json == {
        "messages": [{"role": "system", "content": "Short."}, messages[1]],
        "tools": [tool("gym_list")],
    }
    assert (
        "new was sent edited requests: --system (6 characters) --keep-tools gym_* --drop-tools *delete" in done.stdout
    )


def test_a_glob_that_matches_no_tool_is_pointed_out(db, upstream, cli):
    capture(db, {"messages": [{"role": "user", "content": "q"}], "tools": [tool("gym_list")]})
    done = cli("--to", upstream.url, "--dry-run", "--keep-tools", "gym_*", "--drop-tools", "shel")
    assert done.stderr == "Warning: 'shel' matches no tool in these captures.\n"


def test_a_compressed_request_is_decoded_only_to_be_edited(db, upstream, replayed):
    packed = gzip.compress(ODD)
    capture(db, packed, headers=[("content-encoding", "gzip")])
    replayed()
    replayed(model="new")
    kept, edited = upstream.seen
    assert (kept.body, kept.header("content-encoding")) == (packed, "gzip")
    assert (edited.json["model"], edited.header("content-encoding")) == ("new", None)


def test_headers_that_shape_a_reply_are_passed_on_and_masked_ones_are_not(db, upstream, replayed):
    headers = [("anthropic-beta", "one"), ("anthropic-beta", "two"), ("x-api-key", "REDACTED")]
    capture_in(db, "messages", [dialects.user("q")], dialects.Answer("hi"), headers=headers)
    replayed()
    [seen] = upstream.seen
    assert (seen.path, seen.header("anthropic-beta"), seen.header("x-api-key")) == ("/v1/messages", "one,two", None)


def test_a_chat_target_gets_each_dialect_converted_and_the_rest_is_skipped(db, upstream, replayed):
    for dialect in dialects.DIALECTS:
        capture_in(db, dialect, [dialects.user(dialect)], dialects.Answer(calls=(dialects.call("a", {"x": 1}),)))
    capture(db, {"input": "q", "tools": [{"type": "web_search"}]}, path="/v1/responses")
    capture(db, {"input": "r", "previous_response_id": "resp_1"}, path="/v1/responses")
    upstream.answer = lambda seen: chat_reply(calls=[call("a", {"x": 1})], stream=True)
    [new] = replayed(dialect="chat").contenders
    assert [(seen.path, seen.json["messages"][0]["content"]) for seen in upstream.seen] == [
        ("/v1/chat/completions", dialect) for dialect in dialects.DIALECTS
    ]
    assert (new.verdicts["same-call"], new.agreement.trials) == (4, 4)
    assert new.skipped == {
        "the tool 'web_search' is of type 'web_search', not a function": 1,
        "previous_response_id refers to a history that only the original server holds": 1,
    }


@pytest.mark.parametrize("text", ["temperature", "=1", "a..b=1", "effort=low", "x=NaN", "x="])
def test_a_bad_assignment_is_refused(text):
    with pytest.raises(UsageError, match="bad --set"):
        Edits(set=[text])


def test_a_dry_run_shows_what_will_not_fit_and_sends_and_stores_nothing(db, upstream, cli):
    def reply(value):
        return Scripted([json.dumps(value).encode()])

    for words in (10, 90, 110, 2000):
        capture(db, {"model": "m", "messages": [{"role": "user", "content": "word " * words}]})
    upstream.probes = {
        "/props": lambda seen: reply({"default_generation_settings": {"n_ctx": 100}}),
        "/apply-template": lambda seen: reply({"prompt": seen.json["messages"][0]["content"]}),
        "/tokenize": lambda seen: reply({"tokens": seen.json["content"].split()}),
    }
    [planned] = cli("--to", upstream.url, "--dry-run", "--json").json["contenders"]
    assert [(each["prompt_tokens"], each["estimated"], each["fits"]) for each in planned["requests"]] == [
        (16, True, True),
        (90, False, True),
        (110, False, False),
        (2504, True, False),
    ]
    assert "2 will not fit the context of 100 tokens." in cli("--to", upstream.url, "--dry-run").stdout
    assert (upstream.seen, db.execute("select count(*) from runs").fetchone()[0]) == ([], 0)


def test_a_dry_run_knows_ollamas_context_and_has_nothing_rendered(db, cli):
    capture(db, {"model": "m", "messages": [{"role": "user", "content": "word " * 110}]})
    with FakeOllama() as server:
        server.loaded = 100
        assert "1 will not fit the context of 100 tokens." in cli("--to", server.url, "--dry-run").stdout
    assert server.renders == []
