"""What holds on every page: whole and harmless downloads, the sign-in, live updates, and the keyboard."""

import csv
import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tapbench.store.database import opened
from tests.support.captures import capture
from tests.support.ui import TOKEN, Ui
from tests.support.upstream import chat_reply, tool

expect.set_options(timeout=30_000)
UNPARSED = chat_reply('<tool_call>{"name": "weather", "arguments": {"city": "Oslo"}}</tool_call>')


def record(database, text, reply=None, **sent):
    with opened(database, create=True) as db:
        request = {"messages": [{"role": "user", "content": text}], "tools": [tool("weather", city="string")]}
        return capture(db, request, reply, **sent)


@pytest.fixture(scope="module")
def ui(tmp_path_factory):
    database = tmp_path_factory.mktemp("everywhere") / "tap.db"
    headers = [("authorization", "REDACTED"), ("x-team", "REDACTED")]
    record(database, "Sum it", chat_reply("=SUM(A1)\x1b[2J"), client="odd\u202eone", headers=headers)
    record(database, "Weather?", UNPARSED, started_at="2026-01-02T03:04:05.000Z")
    with opened(database) as db:
        db.executemany(
            "insert into findings (exchange_id, layer, code, severity, evidence, fix)"
            " values (2, 1, 'x', 'note', ?, '')",
            [(f"line\n{n}",) for n in range(2_345)],
        )
    with Ui(database, env=os.environ | {"TAPBENCH_UI_TOKEN": TOKEN, "TZ": "JST-9"}) as started:
        started.database = database
        yield started


@pytest.fixture
def visit(ui, page):
    page.request.post(f"{ui.url}/-/sign-in", form={"token": TOKEN}, max_redirects=0)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    return lambda path: page.goto(ui.url + path)


def downloaded(page):
    with page.expect_download() as started:
        page.get_by_role("link", name="CSV", exact=True).click()
    with Path(started.value.path()).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    "path",
    ["/tap/findings?code=x", "/tap/findings?code=x&_next=500,500", "/tap?sql=select+*+from+findings+where+code='x'"],
)
def test_the_csv_link_downloads_every_row(visit, page, path):
    visit(path)
    assert sorted(row["evidence"] for row in downloaded(page)) == sorted(f"line\n{n}" for n in range(2_345))


def test_next_page_gives_each_of_the_rows_that_tie_once(visit, page):
    visit("/tap/findings?code=x&id__lte=12&_size=5")
    ids = page.locator("td.col-id").all_inner_texts()
    while page.get_by_role("link", name="Next page").count():
        with page.expect_navigation():
            page.get_by_role("link", name="Next page").click()
        ids += page.locator("td.col-id").all_inner_texts()
    assert list(map(int, ids)) == list(range(2, 13))


def test_a_size_still_asks_for_one_page_of_csv_and_a_huge_query_is_refused(ui, visit, page):
    assert len(page.request.get(f"{ui.url}/tap/findings.csv?_size=3&_col=code").text().splitlines()) == 4
    refused = page.request.get(f"{ui.url}/tap.csv?sql=select+1+from+findings+a,findings+b")
    assert (refused.status, "more than 200,000 rows" in refused.text()) == (400, True)


def test_a_formula_stays_text_and_control_characters_are_spelled_out(visit, page):
    visit("/tap/exchanges?id=1&_facet=content")
    assert not {"\x1b", "\u202e"} & set(page.content())
    expect(page.locator("#facet-client")).to_contain_text("odd\\u202eone")
    assert [row["content"] for row in downloaded(page)] == ["'=SUM(A1)\\x1b[2J"]


def test_pages_and_tables_say_which_zone_their_times_are_in(visit, page):
    visit("/-/exchange/2")
    expect(page.locator("main")).to_contain_text("2026-01-02 12:04")
    expect(page.locator(".foot")).to_contain_text("now JST (UTC+09:00)")
    visit("/tap/exchanges/2")
    expect(page.locator(".foot")).to_contain_text("Times are in UTC.")


def test_copying_asks_for_an_ended_sign_in_and_never_copies_the_refusal(visit, page):
    visit("/-/exchange/1")
    page.evaluate("navigator.clipboard.writeText('as before')")
    page.context.clear_cookies()
    page.get_by_text("Copy as curl").click()
    page.get_by_role("button", name="Not now").click()
    expect(page.locator("#status")).to_have_text("Nothing was copied: the sign-in has ended.")
    assert page.evaluate("navigator.clipboard.readText()") == "as before"

    page.get_by_text("Copy as curl").click()
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.locator("dialog [role=alert]")).to_have_text("That is not the token.")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    masked = "Masked when recorded: authorization (set $API_KEY), x-team (left out)."
    expect(page.locator("#status")).to_have_text(f"Copied. {masked}")
    assert page.evaluate("navigator.clipboard.readText()").startswith(f": '{masked}'\nprintf")


def test_a_form_is_sent_once_the_user_has_signed_in_again(visit, page):
    visit("/-/exchange/1")
    page.get_by_label("Note").fill("typed before the end")
    page.context.clear_cookies()
    page.get_by_role("button", name="Save").click()
    page.get_by_label("Token").fill(TOKEN)
    with page.expect_response(lambda reply: reply.url.endswith("/-/api/rating") and reply.ok) as saved:
        page.keyboard.press("Enter")
    assert saved.value.request.post_data_json["note"] == "typed before the end"


def test_a_live_page_asks_for_an_ended_sign_in(visit, page):
    visit("/-/overview")
    page.context.clear_cookies()
    expect(page.get_by_role("dialog")).to_contain_text("Your sign-in has ended.")


@pytest.mark.parametrize("path", ["/-/runs", "/tap/exchanges"])
def test_signing_out_closes_the_pages(ui, visit, page, path):
    visit(path)
    page.get_by_role("button", name="Sign out").click()
    expect(page).to_have_title("Sign in · tapbench")
    assert page.request.get(f"{ui.url}/-/exchange/1/curl").status == 401


def test_a_live_update_keeps_the_focus_on_a_button_and_the_folds_open(ui, visit, page):
    for client in ("second", "third"):
        record(ui.database, "Weather?", UNPARSED, client=client)
    visit("/-/overview")
    fold = page.locator("#causes-unparsed-tool-call")
    fold.locator("summary").press("Enter")
    button = fold.get_by_role("button", name="Dismiss").first
    button.focus()
    fault = button.evaluate("button => button.form.dataset.api")
    record(ui.database, "Weather?", UNPARSED, client="fourth")
    expect(fold).to_contain_text("third")
    expect(fold).to_have_attribute("open", "")
    assert page.evaluate("document.activeElement.form.dataset.api") == fault


def test_a_facet_is_added_and_chosen_by_keyboard_on_a_phone(visit, page):
    page.set_viewport_size({"width": 360, "height": 700})
    visit("/tap/exchanges")
    page.locator(".column-list summary").press("Enter")
    page.get_by_role("link", name="Facet by method").press("Enter")
    page.locator("#facet-method").get_by_role("link", name="POST").press("Enter")
    expect(page.locator("h3").first).to_contain_text('where method = "POST"')
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
