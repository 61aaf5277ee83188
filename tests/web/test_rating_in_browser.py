"""Rating and runs in a real browser. All tests share one proxy, so each has its own run, tag and raters."""

import itertools
import json
import sys
import threading

import pytest
from playwright.sync_api import expect

from tapbench import ratings
from tapbench.store.database import opened
from tapbench.store.runs import Result
from tests.support.bakeoffs import finished_run, side_of
from tests.support.product import Proxy, rows, wait_until
from tests.support.ui import write_targets
from tests.support.upstream import Upstream, call, chat_reply, json_reply, tool

expect.set_options(timeout=30_000)
TOOLS = [tool("weather", city="string"), tool("clock")]


class Site:
    """`tapbench serve` before a server whose model `narwhal` can be made to fail, and never finds the right city."""

    def __init__(self):
        self.narwhal_status, self.sent = 200, []
        self.narwhal_may_answer = threading.Event()

    def answer(self, seen):
        if not seen.body:
            return json_reply({})
        request = json.loads(seen.body)
        self.sent.append(request)
        model, text = request["model"], request["messages"][-1]["content"]
        if model == "narwhal" and self.narwhal_status != 200:
            return json_reply({"error": {"message": "not now"}}, self.narwhal_status)
        if model == "narwhal" and text == "Take your time":
            self.narwhal_may_answer.wait(60)
        if "tools" in request:
            return chat_reply(None, [call("weather", {"city": "Bergen" if model == "narwhal" else "Oslo"})])
        if text == "Go on and on" and model == "narwhal":
            return json_reply({"choices": [{"message": {"content": "And then the"}, "finish_reason": "length"}]})
        return chat_reply("Good." if model == "walrus" else "Poor.")

    def run(self, count=1, **options):
        with opened(self.database) as db:
            return finished_run(db, count, **options)

    def record(self, text, client, **fields):
        self.proxy.chat(text, client, **fields)
        sql = "select max(e.id) from exchanges e where client = ? and outcome = 'complete'"
        return wait_until(lambda: rows(self.database, sql, client)[0][0])

    def votes(self, run):
        sql = """select task, rater, blind, note from votes v join trials t on t.id = trial_a
                 where run_id = ? order by v.id"""
        return rows(self.database, sql, run)

    def scores(self, run):
        sql = """select task, dimension, score from scores join trials t on t.id = trial_id
                 where run_id = ? and dimension != 'mark' order by 1, 2"""
        return rows(self.database, sql, run)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("rating"), Site()
    made.database, made.started = folder / "tap.db", folder / "started"
    with Upstream(made.answer) as upstream:
        settings = write_targets(folder / "t.toml", walrus=upstream.url, narwhal=upstream.url)
        start = [sys.executable, "-c", f"open({str(made.started)!r}, 'a').write('x')", "{port}"]
        settings.write_text(f"{settings.read_text()}[targets.own]\nstart = {json.dumps(start)}\n")
        with Proxy(made.database, upstream.url, ui=True, flags=["--config", settings]) as made.proxy:
            made.url = made.proxy.ui_url.rstrip("/")
            yield made


def press(page, key):
    page.wait_for_load_state()  # the script that hears keys runs only then
    page.evaluate("document.activeElement.blur()")
    with page.expect_navigation():
        page.keyboard.press(key)


def ask(page, site, prompt, tags=""):
    page.goto(f"{site.url}/-/runs")
    page.get_by_label("Prompt").fill(prompt)
    page.get_by_label("Category").fill(tags)
    with page.expect_navigation():
        page.get_by_role("button", name="Ask").click()
    return int(page.url.rpartition("/")[2])


def test_back_gives_the_next_pair_an_empty_form_and_undo_takes_back_the_latest_vote(site, page):
    run = site.run(4)
    page.goto(f"{site.url}/-/rate?run={run}&rubric=1&rater=ann")
    page.get_by_label("A: autonomy").select_option("5")
    page.get_by_label("Note").fill("for the first")
    press(page, "a")
    page.go_back()
    expect(page.locator(".message.user")).to_contain_text("Question 2?")
    expect(page.get_by_label("Note")).to_have_value("")
    press(page, "b")
    page.get_by_label("B: ux").select_option("2")
    page.get_by_label("Note").fill("for the third")
    press(page, "t")
    assert site.votes(run) == [
        ("1", "ann", 1, "for the first"),
        ("2", "ann", 1, None),
        ("3", "ann", 1, "for the third"),
    ]
    assert site.scores(run) == [("1", "autonomy", 5), ("3", "ux", 2)]

    page.go_back()
    expect(page.locator("#revealed")).to_contain_text("Your last vote: Tie, on “Question 3?”")
    press(page, "u")
    assert [task for task, *_ in site.votes(run)] == ["1", "2"]
    expect(page.get_by_label("Note")).to_have_value("for the third")
    expect(page.get_by_label("B: ux")).to_have_value("2")


