"""A key from api_key_env is masked wherever it comes back, and a password in a request's URL is not stored."""

import contextlib
import gzip
import html
import json
import os
import socket
import sys
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapbench.record.journal import Journal, Source
from tapbench.record.key_echoes import masked_body
from tapbench.record.reader import Ended, JournalReader
from tapbench.record.running_reply import received_so_far
from tests.support.product import Proxy, rows, tapbench
from tests.support.recordings import gzipped, streamed, traces
from tests.support.upstream import Scripted, json_reply

KEY = "sk-Wombat/9k4+Zq7x&"
MASKED = "REDACTED***********"
ENV = os.environ | {"SOME_KEY": KEY}


@pytest.fixture
def journal(database):
    with contextlib.closing(Journal(database, print)) as journal:
        yield journal


def begin(journal, reply, key=KEY, body=b"{}"):
    journal.keys.add(key)
    headers = [(b"authorization", f"Bearer {key}".encode())]
    entry = journal.begin(Source("c", "u", "http://127.0.0.1:9"), "POST", "/v1/chat/completions", "", headers, body)
    entry.reply(reply.status, [(name.encode(), value.encode()) for name, value in reply.headers.items()])
    for chunk in reply.chunks:
        entry.chunk(chunk)
    return entry


def journalled(journal, reply, **how):
    begin(journal, reply, **how).end("complete")
    return [event for event in JournalReader(journal.folder).read() if isinstance(event, Ended)][-1]


