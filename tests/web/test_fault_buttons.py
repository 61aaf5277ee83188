from playwright.sync_api import expect

from tapbench.store import exchanges
from tests.support.captures import capture
from tests.support.faulty import asking, states, unparsed
from tests.support.ui import Ui
from tests.support.upstream import call, chat_reply

expect.set_options(timeout=30_000)


def test_verify_and_dismiss_leave_the_overview_without_an_open_fault(db, database, upstream, page):
    unparsed(db, upstream_url=upstream.url)
    imported = capture(db, asking(), chat_reply(calls=[call("lookup")]), client="far", upstream_url=upstream.url)
    exchanges.mark_imported(db, imported)
    upstream.answer = lambda seen: chat_reply(calls=[call("search")])
    with Ui(database) as ui:
        page.goto(ui.url)
        page.locator(".finding", has_text="unknown-tool").get_by_role("button", name="Verify").click()
        expect(page.locator("main")).to_contain_text("It is in imported traffic")
        assert upstream.seen == []
        page.goto(ui.url)
        page.locator(".finding", has_text="unparsed-tool-call").get_by_role("button", name="Verify").click()
        expect(page.locator("main")).to_contain_text("It did not come in 3 answers")
        page.goto(ui.url)
        page.get_by_role("button", name="Dismiss").click()
        expect(page.locator("#past-faults summary")).to_contain_text("2 past faults")
        expect(page.locator(".layers .clean")).to_have_count(4)  # no result was ever sent back
        assert ui.client.post("/-/api/verify", json={}).json() == {"error": "no fault is open."}
        assert ui.client.post("/-/api/fault/9/dismiss").status_code == 404
    assert states(db) == [("unparsed-tool-call", "fixed"), ("unknown-tool", "dismissed")]
