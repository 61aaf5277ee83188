import gzip
import http.client
import json
import os
import socket
import ssl
import threading

import pytest
import trustme

from tests.support.product import Proxy, rows, tapbench, wait_until
from tests.support.upstream import Scripted, Upstream, chat_reply, json_reply

CHAT = "/v1/chat/completions"
BODY = b'{"model": "m",  "messages": [{"role": "user", "content": "hi"}]}'
SSE = {"Content-Type": "text/event-stream"}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    database = tmp_path_factory.mktemp("relay") / "tap.db"
    with Upstream() as upstream, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        named = (f"up={upstream.url}", f"deep={upstream.url}/under/v1/", f"down={down}")
        with Proxy(database, *named, flags=["--max-body", "1MiB"], env=os.environ | {"HTTP_PROXY": down}) as proxy:
            proxy.database, proxy.upstream, proxy.down = database, upstream, down
            yield proxy


@pytest.fixture
def proxy(shared):
    shared.upstream.seen.clear()
    shared.upstream.answer = lambda seen: chat_reply("hello")
    return shared


def send(proxy, path, body=BODY, headers=(), method="POST"):
    connection = http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=60)
    connection.putrequest(method, path, skip_accept_encoding=True)
    for pair in [*([("content-length", str(len(body)))] if body else []), *headers]:
        connection.putheader(*pair)
    connection.endheaders(body)
    return connection


def stored(proxy, client, columns):
    sql = f"select {columns} from exchanges where client = ? and outcome != 'running'"
    return wait_until(lambda: rows(proxy.database, sql, client))


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/"),
        ("DELETE", "/a%2Fb/../c/?x=%20+y&x=2"),
        ("PATCH", "/v1//double/"),
        ("MADEUP", "/v1/things"),
        ("OPTIONS", "/t"),
    ],
)
def test_any_method_and_path_arrives_as_it_was_sent(proxy, method, path):
    assert send(proxy, path, b"", method=method).getresponse().status == 200
    [seen] = proxy.upstream.seen
    assert (seen.method, seen.path, seen.body) == (method, path, b"")
    assert [name for name, _ in seen.headers] == ["host"]


@pytest.mark.parametrize(
    ("asked", "arrives"),
    [
        ("/t/me/v1/models", "/v1/models"),
        ("/t/me", "/"),
        ("/t/me/u/deep/v1/models", "/under/v1/models"),
        ("/u/deep/chat/completions", "/under/v1/chat/completions"),
        ("/u/deep/api/tags", "/under/api/tags"),
    ],
)
def test_labels_are_removed_and_v1_is_not_doubled(proxy, asked, arrives):
    send(proxy, asked, b"", method="GET").getresponse()
    assert proxy.upstream.seen[0].path == arrives


def test_the_recorded_address_is_the_one_that_the_server_got(proxy):
    proxy.client.post("/t/bare/u/deep/chat/completions", json={"messages": []})
    assert stored(proxy, "bare", "upstream_url || path") == [(f"{proxy.upstream.url}/under/v1/chat/completions",)]


def test_a_whole_url_as_the_target_is_routed_by_its_path_and_its_password_is_dropped(proxy):
    with socket.create_connection(("127.0.0.1", proxy.port)) as client:
        client.sendall(b"GET http://me:hunter2@127.0.0.1:%d/t/whole/v1/models?a=1 HTTP/1.0\r\n\r\n" % proxy.port)
        assert client.makefile("rb").read().startswith(b"HTTP/1.1 200")
    assert proxy.upstream.seen[0].path == "/v1/models?a=1"
    assert stored(proxy, "whole", "path") == [("/v1/models",)]


@pytest.mark.parametrize("status", [204, 299, 304, 600, 999])
def test_any_status_passes_through(proxy, status):
    proxy.upstream.answer = lambda seen: Scripted([], status, {"Content-Length": "0"})
    assert send(proxy, f"/t/status{status}/x").getresponse().status == status
    assert stored(proxy, f"status{status}", "status, outcome") == [(status, "complete")]


