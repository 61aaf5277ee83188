"""A proxy that starts with the 256 open files that macOS gives a program."""

import asyncio
import functools
import resource
import sys
import threading
from collections import Counter

from tests.support.product import Proxy, rows, tapbench
from tests.support.stand_ins import listing
from tests.support.upstream import chat_reply

BODY = b'{"messages": [{"role": "user", "content": "hi"}]}'
REQUEST = b"POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n%s" % (len(BODY), BODY)


def limited(hard):
    return functools.partial(resource.setrlimit, resource.RLIMIT_NOFILE, (256, hard))


def statuses_of_200_at_once(database, upstream, hard):
    """The server answers none until each request has either reached it or been refused."""
    counted, all_there = [], threading.Event()

    def count():
        counted.append(1)
        if len(counted) >= 200:
            all_there.set()

    def answer(seen):
        count()
        assert all_there.wait(60)
        return chat_reply("hello")

    async def ask(port):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(REQUEST)
        status = int((await reader.readline()).split()[1])
        count()
        return status, writer

    async def ask_all(port):
        answers = await asyncio.gather(*(ask(port) for _ in range(200)))
        for _, writer in answers:
            writer.close()
        return Counter(status for status, _ in answers)

    upstream.answer = answer
    with Proxy(database, upstream.url, preexec_fn=limited(hard)) as proxy:
        return asyncio.run(ask_all(proxy.port))


def test_the_soft_limit_is_raised(database, upstream):
    assert statuses_of_200_at_once(database, upstream, hard=1024) == {200: 200}
    assert rows(database, "select outcome, count(*) from exchanges group by 1") == [("complete", 200)]


def test_past_the_hard_limit_each_request_gets_a_clear_503_and_a_row(database, upstream):
    assert statuses_of_200_at_once(database, upstream, hard=256) == {200: 96, 503: 104}
    assert rows(database, "select status, count(*), substr(error, 1, 73) from exchanges group by 1") == [
        (200, 96, None),
        (503, 104, "tapbench: too many requests are under way for the limit of 256 open files"),
    ]
    assert rows(database, "select distinct cause from findings") == [("no descriptors",)]


def test_an_agent_keeps_the_users_own_limit(database, upstream, tmp_path):
    agent = [sys.executable, "-Sc", "import resource; print(resource.getrlimit(resource.RLIMIT_NOFILE))"]
    (tmp_path / "tapbench.toml").write_text(f"[targets.agent]\ncommand = {agent}\n")
    upstream.probes = listing("qwen")
    done = tapbench("launch", "--upstream", upstream.url, "--no-ui", "--", *agent, preexec_fn=limited(1024))
    assert done.stdout == "(256, 1024)\n"
    assert "(256, 1024)" in tapbench("ask", "hi", "--to", "agent", "--reveal", preexec_fn=limited(1024)).stdout
