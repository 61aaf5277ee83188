"""Real servers answer a web page through the proxy as they do directly."""

import httpx
import pytest

from tests.support.llama import llama_server
from tests.support.product import Proxy
from tests.support.real_servers import go_template, ollama

pytestmark = pytest.mark.live
APP = "https://app.example"


def status(url, headers):
    named = {name: value.replace("PORT", url.rpartition(":")[2]) for name, value in headers.items()}
    return httpx.post(f"{url}/api/show", json={"model": "m"}, headers=named, trust_env=False).status_code


def test_ollama_refuses_the_same_pages_and_the_usual_set_ups_get_through(database):
    pages = [
        {"host": "site.example:PORT", "origin": "http://site.example:PORT"},
        {"host": "site.example:PORT", "sec-fetch-site": "same-origin"},
        {"host": "site.example:PORT", "sec-fetch-site": "same-origin", "x-forwarded-for": "192.0.2.7"},
        {"origin": "https://site.example"},
        {"origin": APP},
        {"host": "host.docker.internal:PORT", "origin": "http://localhost:3000"},
    ]
    only_by_proxy = [
        {"host": "tapbench:PORT"},
        {"host": "gpu.lan:PORT", "origin": APP},
        {"host": "app.example", "origin": APP, "x-forwarded-for": "192.0.2.7"},
    ]
    with ollama(go_template(), OLLAMA_ORIGINS=APP) as url, Proxy(database, url) as proxy:
        for address in (url, proxy.url):
            assert [status(address, headers) for headers in pages] == [403, 403, 403, 403, 200, 200]
        assert [(status(url, each), status(proxy.url, each)) for each in only_by_proxy] == [(403, 200)] * 3


def test_llama_server_checks_no_host_so_its_own_page_works_under_any_name(database):
    def answer(url):
        headers = {"host": "gpu.example.org:8484", "origin": "http://gpu.example.org:8484"}
        reply = httpx.post(f"{url}/tokenize", json={"content": "hi"}, headers=headers, trust_env=False)
        return reply.status_code, reply.headers.get("access-control-allow-origin")

    with llama_server("135M") as url, Proxy(database, url) as proxy:
        assert (answer(proxy.url), answer(url)[0]) == (answer(url), 200)
