"""What a server did not accept from a web page is not sent again unless the user asks for that."""

import pytest
from click.testing import CliRunner

from replay import plan
from replay.edits import Edits
from tapbench.cli import main
from tapbench.errors import NotFound
from tapbench.store.selection import Selection
from tests.support.captures import capture
from tests.support.product import Proxy
from tests.support.recordings import user
from tests.support.upstream import Scripted, chat_reply, json_reply

SITE = "https://site.example"
PAGE = [("origin", SITE)]


def asked(db, text, reply=None, headers=(), **sent):
    return capture(db, {"model": "m", "messages": [user(text)]}, reply, headers=headers, **sent)


def run(database, *words):
    return CliRunner().invoke(main, [*map(str, words), "--db", str(database)], catch_exceptions=False)


@pytest.mark.parametrize(
    ("headers", "reply", "is_sent"),
    [
        (PAGE, json_reply({}, 403), False),
        ([("sec-fetch-site", "REDACTED")], json_reply({}, 403), False),
        (PAGE, json_reply({}, 401, access_control_allow_origin="*"), False),
        (PAGE, json_reply({}, 415), False),
        (PAGE, json_reply({}, 400, access_control_allow_origin="https://other.example"), False),
        (PAGE, json_reply({}, 502), False),
        (PAGE, Scripted([], None), False),
        (PAGE, json_reply({}, 400, access_control_allow_origin=SITE), True),
        (PAGE, chat_reply("hi"), True),
        ([("sec-fetch-mode", "cors")], json_reply({}, 403), True),
    ],
)
def test_only_a_pages_request_that_was_not_let_in_is_left_out(db, headers, reply, is_sent):
    asked(db, "an agent's")
    asked(db, "the one in question", reply, headers)
    assert plan.choose(db, Selection(limit=1, where="1 -- any"), 1, False).exchange_ids == [2 if is_sent else 1]


def test_a_followed_conversation_goes_without_the_turn_that_a_page_added(db):
    asked(db, "one")
    history = [user("one"), {"role": "assistant", "content": "hello"}, user("two")]
    capture(db, {"model": "m", "messages": history}, json_reply({}, 403), headers=PAGE)
    assert [tuple(row) for row in db.execute("select conversation_id from exchanges")] == [(1,), (1,)]
    [task] = plan.request(db, plan.choose(db, Selection(ids=(1,)), 1, True), []).tasks
    assert task.spec == {"exchanges": [1]}


def test_replay_says_what_it_left_out_and_sends_it_when_asked(db, database, upstream):
    asked(db, "an agent's")
    asked(db, "a page's", json_reply({}, 403), PAGE)
    done = run(database, "replay", "--to", upstream.url)
    assert "Left out: 1 request that a web page sent and the server did not accept." in done.stdout
    assert plan.warnings(db, plan.choose(db, Selection(), 1, False), Edits()) == []  # the UI refuses on a warning
    assert "left out 1 request that a web page sent and the server refused or never answered (#2)" in done.stderr
    with pytest.raises(NotFound, match="add --include-refused"):
        plan.choose(db, Selection(ids=(2,)), 1, False)
    run(database, "replay", "--to", upstream.url, "--id", 2, "--include-refused")
    assert [seen.json["messages"][0]["content"] for seen in upstream.seen] == ["an agent's", "a page's"]


@pytest.mark.parametrize(
    "command", ["verify", "verify --to URL", "ablate 1 --to URL --finding upstream-error", "repro 1", "show 1 --prompt"]
)
def test_no_other_command_sends_it_and_each_says_why(db, database, upstream, command):
    asked(db, "a page's", json_reply({"error": "no"}, 403), PAGE, upstream_url=upstream.url)
    said = run(database, *command.replace("URL", upstream.url).split()).output
    assert "came from a web page, and the server did not accept it" in " ".join(said.split())
    assert [seen.path for seen in upstream.seen + upstream.probed if seen.body] == []


def test_the_recorder_does_not_probe_with_it(database, upstream):
    upstream.answer = lambda seen: json_reply({}, 415)
    with Proxy(database, upstream.url) as proxy:
        proxy.client.post("/v1/chat/completions", json={"model": "m", "messages": [user("x")]}, headers=dict(PAGE))
    assert (len(upstream.seen), upstream.probed) == (1, [])
