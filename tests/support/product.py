"""tapbench as a user runs it: a command in a process, and a database read with plain sqlite3."""

import contextlib
import os
import re
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

COMMAND = [sys.executable, "-m", "tapbench"]


def tapbench(*arguments, status=0, text=True, **options):
    """Run a command to its end, and check its exit status."""
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=text, timeout=880, **options)
    assert done.returncode == status, f"exit status {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def rows(database, sql, *values):
    with contextlib.closing(sqlite3.connect(database, timeout=30)) as db:
        return db.execute(sql, values).fetchall()


def wait_until(probe, seconds=60):
    """What `probe` returns once that is true. The limit only ends a test that has failed."""
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)  # noqa: TID251
    return found


def be_slow(seconds):
    """Take this long, where slowness is what a test sets up. To wait for something, use `wait_until`."""
    time.sleep(seconds)  # noqa: TID251


class Process:
    """A command that runs until it is stopped. As a context manager it must stop with status 0."""

    def __init__(self, *arguments, **options):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        with Path(self._log.name).open("ab") as log:
            self.process = subprocess.Popen(
                [*COMMAND, *map(str, arguments)], stdout=log, stderr=log, start_new_session=True, **options
            )

    @property
    def output(self):
        return Path(self._log.name).read_text(encoding="utf-8")

    def wait_for(self, pattern):
        wait_until(lambda: re.search(pattern, self.output) or self.process.poll() is not None)
        found = re.search(pattern, self.output)
        assert found, self.output
        return found

    def children(self):
        """The command line of each child process, by its id."""
        ids = [
            int(pid)
            for file in Path(f"/proc/{self.process.pid}/task").glob("*/children")
            for pid in file.read_text().split()
        ]
        return {pid: Path(f"/proc/{pid}/cmdline").read_text() for pid in ids}

    def stop(self, number=signal.SIGTERM):
        """Signal the whole group, as a terminal or a service manager does."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, number)
        return self.process.wait(120)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        try:
            if failure is None and self.process.poll() is None:
                assert self.stop() == 0, self.output
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


class Proxy(Process):
    """`tapbench serve` on free ports. Once its `with` block has ended, all traffic is in the database."""

    def __init__(self, database, *upstreams, flags=(), ui=False, **options):
        named = [word for upstream in upstreams for word in ("--upstream", upstream)]
        ui_flags = ["--ui-port", 0] if ui else ["--no-ui"]
        super().__init__("serve", "--port", 0, "--db", database, *named, *ui_flags, *flags, **options)
        self.url, port = self.wait_for(r"Base URL +(http://\S+?:(\d+))/v1").groups()
        self.port = int(port)
        self.ui_url = self.wait_for(r"Browse +(http://[^/]+)")[1] if ui else None
        self.client = httpx.Client(base_url=self.url, trust_env=False, timeout=120, verify=False)

    def chat(self, messages, client="test", **fields):
        """`messages` may be one user message's text."""
        listed = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        return self.client.post(f"/t/{client}/v1/chat/completions", json={"model": "m", "messages": listed, **fields})

    def __exit__(self, *failure):
        self.client.close()
        super().__exit__(*failure)
