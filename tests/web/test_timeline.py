import pytest
from playwright.sync_api import expect

from tapbench.profile.figures import Activity
from tapbench.profile.timeline import timeline_html
from tapbench.store.database import opened, writing
from tapbench.store.timings import TimedRequest
from tests.support.timed_sessions import timed_session

MARKUP = '"><img src=x onerror=alert(1)>'


@pytest.fixture(scope="module")
def session(open_site):
    ui, database = open_site
    with opened(database) as db, writing(db):
        session_id, ids = timed_session(db, MARKUP, first_tool=MARKUP, client="timeline")
    return f"{ui.url}/-/session/{session_id}", ids


def test_the_timeline_has_a_lane_for_each_conversation_and_a_miss_opens_its_exchange(session, page):
    url, ids = session
    loaded = []
    page.on("request", lambda request: loaded.append(request.url))
    page.goto(url)
    expect(page.locator("h1")).to_have_text(MARKUP)
    assert [lane.locator("a").count() for lane in page.locator(".tl-lane").all()] == [3, 1]
    assert page.locator("main img").count() == 0
    assert {address.split("/-/")[0] for address in loaded} == {url.split("/-/")[0]}
    page.get_by_role("link", name="cache miss (evicted), 4,100 tokens").click()
    assert page.url.endswith(f"/-/exchange/{ids[2]}")


def test_the_keyboard_reaches_each_request(session, page):
    url, ids = session
    page.goto(url)
    page.get_by_role("link", name="Skip the requests").focus()
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    page.wait_for_url(f"**/-/exchange/{ids[1]}")


def test_the_page_fits_a_phone_and_has_colours_for_the_dark(session, page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(session[0])
    colours = "getComputedStyle(document.querySelector('.tl-lane a')).backgroundImage"
    assert (page.evaluate("document.documentElement.scrollWidth"), "47, 111, 222" in page.evaluate(colours)) == (
        360,
        True,
    )
    page.emulate_media(color_scheme="dark")
    assert "91, 147, 245" in page.evaluate(colours)


def test_two_thousand_turns_stand_alone_and_each_can_be_hit_on_a_phone(page):
    turns = [
        TimedRequest(at, at * 2500 + at // 100 * 3.6e6, 2000, 1, 1, prompt_tokens=at % 700 * 10 + 10, context=8192)
        for at in range(2000)
    ]
    turns = [turn._replace(compaction="resumed") if turn.id in (700, 1400) else turn for turn in turns]
    page.set_viewport_size({"width": 360, "height": 700})
    page.set_content(timeline_html(Activity(turns), {}, "#e{}".format))
    boxes = page.eval_on_selector_all(".tl-lane a", "bars => bars.map(bar => bar.getBoundingClientRect().toJSON())")
    assert len({(round(box["x"] / 4), box["y"]) for box in boxes}) == 2000
    assert page.locator("path.tl-compaction").count() == 2
    expect(page.locator(".tl-context")).to_contain_text("7,000 tokens, 85% of the limit of 8,192. 2 compactions.")
