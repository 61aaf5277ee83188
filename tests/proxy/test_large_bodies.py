"""Bodies that are too large to hold. The relay runs in this process, with its limits lowered."""

import contextlib
import hashlib
import http.client
import json
import socket
import threading
import types

import pytest

from tapbench.endpoint import Endpoint
from tapbench.proxy import asgi, listen, relay
from tapbench.record.journal import Journal
from tapbench.record.reader import Ended, JournalReader
from tapbench.serve.proxy import ProxySettings
from tapbench.serve.proxy import relay as serve_relay
from tapbench.wire import limits
from tapbench.wire.exchange import BodyNotKept
from tests.support.product import wait_until
from tests.support.upstream import Scripted, Upstream

KIB = 1024
BLOB = bytes(range(256)) * KIB
BLOB_HASH = hashlib.sha256(BLOB).hexdigest()
CHAT = "/v1/chat/completions"


@pytest.fixture(autouse=True)
def low_limits(monkeypatch):
    monkeypatch.setattr(relay, "_LARGEST_HELD", KIB)
    monkeypatch.setattr(limits, "KEPT_BODY_BYTES", 64 * KIB)


@contextlib.contextmanager
def relaying(database, url, max_body=None):
    settings = ProxySettings({"up": Endpoint.parse(url)}, max_body=max_body)
    with (
        contextlib.closing(Journal(database, pytest.fail)) as journal,
        listen.in_background(lambda listener, stop: serve_relay(settings, journal, listener, stop)) as own,
    ):
        reader, events = JournalReader(journal.folder), []

        def ended():
            events.extend(event for event in reader.read() if isinstance(event, Ended))
            return events and events.pop(0)

        port = int(own.rpartition(":")[2])
        yield types.SimpleNamespace(port=port, ended=lambda: wait_until(ended), folder=journal.folder)


def ask(proxy, path, body, method="POST"):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=30)) as connection:
        connection.request(method, path, body)
        reply = connection.getresponse()
        return reply.status, reply.read()


def in_chunks(body):
    return (body[at : at + 10_000] for at in range(0, len(body), 10_000))


@pytest.fixture
def by_hand(database):
    """Sends a request's head and a start, and gives the test the client's socket and the server's."""
    with socket.create_server(("127.0.0.1", 0)) as listener, contextlib.ExitStack() as stack:
        listener.settimeout(30)

        def start(headers, first=b"", line=b"PUT /blob", **options):
            proxy = stack.enter_context(relaying(database, f"http://127.0.0.1:{listener.getsockname()[1]}", **options))
            client = stack.enter_context(socket.create_connection(("127.0.0.1", proxy.port), timeout=30))
            client.sendall(line + b" HTTP/1.1\r\nHost: x\r\n" + headers + b"\r\n\r\n" + first)
            server = stack.enter_context(listener.accept()[0])
            server.settimeout(30)
            read_to(server, b"\r\n\r\n")
            return proxy, client, server

        yield start


def read_to(connection, end=None):
    """Read up to these bytes, or else until the connection closes."""
    data = b""
    with contextlib.suppress(ConnectionResetError):
        while not (end and data.endswith(end)) and (byte := connection.recv(1 if end else 2**16)):
            data += byte
    return data


@pytest.mark.parametrize("framed", [bytes, in_chunks])
def test_a_large_upload_arrives_whole_and_only_its_size_and_hash_are_kept(database, framed):
    with Upstream() as upstream, relaying(database, upstream.url) as proxy:
        assert ask(proxy, "/api/blobs/x", framed(BLOB))[0] == 200
        sent = proxy.ended().sent
    assert (upstream.seen[0].body == BLOB, upstream.seen[0].header("transfer-encoding") is None) == (
        True,
        framed is bytes,
    )
    assert (sent.body, sent.not_kept) == (b"", BodyNotKept(262_144, BLOB_HASH, "it is over 64 KiB"))
    assert sum(file.stat().st_size for file in proxy.folder.iterdir()) < (2 if framed is bytes else 66) * KIB


@pytest.mark.parametrize("framed", [bytes, in_chunks])
@pytest.mark.parametrize(("path", "size"), [(CHAT, len(BLOB)), ("/api/generate", len(BLOB)), ("/other", 64 * KIB)])
def test_a_large_generation_and_any_body_up_to_the_limit_are_kept_exactly(database, framed, path, size):
    with Upstream() as upstream, relaying(database, upstream.url) as proxy:
        ask(proxy, path, framed(BLOB[:size]))
        sent = proxy.ended().sent
    assert (sent.body == upstream.seen[0].body == BLOB[:size], sent.not_kept) == (True, None)


@pytest.mark.parametrize("headers", [{}, {"Content-Length": "262144"}])
def test_a_large_download_arrives_whole_and_only_its_size_and_hash_are_kept(database, headers):
    with Upstream(lambda seen: Scripted(in_chunks(BLOB), 200, headers)) as up, relaying(database, up.url) as proxy:
        assert ask(proxy, "/file", None, "GET") == (200, BLOB)
        received = proxy.ended().received
    assert (received.outcome, received.error, received.body) == ("complete", None, b"")
    assert received.not_kept == BodyNotKept(262_144, BLOB_HASH, "it is over 64 KiB")


def test_a_server_that_stops_reading_stops_the_client_and_nothing_piles_up(by_hand):
    _, client, _ = by_hand(b"Content-Length: %d" % 2**30)
    client.settimeout(0.3)
    with pytest.raises(TimeoutError):
        for _ in range(256):  # 64 MiB, which is more than all the sockets on the way can hold
            client.sendall(BLOB)