def test_a_vote_can_still_be_undone_once_the_rubric_is_open(site, page):
    run = site.run(2)
    page.goto(f"{site.url}/-/rate?run={run}&rater=hasty")
    for key in "aru":
        press(page, key)
    assert site.votes(run) == []


def test_the_rater_is_shown_remembered_and_changed_on_every_page(site, page):
    run = site.run(2)
    page.goto(f"{site.url}/-/overview?rater=Zoë Ng")
    for path in ("/-/runs", "/-/report", "/tap/votes", "/-/run/99999", "/nowhere", f"/-/rate?run={run}"):
        page.goto(site.url + path)
        expect(page.get_by_label("Rating as")).to_have_value("Zoë Ng")
    press(page, "a")
    page.get_by_label("Note").fill("typed under the wrong name")
    page.get_by_label("Rating as").fill("bob")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    press(page, "a")
    expect(page.get_by_label("Note")).to_have_value("typed under the wrong name")
    assert site.votes(run) == [("1", "Zoë Ng", 1, None), ("1", "bob", 1, None)]


def test_the_report_gives_each_rater_their_agreement_and_the_prompts_that_are_needed(site, page):
    run = site.run(4, tags=["travel"])
    with opened(site.database) as db:
        for rater, names in (("cy", ["hermes"] * 4), ("di", ["hermes"] * 3 + ["openclaw"])):
            for name in names:
                pair = ratings.next_pair(db, rater, run_id=run)
                ratings.vote(db, pair.key, side_of(pair, name), rater)
    page.goto(f"{site.url}/-/report")
    category = page.locator("section", has_text="travel")
    assert category.locator("tr", has_text="4 votes").all_inner_texts() == [
        "cy\t4 votes, 4 blind\t100%\t0%",
        "di\t4 votes, 4 blind\t75%\t25%",
    ]
    expect(category).to_contain_text("cy and di agree in 3/4 75%")
    expect(category).to_contain_text("new prompts, not more votes on the same ones.")


def test_a_vote_is_not_blind_for_the_person_whom_the_run_page_showed_the_names(site, page):
    run = site.run()
    page.goto(f"{site.url}/-/runs?rater=eve")
    page.get_by_role("link", name=f"Run {run}", exact=True).click()
    page.get_by_role("link", name="show the names now").click()
    expect(page.locator("main")).to_contain_text("hermes")
    for query in ("", "&rater=fay"):
        page.goto(f"{site.url}/-/rate?run={run}{query}")
        press(page, "a")
    assert site.votes(run) == [("1", "eve", 0, None), ("1", "fay", 1, None)]


def test_retry_fills_in_a_failed_answer_and_a_vote_on_it_is_blind_only_for_a_newcomer(site, page):
    site.narwhal_status = 400
    run = ask(page, site, "Who is late?", "coding, sql")
    retry = page.get_by_role("button", name="Retry 1 failure")
    expect(retry).to_be_visible()
    site.narwhal_status = 200
    listing = page.context.new_page()
    listing.goto(f"{site.url}/-/runs")
    cells = listing.locator("tr", has_text="Who is late?").locator("td").all_inner_texts()
    assert cells[1:5] == ["ask", "Who is late? #coding #sql", "walrus, narwhal", "1"]
    page.bring_to_front()
    retry.click()
    page.get_by_role("link", name="Rate 1 pair").click()
    page.wait_for_url("**/-/rate?*")
    press(page, "a")
    page.goto(f"{site.url}/-/rate?run={run}&rater=gus")
    press(page, "a")
    assert [blind for _, _, blind, _ in site.votes(run)] == [0, 1]


def test_typed_text_outlasts_the_rubric_a_skip_and_the_next_exchange(site, page):
    page.goto(f"{site.url}/-/rate?run={site.run(2)}")
    page.get_by_label("Note").fill("half a thought")
    press(page, "r")
    expect(page.get_by_label("Note")).to_have_value("half a thought")
    press(page, "s")
    expect(page.get_by_label("Note")).to_have_value("")
    page.go_back()
    expect(page.get_by_label("Note")).to_have_value("half a thought")

    first = site.record("One", "drafts")
    turns = zip(itertools.cycle(("user", "assistant")), ("One", "Poor.", "Two"))
    site.proxy.chat([{"role": role, "content": text} for role, text in turns], "drafts")
    wait_until(lambda: rows(site.database, "select 1 from exchanges where previous_id = ?", first))
    page.goto(f"{site.url}/-/exchange/{first}")
    page.get_by_label("Note").fill("not saved yet")
    press(page, "j")
    expect(page.get_by_label("Note")).to_have_value("")
    press(page, "k")
    expect(page.get_by_label("Note")).to_have_value("not saved yet")


