"""Keeps what this version stores and offers, for later ones to be tested on: `python -m tests.releases.make`.

It writes the folder of the version in pyproject.toml, and its file in answers/. Until the release, remove the folder
to write both again. A released folder is never made again. All in it is scripted, its ratings too.
"""

import contextlib
import gzip
import json
import os
import shutil
import signal
import sys
import tempfile
import threading
from dataclasses import replace
from pathlib import Path

import httpx

from tapbench.record.journal import Journal, Source
from tapbench.store.database import opened
from tests.releases import observe, uses
from tests.support import dialects
from tests.support.fake_llama import FakeLlama
from tests.support.product import Process, Proxy, rows, tapbench, wait_until
from tests.support.timed_sessions import timed_session
from tests.support.upstream import Scripted, Upstream, chat_reply, tool
from tests.testing.docs_example import run_example

WEATHER = tool("get_weather", city="string")["function"]
CONFIG = """contenders = ["small", "large"]
mute = ["cache-bust"]
targets.small = {url = "URL", model = "small", dialect = "chat", usd_per_hour = 0.12}
targets.large = {url = "URL/v1", dialect = "chat", usd_per_million_input = 1, usd_per_million_output = 2}
targets.keyed = {url = "URL", api_key_env = "KEYED_KEY", client = "keyed-bench"}
targets.agent = {command = ["echo", "{session}", "{prompt}"], client = "agent-bench"}
rubric = {tool_accuracy = 3, speed = 1}
telegram = {allowed_chats = [1], token_env = "BOT_TOKEN", url = "URL"}

[targets.started]
start = ["no-such-server", "--port", "{port}", "-ctk", "{kv}"]
vary = {kv = ["f16", "q4_0"]}
env = {THREADS = "1"}
cwd = "/"
"""
RUNS = (
    ("replay", "--to", "small", "--to", "large", "--set", "temperature=0"),
    ("replay", "--to", "small", "--follow"),
    ("ablate", 1, "--to", "small", "--calls", "get_weather"),
    ("bench", "smoke", "--to", "small"),
    ("ask", "Name a colour.", "--tag", "writing", "--repeat", 2),
)


def record_traffic():
    """Two turns in each dialect, tools that a probe shows to be dropped, and a binary upload whose reply is cut."""
    with Upstream() as server, FakeLlama("chatml") as llama, Proxy(observe.DB, server.url, f"b={llama.url}") as proxy:
        replies = []
        server.answer = lambda _: replies.pop() if replies else Scripted([b"ok"], cut=True)
        for dialect, path in dialects.PATHS.items():
            call = dialects.call("get_weather", {"city": "Tromsø"})
            history = [dialects.system("Be brief.\n\nUse tools."), dialects.user("Weather in Tromsø?")]
            for answer in (dialects.Answer(calls=(call,)), dialects.Answer("It is -3 °C.")):
                kind, chunks = dialects.reply_chunks(dialect, answer, stream=bool(answer.calls))
                replies.append(Scripted(chunks, 200, {"Content-Type": kind}))
                body = dialects.request_body(dialect, history, [WEATHER], stream=bool(answer.calls))
                proxy.client.post(f"/t/{dialect}{path}", content=body).raise_for_status()
                history += [dialects.assistant("", call), dialects.result(call, "-3")]
        proxy.chat("What time is it?", "dropped/u/b", tools=[tool("get_time", zone="string")])
        with contextlib.suppress(httpx.RemoteProtocolError):
            proxy.client.put("/t/other/upload?key=not-to-be-stored", content=bytes(range(256)))


def interrupt(server, words):
    """Leave a run that was stopped during its second request."""
    before, stopped = len(server.seen), threading.Event()

    def sent():
        return sum(seen.method == "POST" for seen in server.seen[before:])

    server.answer = lambda seen: (sent() < 2 or stopped.wait(60)) and observe.model(seen)
    with Process(*words) as process:
        wait_until(lambda: sent() == 2)
        assert process.stop(signal.SIGINT) == 1, process.output
    stopped.set()
    server.answer = observe.model


