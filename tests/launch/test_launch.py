import contextlib
import os
import re
import signal
import socket
import subprocess
import sys

import httpx
import psutil
import pytest

from tests.support.product import Process, Proxy, rows, tapbench, wait_until
from tests.support.stand_ins import CHATS, greeting, listing, program
from tests.support.upstream import call, chat_reply

WAITS = program("print('said', chat(sys.argv[1]), os.getpid()); sys.stdin.read()")


@pytest.fixture
def flags(database, upstream):
    upstream.answer, upstream.probes = greeting, listing("qwen")
    return "launch", "--upstream", upstream.url, "--db", database


def page(url):
    with contextlib.suppress(httpx.ConnectError):
        return httpx.get(url, trust_env=False, timeout=60, follow_redirects=True)


def running(processes):
    return [each for each in processes if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]


def test_the_streams_and_the_status_are_the_agents_and_a_summary_follows(flags, database, upstream):
    agent = program("print(chat(input())); print('its own', file=sys.stderr); sys.exit(7)")
    done = tapbench(*flags, "--no-ui", "--client", "my agent", "--", *agent, input="Hi\n", status=7)
    assert done.stdout == "Hello to you\n"
    assert re.sub(r"[\d.]+ m?s", "T", done.stderr).splitlines() == [
        f"tapbench: my agent -> qwen at {upstream.url}, with a context of 8,192",
        "its own",
        "tapbench: 1 request; 12 tokens in, 3 out; T at the server, T in all.",
        "  No findings.",
        "Time       Of T, T passed at the server, which gave no timings. "
        f"See tapbench profile --session 1 --db {database}",
        f"Read it    tapbench show --session 1 --db {database}",
        f"Browse it  tapbench ui --db {database}",
    ]
    assert rows(database, "select client, model, content from exchanges") == [("my agent", "qwen", "Hello to you")]


def test_a_fault_is_shown_with_its_fix_and_fails_only_the_gate(flags, upstream):
    upstream.answer = lambda seen: chat_reply(None, [call("weather", '{"city": ')])
    assert "\n    Fix: " in tapbench(*flags, "--no-ui", "--", *CHATS).stderr
    gated = tapbench(*flags, "--no-ui", "--fail-on", "error", "--", *CHATS, status=1)
    assert re.search(r"Error: \d findings? at or above --fail-on error.\n$", gated.stderr)
    upstream.answer = greeting
    tapbench(*flags, "--no-ui", "--fail-on", "note", "--", *CHATS)  # the earlier launches' faults are not its own


def test_when_no_request_came_it_says_why_that_may_be_and_the_gate_fails(flags):
    assert re.search(
        r"no request for a model's reply came from true.\n  It may not have needed the model, or it used another "
        r"address than http://127.0.0.1:\d+/t/true.\n.*\nError: --fail-on cannot pass",
        tapbench(*flags, "--no-ui", "--fail-on", "error", "--", "true", status=1).stderr,
    )


def test_a_known_agent_gets_its_recipe_with_the_model_from_its_own_flag(flags, upstream, tmp_path):
    upstream.probes = listing("qwen", "llama")
    (tmp_path / "codex").write_text('#!/bin/sh\necho "$@"; exit 3\n')
    (tmp_path / "codex").chmod(0o755)
    done = tapbench(*flags, "--no-ui", "./codex", "exec", "-m", "llama", "--help", status=3)
    assert re.search(r'model_context_window=8192 .*:\d+/t/codex/v1".* -m llama exec --help\n', done.stdout)
    assert "It was told the server's context, 8,192 tokens, and may have found it too small." in done.stderr
    assert "Give only one" in tapbench(*flags, "--model", "qwen", "--", "./codex", "-m", "llama", status=2).stderr


def test_it_runs_beside_serve_and_another_launch_on_one_database(flags, database, upstream):
    with (
        Proxy(database, upstream.url) as proxy,
        Process(*flags, "--client", "first", "--", *WAITS, "One", stdin=subprocess.PIPE) as first,
    ):
        first.wait_for("said Hello to you")
        assert wait_until(lambda: page(first.wait_for(r"Browse +(\S+)")[1])).status_code == 200
        proxy.chat("Two")
        second = tapbench(*flags, "--client", "second", "--", *program("chat('Three'); chat('Four')"))
        first.process.stdin.close()
        assert first.process.wait() == 0
    assert ("tapbench: 1 request;" in first.output, "tapbench: 2 requests;" in second.stderr) == (True, True)
    assert sorted(rows(database, "select client from exchanges")) == [("first",), ("second",), ("second",), ("test",)]


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_nothing_is_left_and_nothing_is_lost_however_it_is_ended(flags, database, upstream, tmp_path, number, status):
    (scratch := tmp_path / "tmp").mkdir()
    variables = os.environ | {"TMPDIR": str(scratch), "OPENAI_API_KEY": "sk-the-users-own"}
    with Process(*flags, "--", *WAITS, "One", stdin=subprocess.PIPE, env=variables) as launch:
        launch.wait_for("said Hello to you")
        family = psutil.Process(launch.process.pid).children(recursive=True)
        assert len(family) == 4  # the agent, the proxy, the recorder and the UI
        assert not any("sk-the-users-own" in word for member in family for word in member.cmdline())
        launch.process.send_signal(number)
        assert launch.process.wait() == status
        if number == signal.SIGKILL:
            wait_until(lambda: not running(family))
        assert running(family) == []
    assert list(scratch.iterdir()) == []
    assert rows(database, "select content from exchanges") == [("Hello to you",)]
    assert [seen.header("authorization") for seen in upstream.seen if seen.body] == ["Bearer sk-the-users-own"]


def test_a_proxy_that_died_is_reported_after_the_agent_and_fails_the_gate(flags):
    with Process(*flags, "--no-ui", "--fail-on", "error", "--", *WAITS, "One", stdin=subprocess.PIPE) as launch:
        launch.wait_for("said Hello to you")
        [proxy] = [pid for pid, line in launch.children().items() if "proxy_process" in line]
        os.kill(proxy, signal.SIGKILL)
        launch.process.stdin.close()
        assert launch.process.wait() == 1
    assert "the proxy did not end cleanly" in launch.output


def test_playback_answers_the_agent_with_no_server(flags, database):
    tapbench(*flags, "--no-ui", "--", *CHATS)
    assert tapbench("launch", "--playback", "--no-ui", "--db", database, "--", *CHATS).stdout == "Hello to you\n"


def test_what_cannot_work_is_refused_before_the_agent_starts(flags, tmp_path):
    touches = [sys.executable, "-c", "open('started', 'w')"]
    assert "cannot run no-such-agent: there is no such program" in tapbench(*flags, "no-such-agent", status=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as busy:
        refused = tapbench(*flags, "--port", busy.getsockname()[1], "--", *touches, status=1)
    assert "Choose another port with --port." in refused.stderr
    (tmp_path / "notes.txt").write_text("This is no database. " * 100)
    assert "notes.txt" in tapbench(*flags, "--db", tmp_path / "notes.txt", "--", *touches, status=1).stderr
    assert not (tmp_path / "started").exists()
