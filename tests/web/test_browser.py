import json
import threading

import pytest
from playwright.sync_api import expect

from tests.support.product import Proxy, rows, wait_until
from tests.support.ui import TOKEN, write_targets
from tests.support.upstream import Upstream, call, chat_reply, json_reply, tool

expect.set_options(timeout=30_000)
TOOLS = [tool("weather", city="string")]


class Site:
    """`tapbench serve` before a server that says whatever the last message tells it to."""

    def answer(self, seen):
        if not seen.body:
            return json_reply({})
        request = json.loads(seen.body)
        text = request["messages"][-1]["content"]
        if text == "Weather in Oslo?":
            return chat_reply('<tool_call>{"name": "weather", "arguments": {"city": "Oslo"}}</tool_call>')
        if text.startswith("<"):
            return chat_reply(f"{text} {request['model']}", [call(text, {text: text}, text)], model=text)
        return chat_reply("Good." if request["model"] == "walrus" else "Poor.", model=request["model"])

    def record(self, text, **fields):
        """The exchange's id and its conversation's."""
        sql = "select id, conversation_id from exchanges where outcome = 'complete' order by id desc"
        before = rows(self.database, sql)
        self.proxy.chat(text, **fields)
        return wait_until(lambda: (now := rows(self.database, sql)) != before and now[0])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("browser"), Site()
    made.database = folder / "tap.db"
    with Upstream(made.answer) as made.upstream:
        settings = write_targets(folder / "t.toml", walrus=made.upstream.url, narwhal=made.upstream.url)
        with Proxy(made.database, made.upstream.url, ui=True, flags=["--config", settings]) as made.proxy:
            made.url = made.proxy.ui_url
            yield made


def test_the_empty_overview_gives_the_base_url_and_fills_in_by_itself(database, page):
    release = threading.Event()
    with (
        Upstream(lambda seen: release.wait() and chat_reply("late")) as slow,
        Proxy(database, slow.url, ui=True) as proxy,
    ):
        page.goto(proxy.ui_url)
        expect(page.locator(".paste")).to_have_text(f"{proxy.url}/t/my-agent/v1")
        waiting = threading.Thread(target=proxy.chat, args=("Hello",))
        waiting.start()
        try:
            expect(page.locator(".badge.running")).to_have_count(1)
        finally:
            release.set()
            waiting.join()
        expect(page.locator(".badge.running")).to_have_count(0)


def test_the_overview_leads_to_a_finding_and_on_to_its_conversation(site, page):
    exchange, conversation = site.record("Weather in Oslo?", tools=TOOLS)
    page.goto(site.url)
    page.locator(".finding").get_by_role("link", name="unparsed-tool-call").click()
    expect(page.locator(".layers .error")).to_contain_text("Layer 3")
    page.get_by_role("link", name=f"Conversation {conversation}").click()
    turn = page.locator(f"#e{exchange}")
    expect(turn.locator(".message.user")).to_contain_text("Weather in Oslo?")
    expect(turn.locator(".finding")).to_contain_text("Fix:")
    page.keyboard.press("/")
    page.keyboard.type("oslo?\n")
    expect(page.locator("mark").first).to_have_text("Oslo?")


def test_an_exchange_is_scored_copied_and_replayed(site, page):
    exchange, _ = site.record("Score me")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(f"{site.url}/-/exchange/{exchange}")
    page.get_by_text("Copy as curl").click()
    expect(page.locator("#status")).to_have_text("Copied.")
    assert "Score me" in page.evaluate("navigator.clipboard.readText()")
    page.get_by_label("4", exact=True).check()
    page.get_by_label("Note").fill("just ok")
    page.keyboard.press("Enter")
    expect(page.locator("#status")).to_have_text("Saved.")
    assert rows(site.database, "select score, note from scores where exchange_id = ?", exchange) == [(4, "just ok")]
    page.get_by_role("button", name="Replay").click()
    expect(page.locator("figcaption").first).to_contain_text("Agreement with the original")


def test_a_vote_by_keyboard_reveals_the_names_and_changes_the_report(site, page):
    page.goto(f"{site.url}/-/runs")
    page.get_by_label("Prompt").fill("Say something")
    page.get_by_label("Category").fill("smalltalk")
    page.get_by_role("button", name="Ask").click()
    page.get_by_role("link", name="Rate 1 pair").click()
    report = page.context.new_page()
    report.goto(f"{site.url}/-/report")
    category = report.locator("section", has_text="smalltalk")
    expect(category).to_contain_text("(0 votes)")

    page.bring_to_front()
    with page.expect_navigation():
        page.keyboard.press("r")
    assert "walrus" not in page.content()
    good = "a" if "Good." in page.inner_text("#side-a") else "b"
    page.get_by_label(f"{good.upper()}: autonomy").select_option("5")
    with page.expect_navigation():
        page.keyboard.press(good)
    expect(page.locator("#revealed")).to_contain_text(f"{good.upper()} was walrus")
    assert rows(site.database, "select score, blind from scores where dimension = 'autonomy'") == [(5, 1)]
    report.reload()
    expect(category).to_contain_text("(1 vote, 1 blind)")
    expect(category.locator(".intervals div", has_text="walrus").locator("b")).to_have_text("100%")

    with page.expect_navigation():
        page.keyboard.press("u")
    expect(page.locator(f"#side-{good}")).to_contain_text("Good.")
    assert rows(site.database, "select * from votes") == []


def test_captured_markup_is_text_on_every_page_and_fits_a_phone(site, page):
    beacon = f"{site.upstream.url}/beacon"
    markup = f'</pre></title>"><img src="{beacon}" id="alien"><script>window.alien = 1</script> ![x]({beacon})'
    exchange, conversation = site.record(markup, tools=[tool(markup)], model=markup)
    api = f"{site.url}/-/api"
    run = page.request.post(f"{api}/replay", data={"to": ["walrus", "narwhal"], "exchanges": [exchange]}).json()[
        "run_id"
    ]
    wait_until(lambda: page.request.get(f"{api}/run/{run}").json()["status"] == "done")
    [(task,)] = rows(site.database, "select id from tasks where run_id = ?", run)
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.set_viewport_size({"width": 360, "height": 700})
    for path in (
        "/-/overview", f"/-/exchange/{exchange}", f"/-/conversation/{conversation}", "/-/search?q=alien",
        f"/-/run/{run}", f"/-/run/{run}/task/{task}", f"/-/rate?run={run}", "/tap/messages", "/tap/tool_calls",
        f"/tap/exchanges/{exchange}", "/tap/calls_by_tool", "/tap?sql=select+text+from+messages",
    ):  # fmt: skip
        page.goto(site.url + path)
        assert '</pre></title>"><img' in page.text_content("body"), path
        assert page.evaluate("[window.alien, document.images.length]") == [None, 0], path
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    assert page.locator(".CodeMirror").count() == 1
    assert [url for url in requested if not url.startswith(site.url)] == []


def test_a_browser_signs_in_and_lands_where_it_was_going(guarded, page):
    page.goto(f"{guarded.url}/-/search?q=hello")
    page.fill("#token", "wrong")
    page.keyboard.press("Enter")
    assert page.inner_text("[role=alert]") == "That is not the token."
    page.fill("#token", TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator("main h1")).to_have_text("Search: hello")