def rate():
    [(first,), (second,)] = rows(
        observe.DB, "select t.id from trials t join runs r on r.id = run_id where kind = 'ask' and repeat = 1 limit 2"
    )
    for rating in (("--winner", first, "--loser", second), ("--trial", first), ("--exchange", 1)):
        score = ("--score", 4) if len(rating) == 2 else ()
        tapbench("rate", *rating, *score, "--note", "not a person's", "--rater", "script")


def leave_a_journal():
    """Leave, not yet stored, a whole exchange, one that never ended, one sent in pieces and one too large to keep."""
    journal, source = Journal(observe.DB, print), Source("journalled", "local", "http://127.0.0.1:9")
    body = json.dumps({"messages": [{"role": "user", "content": "Still there?"}]}).encode()
    whole, _ = (journal.begin(source, "POST", "/v1/chat/completions", "", [], body) for _ in range(2))
    whole.reply(200, [(b"content-type", b"text/event-stream")])
    for chunk in chat_reply("Yes.", stream=True).chunks:
        whole.chunk(chunk)
    whole.end("complete")
    for size in (6, 2**30):
        upload = journal.begin(replace(source, client="uploader"), "PUT", "/file", "", [], b"", to_come=size)
        for piece in (b"abc", b"def"):
            upload.request_piece(piece)
        upload.end_request()
        upload.reply(204, [])
        upload.end("complete")
    journal.close()


def make(folder):
    record_traffic()
    with Upstream(observe.model) as server:
        Path("tapbench.toml").write_text(CONFIG.replace("URL", server.url), encoding="utf-8")
        for words in RUNS:
            tapbench(*words)
            interrupt(server, words)
        tapbench("ask", "Name a bird.", "--to", "agent", "--to", "small")
        tapbench("verify", "--to", "small")
        interrupt(server, ("verify", 1, "--to", "small"))
    with opened(observe.DB) as db:
        timed_session(db, client="timed")
    rate()
    tapbench("export", "-o", folder / "export.jsonl")
    (folder / "captured.yaml").write_text(tapbench("bench", "--from-conversation", 1).stdout, encoding="utf-8")
    known = {"url": server.url, "tables": observe.public_tables(), "bodies": observe.bodies()}
    (folder / "expected.json.gz").write_bytes(gzip.compress(json.dumps(known).encode(), mtime=0))
    rows(observe.DB, "vacuum")
    leave_a_journal()
    for name in (observe.DB.name, "tapbench.toml"):
        shutil.copy(name, folder)
    (journal := folder / f"{observe.DB}.journal").mkdir()
    for segment in Path(journal.name).glob("*.seg"):
        shutil.copy(segment, journal)
    (folder / "surface.txt").write_text("".join(f"{name}\n" for name in sorted(observe.surface())), encoding="utf-8")
    shutil.make_archive(folder / "scenarios", "zip", observe.PROJECT / "scenarios")
    record_with_the_fixture(folder)
    return server.url


def record_with_the_fixture(folder):
    """Keep a test with its recording. They are zipped, so that pytest does not collect the test."""
    (example := Path("example")).mkdir()
    run_example(example, [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"])
    shutil.rmtree(example / "__pycache__", ignore_errors=True)
    refuse_own_paths(example, Path.cwd(), observe.PROJECT)
    shutil.make_archive(folder / "fixture", "zip", example)


def answers(folder, old_url):
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    with Upstream(observe.model) as server:
        uses.move_to(server.url, old_url)
        return list(uses.play(uses.listed(), server.url))


def refuse_own_paths(folder, *paths):
    for file in filter(Path.is_file, folder.rglob("*")):
        data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        assert not [path for path in paths if os.fsencode(path) in data], f"{file.name} names a path of this machine"


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job, and all it starts, would ignore it
    kept = Path(__file__).with_name(observe.RELEASE)
    if kept.exists():
        sys.exit(f"{kept} exists. Raise the version, or remove the folder if that version is not released yet.")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(XDG_CONFIG_HOME=scratch, TAPBENCH_DB=str(observe.DB))
        made, making, using = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(3))
        with contextlib.chdir(making):
            url = make(made)
        refuse_own_paths(made, scratch, observe.PROJECT, sys.prefix)
        with contextlib.chdir(using):
            uses.write_answers(observe.RELEASE, answers(made, url))
        shutil.copytree(made, kept)
