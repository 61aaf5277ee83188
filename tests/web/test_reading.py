"""Finding and reading one's work, in a real browser. One proxy with its UI serves every test."""

import json
import queue
import threading
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tapbench.store import exchanges, sessions
from tapbench.store.database import opened, writing
from tests.support.captures import capture
from tests.support.product import Proxy, rows, wait_until
from tests.support.upstream import Scripted, Upstream, call, chat_reply, json_reply, tool

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The server streams each delta that a test puts in `deltas`, until None."""
    database, deltas = tmp_path_factory.mktemp("reading") / "tap.db", queue.Queue()

    def events():
        for delta in iter(deltas.get, None):
            yield f"data: {json.dumps({'choices': [{'delta': delta}]})}\n\n".encode()
        yield b'data: {"choices": [{"delta": {}, "finish_reason": "stop"}]}\n\ndata: [DONE]\n\n'

    def answer(seen):
        streams = b'"stream"' in seen.body
        return Scripted(events(), headers={"Content-Type": "text/event-stream"}) if streams else json_reply({}, 404)

    with Upstream(answer) as upstream, Proxy(database, upstream.url, ui=True) as proxy, opened(database) as db:
        yield SimpleNamespace(url=proxy.ui_url, proxy=proxy, database=database, db=db, deltas=deltas)


def user(text):
    return {"role": "user", "content": text}


def said(text, calls=None):
    return {"role": "assistant", "content": text, "tool_calls": calls}


def session_of(site, exchange_id):
    sql = "select session_id from exchanges e join conversations c on c.id = conversation_id where e.id = ?"
    return f"{site.url}/-/session/{site.db.execute(sql, (exchange_id,)).fetchone()[0]}"


def test_an_answer_is_rendered_with_code_and_tables_that_scroll_and_a_switch_to_the_raw_text(site, page):
    wide = "w" * 200
    text = f"**Bold** <i>x</i> ![p](http://127.0.0.1:9/p) [j](javascript:1)\n\n```\n{wide}\n```\n\n|a|\n|-|\n|{wide}|"
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(session_of(site, capture(site.db, {"messages": [user("Markdown?")]}, chat_reply(text))))
    answer = page.locator(".message.assistant")
    answer.scroll_into_view_if_needed()
    expect(answer.locator("strong")).to_have_text("Bold")
    assert (answer.locator("i, img").count(), answer.locator("a").all_inner_texts()) == (0, ["p"])
    scrolls = "parts => parts.map(part => (part.scrollLeft = 50, part.scrollLeft))"
    assert answer.locator(".markdown :is(pre, table)").evaluate_all(scrolls) == [50, 50]
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_label("Raw text").check()
    page.reload()
    expect(answer.locator("pre:visible")).to_have_text(text)


def test_arguments_are_indented_and_an_edit_is_a_diff(site, page):
    edit = call("edit", {"path": "a.py", "old_string": "x = 1\ny = 2", "new_string": "x = 1\ny = 3"})
    page.goto(f"{site.url}/-/exchange/{capture(site.db, {'messages': [user('Edit')]}, chat_reply(None, [edit]))}")
    shown = page.locator(".call pre:visible").all_text_contents()
    assert shown == ['{\n  "path": "a.py"\n}', " x = 1\n-y = 2\n+y = 3\n"]


@pytest.fixture(scope="module")
def listed(site):
    leak = chat_reply('<tool_call>{"name": "look", "arguments": {}}</tool_call>', model="small")
    request = {"messages": [user("Listed: Émile")], "tools": [tool("look")]}
    capture(site.db, request, leak, client="broken", started_at="2020-01-01T12:00:00.000Z")
    for history in ([user("Listed: good")], [user("Listed: good"), said("hello"), user("more")]):
        last = capture(site.db, {"messages": history}, chat_reply("hello", model="large"), client="sound")
    scored = {"exchange": last, "score": 4}
    assert site.proxy.client.post(f"{site.url}/-/api/rating", json=scored).is_success


def test_the_navigation_leads_to_the_sessions_with_their_figures(site, listed, page):
    page.goto(site.url)
    page.get_by_role("navigation").get_by_role("link", name="Sessions").click()
    good, broken = (row.locator("td").all_inner_texts() for row in page.locator("tr", has_text="Listed").all())
    assert good[:3] + good[4:] == ["Listed: good", "sound", "large", "2", "", "4.0"]
    assert [cell.strip() for cell in broken[4:]] == ["1", "unparsed-tool-call", ""]
    page.get_by_role("link", name="Listed: good").click()
    expect(page.locator("#transcript .message")).to_have_count(4)


def test_each_column_of_the_sessions_has_a_filter(site, listed, page):
    good, broken = "Listed: good", "Listed: Émile"
    for label, value, title in (
        ("Title", "émile", broken), ("Agent", "soun", good), ("Model", "small", broken), ("Since", "2h", good),
        ("Before", "2021-01-01", broken), ("Turns", "2", good), ("Open faults", "some", broken),
        ("Open faults", "none", good), ("Score", "4 or more", good), ("Score", "not scored", broken),
    ):  # fmt: skip
        page.goto(f"{site.url}/-/sessions?title=listed")
        field = page.locator(".filters").get_by_label(label).first
        (field.select_option if label in ("Open faults", "Score") else field.fill)(value)
        with page.expect_navigation():
            page.get_by_role("button", name="Filter").click()
        assert page.locator(".sessions a").all_inner_texts() == [title], (label, value)
    page.goto(f"{site.url}/-/sessions?since=soon")
    expect(page.locator("main [role=alert]")).to_contain_text("'soon' is not a time")


def test_a_sub_agent_and_a_side_call_stand_where_they_began(site, page):
    history, ids = [], []
    for text in ("Main one", "Helper task", "Name this", "Main two"):
        main = text.startswith("Main")
        ids.append(capture(site.db, {"messages": [*(history if main else ()), user(text)]}, client="nested"))
        history += [user(text), said("hello")] if main else []
    with writing(site.db):
        for exchange_id, kind in ((ids[1], "subagent"), (ids[2], "side")):
            main, own = (exchanges.get(site.db, each) for each in (ids[0], exchange_id))
            sessions.move(site.db, own.conversation_id, main.session_id, kind, main.conversation_id)
    page.goto(session_of(site, ids[0]))
    assert page.locator(".turn").evaluate_all("turns => turns.map(turn => turn.id)") == [f"e{each}" for each in ids]
    expect(page.locator(".branch.subagent .message.user")).to_be_visible()
    expect(page.locator(".branch.side .message.user")).to_be_hidden()
    page.locator(".branch.side > summary").click()
    expect(page.locator(".branch.side .message.user")).to_contain_text("Name this")


def test_what_an_agent_keeps_over_a_compaction_is_not_said_again(site, page):
    calls, tools = [call("look", {}, "c1")], [tool("look")]
    opening = [{"role": "system", "content": "Be kind."}, user("Keep me")]
    history = [*opening, said(None, calls), {"role": "tool", "tool_call_id": "c1", "content": "forty-three"}]
    first = capture(site.db, {"messages": opening, "tools": tools}, chat_reply(None, calls), client="compacts")
    capture(site.db, {"messages": history, "tools": tools}, client="compacts")
    conversation = exchanges.get(site.db, first).conversation_id
    for step, request in (
        ("summary", {"messages": [user("Sum it up")]}),
        ("resumed", {"messages": [*history, user("Go on")], "tools": tools}),
    ):
        sql = "update exchanges set compaction = ?, conversation_id = ? where id = ?"
        site.db.execute(sql, (step, conversation, capture(site.db, request, client=step)))
    page.goto(session_of(site, first))
    text = page.text_content("#transcript")
    shown = ("Be kind.", "Keep me", "forty-three", "1 tool,", "Go on", "Changed tools")
    assert [text.count(each) for each in shown] == [1, 1, 1, 1, 1, 0]


def test_a_long_session_is_read_page_by_page_with_each_message_once(site, page):
    history = []
    for at in range(102):
        last = capture(site.db, {"messages": [*history, user(f"Step {at}")]}, client="paged")
        history += [user(f"Step {at}"), said("hello")]
    page.goto(session_of(site, last))
    asked = page.locator("#transcript .message.user pre")
    expect(asked).to_have_text([f"Step {at}" for at in range(100)])
    page.get_by_role("link", name="Later turns").first.click()
    expect(asked).to_have_text(["Step 100", "Step 101"])
    expect(page.get_by_role("link", name="Later turns")).to_have_count(0)
    page.get_by_role("link", name="Earlier turns").first.click()
    expect(asked).to_have_count(100)


def test_a_result_that_lost_its_name_is_shown_once_with_that_change(site, page):
    calls = [call("look", {}, "c1")]
    result = {"role": "tool", "tool_call_id": "c1", "content": "forty-two"}
    capture(site.db, {"messages": [user("Look")]}, chat_reply(None, calls), client="names")
    capture(site.db, {"messages": [user("Look"), said(None, calls), result | {"name": "look"}]}, client="names")
    history = [user("Look"), said(None, calls), result, said("hello"), user("Again")]
    last = capture(site.db, {"messages": history}, client="names")
    page.goto(session_of(site, last))
    assert page.text_content("#transcript").count("forty-two") == 1
    expect(page.locator(".rewritten")).to_contain_text("The name field (look) was dropped.")
    page.goto(f"{site.url}/-/exchange/{last}")
    assert "2 messages added, 1 rewritten." in page.inner_text("main")
    assert "forty-two" not in page.inner_text("main")


def test_every_change_is_shown_in_texts_of_any_length(site, page):
    def request(word, more):
        system = "\n".join(f"Rule {at}: {word if at in (3, 4999) else 'be good'}" for at in range(5000))
        long_line = f"{'filler ' * 3000}{word}{' filler' * 3000}"
        messages = [{"role": "system", "content": system}, user("Begin"), said("Yes"), user(long_line), *more]
        return {"messages": messages, "tools": [tool("look", **{word: "string"})]}

    first = capture(site.db, request("old", []), client="long")
    last = capture(site.db, request("new", [said("hello"), *(user(f"note {at}") for at in range(8))]), client="long")
    site.db.execute("update exchanges set previous_id = ? where id = ?", (first, last))
    page.goto(f"{site.url}/-/exchange/{last}")
    system, tools, message = page.locator(".diff:visible").all()
    assert system.locator(".added").all_text_contents() == ["+Rule 3: new\n", "+Rule 4999: new\n"]
    assert tools.locator("mark").all_text_contents()[:2] == ["old", "new"]
    assert (message.locator("mark").all_text_contents(), len(message.inner_text()) < 1200) == (["old", "new"], True)
    expect(page.locator("main > .message.user")).to_have_count(8)


def test_search_lists_each_session_that_ran_a_prompt_newest_first_and_in_pages(site, page):
    for at in range(23):
        capture(site.db, {"messages": [user("Count the quokkas")]}, client=f"run-{at}")
    page.goto(f"{site.url}/-/search?q=quokkas")
    clients = page.locator(".hit > .facts > :nth-child(2)")
    expect(clients).to_have_text([f"run-{at}" for at in range(22, 2, -1)])
    page.get_by_role("link", name="Older").click()
    expect(clients).to_have_text(["run-2", "run-1", "run-0"])


def test_search_finds_words_in_different_messages_and_each_hit_opens_its_own(site, page):
    capture(site.db, {"messages": [user("Feed the dingo")]}, chat_reply("It ate the emu."))
    page.goto(f"{site.url}/-/search?q=emu+dingo")
    expect(page.locator(".hit mark")).to_have_text(["dingo", "emu"])
    page.get_by_role("link", name="reply").click()
    expect(page.locator(".found")).to_contain_text("It ate the emu.")


@pytest.mark.parametrize("word", ["axolotl", "bilby", "capybara"])
def test_a_hit_opens_its_fold(site, page, word):
    calls, described = [call("look", {}, "c1")], tool("look")
    described["function"]["description"] = f"{'Looks. ' * 30}axolotl"
    history = [{"role": "system", "content": "You are a bilby."}, user("Folded")]
    capture(site.db, {"messages": history, "tools": [described]}, chat_reply(None, calls), client=word)
    result = {"role": "tool", "tool_call_id": "c1", "content": "line\n" * 400 + "capybara" + "\nline" * 400}
    capture(site.db, {"messages": [*history, said(None, calls), result], "tools": [described]}, client=word)
    page.goto(f"{site.url}/-/search?q={word}")
    page.locator(".hit h2 a").first.click()
    expect(page.locator(".found pre:visible", has_text=word)).to_be_visible()
    top = "[...CSS.highlights.get('found')][0].getBoundingClientRect().top"
    wait_until(lambda: 0 < page.evaluate(top) < page.viewport_size["height"])


def test_a_running_exchange_follows_its_reply_as_it_streams(site, page):
    sending = threading.Thread(target=site.proxy.chat, args=("Stream",), kwargs={"stream": True})
    sending.start()
    try:
        [(running,)] = wait_until(lambda: rows(site.database, "select id from exchanges where outcome = 'running'"))
        page.goto(f"{site.url}/-/exchange/{running}")
        reply = page.locator("[data-follow]")
        expect(reply).to_contain_text("Waiting for the first token.")
        site.deltas.put({"reasoning_content": "Hmm."})
        reply.get_by_text("Reasoning").click()
        site.deltas.put({"content": "**One**"})
        expect(reply.locator("strong")).to_have_text("One")
        site.deltas.put({"content": " two"})
        expect(reply.locator(".markdown")).to_have_text("One two")
        expect(reply.get_by_text("Hmm.")).to_be_hidden()
    finally:
        site.deltas.put(None)
        sending.join()
    expect(page.locator("main")).to_contain_text("finish: stop")
