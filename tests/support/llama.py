"""A real llama-server with SmolLM2, from what tests/live/prepare.sh has made."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import httpx

from tests.support.product import wait_until

FOLDER = Path(os.environ.get("TAPBENCH_LIVE_DIR") or Path.home() / ".cache" / "tapbench-live")
WITH_TOOLS = ("--chat-template-file", str(Path(__file__).parents[1] / "live" / "smollm2-tools.jinja"))
WEATHER = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "Get the current weather in a city.",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    },
}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def llama_server(size, *flags, port=None, context=4096):
    """Gives the root URL of a server with SmolLM2-`size`. Pass *WITH_TOOLS for a template that has tools."""
    program = shutil.which("llama-server", path=FOLDER / "llama" / "bin") or shutil.which("llama-server")
    model = FOLDER / f"SmolLM2-{size}.gguf"
    assert program and model.exists(), "run `make test-live`, which fetches llama-server and the models"
    port = port or free_port()
    url = f"http://127.0.0.1:{port}"
    command = [program, "-m", model.name, "-c", context, "-np", 1, "--host", "127.0.0.1", "--port", port]
    command += ["-t", 1, *flags]  # its threads wait by spinning, so with several it crawls beside other work
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen([*map(str, command)], cwd=FOLDER, stdout=log, stderr=log)

        def is_up():
            if server.poll() is not None:
                log.seek(0)
                raise AssertionError(log.read().decode(errors="replace")[-2000:])
            with contextlib.suppress(httpx.TransportError):
                return httpx.get(f"{url}/health", trust_env=False).status_code == 200

        try:
            wait_until(is_up, 180)
            yield url
        finally:
            server.kill()
            server.wait()
