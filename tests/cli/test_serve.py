import re
import socket

import pytest

from tests.support.product import Proxy, rows, tapbench
from tests.support.upstream import call, chat_reply, tool


def test_it_prints_the_base_url_and_then_a_line_an_exchange(database, upstream):
    upstream.answer = lambda seen: chat_reply(calls=[call("look")], model="qwen\x1b[2J", usage=(1234, 20))
    with Proxy(database, upstream.url, flags=["--record-all"]) as proxy:
        messages = [{"role": "system", "content": "x" * 2500}, {"role": "user", "content": "hi"}]
        proxy.chat(messages, client="hermes", tools=[tool("look"), tool("leap")])
        proxy.client.get("/t/hermes/health")
    assert proxy.output.startswith(f"Base URL  http://127.0.0.1:{proxy.port}/v1  ->  {upstream.url}\n")
    lines = [re.sub(r"\d\d:\d\d:\d\d|[\d.]+ m?s", "T", line) for line in proxy.output.splitlines() if line[:1] == "#"]
    assert lines == [
        r"#1  T  hermes  qwen\x1b[2J  system 2,500 chars  2 tools  1 call (look)  tokens 1,234 in, 20 out  T",
        "#2  T  hermes  GET /health  T  HTTP 200",
    ]


def test_host_moves_only_the_proxy(database, upstream):
    with Proxy(database, upstream.url, flags=["--host", "127.0.0.2"], ui=True) as proxy:
        assert proxy.chat("hi").status_code == 200
    assert (proxy.url.startswith("http://127.0.0.2:"), proxy.ui_url.startswith("http://127.0.0.1:")) == (True, True)


def test_it_runs_without_uvloop(database, upstream, tmp_path, monkeypatch):
    (tmp_path / "uvloop.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with Proxy(database, upstream.url) as proxy:
        proxy.chat("hi")
    assert rows(database, "select content from exchanges") == [("hello",)]


@pytest.mark.parametrize("flag", ["--port", "--ui-port"])
def test_a_busy_port_gives_one_line(upstream, flag):
    port = upstream.server_port
    done = tapbench("serve", "--upstream", "http://127.0.0.1:9", "--port", 0, flag, port, status=1)
    assert (
        done.stderr
        == f"Error: cannot listen on 127.0.0.1:{port}: address already in use. Choose another port with {flag}.\n"
    )
    assert done.stdout == ""


def test_a_bad_url_gives_one_line():
    [line] = tapbench("serve", "--upstream", "localhost:8080", status=2).stderr.splitlines()
    assert line.startswith("Error: bad URL 'localhost:8080': it must start with http:// or https://.")


@pytest.mark.parametrize(("path", "cause"), [("file/tap.db", "is not a folder"), (".", "is a directory")])
def test_an_unwritable_database_gives_one_line(tmp_path, upstream, path, cause):
    (tmp_path / "file").touch()
    done = tapbench("serve", "--upstream", upstream.url, "--port", 0, "--no-ui", "--db", path, status=1)
    [line] = done.stderr.splitlines()
    assert (line.startswith("Error: cannot write the database"), cause in line) == (True, True)


def test_an_upstream_that_is_the_proxy_itself_is_refused():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    done = tapbench("serve", "--port", port, "--upstream", f"http://localhost:{port}/v1", status=2)
    assert "is the proxy itself" in done.stderr