def test_only_hop_by_hop_headers_and_host_differ(proxy):
    kept = [("x-own", "1"), ("cookie", "a=b"), ("x-own", "2"), ("x-latin", "caf\xe9"), ("x-empty", "")]
    hops = [("connection", "keep-alive, x-hop"), ("x-hop", "1"), ("te", "trailers"), ("upgrade", "h2c")]
    reply_headers = {"X-Mixed-Case": "caf\xe9", "Set-Cookie": "s=1", "Keep-Alive": "timeout=5", "Content-Length": "2"}
    proxy.upstream.answer = lambda seen: Scripted([b"ok"], 418, reply_headers)
    reply = send(proxy, CHAT, headers=[*kept, *hops]).getresponse()
    [seen] = proxy.upstream.seen
    assert seen.headers == [("host", proxy.upstream.url[7:]), ("content-length", str(len(BODY))), *kept]
    assert (seen.body, reply.status, reply.read()) == (BODY, 418, b"ok")
    assert reply.getheaders() == [("X-Mixed-Case", "caf\xe9"), ("Set-Cookie", "s=1"), ("Content-Length", "2")]


def test_a_websocket_is_refused_with_a_426_and_recorded(proxy):
    upgrade = [("connection", "keep-alive, Upgrade"), ("upgrade", "WebSocket"), ("sec-websocket-version", "13")]
    reply = send(proxy, "/t/socket/v1/responses", b"", upgrade, "GET").getresponse()
    reason = "a WebSocket cannot be recorded, so it is not passed on. Send the request over HTTP."
    assert (reply.status, json.load(reply)["error"]["message"]) == (426, f"tapbench: {reason}")
    assert stored(proxy, "socket", "status, outcome, error") == [(426, "complete", reason)]
    assert proxy.upstream.seen == []


def test_an_offer_of_h2c_is_a_plain_request(proxy):
    offer = [("connection", "Upgrade, HTTP2-Settings"), ("upgrade", "h2c"), ("http2-settings", "AAMAAABk")]
    replies = [send(proxy, CHAT, body, offer, method).getresponse() for method, body in (("GET", b""), ("POST", BODY))]
    assert [reply.status for reply in replies] == [200, 200]
    assert [(seen.body, seen.header("upgrade")) for seen in proxy.upstream.seen] == [(b"", None), (BODY, None)]


def test_a_chunked_request_stays_chunked(proxy):
    proxy.client.post(CHAT, content=iter([BODY[:9], BODY[9:]]))
    [seen] = proxy.upstream.seen
    assert (seen.body, seen.header("transfer-encoding"), seen.header("content-length")) == (BODY, "chunked", None)


def test_head_keeps_its_length_and_a_redirect_is_not_followed(proxy):
    proxy.upstream.answer = lambda seen: Scripted([], 307, {"Content-Length": "99", "Location": "/elsewhere"})
    reply = proxy.client.head("/file")
    assert (reply.status_code, reply.headers["content-length"], len(proxy.upstream.seen)) == (307, "99", 1)


def test_each_chunk_goes_on_before_the_next_is_written(proxy):
    arrived = threading.Semaphore(0)

    def lockstep():
        for number in range(5):
            yield b"%d" % number
            assert arrived.acquire(timeout=30)

    proxy.upstream.answer = lambda seen: Scripted(lockstep(), headers=SSE)
    reply, got = send(proxy, CHAT).getresponse(), []
    while part := reply.read1():
        got.append(part)
        arrived.release()
    assert got == [b"0", b"1", b"2", b"3", b"4"]


@pytest.mark.parametrize(("version", "body"), [("1.0", b"012"), ("1.1", b"1\r\n0\r\n1\r\n1\r\n1\r\n2\r\n0\r\n\r\n")])
def test_spaced_tokens_are_framed_for_the_clients_version_and_recorded(proxy, version, body):
    arrived = threading.Semaphore(0)

    def spaced():
        for number in range(3):
            yield b"%d" % number
            assert arrived.acquire(timeout=30)

    proxy.upstream.answer = lambda seen: Scripted(spaced(), headers=SSE)
    with socket.create_connection(("127.0.0.1", proxy.port), timeout=60) as client, client.makefile("rb") as reply:
        client.sendall(f"GET /t/http{version}/events HTTP/{version}\r\nHost: x\r\nConnection: close\r\n\r\n".encode())
        got = b""
        while part := reply.read1():
            got += part
            if got.partition(b"\r\n\r\n")[2]:
                arrived.release()
        assert got.partition(b"\r\n\r\n")[2] == body
    [(number,)] = stored(proxy, f"http{version}", "id")
    assert tapbench("show", number, "--raw", "response", "--db", proxy.database).stdout == "012"


def test_a_head_arrives_before_its_body_is_written_and_before_a_cut(proxy):
    arrived = threading.Event()

    def nothing_until_the_head_arrives():
        assert arrived.wait(30)
        yield from ()

    proxy.upstream.answer = lambda seen: Scripted(nothing_until_the_head_arrives(), headers=SSE, cut=True)
    reply = send(proxy, CHAT).getresponse()
    arrived.set()
    with pytest.raises(http.client.IncompleteRead):
        reply.read()
    proxy.upstream.answer = lambda seen: Scripted(iter([]), headers=SSE, cut=True)
    assert (reply.status, send(proxy, CHAT).getresponse().status) == (200, 200)


