import html
import re

import pytest

from tapbench.store.database import opened
from tests.support.captures import capture
from tests.support.upstream import Scripted, call, chat_reply, json_reply, tool

SYSTEM = {"role": "system", "content": "Be brief.\nIt is 09:00."}
TOOLS = [tool("look", place="string")]


@pytest.fixture(scope="module")
def site(open_site):
    with opened(open_site[1]) as db:
        yield open_site[0], db


def user(text):
    return {"role": "user", "content": text}


def said(text, calls=None):
    return {"role": "assistant", "content": text, "tool_calls": calls}


def words(ui, path):
    reply = ui.client.get(path)
    assert reply.status_code == 200
    shown = re.sub('(?s)<pre class="as-sent.*?</pre>|</?mark>', "", reply.text.partition("<main")[2])
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", shown)).split())


def conversation_of(db, exchange_id):
    [(found,)] = db.execute("select conversation_id from exchanges where id = ?", (exchange_id,))
    return f"/-/conversation/{found}"


def test_a_transcript_says_each_thing_once_and_pairs_calls_with_results(site):
    ui, db = site
    calls = [call("look", {"place": "north"}, "c1"), call("look", {"place": "south"}, "c2")]
    results = [{"role": "tool", "tool_call_id": i, "content": text} for i, text in (("c2", "sand"), ("c1", "snow"))]
    history = [SYSTEM, user("yes"), said(None, calls), *results, said("Both seen."), user("yes")]
    for length, reply in ((2, chat_reply(None, calls)), (5, chat_reply("Both seen.")), (7, chat_reply("Fine."))):
        last = capture(db, {"messages": history[:length], "tools": TOOLS}, reply, client="pairs")
    text = words(ui, conversation_of(db, last)).partition("System prompt 22 characters")[2]
    order = re.findall(r"yes|north|south|snow|sand|Both seen|Fine|Turn \d|Tools 1 tool", text)
    expected = "Tools 1 tool, yes, north, snow, south, sand, Turn 1, Both seen, Turn 2, yes, Fine, Turn 3"
    assert ", ".join(order) == expected


def test_a_long_conversation_is_shown_a_stretch_at_a_time(site):
    ui, db = site
    history = []
    for turn in range(252):
        history.append(user(f"q{turn}"))
        last = capture(db, {"messages": history}, chat_reply(f"a{turn}"), client="long")
        history.append(said(f"a{turn}"))
    first, second = (words(ui, conversation_of(db, last) + query) for query in ("", f"?at={last}"))
    assert ("a249" in first, "a250" in first, "Later turns" in first) == (True, False, True)
    assert re.findall(r"Turn \d+", second) == ["Turn 251", "Turn 252"]


def test_an_exchange_shows_what_changed_since_the_previous_request(site):
    ui, db = site
    capture(db, {"messages": [SYSTEM, user("hi")], "tools": TOOLS, "temperature": 0}, client="changes")
    messages = [SYSTEM | {"content": "Be brief.\nIt is 09:05."}, user("hi"), said("hello"), user("more")]
    second = capture(db, {"messages": messages, "tools": [*TOOLS, tool("jump")], "temperature": 1}, client="changes")
    assert (
        "2 messages added. The system prompt changed. Tools added: jump. temperature: 0 → 1 "
        "Be brief. -It is 09:00. +It is 09:05."
    ) in words(ui, f"/-/exchange/{second}")


def test_the_strip_and_the_budget_show_where_a_refused_request_broke(site):
    ui, db = site
    error = {"message": "request (5000 tokens) exceeds the available context size (4096 tokens), try increasing it"}
    refused = capture(db, {"messages": [user("word " * 4000)], "tools": TOOLS}, json_reply({"error": error}, 400))
    page = ui.client.get(f"/-/exchange/{refused}").text
    assert re.findall(r'<li class="(\w+)"><span class="role">Layer', page) == ["error", "unseen", "unseen", "unseen"]
    assert "5,000 tokens, which is 904 over the context of 4,096" in words(ui, f"/-/exchange/{refused}")


def test_a_reply_with_no_call_shows_nothing_of_the_layers_that_write_and_parse_one(site):
    ui, db = site
    answered = capture(db, {"messages": [user("no call needed")], "tools": TOOLS})
    page = ui.client.get(f"/-/exchange/{answered}").text
    assert re.findall(r'<li class="(\w+)"><span class="role">Layer', page) == ["clean", "unseen", "unseen", "unseen"]


def test_a_failed_connection_is_shown_apart_from_the_layers(site):
    ui, db = site
    failed = capture(db, {"messages": [user("down?")], "tools": TOOLS}, json_reply({"error": "no luck"}, 502))
    states = re.findall(r'<li class="(\w+)"><span class="role">([\w ]+)', ui.client.get(f"/-/exchange/{failed}").text)
    assert (states[0], states[3]) == (("error", "Connection"), ("unseen", "Layer 3"))
    assert "upstream-error error · connection, where the server takes" in words(ui, f"/-/exchange/{failed}")
    assert "Connection: the server takes the request, and its whole reply arrives upstream-error" in words(
        ui, "/-/overview"
    )


def test_raw_bytes_are_exact_and_never_served_as_the_type_recorded(site):
    ui, db = site
    body = b"<script>1</script>\xff"
    odd = capture(db, b"\x00not json", Scripted([body], headers={"Content-Type": "text/html"}))
    reply = ui.client.get(f"/-/exchange/{odd}/response")
    assert (reply.content, reply.headers["content-type"]) == (body, "text/plain; charset=utf-8")
    assert ui.client.get(f"/-/exchange/{odd}/request").content == b"\x00not json"
    assert "\\x00not json" in words(ui, f"/-/exchange/{odd}")
    assert "Turn 1" in words(ui, conversation_of(db, odd))


def test_the_overview_sets_clients_side_by_side_and_leaves_out_muted_codes(site):
    ui, db = site
    for text, tokens, latency in (("one", 100, 200), ("two", 300, 400), ("three", 900, 3000)):
        reply = chat_reply("Done.<|im_end|>", usage=(tokens, 5))
        capture(db, {"messages": [SYSTEM, user(text)], "tools": TOOLS}, reply, client="medians", latency_ms=latency)
    text = words(ui, "/-/overview")
    assert "medians 3 0 22 1 300 0 - - 400 ms" in text
    assert (text.count("template-leak"), "Muted: template-leak." in text) == (1, True)


@pytest.mark.parametrize(
    ("path", "status"),
    [("/-/exchange/99999", 404), ("/-/conversation/99999", 404), ("/-/run/9", 404), ("/-/run/9/task/1", 404),
     ("/-/exchange/" + "9" * 30, 404), ("/-/report?days=soon", 400), ("/-/rate?voted=nothing", 404),
     ("/-/report?days=" + "9" * 18, 200), ("/-/search?q=%ff%00%22", 200), ("/-/runs", 200), ("/-/rate", 200)],
)  # fmt: skip
def test_an_odd_address_gets_a_plain_answer(site, path, status):
    assert site[0].client.get(path).status_code == status
