"""A real Ollama and a real vLLM with SmolLM2-135M, from what tests/live/prepare.sh and vllm/install.sh have made."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import httpx

from tests.support.llama import FOLDER, free_port
from tests.support.product import wait_until

_GO_CALLS = "{{ range .ToolCalls }}<call>{{ .Function.Name }} {{ .Function.Arguments }}</call>{{ end }}"
_GO_TOOLS = "{{ range .Tools }}\n{{ .Function.Name }}: {{ .Function.Description }}{{ end }}"


def go_template(*, tools=True, results=True):
    """Ollama refuses tools if a template never names them, so without `tools` it has them where they never show."""
    offered = _GO_TOOLS if tools else f"{{{{ if false }}}}{_GO_TOOLS}{{{{ end }}}}"
    shown = 'ne .Role "system"' if results else 'or (eq .Role "user") (eq .Role "assistant")'
    turn = f"{{{{ if {shown} }}}}<|im_start|>{{{{ .Role }}}}\n{{{{ .Content }}}}{_GO_CALLS}<|im_end|>\n{{{{ end }}}}"
    system = f"<|im_start|>system\n{{{{ .System }}}}{offered}<|im_end|>\n"
    return f"{system}{{{{ range .Messages }}}}{turn}{{{{ end }}}}<|im_start|>assistant\n"


@contextlib.contextmanager
def _running(command, ready_url, env):
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen([*map(str, command)], env=env, stdout=log, stderr=log, start_new_session=True)

        def is_up():
            if server.poll() is not None:
                log.seek(0)
                raise AssertionError(log.read().decode(errors="replace")[-2000:])
            with contextlib.suppress(httpx.TransportError):
                return httpx.get(ready_url, trust_env=False).status_code == 200

        try:
            wait_until(is_up, 240)
            yield
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()


@contextlib.contextmanager
def ollama(template, *, port=None, **variables):
    """Gives the root URL of an Ollama that has the model `m`."""
    program = shutil.which("ollama", path=FOLDER / "ollama" / "bin") or shutil.which("ollama")
    assert program, "run `make test-live`, which fetches Ollama"
    url = f"http://127.0.0.1:{port or free_port()}"
    with tempfile.TemporaryDirectory() as home:
        env = {"PATH": os.environ["PATH"], "HOME": home, "OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1", **variables}
        lines = (f"FROM {FOLDER / 'SmolLM2-135M.gguf'}", "PARAMETER num_thread 1", f'TEMPLATE """{template}"""')
        Path(home, "Modelfile").write_text("\n".join(lines))
        with _running([program, "serve"], f"{url}/api/version", env):
            subprocess.run([program, "create", "m"], cwd=home, env=env, capture_output=True, check=True)
            yield url


@contextlib.contextmanager
def vllm(*flags, port=None):
    """Gives the root URL of a vLLM that serves the model `m`."""
    program, port = FOLDER / "vllm" / "bin" / "vllm", port or free_port()
    assert program.exists(), "run `make test-vllm`, which installs vLLM"
    quiet = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", "VLLM_HOST_IP": "127.0.0.1"}
    command = [program, "serve", "HuggingFaceTB/SmolLM2-135M-Instruct", "--served-model-name", "m", "--enforce-eager"]
    command += ["--host", "127.0.0.1", "--port", port, "--max-num-seqs", 1]
    command += ["--enable-auto-tool-choice", "--tool-call-parser", "hermes", *flags]
    url = f"http://127.0.0.1:{port}"
    with _running(command, f"{url}/health", os.environ | quiet | {"VLLM_WORKER_MULTIPROC_METHOD": "fork"}):
        yield url
