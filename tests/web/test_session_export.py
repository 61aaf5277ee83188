"""The session page's export buttons, and the saved page, in a real browser."""

import json

from tests.support.timed_sessions import timed_session
from tests.support.ui import Ui

HOSTILE = (
    "</title></pre></style><script>window.ran=1</script><img src=x onerror='window.ran=1'>\n\n"
    "![a](http://127.0.0.1:9/a.png) [b](javascript:window.ran=1) <meta http-equiv=refresh content=0> **bold** "
    "DB_PASS=hunter2"
)


def test_a_saved_session_opens_offline_and_runs_none_of_its_text(db, database, page, tmp_path):
    session_id, _ = timed_session(db, task=HOSTILE, first_tool='"><svg onload=window.ran=1>', client="<i>x")
    with Ui(database) as ui:
        page.goto(f"{ui.url}/-/session/{session_id}")
        for form in ("HTML", "HAR"):
            with page.expect_download() as download:
                page.get_by_role("button", name=f"Export as {form}").click()
            download.value.save_as(tmp_path / download.value.suggested_filename)
    assert len(json.loads((tmp_path / "session-1.har").read_text(encoding="utf-8"))["log"]["entries"]) == 4
    saved, asked = tmp_path / "session-1.html", []
    page.context.set_offline(True)
    page.on("request", lambda request: asked.append(request.url))
    page.goto(saved.as_uri())
    assert (asked, page.evaluate("window.ran")) == ([saved.as_uri()], None)
    assert page.locator("script, img, [onload], [href^=javascript], body meta").count() == 0
    said = page.locator(".message.user").first.inner_text()
    assert "<script>window.ran=1</script>" in said
    assert said.endswith("bold DB_PASS=REDACTED")
    page.locator(".tl-lane a").nth(2).click()
    assert "Welcome." in page.locator(":target").inner_text()
