"""Starts a verify and a replay from the pages, in a real browser, against a real llama-server."""

import pytest
from playwright.sync_api import expect

from tests.support.llama import free_port, llama_server
from tests.support.product import Proxy, rows

pytestmark = pytest.mark.live
WAIT_MS = 120_000
LONG = " ".join(f"Ferry {number} leaves at dawn." for number in range(70))


def test_a_fault_is_verified_and_its_traffic_replayed_from_the_pages(database, page):
    port = free_port()
    with Proxy(database, f"http://127.0.0.1:{port}", ui=True) as proxy:
        page.goto(proxy.ui_url)
        fault = page.locator(".finding", has_text="context-overflow")
        with llama_server("135M", "-t", 1, port=port, context=512):
            assert proxy.chat(LONG, max_tokens=4, temperature=0).status_code == 400
            expect(fault).to_be_visible(timeout=WAIT_MS)
        with llama_server("135M", "-t", 1, port=port, context=2048):
            fault.get_by_role("button", name="Verify").click()
            expect(page.locator("main .facts").first).to_contain_text("done", timeout=WAIT_MS)
            assert rows(database, "select state from faults where code = 'context-overflow'") == [("fixed",)]
            expect(page.locator("main")).to_contain_text("fixed")

            proxy.chat("Say hello.", "greeter", max_tokens=8, temperature=0)
            page.goto(proxy.ui_url)
            expect(page.locator("main")).to_contain_text("greeter", timeout=WAIT_MS)
            page.get_by_role("link", name="Runs", exact=True).click()
            form = page.locator("form", has_text="Replay recorded requests")
            form.get_by_label("Only these clients").fill("greeter")
            form.get_by_label("Baseline").check()
            form.get_by_text("Edit the requests").click()
            form.get_by_label("Set fields").fill("max_tokens=2")
            form.get_by_role("button", name="Replay").click()
            expect(page.locator("#can-switch")).to_contain_text("Neither side made a call", timeout=WAIT_MS)
            sql = "select contender = 'baseline', completion_tokens = 2 from trials where run_id = 2 order by 1"
            assert rows(database, sql) == [(0, 1), (1, 0)]
            page.get_by_role("link", name="Rate 1 pair").click()
            expect(page.locator(".badge", has_text="A limit cut this answer short").first).to_be_visible(
                timeout=WAIT_MS
            )
