import json
import re

import pytest

from tests.support.histories import ASKED, FAILED, TASK, send, user, whole_session
from tests.support.product import tapbench

TRANSCRIPT = """\
== Session 1: Sort the seed list by month
test, TIME, 6 exchanges in 3 conversations
-- Conversation 2
    -- Side call, conversation 1
    #1
    [assistant]
      Seed sorting
#2
[user]
  Sort the seed list by month
[assistant]
  -> look({"q": "Find the seed list in the shed"})  call_0
    -- Sub-agent, conversation 3
    #3
    [user]
      Find the seed list in the shed
    [assistant]
      It is on the top shelf.
#4
[tool call_0]
  It is on the top shelf.
[assistant]
  -> look({"q": "shelf"})  call_1
#5  compaction
[assistant]
  The list was found in the shed, and is not sorted yet.
#6  goes on from the summary
[user]
  Earlier: The list was found in the shed, and is not sorted yet.
[assistant]
  It is sorted.
"""


def test_a_transcript_has_each_message_once_and_sub_agents_in_place(db, database):
    whole_session(db)
    page = re.sub(
        r"(\d{4}-\d\d-\d\d )?\d\d:\d\d(:\d\d)?", "TIME", tapbench("show", "--session", 1, "--db", database).stdout
    )
    assert re.sub(r"  TIME|  tokens .*|  100 ms", "", page).replace("\n\n", "\n") == TRANSCRIPT


def test_the_session_may_be_the_latest_or_an_exchanges_own(db, database):
    whole_session(db)
    send(db, [user("Water the ferns")])
    shown = [json.loads(tapbench("show", *ids, "--session", "--json", "--db", database).stdout) for ids in ([], [3])]
    assert [each["title"] for each in shown] == ["Water the ferns", TASK]
    parts = [(part["kind"], [turn["exchange_id"] for turn in part["turns"]]) for part in shown[1]["conversations"]]
    assert parts == [("side", [1]), ("main", [2, 4, 5, 6]), ("subagent", [3])]


def test_a_full_transcript_has_the_agents_own_text_and_any_has_findings_and_no_escapes(db, database):
    send(db, [*ASKED, user("\x1b[31mred")], FAILED)
    page = tapbench("show", "--session", 1, "--full", "--db", database).stdout
    for part in ("You keep a garden.", "It is spring.", "\\x1b[31mred", "HTTP 400: too long", "error: upstream-error"):
        assert part in page


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--session 9", 1, "there is no session 9."),
        ("--session", 1, "no session has come through the proxy yet."),
        ("", 2, "give an exchange's ID, or --session. `log` lists both."),
        ("1 --session 1", 2, "give an exchange's ID or a session's, and not both."),
        ("--session 1 --curl", 2, "--session cannot be combined with --curl."),
    ],
)
def test_a_session_that_cannot_be_shown_is_named(db, database, arguments, status, message):
    assert message in tapbench("show", *arguments.split(), "--db", database, status=status).stderr
