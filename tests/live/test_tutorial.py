"""Follows docs/tutorial.md on a real llama-server: each command is read from the page, and must print what it shows."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from reference import DOCS
from tests.support.llama import FOLDER, WITH_TOOLS, free_port
from tests.support.product import wait_until

pytestmark = pytest.mark.live
PAGE = (DOCS / "tutorial.md").read_text(encoding="utf-8")


def steps(page):
    """Each command of the page's console blocks, with the output under it."""
    for block in re.findall(r"```console\n(.*?)```", page, re.DOTALL):
        yield from re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE)


def steady(text):
    """Drop what may differ between two machines: times, token counts, shares and their bars, and spacing."""
    text = re.sub(r"(\d+ min )?[\d.,]+ (m?s|min|tokens in|out)\b|\d+%|session \d+", "N", text)
    return " ".join(re.sub("[█-▏]", "", text).split())


def shows(printed, shown):
    """Check that the pieces between the page's ellipses were printed, in order. The model's own words may differ."""
    pieces = re.split("…|(?m:^(?:Paris|The weather) .*)", shown)
    return re.search(".*".join(re.escape(steady(piece)) for piece in pieces), steady(printed))


@contextlib.contextmanager
def serving(command, port):
    def is_up():
        assert server.poll() is None, Path("server.log").read_text()
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).status_code == 200

    with subprocess.Popen(["bash", "-c", f"exec {command}"]) as server:
        try:
            wait_until(is_up, 180)
            yield
        finally:
            server.kill()


def test_each_command_of_the_tutorial_prints_what_the_page_shows(monkeypatch):
    port = free_port()
    page = PAGE.replace("8080", str(port))
    Path("examples").symlink_to(DOCS.parent / "examples")
    Path("model.gguf").symlink_to(FOLDER / "SmolLM2-360M.gguf")
    Path("tapbench.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{FOLDER / 'llama' / 'bin'}", prepend=os.pathsep)
    monkeypatch.setenv("LLAMA_ARG_CHAT_TEMPLATE_FILE", WITH_TOOLS[1])
    monkeypatch.setenv("LLAMA_ARG_THREADS", "1")  # its threads wait by spinning, so several crawl beside other work

    statuses = []
    with contextlib.ExitStack() as background:
        for command, shown in steps(page):
            if command.endswith(" &"):
                background.enter_context(serving(command.removesuffix(" &"), port))
            elif command == "kill %1":
                background.close()
            else:
                words = shlex.split(command)
                done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=600)
                print(f"$ {command}\n{done.stdout}")  # With pytest -s, this is the output to put on the page.
                assert shows(done.stdout, shown), f"the page shows:\n{shown}"
                statuses.append((words[1], done.returncode))

    assert statuses == [
        ("launch", 0),
        ("findings", 0),
        ("show", 0),
        ("verify", 1),
        ("verify", 0),
        ("launch", 0),
        ("profile", 0),
    ]
