"""Real frameworks from what tests/agents/prepare.sh has installed, each with a scratch home.

The model's settings are exactly what `tapbench connect` prints. The rest is what a user adds by hand.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil

from tests.support.product import tapbench, wait_until

FOLDER = Path(os.environ.get("TAPBENCH_AGENTS_DIR") or Path.home() / ".cache" / "tapbench-agents")
KEY = "a-key-for-this-test-only"


def environment(home):
    folders = (FOLDER / "bin", FOLDER / "node/bin", os.environ["PATH"])
    quiet = dict.fromkeys(("OPENCLAW_NO_AUTO_UPDATE", "OPENCLAW_DISABLE_BONJOUR", "DO_NOT_TRACK"), "1")
    return {"HOME": str(home), "PATH": os.pathsep.join(map(str, folders)), "LANG": "C.UTF-8", "AGENT_KEY": KEY} | quiet


def stdio_tools(database):
    return {"command": sys.executable, "args": ["-m", "tapbench", "mcp", "fitness", "--db", str(database)]}


def _connect(framework, proxy):
    printed = tapbench("connect", framework, "--client", f"{framework}-bench", "--port", proxy.port, "--json")
    return json.loads(printed.stdout)["settings"]


def _write(path, text):
    path.parent.mkdir(parents=True)
    path.write_text(text, encoding="utf-8")


def set_up_hermes(home, proxy, tools):
    rest = {
        "model_catalog": {"enabled": False},
        "curator": {"enabled": False},
        "security": {"tirith_enabled": False, "allow_lazy_installs": False},
        "mcp_servers": {"fitness-tracker": tools},
    }
    lines = [_connect("hermes", proxy), *(f"{key}: {json.dumps(value)}" for key, value in rest.items())]
    _write(home / ".hermes/config.yaml", "\n".join(lines))


def set_up_openclaw(home, proxy, tools, port):
    settings = json.loads(_connect("openclaw", proxy))
    settings["agents"]["defaults"] |= {"workspace": str(home / "workspace"), "heartbeat": {"every": "0m"}}
    settings["models"]["catalogRefresh"] = {"enabled": False}
    settings |= {
        "logging": {"consoleLevel": "error"},
        "update": {"checkOnStart": False},
        "telemetry": {"enabled": False},
        "discovery": {"mdns": {"mode": "off"}},
        "mcp": {"servers": {"fitness-tracker": tools}},
        "gateway": {
            "mode": "local",
            "port": port,
            "bind": "loopback",
            "auth": {"mode": "token", "token": KEY},
            "http": {"endpoints": {"chatCompletions": {"enabled": True}}},
        },
    }
    _write(home / ".openclaw/openclaw.json", json.dumps(settings))


@contextlib.contextmanager
def gateway(program, home, port, **variables):
    """The framework's own OpenAI-style endpoint."""
    log = home / "gateway.log"
    with log.open("wb") as out:
        env = environment(home) | variables
        process = psutil.Popen([program, "gateway", "run"], env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=out)

    def is_up():
        assert process.poll() is None, log.read_text(encoding="utf-8")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(is_up, 300)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            for member in (process, *process.children(recursive=True)):
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()
