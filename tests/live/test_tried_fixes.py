"""Breaks a real llama-server, lets --try-fixes find a command line, and restarts the server on that."""

import contextlib
import json
import os
import re
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.support.llama import FOLDER, WEATHER, WITH_TOOLS, free_port
from tests.support.product import Proxy, rows, tapbench, wait_until

pytestmark = pytest.mark.live
PATH = f"{FOLDER / 'llama' / 'bin'}:{os.environ['PATH']}"
SERVER = ["llama-server", "-m", str(FOLDER / "SmolLM2-360M.gguf"), "--port", "{port}", "-np", "1"]
SERVER += ["-t", "1", *WITH_TOOLS]
QUESTION = "What is the weather in Paris?"
LONG = " ".join([QUESTION] * 14)  # Just over 256 tokens with the tool, and the model still makes the call.


def open_faults_on_overview(proxy):
    page = proxy.client.get(proxy.ui_url, follow_redirects=True).raise_for_status().text
    return re.findall(r"<b>(\d+) open fault", page)


@contextlib.contextmanager
def running(start, port):
    def is_up():
        assert server.poll() is None
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).status_code == 200

    command = [word.replace("{port}", str(port)) for word in start]
    with subprocess.Popen(command, env=os.environ | {"PATH": PATH}, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(is_up, 180)
            yield
        finally:
            server.kill()


@pytest.mark.parametrize(
    ("flags", "question", "code", "cured"),
    [
        (["-c", "256", "--skip-chat-parsing"], LONG, "context-overflow", ["-c", "512"]),
        (["-c", "1024", "--no-jinja"], QUESTION, "tools-rejected", ["-c", "1024"]),
    ],
    ids=["small context and no parser", "no jinja"],  # The tutorial has a template without tools.
)
def test_the_command_line_that_is_found_fixes_the_users_own_server(database, flags, question, code, cured):
    port, broken = free_port(), [*SERVER, *flags]
    Path("tapbench.toml").write_text(f"[targets.trial]\nstart = {json.dumps(broken)}\nenv.PATH = {json.dumps(PATH)}")
    with Proxy(database, f"http://127.0.0.1:{port}", ui=True) as proxy:
        with running(broken, port):
            proxy.chat(question, tools=[WEATHER], temperature=0, max_tokens=40)
            [(fault_id,)] = wait_until(lambda: rows(database, "select id from faults where code = ?", code))

        done = tapbench("verify", fault_id, "--try-fixes", "--to", "trial", "--json", "--db", database, status=1)

        [fault] = json.loads(done.stdout)["faults"]
        assert (fault["worked"]["start"], fault["worked"]["edits"]) == ([*SERVER, *cured], []), done.stderr
        assert rows(database, "select distinct state from faults") == [("open",)]
        assert open_faults_on_overview(proxy) != []
        with running(fault["worked"]["start"], port):
            tapbench("verify", "--db", database)
        assert rows(database, "select distinct state from faults") == [("fixed",)]
        assert open_faults_on_overview(proxy) == []