def test_an_answer_that_a_limit_cut_is_marked(site, page):
    ask(page, site, "Go on and on")
    cut = page.locator(".card", has_text="A limit cut this answer short")
    expect(cut).to_contain_text("And then the")
    page.get_by_role("link", name="Rate 1 pair").click()
    page.wait_for_url("**/-/rate?*")
    expect(page.locator("h1")).to_contain_text("Which answer")
    expect(cut).to_contain_text("And then the")


def test_identical_answers_are_not_offered_and_a_replays_only_from_its_page(site, page):
    same = site.run(results={"hermes": Result(answer="Yes."), "openclaw": Result(answer="Yes.\n")})
    page.goto(f"{site.url}/-/rate?run={same}")
    expect(page.locator("h1")).to_have_text("Nothing to rate")
    waiting = page.request.get(f"{site.url}/-/api/pair").json()["pairs_waiting"]
    replay = site.run(3, kind="replay")
    assert page.request.get(f"{site.url}/-/api/pair").json()["pairs_waiting"] == waiting
    page.goto(f"{site.url}/-/run/{replay}")
    page.get_by_role("link", name="Rate 3 pairs").click()
    expect(page.locator("h1")).to_contain_text("3 pairs to rate")


def test_past_votes_notes_and_dimensions_are_shown_but_not_to_someone_who_has_yet_to_vote(site, page):
    run = site.run(tags=["past"])
    page.goto(f"{site.url}/-/rate?run={run}&rubric=1&rater=hal")
    side = "a" if "train" in page.inner_text("#side-a") else "b"
    page.get_by_label(f"{side.upper()}: tool accuracy").select_option("4")
    page.get_by_label("Note").fill("Trains are <b>nicer</b>")
    press(page, side)
    for path in (f"/-/run/{run}", "/-/report"):
        page.goto(site.url + path)
        expect(page.locator(".past-rating", has_text="Trains are <b>nicer</b>")).to_contain_text("hermes is better")
        expect(page.locator("tr", has_text="tool accuracy")).to_contain_text("4.0")
    for path in (f"/-/run/{run}?rater=ivy", "/-/report", "/-/ratings?q=trains"):
        page.goto(site.url + path)
        expect(page.locator("main")).to_contain_text("hidden until you have voted")
        assert "Trains are" not in page.inner_text("main")
    page.get_by_role("link", name="Show them now").click()
    expect(page.locator("blockquote")).to_have_text("Trains are <b>nicer</b>")
    expect(page.get_by_role("button", name="Remove note")).to_have_count(0)
    page.goto(f"{site.url}/-/rate?run={run}")
    press(page, "a")
    page.goto(f"{site.url}/-/run/{run}?rater=hal")
    with page.expect_navigation():
        page.get_by_role("button", name="Remove note").click()
    assert site.votes(run) == [("1", "hal", 1, None), ("1", "ivy", 0, None)]


def test_a_note_is_saved_without_a_score_found_and_removed(site, page):
    exchange = site.record("Note me", "noted")
    page.goto(f"{site.url}/-/exchange/{exchange}")
    page.get_by_label("Note").fill("Östlich of 100% right")
    page.keyboard.press("Enter")
    expect(page.locator("#status")).to_have_text("Saved.")
    stored = "select score, note from scores where exchange_id = ?"
    assert rows(site.database, stored, exchange) == [(None, "Östlich of 100% right")]
    page.goto(f"{site.url}/-/report")
    page.get_by_label("Words in a note").fill("100% östlich")
    page.get_by_role("button", name="Search notes").click()
    expect(page.locator(".past-rating p")).to_have_text(f"Exchange #{exchange}")
    page.get_by_role("button", name="Remove note").click()
    expect(page.locator("main")).to_contain_text("No note has these words.")
    assert rows(site.database, stored, exchange) == []


