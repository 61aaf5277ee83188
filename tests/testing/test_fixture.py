import json
import os
import subprocess
import sys

import pytest

from tapbench.errors import UsageError
from tapbench.testing.tape import read_tape
from tests.support.faulty import LEFT_AS_TEXT
from tests.support.upstream import Upstream, chat_reply
from tests.testing.docs_example import run_example

PYTEST = [sys.executable, "-m", "pytest", "-q", "-rA", "--assert=plain", "-p", "tapbench.testing.plugin"]
KEY = "sk-" + "a1b2c3d4" * 4
TESTS = """
import os, httpx, pytest

def ask(proxy, text, **fields):
    body = {"model": "m", "messages": [{"role": "user", "content": text}], **fields}
    return httpx.post(proxy.base_url + "/chat/completions", json=body, headers={"Authorization": "Bearer KEY"})

class TestAgent:
    @pytest.mark.parametrize("stream", [False, True])
    def test_reads(self, tapbench_proxy, stream):
        tools = [{"type": "function", "function": {"name": "search", "parameters": {"type": "object"}}}]
        assert tapbench_proxy.findings == []
        ask(tapbench_proxy, f"KEY is in /home/{os.environ['WHO']}/.env", tools=tools, stream=stream)
        assert [finding.code for finding in tapbench_proxy.findings] == ["unparsed-tool-call"]

def test_hides_the_error(tapbench_proxy):
    ask(tapbench_proxy, "Ask " + os.environ["WHO"])

def test_raises(tapbench_proxy):
    ask(tapbench_proxy, "Tell " + os.environ["WHO"]).raise_for_status()
    assert os.environ["WHO"] == "ada"
""".replace("KEY", KEY)


@pytest.fixture(autouse=True)
def no_installed_plugins(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


def run(folder, who, server="", *flags, tests=TESTS):
    (folder / "test_it.py").write_text(tests, encoding="utf-8")
    variables = os.environ | {"WHO": who, "TAPBENCH_RECORD": server}
    return subprocess.run([*PYTEST, *flags], cwd=folder, env=variables, capture_output=True, text=True).stdout


def test_the_example_in_the_docs_records_and_plays(tmp_path):
    assert "1 passed" in run_example(tmp_path, PYTEST)


def test_a_scrubbed_recording_plays_for_another_user_and_a_miss_fails_with_the_difference(tmp_path):
    def files():
        return {path.name: path.read_text(encoding="utf-8") for path in tmp_path.glob("recordings/test_it/*")}

    with Upstream(lambda seen: chat_reply(LEFT_AS_TEXT, stream=seen.json.get("stream", False))) as server:
        assert "4 passed in" in run(tmp_path, "ada", server.url)
        recorded = files()
        assert "1 failed" in run(tmp_path, "bob", server.url, "-k", "raises")
    assert server.seen[0].header("authorization") == f"Bearer {KEY}"
    assert len(recorded) == 4
    assert [name for name, text in recorded.items() if KEY in text or "/home/ada" in text] == []
    assert '\n              "content": "Tell ada"\n' in recorded["test_raises.json"]
    assert "nothing was recorded" in run(tmp_path, "bob", server.url, "-k", "hides")

    played = run(tmp_path, "bob")

    assert "2 failed, 2 passed in" in played
    assert "messages.1.text: Ask ada → Ask bob" in played
    assert "messages.1.text: Tell ada → Tell bob" in played
    assert files() == recorded


def test_a_test_with_no_recording_is_told_how_to_make_one(tmp_path):
    assert "run the test with TAPBENCH_RECORD set" in run(tmp_path, "ada", "", "-k", "raises")


def test_a_test_that_does_not_use_the_fixture_gets_no_hook_and_none_of_tapbench(tmp_path):
    tests = """
import sys

def test_other(pytestconfig):
    loaded = sorted(name for name in sys.modules if name.startswith(("tapbench", "msgspec", "httpx")))
    assert loaded == ["tapbench", "tapbench.testing", "tapbench.testing.plugin"]
    assert pytestconfig.pluginmanager.get_hookcallers(sys.modules["tapbench.testing.plugin"]) == []
"""
    assert "1 passed" in run(tmp_path, "ada", tests=tests)


@pytest.mark.parametrize("text", ["<<<<<<< HEAD", json.dumps({"version": 2, "exchanges": []})])
def test_a_damaged_or_newer_file_is_refused_by_name(tmp_path, text):
    (tmp_path / "one.json").write_text(text, encoding="utf-8")
    with pytest.raises(UsageError, match=r"one\.json is not a recording"):
        list(read_tape(tmp_path / "one.json"))
