"""The other proxies. Each Python peer is installed once, in an environment of its own under ~/.cache/tapbench-bench.

nginx records nothing and is the floor. mitmproxy records to a file and claude-tap to SQLite. LiteLLM runs without
logging, which flatters it. None of these versions has telemetry or an update check; LiteLLM is told to use its own
copies of the lists that it would otherwise download.
"""

import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeAlias

from benchmarks.rig import Command, Program, free_port, running, scratch
from benchmarks.traffic import KEY, Invalid, Server

_Launch: TypeAlias = tuple[Command, dict[str, str]]

PYTHON_PEERS = {
    "mitmproxy": "mitmproxy==11.0.2",  # the last for Python 3.11
    "claude-tap": "claude-tap==0.1.146",
    "LiteLLM": "litellm[proxy]==1.108.22",
}
_NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
_NGINX_CONF = """daemon off; pid {folder}/pid; events {{}}
http {{
  access_log off; client_body_buffer_size 1m; keepalive_requests 1000000;
  client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
  uwsgi_temp_path {folder}; scgi_temp_path {folder};
  upstream model {{ server 127.0.0.1:{upstream}; keepalive 64; }}
  server {{
    listen 127.0.0.1:{port};
    proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off;
    location / {{ proxy_pass http://model; }}
  }}
}}"""
_LITELLM_LISTS = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")


def version(name: str) -> str:
    if name in PYTHON_PEERS:
        return PYTHON_PEERS[name].partition("==")[2]
    return subprocess.run([str(_NGINX), "-v"], capture_output=True, text=True, check=True).stderr.split("/")[1].strip()


def _environment(name: str) -> Path:
    return Path.home() / ".cache" / "tapbench-bench" / f"{name.lower()}-{version(name)}"


def install() -> None:
    if _NGINX is None:
        raise Invalid("nginx is not installed. On Debian and Ubuntu: apt-get install nginx-light")
    for name, requirement in PYTHON_PEERS.items():
        folder, uv = _environment(name), [sys.executable, "-m", "uv", "--quiet"]
        if not (folder / "ready").exists():
            print(f"Installing {requirement} into {folder}.", file=sys.stderr)
            subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, folder], check=True)
            subprocess.run([*uv, "pip", "install", "--python", folder / "bin" / "python", requirement], check=True)
            (folder / "ready").touch()


def _nginx(port: int, direct: Server, folder: Path) -> _Launch:
    conf = folder / "nginx.conf"
    conf.write_text(_NGINX_CONF.format(folder=folder, port=port, upstream=direct.port), encoding="utf-8")
    return [str(_NGINX), "-e", "stderr", "-c", conf], {}


def _mitmproxy(port: int, direct: Server, folder: Path) -> _Launch:
    options = f"-q --listen-host 127.0.0.1 -p {port} --mode reverse:{direct.url} --set stream_large_bodies=1 -w flows"
    return [_environment("mitmproxy") / "bin" / "mitmdump", *options.split()], {}


def _claude_tap(port: int, direct: Server, folder: Path) -> _Launch:
    options = (
        "--tap-no-launch --tap-no-live --tap-no-open --tap-no-update-check --tap-proxy-mode reverse "
        f"--tap-host 127.0.0.1 --tap-port {port} --tap-target {direct.url}"
    )
    program = _environment("claude-tap") / "bin" / "claude-tap"
    return [program, *options.split()], {"CLOUDTAP_DB": str(folder / "traces.db")}


def _litellm(port: int, direct: Server, folder: Path) -> _Launch:
    model = f"{{model_name: m, litellm_params: {{model: openai/m, api_base: '{direct.url}/v1', api_key: none}}}}"
    (folder / "litellm.yaml").write_text(f"model_list: [{model}]", encoding="utf-8")
    options = f"--host 127.0.0.1 --port {port} --config litellm.yaml --telemetry False"
    offline = {f"LITELLM_LOCAL_{name}": "True" for name in _LITELLM_LISTS}
    program = _environment("LiteLLM") / "bin" / "litellm"
    return [program, *options.split()], offline | {"LITELLM_MASTER_KEY": KEY, "LITELLM_LOG": "ERROR"}


PEERS: dict[str, Callable[[int, Server, Path], _Launch]] = {
    "nginx": _nginx,
    "mitmproxy": _mitmproxy,
    "claude-tap": _claude_tap,
    "LiteLLM": _litellm,
}


@contextlib.contextmanager
def peer(name: str, direct: Server) -> Iterator[Program]:
    with scratch() as folder:
        port = free_port()
        command, variables = PEERS[name](port, direct, folder)
        with running(command, port, folder, variables) as program:
            yield program
