"""Checks that an installed tapbench records and diagnoses a program: `python -m tests.launch.installed FOLDER BIN`."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support.fake_llama import FakeLlama
from tests.support.upstream import tool

REQUEST = {"messages": [{"role": "user", "content": "Weather in Oslo?"}], "tools": [tool("weather", city="string")]}
PROGRAM = f"""
import os, httpx
reply = httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json={REQUEST!r}, timeout=120, trust_env=False)
print(reply.json()["choices"][0]["message"]["content"])
"""


def check(folder, programs):
    """Launch a program against a server whose template drops tools, with nothing of the checkout in reach."""
    variables = {"PATH": f"{programs}{os.pathsep}{os.defpath}", "HOME": str(folder)}

    def tapbench(*words):
        done = subprocess.run(["tapbench", *words], cwd=folder, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    (folder / "agent.py").write_text(PROGRAM, encoding="utf-8")
    with FakeLlama("chatml") as server:
        launched = tapbench("launch", "--upstream", server.url, "--", "python", "agent.py")
    assert launched.stdout == "It is sunny.\n", launched.stdout
    assert "tools-dropped" in launched.stderr, launched.stderr
    [exchange] = json.loads(tapbench("log", "--finding", "tools-dropped", "--json").stdout)
    assert (exchange["client"], exchange["content"]) == ("python", "It is sunny."), exchange
    assert json.loads(tapbench("show", str(exchange["id"]), "--raw", "request").stdout) == REQUEST


if __name__ == "__main__":
    check(*map(Path, sys.argv[1:]))
