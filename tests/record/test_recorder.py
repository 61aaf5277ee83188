"""Faults around a real `serve`: traffic keeps flowing, what was stored stays whole, and losses are told."""

import gzip
import json
import os
import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.product import Proxy, rows, tapbench, wait_until
from tests.support.upstream import Scripted, chat_reply

CHAT = "/v1/chat/completions"


@pytest.fixture(autouse=True)
def echo(upstream):
    upstream.answer = lambda seen: chat_reply(seen.json["messages"][0]["content"][:9])


def said(reply):
    return reply.json()["choices"][0]["message"]["content"]


def contents(database):
    return [content for (content,) in rows(database, "select content from exchanges order by id")]


def test_a_recorder_that_is_killed_is_started_again_and_loses_nothing(database, upstream):
    with Proxy(database, upstream.url) as proxy:
        proxy.chat("before")
        proxy.wait_for("#1 ")
        [recorder] = proxy.children()
        os.kill(recorder, signal.SIGKILL)
        assert said(proxy.chat("during")) == "during"
        proxy.wait_for("the recorder ended with signal 9. Traffic still flows; starting it again.")
        wait_until(lambda: contents(database) == ["before", "during"])
    assert contents(database) == ["before", "during"]


def test_after_kill_9_the_next_start_stores_the_journal(database, db, upstream):
    release = threading.Event()

    def unfinished():
        yield chat_reply("half", stream=True).chunks[0]
        release.wait(60)

    with Proxy(database, upstream.url) as proxy:
        db.execute("begin immediate")
        assert said(proxy.chat("answered")) == "answered"
        upstream.answer = lambda seen: Scripted(unfinished())
        with proxy.client.stream("POST", CHAT, json={"messages": []}) as reply:
            next(chunks := reply.iter_raw())
            proxy.stop(signal.SIGKILL)
            chunks.close()
    release.set()
    db.execute("rollback")
    assert contents(database) == []
    with Proxy(database, upstream.url):
        pass
    assert rows(database, "select outcome, content from exchanges") == [
        ("complete", "answered"),
        ("interrupted", "half"),
    ]
    assert not list(database.parent.rglob("*.seg"))


def test_when_the_relay_alone_is_killed_the_recorder_stores_the_rest_and_ends(database, upstream):
    with Proxy(database, upstream.url) as proxy:
        proxy.chat("last")
        proxy.process.kill()
        proxy.process.wait()
        wait_until(lambda: contents(database) == ["last"] and not list(database.parent.rglob("*.seg")))


def test_two_proxies_share_a_database_and_each_prints_its_own(database, upstream):
    with Proxy(database, upstream.url) as second:
        with Proxy(database, upstream.url) as first:
            for number in range(10):
                first.chat(f"a{number}", client="first")
                second.chat(f"b{number}", client="second")
        second.chat("later", client="second")
    assert rows(database, "select client, count(*) from exchanges group by 1") == [("first", 10), ("second", 11)]
    assert [proxy.output.count(f"  {name}  ") for proxy in (first, second) for name in ("first", "second")] == [
        10,
        0,
        0,
        11,
    ]


def test_a_row_appears_when_its_request_starts_and_a_late_end_is_followed(database, upstream):
    release = threading.Event()
    upstream.answer = lambda seen: (b"slow" not in seen.body or release.wait(60)) and chat_reply("done")
    with Proxy(database, upstream.url) as proxy, ThreadPoolExecutor() as pool:
        slow = pool.submit(proxy.chat, "slow")
        wait_until(lambda: rows(database, "select outcome, model from exchanges") == [("running", "m")])
        proxy.chat("quick")
        proxy.wait_for("#2 ")
        release.set()
        slow.result()
        proxy.wait_for("#1 ")


def test_open_replies_get_a_few_seconds_at_ctrl_c(database, upstream):
    finish, never = threading.Event(), threading.Event()
    upstream.answer = lambda seen: (finish if b"short" in seen.body else never).wait(60) and chat_reply("made it")
    with Proxy(database, upstream.url) as proxy, ThreadPoolExecutor() as pool:
        short, _ = (pool.submit(proxy.chat, name, client=name) for name in ("short", "long"))
        wait_until(lambda: len(upstream.seen) == 2)
        stopping = pool.submit(proxy.stop, signal.SIGINT)
        threading.Timer(0.5, finish.set).start()
        assert (said(short.result()), stopping.result()) == ("made it", 0)
    never.set()
    assert sorted(rows(database, "select client, outcome from exchanges")) == [
        ("long", "interrupted"),
        ("short", "complete"),
    ]
    assert "Traceback" not in proxy.output


