import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

from replay.repro.flags import listening_command, without_keys
from tapbench.cli import main
from tapbench.store import exchanges
from tests.support.captures import capture
from tests.support.fake_llama import FakeLlama
from tests.support.product import tapbench
from tests.support.upstream import chat_reply, tool

KEY = "sk-abcdefghijklmnop1234"
NASTY = "it's $(touch ran) `touch ran`\n````\n# Title <img src=x> @all"
LEFT_AS_TEXT = '<tool_call>{"name": "look", "arguments": {}}</tool_call>\n````\n![x](http://a.test/x)'
REQUEST = {
    "model": "m",
    "messages": [
        {"role": "system", "content": f"Be brief.\n\nUse tags. The key is {KEY}.\n\nBe kind."},
        {"role": "user", "content": f"Mail ann@example.com from /home/ann/x: {NASTY}"},
    ],
    "tools": [tool("other"), tool("look")],
}


class Unparsing(FakeLlama):
    """Leaves a call as text while the prompt has `trigger` and the tool."""

    trigger = b"Use tags."

    def reply(self, seen):
        broken = self.trigger in seen.body and b'"look"' in seen.body
        return chat_reply(LEFT_AS_TEXT if broken else "Fine.", usage=(len(self.prompt(seen.json).split()), 5))


@pytest.fixture
def server(db):
    with Unparsing() as server:
        headers = [("user-agent", "agent/1.2 `x`"), ("x-machine", "anns-laptop")]
        capture(db, REQUEST, chat_reply(LEFT_AS_TEXT), upstream_url=server.url, headers=headers)
        yield server


def repro(database, *flags):
    return tapbench("repro", 1, *flags, "--db", database).stdout


def test_the_report_has_the_smallest_scrubbed_request_and_its_curl_sends_what_was_confirmed(database, server):
    page = repro(database)
    confirmed = server.seen[-1].body
    assert "It keeps 1 of 3 system paragraphs, 1 of 2 tools." in page
    assert "- This request, on fresh samples: 10 of 10 replies" in page
    assert "- Build: `b9222-abc`\n- Model: `scripted`\n- Model file: `/models/small.gguf`" in page
    assert "(User-Agent): `` agent/1.2 `x` ``" in page
    sent = page + "".join(seen.body.decode() for seen in (*server.seen, *server.probed))
    assert re.findall(f"{KEY}|ann@|/home/ann|anns-laptop", sent) == []

    tokens = MarkdownIt().parse(page)
    inline = {child.type for token in tokens for child in token.children or ()}
    assert (inline, sum(token.type == "heading_open" for token in tokens)) == ({"text", "code_inline"}, 6)
    [curl] = [token.content for token in tokens if token.info == "sh"]
    before = len(server.seen)
    subprocess.run(["sh", "-c", curl.replace("curl ", "curl --noproxy '*' ", 1)], check=True, capture_output=True)
    assert [seen.body for seen in server.seen[before:]] == [confirmed]
    assert server.seen[-1].json["messages"][-1]["content"].endswith(NASTY)
    assert not Path("ran").exists()


def test_a_finding_that_needs_what_was_masked_is_not_said_to_be_confirmed(database, server):
    server.trigger = KEY.encode()
    report = json.loads(repro(database, "--json"))
    assert (report["confirmation"], KEY in report["curl"]) == (None, False)
    assert "the finding came 0 of 10 times, too seldom to confirm (--no-scrub" in report["why_whole"]
    report = json.loads(repro(database, "--json", "--no-scrub"))
    assert (report["confirmation"]["confirmed"], KEY in report["curl"]) == (True, True)


def test_with_the_server_gone_the_whole_request_is_reported_and_said_to_be(db, database):
    with Unparsing() as gone:
        capture(db, REQUEST, chat_reply(LEFT_AS_TEXT), upstream_url=gone.url)
    page = repro(database)
    assert "It is not reduced and not confirmed, because:\n\n```text\nthe server is gone" in page
    assert ("Be kind." in page, KEY in page, "In the recorded traffic: 1 time" in page) == (True, False, True)


def test_an_imported_exchange_is_sent_only_to_a_named_target(db, database, server):
    exchanges.mark_imported(db, 1)
    db.commit()
    assert "it was imported" in repro(database)
    assert (server.seen, server.probed) == ([], [])
    assert "This request was sent as it stands here" in repro(database, "--to", server.url)


def test_an_exchange_without_the_finding_is_refused_with_what_it_has(db, database, server):
    capture(db, {"messages": [{"role": "user", "content": "Hi"}]})
    said = [
        CliRunner().invoke(main, ["repro", *words, "--db", database]).output
        for words in (["2"], ["1", "--finding", "tool-loop"])
    ]
    assert "exchange 2 has no finding to report." in said[0]
    assert "exchange 1 has no finding tool-loop. It has unparsed-tool-call." in said[1]


def test_a_key_on_a_command_line_is_masked_whatever_it_looks_like():
    command = ["vllm", "--api-key", "a", "b", "--port", "1", "--hf-token=c", "-c", "9"]
    assert " ".join(without_keys(command)) == "vllm --api-key REDACTED REDACTED --port 1 --hf-token=REDACTED -c 9"


def test_the_flags_come_from_the_server_that_listens_and_from_no_other_program():
    Path("llama-server").write_text(
        "import socket; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1], flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "llama-server", "-c", "9"], stdin=-1, stdout=-1, text=True) as program:
        url = f"http://127.0.0.1:{program.stdout.readline().strip()}"
        found = [listening_command(url, name) for name in ("llama-server", "ollama")]
        program.communicate("\n")
    assert found == [[sys.executable, "llama-server", "-c", "9"], None]
