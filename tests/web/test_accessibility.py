"""axe-core over every page of ours, in light at a desk and in dark on a phone."""

import os
import re

import pytest
from axe_playwright_python.sync_playwright import Axe

from tapbench.store.database import opened
from tapbench.web.app import ROUTES
from tests.support.captures import capture
from tests.support.product import rows
from tests.support.ui import TOKEN, Ui, write_targets
from tests.support.upstream import Upstream, call, chat_reply, json_reply, tool

ANSWER = f"# Plan\n\nSee [this](https://example.org).\n\n| a | b |\n| - | - |\n| 1 | 2 |\n\n```\n{'wide ' * 60}\n```"


def fill(database):
    asked, tools = [{"role": "user", "content": "Weather in Oslo?"}], [tool("weather", city="string")]
    calls = [call("weather", {"city": "Oslo"}, "c1")]
    history = [
        *asked,
        {"role": "assistant", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "c1", "content": "Rain"},
    ]
    with opened(database, create=True) as db:
        capture(db, {"messages": asked, "tools": tools}, chat_reply(None, calls))
        capture(db, {"messages": history, "tools": tools}, chat_reply(ANSWER))
        leaked = chat_reply('<tool_call>{"name": "weather", "arguments": {}}</tool_call><|im_end|>')
        capture(db, {"messages": asked, "tools": tools}, leaked, client="leaky")
        capture(
            db, {"messages": asked}, json_reply({"error": "Not Found"}, 404), client="lost", path="/chat/completions"
        )


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A UI that needs a token, and a path to each of its pages."""
    folder = tmp_path_factory.mktemp("axe")
    fill(folder / "tap.db")
    with Upstream(lambda seen: chat_reply(f"{ANSWER}\n{seen.json['model']}" if seen.body else "")) as upstream:
        settings = write_targets(folder / "t.toml", walrus=upstream.url, narwhal=upstream.url)
        with Ui(folder / "tap.db", "--config", settings, env=os.environ | {"TAPBENCH_UI_TOKEN": TOKEN}) as ui:
            ui.client.headers["authorization"] = f"Bearer {TOKEN}"
            ui.run("ask", prompt="Plan it")
            ui.run("replay", to=["walrus", "narwhal"], exchanges=[1])
            [(task,)] = rows(folder / "tap.db", "select id from tasks where run_id = 2")
            yield ui, [
                "/-/overview", "/-/sessions", "/-/session/1", "/-/conversation/1", "/-/exchange/2", "/-/exchange/3",
                "/-/search?q=oslo", "/-/runs", "/-/run/1", "/-/run/2", f"/-/run/2/task/{task}", "/-/rate", "/-/report",
                "/-/ratings", "/-/exchange/99",
            ]  # fmt: skip


def serious(page):
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    violations = Axe().run(page).response["violations"]
    return [
        (each["id"], node["html"][:150], node["failureSummary"][:250])
        for each in violations
        if each["impact"] in ("serious", "critical")
        for node in each["nodes"][:3]
    ]


def test_the_check_covers_every_page(site):
    no_page = "^/$|/api/|<side>|/export|/so-far"
    pages = {pattern for method, pattern, _ in ROUTES if method == "GET" and not re.search(no_page, pattern)}
    assert {each for each in pages if not any(re.fullmatch(each, path.partition("?")[0]) for path in site[1])} == set()


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 360)])
def test_axe_finds_nothing_serious_and_no_page_is_wider_than_the_screen(site, page, scheme, width):
    ui, paths = site
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(ui.url)
    found = {"sign-in": serious(page)}
    page.request.post(f"{ui.url}/-/sign-in", form={"token": TOKEN}, max_redirects=0)
    for path in paths:
        assert page.goto(ui.url + path).status == (404 if path.endswith("/99") else 200), path
        found[path] = serious(page)
        if page.evaluate("document.documentElement.scrollWidth") > width:
            found[path].append("wider than the screen")
    assert {path: problems for path, problems in found.items() if problems} == {}