def with_parser(tmp_path, statement):
    """An environment in which the recorder's parser runs `statement` on a request that says `poison`."""
    (tmp_path / "sitecustomize.py").write_text(
        "import os\nfrom tapbench.wire import exchange\nreal = exchange.parse_request\n"
        f"def parse(dialect, body, encoding):\n    if b'poison' in body: {statement}\n"
        "    return real(dialect, body, encoding)\nexchange.parse_request = parse\n"
    )
    return os.environ | {"PYTHONPATH": str(tmp_path)}


@pytest.mark.parametrize(
    ("statement", "problem"),
    [("1 / 0", "ZeroDivisionError"), ("os.kill(os.getpid(), 9)", "the recorder died twice")],
)
def test_an_exchange_that_crashes_the_parser_keeps_its_bytes_and_stops_no_other(
    database, upstream, tmp_path, statement, problem
):
    with Proxy(database, upstream.url, env=with_parser(tmp_path, statement)) as proxy:
        assert [said(proxy.chat(text)) for text in ("before", "poison", "after")] == ["before", "poison", "after"]
        wait_until(lambda: "after" in contents(database))
    [before, (_, why), after] = rows(database, "select content, parse_error from exchanges order by id")
    assert (before, problem in why, after) == (("before", None), True, ("after", None))
    assert tapbench("show", 2, "--raw", "request", "--db", database, text=False).stdout == upstream.seen[1].body


def test_deep_json_and_a_compression_bomb_are_relayed_and_kept(database, upstream):
    deep = b'{"messages": ' + b"[" * 10_000 + b"]" * 10_000 + b"}"
    bomb = gzip.compress(b" " * 2**20) * 200
    replies = iter([Scripted([deep]), Scripted([bomb], headers={"Content-Encoding": "gzip"}), chat_reply("after")])
    upstream.answer = lambda seen: next(replies)
    with Proxy(database, upstream.url) as proxy:
        assert proxy.client.post(CHAT, content=deep).content == deep
        with proxy.client.stream("POST", CHAT, json={"messages": []}) as reply:
            assert b"".join(reply.iter_raw()) == bomb
        proxy.chat("after")
    nested, expanded, after = rows(database, "select parse_error, content from exchanges order by id")
    assert ("deep" in nested[0], "64 MiB" in expanded[0], after) == (True, True, (None, "after"))
    assert tapbench("show", 1, "--raw", "request", "--db", database, text=False).stdout == deep
    assert tapbench("show", 2, "--raw", "response", "--db", database, text=False).stdout == bomb


def test_a_journal_that_cannot_grow_costs_a_count_and_no_traffic(database, upstream):
    with Proxy(database, upstream.url) as proxy:
        proxy.chat("before")
        proxy.wait_for("#1 ")
        resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE, (50_000, resource.RLIM_INFINITY))
        assert [said(proxy.chat(text)) for text in ("small", "too big" + " " * 60_000, "after")] == [
            "small",
            "too big  ",
            "after",
        ]
    assert "the journal cannot be written: file too large. Traffic still flows" in proxy.output
    assert contents(database) == ["before", "small", "after"]
    assert (
        json.loads(tapbench("status", "--to", upstream.url, "--json", "--db", database).stdout)["holds"]["unrecorded"]
        == 1
    )


def test_when_only_the_database_cannot_grow_traffic_waits_in_the_journal(database, upstream):
    with Proxy(database, upstream.url) as proxy:
        proxy.chat("before")
        proxy.wait_for("#1 ")
        [recorder] = proxy.children()
        resource.prlimit(recorder, resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
        assert said(proxy.chat("waiting")) == "waiting"
        proxy.wait_for("cannot store traffic: .* It waits in the journal")
        resource.prlimit(recorder, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        proxy.wait_for("storing works again")
    assert contents(database) == ["before", "waiting"]
