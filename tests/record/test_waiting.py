"""Models that are loaded again, and clients that give up, each beside its healthy look-alike."""

import json
import threading

import httpx
import pytest

from tapbench.store import findings
from tapbench.store.database import timestamp
from tapbench.wire.dialects import DIALECTS
from tests.support.captures import capture
from tests.support.dialects import Answer, reply_chunks, request_body
from tests.support.product import Proxy, rows, wait_until
from tests.support.turns import FIRST, SECOND, START, timings, title_call, turn
from tests.support.upstream import Scripted

SMALL = {"model": "small"}


def of_code(db, code, exchange_id):
    return [each for each in findings.of_exchange(db, exchange_id) if each.code == code]


def loading(db, messages, seconds, **options):
    figures = {"load_duration": int(seconds * 1e9), "total_duration": 1}
    return turn(db, messages, cached=None, dialect="ollama", reply=figures, **options)


@pytest.mark.parametrize(
    ("first", "second", "at", "cause", "fix"),
    [
        ({"keep_alive": "0s"}, {"keep_alive": "0s"}, 60, "keep_alive", 'keep_alive "1h"'),
        ({"options": {"num_ctx": 8192}}, {"options": {"num_ctx": 8200}}, 60, "options.num_ctx", "same options.num_ctx"),
        ({}, {}, 400, "idle", "OLLAMA_KEEP_ALIVE"),
        ({}, {}, 60, "unexplained", "log"),
    ],
)
def test_a_later_load_is_named_with_its_cause(db, first, second, at, cause, fix):
    loading(db, FIRST, 6, settings=first)
    [finding] = of_code(db, "model-reloaded", loading(db, SECOND, 5, settings=second, at=at))
    assert (finding.cause, fix in finding.fix, of_code(db, "model-reloaded", 1)) == (cause, True, [])
    assert finding.evidence.startswith("The server took 5.0 s to load the model again.")


@pytest.mark.parametrize(
    ("messages", "seconds", "at"),
    [(SECOND, 0.2, 60), (FIRST[:2], 5, 1), (FIRST[:2], 5, 86_400)],
    ids=["still loaded", "waited for the same first load", "the next day's first request"],
)
def test_a_first_load_is_no_reload(db, messages, seconds, at):
    loading(db, FIRST, 6, latency_ms=7000)
    assert of_code(db, "model-reloaded", loading(db, messages, seconds, at=at)) == []


@pytest.mark.parametrize(("other_ms", "causes"), [(100, ["another model"]), (65_000, [])], ids=["swap", "queue"])
def test_without_a_load_time_a_wait_after_another_model_is_a_load_unless_it_was_a_queue(db, other_ms, causes):
    turn(db, FIRST)
    title_call(db, settings=SMALL, reply=SMALL, latency_ms=other_ms)
    found = of_code(db, "model-reloaded", turn(db, SECOND, reply=timings(900), latency_ms=6000))
    assert [each.cause for each in found] == causes
    assert all(each.inferred and "exchange 2 asked it for small" in each.evidence for each in found)


def leave(db, dialect, at, waited_ms, *, answered=False, client="codex"):
    kind, chunks = reply_chunks(dialect, Answer("By ferry.", cut=True), stream=True)
    reply = Scripted(chunks if answered else [], 200 if answered else None, {"Content-Type": kind})
    body = json.loads(request_body(dialect, FIRST[:2], stream=True))
    sent = {"path": DIALECTS[dialect].path, "started_at": timestamp(START + at), "client": client}
    return of_code(db, "client-timeout", capture(db, body, reply, outcome="client-left", latency_ms=waited_ms, **sent))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_leaving_twice_after_the_same_wait_is_a_timeout(db, dialect):
    assert leave(db, dialect, 0, 10_004) == []
    [finding] = leave(db, dialect, 11, 10_031)
    assert finding.evidence.startswith("The client left after 10.0 s, before the first token. It has now done so 2 ")
    assert "stream_idle_timeout_ms" in finding.fix


@pytest.mark.parametrize(
    ("at", "waited_ms", "options"),
    [
        (11, 7000, {}),
        (0.01, 9990, {}),
        (11, 10_000, {"answered": True}),
        (11, 10_000, {"client": "b"}),
        (9000, 10_000, {}),
    ],
    ids=["another wait", "one interrupt ends both", "output had begun", "another client", "hours later"],
)
def test_cancelled_requests_are_no_timeout(db, at, waited_ms, options):
    leave(db, "chat", 0, 10_000)
    assert leave(db, "chat", at, waited_ms, **options) == []


@pytest.mark.parametrize("headers_first", [False, True])
def test_a_real_clients_timeout_is_found_through_the_proxy(database, upstream, headers_first):
    done = threading.Event()

    def silence():
        done.wait()
        yield b""

    def answer(seen):
        return Scripted(silence() if headers_first else list(silence()), headers={"Content-Type": "text/event-stream"})

    def has_left_twice_alike():  # on a busy machine, two waits may differ by more than a timeout's would
        with pytest.raises(httpx.ReadTimeout):
            proxy.client.post("/v1/chat/completions", content=request_body("chat", FIRST[:2], stream=True), timeout=0.6)
        return rows(database, "select 1 from findings")

    upstream.answer = answer
    with Proxy(database, upstream.url) as proxy:
        wait_until(has_left_twice_alike)
        done.set()
    assert rows(database, "select distinct code from findings") == [("client-timeout",)]
