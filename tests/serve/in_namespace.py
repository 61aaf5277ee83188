"""With no --upstream. These use the usual ports, so test_default_ports.py runs them in a network of their own."""

import json
import os
from pathlib import Path

import pytest

from tests.support.fake_llama import FakeLlama
from tests.support.product import Proxy, rows, tapbench
from tests.support.upstream import Upstream, chat_reply, json_reply

NOTHING = "nothing listens on 127.0.0.1:8080 or 127.0.0.1:9931"
OLLAMA = "but there is Ollama at http://127.0.0.1:11434."


@pytest.fixture(autouse=True)
def own_network():
    assert os.environ["OUTER_NETWORK"] != str(Path("/proc/self/ns/net").readlink())


def saying(text, port):
    """Like a server that has stopped, it leaves no connection open."""
    reply = chat_reply(text)
    reply.headers["Connection"] = "close"
    return Upstream(lambda seen: reply, port=port)


def ollama():
    return Upstream(probes={"/api/version": lambda seen: json_reply({"version": "0.24.0"})}, port=11434)


def said(proxy):
    reply = proxy.chat("Hello.")
    return reply.json()["choices"][0]["message"]["content"] if reply.status_code == 200 else reply.status_code


def test_each_request_goes_to_8080_or_to_9931_while_nothing_listens_there(database):
    with Proxy(database) as proxy:
        answers = [said(proxy)]
        with saying("new", 9931):
            answers.append(said(proxy))
            with saying("old", 8080):
                answers.append(said(proxy))
            answers.append(said(proxy))
    assert answers == [502, "new", "old", "new"]
    ports = [8080, 9931, 8080, 9931]
    recorded = rows(database, "select upstream, upstream_url from exchanges order by id")
    assert recorded == [(f"127.0.0.1:{port}", f"http://127.0.0.1:{port}") for port in ports]


def test_a_named_upstream_has_no_fallback(database):
    with saying("new", 9931), Proxy(database, "http://127.0.0.1:8080") as proxy:
        assert said(proxy) == 502


def test_a_proxy_on_8080_relays_to_9931_and_not_to_itself(database):
    with saying("new", 9931), Proxy(database, flags=["--port", 8080]) as proxy:
        assert said(proxy) == "new"


def test_a_server_on_another_port_is_named_and_gets_no_traffic(database):
    web_application = Upstream(lambda seen: json_reply({"page": 1}), port=8000)
    with web_application, Proxy(database) as proxy:
        proxy.wait_for(f"{NOTHING}, and no model server was found")
        with ollama() as other:
            assert said(proxy) == 502
            proxy.wait_for(f"{NOTHING}, {OLLAMA}")
    assert (other.seen, {seen.method for seen in other.probed}) == ([], {"GET"})


def test_doctor_and_status_use_the_same_server_as_serve():
    with FakeLlama(port=9931):
        assert json.loads(tapbench("doctor", "--json").stdout)["url"] == "http://127.0.0.1:9931"
        [target] = json.loads(tapbench("status", "--json").stdout)["targets"]
    assert (target["name"], target["answers"]) == ("127.0.0.1:9931", True)


def test_doctor_and_status_name_the_same_other_server_as_serve():
    with ollama():
        assert f"{NOTHING}, {OLLAMA}" in tapbench("doctor", status=1).stderr
        [target] = json.loads(tapbench("status", "--json").stdout)["targets"]
    assert (target["answers"], target["detail"]) == (False, f"{NOTHING}, {OLLAMA}")