def test_streamed_and_whole_replies_keep_their_own_framing_on_one_connection(proxy):
    like_a_head = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"
    connection, got = http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=60), []
    sized = {"Content-Length": str(len(like_a_head))}
    for scripted in (Scripted([like_a_head] * 2), Scripted([like_a_head], headers=sized), Scripted([b"end"])):
        proxy.upstream.answer = lambda seen, scripted=scripted: scripted
        connection.request("GET", "/file")
        reply = connection.getresponse()
        got.append((reply.chunked, reply.read()))
    assert got == [(True, like_a_head * 2), (False, like_a_head), (True, b"end")]


def test_a_compressed_reply_stays_compressed_and_is_parsed(proxy):
    packed = gzip.compress(b"".join(chat_reply("packed", stream=True).chunks))
    proxy.upstream.answer = lambda seen: Scripted(
        [packed[:20], packed[20:]], headers=SSE | {"Content-Encoding": "gzip"}
    )
    assert send(proxy, f"/t/gzip{CHAT}").getresponse().read() == packed
    [(number, content)] = stored(proxy, "gzip", "id, content")
    assert content == "packed"
    assert tapbench("show", number, "--raw", "response", "--db", proxy.database, text=False).stdout == packed


def test_a_cut_reaches_the_client_as_a_cut_after_all_that_came(proxy):
    first = chat_reply("half", stream=True).chunks[0]
    proxy.upstream.answer = lambda seen: Scripted([first], headers=SSE, cut=True)
    with pytest.raises(http.client.IncompleteRead) as cut:
        send(proxy, f"/t/cut{CHAT}").getresponse().read()
    assert cut.value.partial == first
    assert stored(proxy, "cut", "outcome, status, content") == [("upstream-cut", 200, "half")]


def test_leaving_in_mid_stream_closes_the_upstream_connection(proxy):
    closed = threading.Event()

    def endless():
        try:
            for _ in range(3000):
                yield chat_reply("more", stream=True).chunks[0]
                closed.wait(0.01)
        except GeneratorExit:
            closed.set()

    proxy.upstream.answer = lambda seen: Scripted(endless(), headers=SSE)
    connection = send(proxy, f"/t/left{CHAT}")
    connection.getresponse().read1()
    connection.close()
    assert closed.wait(25)
    assert stored(proxy, "left", "outcome, substr(content, 1, 4)") == [("client-left", "more")]


def test_hanging_up_on_the_last_event_is_not_leaving(proxy):
    gone = threading.Event()

    def lingering():
        yield b"".join(chat_reply("all of it", stream=True).chunks)
        gone.wait(30)

    proxy.upstream.answer = lambda seen: Scripted(lingering(), headers=SSE)
    connection = send(proxy, f"/t/done{CHAT}")
    assert b"[DONE]" in connection.getresponse().read1()
    connection.close()
    assert stored(proxy, "done", "outcome, content") == [("complete", "all of it")]
    gone.set()


def test_a_request_that_is_left_half_sent_is_recorded_and_not_forwarded(proxy):
    with socket.create_connection(("127.0.0.1", proxy.port)) as client:
        client.sendall(b"POST /t/half/v1/chat/completions HTTP/1.1\r\nHost: x\r\nContent-Length: 100\r\n\r\n{")
    assert stored(proxy, "half", "outcome, status") == [("client-left", None)]
    assert proxy.upstream.seen == []


def test_an_unreachable_upstream_gives_a_502_that_names_the_address_and_the_cause(proxy):
    reply = proxy.client.post(f"/t/down/u/down{CHAT}", content=BODY)
    message = f"tapbench: cannot reach {proxy.down}: connection refused. Is the server running?"
    assert reply.status_code == 502
    assert reply.json() == {"error": {"message": message, "type": "proxy_error", "param": None, "code": "unreachable"}}
    assert stored(proxy, "down", "outcome, status, tool_calls_count") == [("unreachable", 502, None)]


def test_an_unknown_upstream_is_refused_with_the_known_ones(proxy):
    reply = proxy.client.post(f"/u/typo{CHAT}", content=BODY)
    assert reply.status_code == 404
    assert "no upstream named 'typo'. Choose from: up, deep, down." in reply.json()["error"]["message"]


