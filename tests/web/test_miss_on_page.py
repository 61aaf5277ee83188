from tapbench.store.database import opened
from tests.support.dialects import result
from tests.support.turns import FIRST, LOOKUP, SECOND, turn


def test_the_exchange_page_shows_a_miss_with_its_recorded_text_as_text(open_site):
    ui, database = open_site
    with opened(database) as db:
        turn(db, FIRST, client="missing")
        second = turn(db, (*FIRST[:3], result(LOOKUP, "<b>cut</b>"), *SECOND[4:]), 700, 200, client="missing")
    shown = ui.client.get(f"/-/exchange/{second}").text.partition('id="cache-miss"')[2].partition("</div>")[0]
    assert "Cache miss: history-changed, 500 tokens read again" in shown
    assert "to “&lt;b&gt;cut&lt;/b&gt;”" in shown