def test_a_replay_with_a_baseline_and_edits_opens_with_the_answer_and_links_each_difference(site, page):
    for at in range(12):
        site.record(f"Weather {at}?", f"weather{at}", tools=TOOLS)
    page.goto(f"{site.url}/-/runs")
    form = page.locator("form", has_text="Replay recorded requests")
    form.get_by_label("The latest").fill("12")
    form.get_by_label("narwhal").check()
    form.get_by_label("Baseline").check()
    form.get_by_text("Edit the requests").click()
    form.get_by_label("Set fields").fill("temperature=warm")
    form.get_by_role("button", name="Replay").click()
    expect(form.locator(".problem")).to_contain_text("In “Set fields”, 'temperature=warm': the value is not JSON.")
    expect(form.locator(".problem")).to_contain_text('Quote a string: temperature="text"')
    form.get_by_label("Set fields").fill("temperature=0\nseed=7\n")
    form.get_by_label("Another system message").fill("Be brief.")
    form.get_by_label("Drop these tools").fill("clock")
    form.get_by_role("button", name="Replay").click()
    expect(page.locator("main > section").first).to_contain_text(
        "To narwhal: No. It agrees with the original in 0 of 12"
    )
    sent = next(request for request in reversed(site.sent) if request["model"] == "narwhal")
    assert (sent["temperature"], sent["seed"], sent["messages"][0]["content"]) == (0, 7, "Be brief.")
    assert sent["tools"] == TOOLS[:1]
    page.locator("#differences a").first.click()
    expect(page.locator(".card", has_text="narwhal").locator("mark")).to_have_text('"Bergen"')


def test_a_replay_without_a_baseline_can_be_given_one(site, page):
    exchange = site.record("Weather here?", "one-weather", tools=TOOLS)
    page.goto(f"{site.url}/-/exchange/{exchange}")
    page.get_by_label("narwhal").check()
    page.get_by_role("button", name="Replay").click()
    expect(page.locator("#can-switch")).to_contain_text("To narwhal: Not known yet.")
    page.get_by_role("button", name="Add the baseline").click()
    expect(page.locator("#can-switch")).to_contain_text("may yet be worse than the baseline")


def test_a_running_replay_says_whom_it_waits_for_and_an_ask_does_not(site, page):
    exchange = site.record("Take your time", "patient")
    try:
        ask(page, site, "Take your time")
        expect(page.locator("main")).to_contain_text("1 of 2 trials")
        assert "waiting for" not in page.inner_text("main")
        page.goto(f"{site.url}/-/exchange/{exchange}")
        page.get_by_label("narwhal").check()
        page.get_by_role("button", name="Replay").click()
        expect(page.locator("main")).to_contain_text("waiting for narwhal, ")
    finally:
        site.narwhal_may_answer.set()
    expect(page.locator("#can-switch")).to_be_visible()
    assert "waiting for" not in page.inner_text("main")


def test_asking_with_no_target_ticked_sends_nothing(site, page):
    before = rows(site.database, "select count(*) from runs")
    page.goto(f"{site.url}/-/runs")
    form = page.locator("form", has_text="Ask them all")
    form.get_by_label("Prompt").fill("A secret")
    for name in ("walrus", "narwhal"):
        form.get_by_label(name).uncheck()
    form.get_by_role("button", name="Ask").click()
    expect(form.locator(".problem")).to_have_text("Tick at least one target.")
    assert rows(site.database, "select count(*) from runs") == before


def test_continue_starts_a_server_only_when_it_is_ticked_again(site, page):
    page.goto(f"{site.url}/-/runs")
    assert page.locator("input[value=own]:checked").count() == 0
    form = page.locator("form", has_text="Ask them all")
    form.get_by_label("Prompt").fill("Are you up?")
    form.get_by_label("own").check()
    form.get_by_role("button", name="Ask").click()
    page.get_by_role("button", name="Continue").click()
    expect(page.locator(".problem")).to_have_text("own starts a server, so tick it.")
    assert site.started.read_text() == "x"
    page.get_by_label("Start own").check()
    page.get_by_role("button", name="Continue").click()
    wait_until(lambda: site.started.read_text() == "xx")


def test_with_no_settings_the_proxys_upstream_is_the_target(database, page):
    with Upstream(lambda seen: chat_reply("Hello.")) as upstream, Proxy(database, upstream.url, ui=True) as proxy:
        proxy.chat("Hi", model="llama3")
        wait_until(lambda: rows(database, "select 1 from exchanges where status = 200"))
        page.goto(f"{proxy.ui_url.rstrip('/')}/-/runs")
        for words in (f"is {upstream.url} with llama3.", "/tapbench.toml", "[targets.small]"):
            expect(page.locator("#name-targets")).to_contain_text(words)
        page.get_by_label("Prompt").fill("Anyone there?")
        page.get_by_role("button", name="Ask").click()
        page.wait_for_url("**/-/run/*")
        expect(page.locator(".card")).to_contain_text("Hello.")


def test_a_failure_page_shows_a_command_as_code_and_an_unknown_address_is_no_missing_database(site, page):
    page.goto(f"{site.url}/-/run/99999")
    assert (page.inner_text("main code").startswith("tapbench "), "`" in page.inner_text("main")) == (True, False)
    assert page.goto(f"{site.url}/nowhere").status == 404
    expect(page.locator("#main")).to_have_text("Not found There is no page at this address.")
