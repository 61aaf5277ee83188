"""An exchange whose file has no start is filed under a stand-in, which proves nothing and is not shown as a time."""

import io
import json

import pytest

from tapbench.describe.line import exchange_line
from tapbench.describe.session import session_page, session_transcript
from tapbench.output.document import as_text
from tapbench.store import exchanges, neighbours, timings, traces
from tapbench.store.bodies import load_sent
from tapbench.store.database import timestamp
from tapbench.store.selection import Selection
from tapbench.transfer.exporting import export
from tapbench.transfer.importing import import_file
from tapbench.wire.exchange import UNDATED
from tests.support.captures import capture
from tests.support.faulty import parsed, states, unparsed
from tests.support.product import rows, tapbench
from tests.support.recordings import user
from tests.support.timed_sessions import timed_reply
from tests.support.ui import Ui

JUNE_2001 = 992_600_000
SAID = {"role": "assistant", "content": "Done."}


def miss_behind_another_request(db, turns=UNDATED, other=UNDATED):
    """Two turns ten minutes apart, of which the second finds nothing cached. The arguments name the writers."""
    for at, (messages, cached, writer) in enumerate(
        [([user("Fix it")], 5, turns), ([user("Other")], 5, other), ([user("Fix it"), SAID, user("More")], 0, turns)]
    ):
        request, start = {"model": "m", "messages": messages}, timestamp(JUNE_2001 + 300 * at)
        capture(db, request, timed_reply(SAID, cached, 3000 + 10 * at), started_at=start, writer=writer)


def written(database, form):
    export(database, Selection(), out := io.BytesIO(), form)
    return out.getvalue().decode()


@pytest.mark.parametrize(
    ("turns", "other", "cause"),
    [("live", "live", "evicted"), ("live", UNDATED, "unexplained"), (UNDATED, "live", "unexplained")],
)
def test_only_a_request_that_is_known_to_have_come_between_is_blamed_for_a_miss(db, database, turns, other, cause):
    miss_behind_another_request(db, turns, other)
    assert rows(database, "select cause from cache_misses") == [(cause,)]


def test_no_duration_comes_from_a_stand_in(db, database):
    miss_behind_another_request(db)
    [(evidence,)] = rows(database, "select evidence from cache_misses")
    assert "The imported file does not say when it came." in evidence
    assert "between the turns" not in evidence
    assert rows(database, "select distinct gap_ms from exchanges") == [(None,)]
    assert timings.timed_requests(db, Selection()) == []
    assert traces.root_span_times(db, Selection(), 1) == (timestamp(JUNE_2001), timestamp(JUNE_2001), 0)


def test_live_traffic_does_not_look_for_its_session_among_undated_exchanges(db):
    for writer in ("live", UNDATED, "live"):
        last = capture(db, {"messages": [user(writer)]}, writer=writer)
    assert [each.exchange_id for each in neighbours.before(db, last, load_sent(db, last))] == [1]


def test_undated_exchanges_do_not_show_that_a_fault_is_over(db):
    unparsed(db, 2)
    parsed(db, 3, writer=UNDATED)
    assert states(db) == [("unparsed-tool-call", "open")]
    parsed(db, 3)
    assert states(db) == [("unparsed-tool-call", "gone")]


def test_the_terminal_and_a_saved_page_say_undated(db, database):
    miss_behind_another_request(db)
    session = as_text(session_page(session_transcript(db, 1, (), whole=False), full=False))
    for text in (exchange_line(exchanges.get(db, 1)), session, written(database, "html")):
        assert ("undated" in text, "2001" in text) == (True, False)
    assert "not in the imported file; filed under 2001-06-1" in tapbench("show", "1", "--db", database).stdout


def test_no_page_gives_a_stand_in_as_a_time(db, database):
    miss_behind_another_request(db)
    with Ui(database) as ui:
        for path in ("/", "/-/sessions", "/-/session/1", "/-/conversation/1", "/-/exchange/3", "/-/search?q=Fix"):
            text = ui.client.get(path, follow_redirects=True).text
            assert ("undated" in text, "2001-06" in text, "Jun 1" in text) == (True, False, False), path


def test_an_archive_marks_a_stand_in_and_its_import_keeps_the_mark(db, database, tmp_path):
    miss_behind_another_request(db)
    (tmp_path / "all.har").write_text(text := written(database, "har"))
    assert json.loads(text)["log"]["entries"][0]["comment"] == "The start is unknown: startedDateTime is a stand-in."
    import_file(tmp_path / "copy.db", tmp_path / "all.har")
    sql = "select distinct date(started_at), writer, gap_ms from exchanges"
    assert rows(tmp_path / "copy.db", sql) == [("2001-06-15", "import-undated", None)]