def cut(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


@pytest.mark.parametrize(
    "spelled",
    [
        KEY,
        KEY.replace("/", "\\/").replace("&", "\\u0026").replace("+", "\\u002B"),
        KEY.replace("/", "\\\\/"),
        "".join(f"\\u{ord(letter):04x}" for letter in KEY),
        quote(KEY, safe=""),
        html.escape(KEY),
    ],
)
def test_a_key_is_masked_however_it_is_escaped(spelled):
    masked = masked_body(f'{{"error": "é\\\\ {spelled}."}}'.encode(), KEY)
    assert json.loads(masked)["error"].replace("*", "") == "é\\ REDACTED."


@given(edges=st.sets(st.integers(0, 30)), size=st.integers(1, 300), compressed=st.booleans())
def test_a_key_is_masked_wherever_tokens_and_chunks_cut_it(tmp_path_factory, edges, size, compressed):
    text, at = f"so sk {KEY} yes", [0, *sorted(edges), None]
    reply = streamed(*(text[start:end] for start, end in zip(at, at[1:], strict=False)))  # noqa: RUF007
    reply = gzipped(reply) if compressed else reply
    reply.chunks = reply.chunks if size > 150 else cut(b"".join(reply.chunks), size)
    with contextlib.closing(Journal(tmp_path_factory.mktemp("key") / "tap.db", print)) as journal:
        received = journalled(journal, reply).received
    assert (received.parse("chat").content, len(received.chunks)) == (f"so sk {MASKED} yes", len(reply.chunks))
    assert received.chunk_ms == sorted(received.chunk_ms)


def test_a_key_is_masked_in_a_header_and_in_a_request_that_quotes_it(journal):
    ended = journalled(journal, json_reply({}, 401, x_request_id=KEY), body=f'"got {KEY}"'.encode())
    assert (ended.sent.body, ended.received.headers[1]) == (f'"got {MASKED}"'.encode(), ["x-request-id", MASKED])


def test_a_key_is_masked_across_the_pieces_of_a_large_request(journal):
    journal.keys.add(KEY)
    source, headers = Source("c", "u", "http://127.0.0.1:9"), [(b"x-api-key", KEY.encode())]
    entry = journal.begin(source, "POST", "/x", "", headers, b"", to_come=0)
    for piece in ("a" * 5000 + KEY[:7], KEY[7:], "z"):
        entry.request_piece(piece.encode())
    entry.end("complete")
    assert JournalReader(journal.folder).read()[-1].sent.body.decode() == "a" * 5000 + MASKED + "z"


def test_a_compressed_reply_keeps_its_bytes_unless_it_holds_the_key(journal):
    def stored(text):
        data = gzip.compress(text.encode(), mtime=0)
        headers = {"content-encoding": "gzip", "content-length": str(len(data))}
        return journalled(journal, Scripted(cut(data, 7), 401, headers)).received

    assert stored("no key").body == gzip.compress(b"no key", mtime=0)
    assert (stored(KEY).body, stored(KEY).headers) == (MASKED.encode(), [["content-length", "19"]])


@pytest.mark.parametrize(("key", "stored"), [("ollama", b"ollama"), ("a" * 11, b"a" * 11), ("a" * 12, b"REDACTED****")])
def test_a_key_of_under_twelve_characters_is_left_in_bodies(journal, key, stored):
    assert journalled(journal, Scripted([key.encode()]), key=key).received.body == stored


def test_a_stream_reaches_the_journal_as_it_comes_but_for_what_may_start_the_key(journal, database):
    chunks = streamed("Hello", " there", " sk-W").chunks[:-1]
    entry = begin(journal, Scripted(chunks))
    assert received_so_far(database, journal.writer, entry.uid).chunks == chunks[:2]
    entry.end("upstream-cut")
    assert received_so_far(database, journal.writer, entry.uid).chunks == chunks


@pytest.fixture
def refusing(upstream, tmp_path):
    """A server that repeats the key in each refusal, and in the name of its model."""
    refusal = json_reply({"error": {"message": f"Incorrect API key provided: {KEY}"}}, 401)
    upstream.answer = lambda seen: Scripted(cut(refusal.chunks[0], 9), 401)
    upstream.probes["/v1/models"] = lambda seen: json_reply({"data": [{"id": f"model-of-{KEY}"}]})
    printing = json.dumps([sys.executable, "-c", "import os; exit(os.environ['SOME_KEY'])"])
    targets = f'[targets.t]\nurl = "{upstream.url}"\napi_key_env = "SOME_KEY"\n[targets.agent]\ncommand = {printing}\n'
    (tmp_path / "keys.toml").write_text(targets)
    return ["--config", tmp_path / "keys.toml"]


@pytest.mark.parametrize("command", ["ask hello --to t --to agent --json", "doctor t"])
def test_a_repeated_key_reaches_neither_the_terminal_nor_the_disk(database, refusing, exported, command):
    done = tapbench(*command.split(), *refusing, "--db", database, env=ENV, status=1)
    assert f"Incorrect API key provided: {MASKED}" in " ".join(done.stdout.split() + done.stderr.split())
    assert ("Wombat" in done.stdout + done.stderr + str(exported()), traces(database, "Wombat")) == (False, [])


def test_the_agent_gets_its_reply_unchanged_and_the_recording_has_the_key_masked(database, refusing):
    with Proxy(database, "t", flags=refusing, env=ENV) as proxy:
        proxy.client.headers["authorization"] = f"Bearer {KEY}"
        assert KEY in proxy.chat("hello").text
    assert rows(database, "select error from exchanges") == [(f"Incorrect API key provided: {MASKED}",)]
    assert ("Wombat" in proxy.output, traces(database, "Wombat")) == (False, [])


def test_the_key_that_launch_gives_an_agent_is_masked_in_the_recording(database, refusing):
    agent = (
        "import os, httpx; httpx.post(os.environ['OPENAI_BASE_URL'] + '/chat/completions', json={}, trust_env=False,"
        " headers={'authorization': 'Bearer ' + os.environ['OPENAI_API_KEY']})"
    )
    options = ["--upstream", "t", "--model", "m", "--no-ui", "--db", database, *refusing]
    done = tapbench("launch", *options, "--", sys.executable, "-c", agent, env=ENV)
    assert rows(database, "select error from exchanges") == [(f"Incorrect API key provided: {MASKED}",)]
    assert ("Wombat" in done.stdout + done.stderr, traces(database, "Wombat")) == (False, [])


def test_a_password_in_a_requests_url_is_not_stored(database, upstream):
    lines = ["GET http://ann:Wombat@h/a", "GET ws://ann:Wom@Wombat@h/b", "CONNECT ann:Wombat@h:443", "GET /c"]
    with Proxy(database, upstream.url) as proxy:
        for line in lines:
            with socket.create_connection(("127.0.0.1", proxy.port)) as client:
                client.sendall(f"{line} HTTP/1.1\r\nHost: ann:Wombat@h\r\nOrigin: http://a:Wombat@h\r\n\r\n".encode())
                client.recv(1)
    assert rows(database, "select path from exchanges order by id") == [("/a",), ("/b",), ("h:443",), ("/c",)]
    assert ("Wombat" in proxy.output, traces(database, "Wombat")) == (False, [])