def test_the_client_is_told_to_continue_only_once_the_server_has_said_so(by_hand):
    proxy, client, server = by_hand(b"Content-Length: 2000\r\nExpect: 100-continue")
    client.settimeout(0.05)
    with pytest.raises(TimeoutError):
        client.recv(1)
    client.settimeout(30)
    server.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
    assert read_to(client, b"\r\n\r\n") == b"HTTP/1.1 100 Continue\r\n\r\n"
    client.sendall(b"x" * 1999 + b"!")
    assert len(read_to(server, b"!")) == 2000
    server.sendall(b"HTTP/1.1 201 Created\r\nContent-Length: 0\r\n\r\n")
    assert (read_to(client, b"\r\n"), proxy.ended().sent.size) == (b"HTTP/1.1 201 Created\r\n", 2000)


def test_the_client_is_told_to_continue_if_the_server_says_nothing(by_hand, monkeypatch):
    monkeypatch.setattr("tapbench.transport.connection._CONTINUE_WITHIN_S", 0.01)
    _, client, _ = by_hand(b"Content-Length: 2000\r\nExpect: 100-continue")
    assert read_to(client, b"\r\n") == b"HTTP/1.1 100 Continue\r\n"


def test_a_refusal_in_place_of_continue_spares_the_client_the_upload(by_hand):
    proxy, client, server = by_hand(b"Content-Length: 2000\r\nExpect: 100-continue")
    server.sendall(b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 2\r\n\r\nno")
    assert read_to(client) == b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 2\r\nconnection: close\r\n\r\nno"
    assert (proxy.ended().received.outcome, read_to(server)) == ("complete", b"")


@pytest.mark.parametrize("status", [200, 413])
def test_the_answer_of_a_server_that_hangs_up_in_mid_upload_reaches_the_client(by_hand, status):
    proxy, client, server = by_hand(b"Content-Length: %d" % (64 * len(BLOB)))
    sender = threading.Thread(target=client.sendall, args=(64 * BLOB,))
    sender.start()
    server.recv(2**20, socket.MSG_WAITALL)
    server.sendall(b"HTTP/1.1 %d X\r\nContent-Length: 5\r\n\r\nearly" % status)
    server.close()
    sender.join()
    assert read_to(client, b"early").startswith(b"HTTP/1.1 %d" % status)
    received = proxy.ended().received
    assert (received.outcome, received.status, received.body) == ("complete", status, b"early")


def test_a_server_that_accepts_a_body_before_its_end_still_gets_all_of_it(by_hand):
    proxy, client, server = by_hand(b"Content-Length: 2000", b"x" * 1000)
    server.sendall(b"HTTP/1.1 202 Accepted\r\nContent-Length: 2\r\n\r\nok")
    read_to(client, b"ok")
    client.sendall(b"x" * 999 + b"!")
    assert (len(read_to(server, b"!")), proxy.ended().sent.size) == (2000, 2000)


@pytest.mark.parametrize(
    ("header", "first"),
    [(b"Content-Length: 9999", b"x" * 1999 + b"!"), (b"Transfer-Encoding: chunked", b"7d0\r\n" + b"x" * 1999 + b"!")],
    ids=["length", "chunked"],
)
def test_a_client_that_leaves_in_mid_upload_leaves_the_server_a_body_that_is_visibly_cut(by_hand, header, first):
    proxy, client, server = by_hand(header, first)
    read_to(server, b"!")
    client.close()
    assert read_to(server).strip() == b""
    ended = proxy.ended()
    assert (ended.received.outcome, len(ended.sent.body)) == ("client-left", 2000)
    assert str(ended.sent.not_kept) == "only its start was kept, since the exchange ended before all of it had come"
    assert ended.received.error == "the client left before it had sent the whole request"


def test_a_chunked_upload_that_passes_max_body_is_cut_off_with_a_413(by_hand):
    chunk = b"7d0\r\n" + b"x" * 1999 + b"!\r\n"
    proxy, client, server = by_hand(b"Transfer-Encoding: chunked", chunk, max_body=3000)
    read_to(server, b"!")
    client.sendall(chunk + b"0\r\n\r\n")
    assert read_to(client, b"\r\n").startswith(b"HTTP/1.1 413")
    assert (read_to(server).strip(), proxy.ended().received.outcome) == (b"", "too-large")


@pytest.mark.parametrize("path", [CHAT, f"/u/typo{CHAT}"])
def test_a_large_generation_that_reaches_no_server_is_still_kept_exactly(database, path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with relaying(database, f"http://127.0.0.1:{deaf.getsockname()[1]}") as proxy:
            ask(proxy, path, BLOB)
            ended = proxy.ended()
    assert (ended.received.outcome, ended.sent.body == BLOB) == ("unreachable", True)


def test_a_large_generation_that_is_refused_early_is_still_kept_exactly(by_hand):
    proxy, client, server = by_hand(b"Content-Length: 2000", b"x" * 1000, line=b"POST /v1/messages")
    server.sendall(b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 2\r\n\r\nno")
    read_to(client, b"\nno")
    client.sendall(b"x" * 1000)
    sent = proxy.ended().sent
    assert (sent.body, sent.not_kept) == (b"x" * 2000, None)


def test_with_no_max_body_only_a_generation_has_a_limit(database, monkeypatch):
    monkeypatch.setattr(asgi, "DEFAULT_MAX_BODY", 2 * KIB)
    with Upstream() as upstream, relaying(database, upstream.url) as proxy:
        (blob, _), (chat, refusal) = (ask(proxy, path, BLOB[: 3 * KIB]) for path in ("/api/blobs/x", CHAT))
    assert (blob, chat) == (200, 413)
    assert json.loads(refusal)["error"]["message"].endswith("over the limit of 2 KiB. Raise it with --max-body.")
