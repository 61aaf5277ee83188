"""The overview, through a real proxy whose database is emptied before each test."""

import json
import shlex
import subprocess

import pytest
from playwright.sync_api import expect

from tapbench.store.database import opened
from tests.support.captures import capture
from tests.support.product import Proxy, rows, tapbench, wait_until
from tests.support.upstream import Upstream, call, chat_reply, json_reply, tool

expect.set_options(timeout=30_000)
TOOLS = [tool("weather", city="string")]


def answer(seen):
    if seen.path == "/v1/models":
        return json_reply({"data": [{"id": "walrus"}]})
    if seen.path != "/v1/chat/completions":
        return json_reply({"error": {"message": "File Not Found"}}, 404)
    text = json.loads(seen.body)["messages"][-1]["content"]
    if text == "Call":
        return chat_reply(None, [call("weather", {"city": "Oslo"}, "c1")])
    return chat_reply('<tool_call>{"name": "weather", "arguments": {}}</tool_call>' if text == "Leak" else "Fine.")


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    database = tmp_path_factory.mktemp("overview") / "tap.db"
    with Upstream(answer) as upstream, Proxy(database, upstream.url, ui=True) as proxy:
        proxy.path, proxy.sent = database, 0
        proxy.client.event_hooks["request"].append(lambda _: setattr(proxy, "sent", proxy.sent + 1))
        yield proxy


@pytest.fixture
def proxy(running):
    yield running
    if running.sent:
        wait_until_recorded(running)
        assert tapbench("forget", "--where", "1", "--yes", "--db", running.path).returncode == 0
        running.sent = 0


def wait_until_recorded(proxy):
    wait_until(lambda: rows(proxy.path, "select count(*) from exchanges where outcome != 'running'") == [(proxy.sent,)])


def show(proxy, page):
    wait_until_recorded(proxy)
    page.goto(proxy.ui_url)


def layers(proxy, page):
    show(proxy, page)
    read = "cards => cards.map(card => [card.className, card.querySelector('small')?.textContent ?? ''])"
    return [tuple(card) for card in page.locator(".layers li").evaluate_all(read)]


def test_a_layer_is_grey_with_the_reason_until_traffic_has_exercised_it(proxy, page):
    green = ("clean", "")
    proxy.chat("Hello")
    assert layers(proxy, page) == [green, *[("unseen", "this client sent no tools")] * 4]
    proxy.chat("Hello again", tools=TOOLS)
    assert layers(proxy, page) == [green, green, *[("unseen", "this client got no parsed call")] * 3]
    called = proxy.chat("Call", tools=TOOLS).json()["choices"][0]["message"]
    assert layers(proxy, page) == [*[green] * 4, ("unseen", "this client has sent no result back")]
    result = {"role": "tool", "tool_call_id": "c1", "content": "Rain"}
    proxy.chat([{"role": "user", "content": "Call"}, called, result], tools=TOOLS)
    assert layers(proxy, page) == [green] * 5
    proxy.chat("Hi", client="plain")
    assert layers(proxy, page) == [green, *[("clean", "plain sent no tools")] * 4]


def test_the_help_stays_after_a_404_and_names_the_mistake(proxy, page):
    for path, words in {
        "/t/a/chat/completions": "Add /v1 to the end",
        "/t/a/v1/v1/chat/completions": "Take /v1 out",
        "/t/a/v1": "That is the base URL itself",
        "/t/a/u/typo/v1/chat/completions": "no upstream named 'typo'",
        "/t/a/v1/u/local/chat/completions": "/u/local is in the wrong place",
    }.items():
        proxy.client.post(path, json={"model": "m", "messages": [{"role": "user", "content": "Hi"}]})
        show(proxy, page)
        expect(page.locator(".mistake")).to_contain_text(words)
        expect(page.locator(".paste")).to_have_text(f"{proxy.url}/t/my-agent/v1")
        assert page.locator(".layers .clean").count() == 0
    proxy.chat("Hi", client="a")
    expect(page.locator(".paste")).to_have_count(0)


def test_each_count_stands_by_its_own_client(proxy, page):
    for client in ("often", "often", "often", "once"):
        proxy.chat("Leak", client=client, tools=TOOLS)
    show(proxy, page)
    for client, count in (("often", "3"), ("once", "1")):
        cells = page.locator(".figures tr", has_text=client).locator("td").all_inner_texts()
        assert cells[:3] == [client, count, count]
    page.locator(".finding .quiet", has_text="once →").get_by_role("link", name="1 time").click()
    expect(page.locator(".rows-and-columns tbody tr")).to_have_count(1)


def test_the_helps_commands_work_as_printed(proxy, page):
    show(proxy, page)
    check, connect, *_ = map(shlex.split, page.locator(".command code").all_text_contents())
    assert f"{proxy.url}/t/openai/v1" in tapbench(*connect[1:]).stdout
    proxy.sent += 1
    assert "walrus" in subprocess.run(check, capture_output=True, text=True, env={"PATH": "/usr/bin:/bin"}).stdout


def test_a_run_turns_no_layer_green_and_stands_after_the_agents(proxy, page):
    proxy.chat("Hi", "quiet")
    wait_until_recorded(proxy)
    request = {"messages": [{"role": "user", "content": "Call"}], "tools": TOOLS}
    with opened(proxy.path) as db:
        for started_at in ("2020-01-02T12:00:00.000Z", "2020-01-03T12:00:00.000Z"):
            reply = chat_reply(None, [call("weather", {"city": "Oslo"})])
            capture(db, request, reply, client="tapbench-bench", origin="bench", started_at=started_at)
    proxy.sent += 2
    assert layers(proxy, page)[1:] == [("unseen", "this client sent no tools")] * 4
    assert page.locator("table").first.locator("td:first-child").all_inner_texts() == ["quiet", "tapbench-bench"]
    expect(page.locator("main")).to_contain_text("the latest 3 exchanges, since 2020-01-0")