def test_a_declared_body_over_the_limit_gets_a_413_before_it_is_sent(proxy):
    reply = send(proxy, f"/t/big{CHAT}", b"", [("content-length", str(2**20 + 1))]).getresponse()
    assert (reply.status, b"over the limit of 1 MiB" in reply.read()) == (413, True)
    assert stored(proxy, "big", "outcome, status") == [("too-large", 413)]


@pytest.mark.parametrize(("size", "status"), [(2**20, 200), (2**20 + 1, 413), (2**23, 413)])
def test_the_limit_holds_for_a_body_of_undeclared_length(proxy, size, status):
    assert proxy.client.post("/upload", content=iter([b"x" * size])).status_code == status


def test_an_unparseable_request_is_relayed_and_recorded(proxy):
    send(proxy, f"/t/junk{CHAT}", b"\xff{not json").getresponse().read()
    assert proxy.upstream.seen[0].body == b"\xff{not json"
    assert stored(proxy, "junk", "outcome, tools_count, parse_error like 'request: %'") == [("complete", None, 1)]


def test_polls_are_recorded_only_when_they_fail(proxy):
    for status, path in ((200, "/health"), (200, "/slots"), (200, "/metrics"), (503, "/health"), (200, "/v1/models")):
        proxy.upstream.answer = lambda seen, status=status: json_reply({}, status)
        proxy.client.get(f"/t/poll{path}")
    wait_until(lambda: ("/v1/models", 200) in stored(proxy, "poll", "path, status"))
    assert stored(proxy, "poll", "path, status") == [("/health", 503), ("/v1/models", 200)]


@pytest.mark.parametrize(("agent", "client"), [("AsyncOpenAI/Python 3.1", "openai-python"), ("curl/8.5.0", "curl")])
def test_unlabelled_traffic_is_named_after_its_user_agent(proxy, agent, client):
    send(proxy, CHAT, headers=[("user-agent", agent)]).getresponse().read()
    assert stored(proxy, client, "dialect") == [("chat",)]


def test_credentials_pass_through_and_never_reach_the_disk_or_the_terminal(proxy):
    proxy.upstream.answer = lambda seen: json_reply({}, Set_Cookie="s=hush-reply")
    headers = {"authorization": "Bearer hush-1", "x-gateway-thing": "hush-hush-2", "cookie": "hush-3"}
    proxy.client.post(f"/t/keys{CHAT}?key=hush-4&odd=hush-hush-5", content=BODY, headers=headers)
    journalled = b"".join(file.read_bytes() for file in proxy.database.parent.rglob("*.seg"))
    [(number, query)] = stored(proxy, "keys", "id, query")
    assert proxy.upstream.seen[0].header("x-gateway-thing") == "hush-hush-2"
    assert query == "key=REDACTED&odd=REDACTED"
    assert b"hush" not in journalled
    assert "hush" not in proxy.output + tapbench("show", number, "--curl", "--db", proxy.database).stdout


def test_every_file_is_for_its_owner_only(proxy):
    proxy.chat("hi", client="private")
    stored(proxy, "private", "id")
    assert {path.stat().st_mode & 0o077 for path in proxy.database.parent.rglob("*")} == {0}


def test_a_slow_client_slows_only_its_own_stream(proxy):
    large = lambda seen: Scripted(b"x" * 2**16 for _ in range(512))  # noqa: E731
    proxy.upstream.answer = lambda seen: large(seen) if seen.path == "/large" else chat_reply("quick")
    stalled = send(proxy, "/large", b"", method="GET").getresponse()
    assert proxy.chat("hi").json()["choices"][0]["message"]["content"] == "quick"
    assert len(stalled.read()) == 2**25


def test_https_works_and_an_untrusted_certificate_is_named(tmp_path, database):
    authority, servers = trustme.CA(), []
    for issuer in (authority, trustme.CA()):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        issuer.issue_cert("127.0.0.1").configure_cert(context)
        servers.append(Upstream(lambda seen: chat_reply("secure", stream=True), tls=context))
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    env = os.environ | {"SSL_CERT_FILE": str(tmp_path / "ca.pem")}
    with servers[0] as good, servers[1] as bad, Proxy(database, good.url, f"bad={bad.url}", env=env) as proxy:
        assert [b"secure" in proxy.chat(word).content for word in ("one", "two")] == [True, True]
        refused = proxy.client.post(f"/u/bad{CHAT}", content=BODY)
    assert "its certificate is not trusted" in json.loads(refused.content)["error"]["message"]
    assert rows(database, "select content from exchanges") == [("secure",), ("secure",), (None,)]
