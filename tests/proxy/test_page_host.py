"""Requests from web pages: a server's own check of Host still works, and so do the usual ways to reach the proxy."""

import socket

import pytest

from tapbench.proxy.page_host import PageHost
from tests.support.product import Proxy
from tests.support.upstream import json_reply

APP = "http://localhost:3000"
FORWARDED = {"x-forwarded-for": "192.0.2.7"}


def passed_on(host, headers, listening_on="127.0.0.1"):
    pairs = [(name.encode(), value.encode()) for name, value in {"host": host, **headers}.items()]
    return [value.decode() for _, value in PageHost(listening_on).to_pass_on(pairs, 8484)]


@pytest.mark.parametrize("listening_on", ["127.0.0.1", "0.0.0.0"])
@pytest.mark.parametrize(
    ("host", "headers"),
    [
        ("site.example:8484", {"origin": "http://site.example:8484"}),
        ("site.example", {"origin": "http://site.example"}),
        ("Site.Example.:8484", {"origin": "http://site.example.:8484"}),
        ("site.example:8484", {"origin": "null"}),
        ("site.example:8484", {"sec-fetch-site": "same-origin"}),
        ("site.example:8484", {"origin": "http://site.example:8484", **FORWARDED}),
        ("localhost.site.example:8484", {"origin": "http://localhost.site.example:8484"}),
        ("127.0.0.1.site.example:8484", {"origin": "http://127.0.0.1.site.example:8484"}),
        ("a$b.site.example:8484", {"origin": "http://a$b.site.example:8484"}),
    ],
)
def test_the_server_sees_the_host_of_a_page_that_may_have_pointed_its_name_here(host, headers, listening_on):
    assert passed_on(host, headers, listening_on) == [host]


def test_on_loopback_the_server_sees_a_public_name_whatever_the_origin():
    assert passed_on("site.example:8484", {"origin": APP}) == ["site.example:8484"]


SET_UPS = {
    "an agent, by any name": ("site.example:8484", {"sec-fetch-mode": "cors"}),
    "a browser app": ("127.0.0.1:8484", {"origin": "https://app.example", "sec-fetch-site": "cross-site"}),
    "a browser extension": ("localhost:8484", {"origin": "chrome-extension://abc"}),
    "Docker's name for its host": ("host.docker.internal:8484", {"origin": APP}),
    "a Compose service": ("tapbench:8484", {"origin": "http://tapbench:8484"}),
    "a LAN address": ("[fd00::2]:8484", {"sec-fetch-site": "none"}, "::"),
    "a LAN name": ("gpu.lan:8484", {"origin": "http://gpu.lan:8484"}, "0.0.0.0"),
    "a LAN name in a domain": ("gpu.example.org:8484", {"origin": "http://gpu.example.org:3000"}, "0.0.0.0"),
    "the name given as --host": ("gpu.example.org:8484", {"origin": "http://gpu.example.org:8484"}, "gpu.example.org"),
    "this machine's name": (f"{socket.gethostname()}:8484", {"sec-fetch-site": "same-origin"}),
    "a reverse proxy": ("llm.example.org", {"origin": "http://llm.example.org", **FORWARDED}),
    "a reverse proxy, for another site": ("llm.example.org", {"origin": APP}),
    "a reverse proxy with TLS": ("llm.example.org", {"origin": "https://llm.example.org"}),
    "a GET through it": ("llm.example.org", {"sec-fetch-site": "same-origin", "referer": "https://llm.example.org/"}),
}


@pytest.mark.parametrize("set_up", SET_UPS.values(), ids=SET_UPS)
def test_the_server_sees_its_own_address_in_each_usual_set_up(set_up):
    assert passed_on(*set_up) == []


def test_a_server_that_checks_host_refuses_through_the_proxy_what_it_refuses_directly(database, upstream):
    own = upstream.url.removeprefix("http://")
    upstream.answer = lambda seen: json_reply({}, 200 if seen.header("host") == own else 403)
    with Proxy(database, upstream.url, flags=["--no-probe"]) as proxy:
        site = f"site.example:{proxy.port}"
        asked = ({"host": site, "origin": f"http://{site}"}, {"host": site}, {"origin": APP})
        statuses = [proxy.client.post("/v1/chat/completions", json={}, headers=each).status_code for each in asked]
    assert statuses == [403, 200, 200]
    hosts = [[value for name, value in seen.headers if name.lower() == "host"] for seen in upstream.seen]
    assert (hosts, upstream.seen[2].header("origin")) == ([[site], [own], [own]], APP)
