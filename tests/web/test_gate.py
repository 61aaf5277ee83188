import os

import httpx
import pytest

from tests.support.product import Proxy, tapbench
from tests.support.ui import TOKEN

EVERY_KIND = ["/-/overview", "/tap/exchanges", "/tap.json?sql=select+1", "/-/static/app.css", "/-/tapbench/pages.js",
              "/-/api/report", "/tap/exchanges.csv?_stream=on", "/tap.csv?sql=select+1"]  # fmt: skip


@pytest.fixture
def ui(open_site):
    return open_site[0]


@pytest.mark.parametrize("path", EVERY_KIND)
def test_an_unknown_host_is_refused_everywhere(ui, path):
    assert ui.client.get(path).status_code == 200
    assert ui.client.get(path, headers={"host": "rebound.example"}).status_code == 400


@pytest.mark.parametrize("path", [*EVERY_KIND, "/-/exchange/1", "/nothing"])
def test_no_reply_can_be_framed_or_cached_or_load_from_elsewhere(ui, path):
    headers = ui.client.get(path).headers
    assert (headers["x-frame-options"], headers["cache-control"]) == ("DENY", "no-store")
    policy = dict(rule.split(" ", 1) for rule in headers["content-security-policy"].split("; "))
    assert (policy["default-src"], policy["img-src"]) == ("'none'", "'self' data:")
    assert "unsafe" not in policy["script-src"]


@pytest.mark.parametrize(
    "headers",
    [{"origin": "http://other.example"}, {"origin": "null"}, {"origin": "http://127.0.0.1:1"},
     {"sec-fetch-site": "cross-site"}],
)  # fmt: skip
def test_a_write_from_another_origin_is_refused(ui, headers):
    refused = ui.client.post("/-/api/rating", json={"exchange": 1, "score": 5}, headers=headers)
    assert (refused.status_code, refused.json()) == (403, {"error": "a page from another origin may not write here."})


def test_a_write_from_its_own_origin_gets_through(ui):
    reply = ui.client.post("/-/api/rating", json={"exchange": 99999, "score": 5}, headers={"origin": ui.url})
    assert reply.json()["error"].startswith("there is no exchange 99999")


def test_a_wrong_address_or_query_prints_nothing_on_the_terminal(ui):
    paths = ("/nodb/x.json", "/tap/nothing", "/tap?sql=select+nothing", "/tap/exchanges?_facet=nothing")
    assert [ui.client.get(path).status_code for path in paths] == [404, 404, 400, 400]
    assert [line.split()[0] for line in ui.output.splitlines()] == ["Browse", "Database"]


def test_the_database_cannot_be_downloaded_or_written(ui):
    assert ui.client.get("/tap.db").status_code == 403
    assert ui.client.get("/tap.json", params={"sql": "delete from exchanges"}).status_code == 400


@pytest.mark.parametrize("path", EVERY_KIND)
def test_the_token_is_needed_everywhere(guarded, path):
    given = (None, "Bearer wrong", "Bearer ünï".encode(), f"Basic {TOKEN}", f"Bearer {TOKEN}")
    replies = [guarded.client.get(path, headers={"authorization": each} if each else {}) for each in given]
    assert [reply.status_code for reply in replies] == [401, 401, 401, 401, 200]


def test_a_chosen_token_is_not_printed_and_a_named_host_is_known(guarded):
    assert TOKEN not in guarded.output
    headers = {"host": "box.example", "authorization": f"Bearer {TOKEN}"}
    assert guarded.client.get("/-/overview", headers=headers).status_code == 200


@pytest.mark.parametrize("then", ["//other.example", "/\\other.example", "http://other.example", "/\t/other.example"])
def test_signing_in_never_leads_elsewhere(guarded, then):
    reply = httpx.post(f"{guarded.url}/-/sign-in", data={"token": TOKEN, "then": then}, trust_env=False)
    assert (reply.status_code, reply.headers["location"]) == (303, "/")
    assert TOKEN not in reply.headers["set-cookie"]


def test_beyond_loopback_a_token_is_made_and_kept_off_the_command_line(database, upstream):
    with Proxy(database, upstream.url, ui=True, flags=["--ui-host", "0.0.0.0"]) as proxy:
        token = proxy.wait_for(r"Token +(\S+)")[1]
        overview = f"{proxy.ui_url}/-/overview"
        assert proxy.client.get(overview).status_code == 401
        headers = {"authorization": f"Bearer {token}"}
        assert f"{proxy.url}/t/my-agent/v1" in proxy.client.get(overview, headers=headers).text
        assert proxy.client.get(overview, headers=headers | {"host": "192.0.2.7:8485"}).status_code == 200
        assert proxy.client.get(overview, headers=headers | {"host": "rebound.example"}).status_code == 400
        assert not any(token in command for command in proxy.children().values())


def test_host_moves_the_proxy_and_not_the_ui(database, upstream):
    with Proxy(database, upstream.url, ui=True, flags=["--host", "127.0.0.2"]) as proxy:
        assert proxy.url.startswith("http://127.0.0.2:")
        assert proxy.ui_url.startswith("http://127.0.0.1:")
        proxy.client.get("/-/overview")
    assert [seen.path for seen in upstream.seen] == ["/-/overview"]


def test_a_short_token_is_refused(database):
    done = tapbench("ui", "--ui-port", 0, "--db", database, status=2, env=os.environ | {"TAPBENCH_UI_TOKEN": "abc"})
    assert "at least 16" in done.stderr
