import json
import os
import re
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tapbench.store.database import opened
from tests.support.captures import capture
from tests.support.product import Proxy, rows, tapbench, wait_until
from tests.support.ui import TOKEN, Ui, write_targets
from tests.support.upstream import Upstream, call, chat_reply, json_reply, tool

REQUEST = {"messages": [{"role": "user", "content": "Weather?"}], "tools": [tool("weather", city="string")]}


def answer(seen):
    if not seen.body:
        return json_reply({})
    request = json.loads(seen.body)
    if request["messages"][-1]["content"] == "Weather?":
        return chat_reply(None, [call("weather", {"city": "Oslo" if request["model"] == "walrus" else "Bergen"})])
    return chat_reply("Good." if request["model"] == "walrus" else "Poor.", model=request["model"])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    with opened(folder / "tap.db", create=True) as db:
        capture(db, REQUEST, chat_reply(None, [call("weather", {"city": "Oslo"})]))
    with Upstream(answer) as upstream, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        urls = {"walrus": upstream.url, "narwhal": upstream.url, "dead": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        settings = write_targets(folder / "t.toml", **urls)
        with settings.open("a", encoding="utf-8") as file:
            file.write(f'[targets.agent]\nurl = "{upstream.url}"\nclient = "agent-bench"\n')
        with Ui(folder / "tap.db", "--config", settings) as ui:
            yield ui, folder / "tap.db"


def test_a_replay_gives_the_report_that_the_command_gives_and_marks_what_differs(site):
    ui, database = site
    ended = ui.run("replay", to=["walrus", "narwhal"], exchanges=[1])
    run, started_at = ended.pop("run_id"), ended.pop("started_at")
    assert ended == {
        "kind": "replay",
        "status": "done",
        "finished": 2,
        "trials": 2,
        "failures": 0,
        "error": None,
        "waiting_for": None,
    }
    printed = json.loads(tapbench("report", "--run", run, "--json", "--db", database).stdout)
    assert ui.client.get(f"/-/api/run/{run}/report").json() == printed
    assert printed["started_at"] == started_at
    cells = re.findall(r'<a href="([^"]+)"><span class="badge \w+">([\w-]+)', ui.client.get(f"/-/run/{run}").text)
    assert [verdict for _, verdict in cells] == ["same-call", "different-arguments"]
    marked = re.findall("city: <mark>&#34;(.*?)&#34;", ui.client.get(cells[1][0]).text)
    assert marked == ["Oslo", "Bergen"]
    pair = ui.client.get(f"/-/api/pair?run={run}").json()["pair"]
    assert ui.client.post("/-/api/rating", json={"pair": pair["key"], "choice": "a"}).json()["blind"] is False


def test_parallel_calls_are_marked_as_the_verdict_paired_them(site):
    def calls(days, *cities):
        return chat_reply(None, [call("weather", {"city": city, "days": days}, city) for city in cities])

    ui, database = site
    with opened(database) as db:
        source = capture(db, REQUEST, calls(2, "Rome", "Oslo"))
    with Upstream(lambda seen: calls(3, "Oslo", "Rome")) as server:
        tapbench("replay", "--id", source, "--to", server.url, "--db", database)
    [(run, task)] = rows(database, "select run_id, id from tasks where source_exchange_id = ?", source)
    assert re.findall(r"(\w+): <mark>", ui.client.get(f"/-/run/{run}/task/{task}").text) == ["days"] * 4


def test_a_large_run_is_paged_and_can_be_narrowed_to_its_differences(site):
    ui, database = site
    with opened(database) as db:
        for at in range(102):
            city = "Bergen" if at in (3, 101) else "Oslo"
            capture(db, REQUEST, chat_reply(None, [call("weather", {"city": city})]), client="many")
    path = f"/-/run/{ui.run('replay', to=['walrus'], clients=['many'])['run_id']}"
    first, later, narrowed = (ui.client.get(path + query).text for query in ("", "?skip=100", "?failed=1"))
    verdicts = [re.findall(r'"><span class="badge \w+">([\w-]+)', page) for page in (first, later, narrowed)]
    assert len(verdicts[0]) == 100
    assert verdicts[1:] == [["same-call", "different-arguments"], ["different-arguments"] * 2]
    assert f'<a class="aside" href="{path}?failed=1">Only the 2 with a difference</a>' in first
    assert "101 to 102 of 102" in later


def test_a_followed_conversation_stands_beside_all_of_the_original_under_the_users_own_words(site):
    ui, database = site
    made = call("weather", {"city": "Oslo"})
    added = {"role": "user", "content": "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>> none"}
    answered = [
        {"role": "assistant", "tool_calls": [made]},
        {"role": "tool", "tool_call_id": made["id"], "content": "9"},
    ]
    with opened(database) as db:
        for more, reply in (([], chat_reply(None, [made])), (answered, chat_reply("Nine degrees."))):
            capture(db, REQUEST | {"messages": [*REQUEST["messages"], *more, added]}, reply, client="followed")
    run = ui.run("replay", to=["walrus"], clients=["followed"], follow=True)["run_id"]
    [(task, prompt)] = rows(database, "select id, prompt from tasks where run_id = ?", run)
    assert prompt == "Weather?"
    assert "Nine degrees." in ui.client.get(f"/-/run/{run}/task/{task}").text


def test_an_ablation_shows_the_kept_text_as_it_was(site, tmp_path):
    ui, database = site
    with opened(database) as db:
        source = capture(db, {"messages": [{"role": "system", "content": "Run `ls`."}, *REQUEST["messages"]]})
    with Upstream(lambda seen: chat_reply("yes" if b"`ls`" in seen.body else "no")) as server:
        done = tapbench("ablate", source, "--to", server.url, "--says", "yes", "--json", "--db", database)
    assert ui.client.get(f"/-/run/{json.loads(done.stdout)['run_id']}").text.count("Run `ls`.") == 2


def test_a_bench_runs_a_shipped_battery(site):
    ui, _ = site
    ended = ui.run("bench", to=["walrus"], batteries=["smoke"])
    assert (ended["status"], ended["finished"]) == ("done", ended["trials"])
    page = ui.client.get(f"/-/run/{ended['run_id']}").text
    cells = re.findall(r'href="(/-/run/\d+/task/\d+)"', page)
    assert (len(cells), "Tasks passed" in page) == (ended["trials"], True)
    assert "Good." in ui.client.get(cells[0]).text


def test_a_target_that_does_not_answer_shows_in_the_progress(site):
    ui, _ = site
    ended = ui.run("replay", to=["dead"], exchanges=[1])
    assert (ended["status"], ended["failures"]) == ("stopped", 1)
    assert ended["error"].startswith("gave up on dead: cannot reach")
    assert "gave up on dead" in ui.client.get(f"/-/run/{ended['run_id']}").text


def test_nothing_tells_whose_answer_is_whose_until_the_vote(site):
    ui, database = site
    run = ui.run("ask", prompt="Hello", tags=["chat"], to=["walrus", "narwhal"])["run_id"]
    [(task,)] = rows(database, "select id from tasks where run_id = ?", run)
    paths = [f"/-/rate?run={run}", f"/-/api/pair?run={run}", f"/-/api/run/{run}", f"/-/api/run/{run}/report"]
    pair = ui.client.get(paths[1]).json()["pair"]
    assert set(pair) == {"key", "run_id", "kind", "prompt", "tags", "a", "b", "cut"}
    for path in (*paths, f"/-/run/{run}", f"/-/run/{run}/task/{task}", f"/-/rate?run={run}&voted={pair['key']}"):
        assert not re.search(r'walrus|narwhal|"trial_id"|/-/exchange/|\d ms', ui.client.get(path).text), path
    assert f'"/-/run/{run}?rater=kim&amp;reveal=1"' in ui.client.get(f"/-/run/{run}?rater=kim").text
    ui.client.cookies.clear()  # or the other tests, which share this client, would rate as kim
    scored = ui.client.post("/-/api/rating", json={"pair": pair["key"], "scores": {"a": {"ux": 4}}})
    assert scored.json() == {"blind": None, "a": None, "b": None}
    side = "a" if pair["a"] == "Good." else "b"
    voted = ui.client.post("/-/api/rating", json={"pair": pair["key"], "choice": side}).json()
    assert (voted["blind"], voted[side]["contender"]) == (True, "walrus")
    assert "walrus" in ui.client.get(f"/-/run/{run}/task/{task}").text
    [category] = ui.client.get("/-/api/report?tag=chat").json()["categories"]
    assert (category["votes"], category["contenders"][0]["name"]) == (1, "walrus")


@pytest.mark.parametrize(
    ("route", "body", "error"),
    [
        ("ask", {"prompt": "Hi", "to": ["http://127.0.0.1:9"]}, "is not a target in tapbench.toml"),
        ("ask", {"prompt": "Hi", "to": ["walrus=http://127.0.0.1:9"]}, "is not a target in tapbench.toml"),
        ("ask", {"prompt": "Hi", "command": ["true"]}, "unknown field 'command'"),
        ("ask", {"prompt": " "}, "the prompt is empty"),
        ("ask", {"prompt": "Hi", "repeat": True}, "repeat must be a whole number"),
        ("ask", ["Hi"], "must be a JSON object"),
        ("replay", {"to": ["walrus"], "where": "1"}, "unknown field 'where'"),
        ("replay", {"to": ["walrus"], "exchanges": []}, "one or more ids"),
        ("replay", {"exchanges": [1]}, "to is missing"),
        ("replay", {"to": ["agent"]}, "target agent is an agent, which would run tools"),
        ("replay", {"to": ["walrus"], "findings": ["tool-lop"]}, "Did you mean 'tool-loop'?"),
        ("bench", {"to": ["walrus"], "batteries": ["./smoke.yaml"]}, "is not a battery that ships with tapbench"),
        ("rating", {"exchange": 1, "score": 6}, "from 1 to 5"),
        ("rating", {"pair": "x"}, "give scores, or a choice"),
    ],
)
def test_a_bad_request_is_named_and_starts_nothing(site, route, body, error):
    ui, database = site
    before = rows(database, "select count(*) from runs")
    reply = ui.client.post(f"/-/api/{route}", json=body)
    assert (reply.status_code, error in reply.json()["error"]) == (400, True), reply.text
    assert rows(database, "select count(*) from runs") == before


def test_no_form_offers_to_replay_on_an_agent(site):
    for path in ("/-/runs", "/-/exchange/1"):
        form = re.search(r'(?s)data-api="/-/api/replay".*?</form>', site[0].client.get(path).text)[0]
        assert ("walrus" in form, "agent" in form) == (True, False)


def test_half_a_surrogate_pair_in_a_field_is_stored_as_a_replacement_character(site):
    ui, database = site
    assert ui.client.post("/-/api/rating", content=rb'{"exchange": 1, "score": 2, "rater": "\ud83d"}').is_success
    assert rows(database, "select score from scores where rater = ?", "\ufffd") == [(2,)]


@pytest.mark.parametrize("part", ["", "/response", "/curl"])
def test_a_vote_is_not_blind_after_a_look_at_the_exchange_behind_an_answer(site, part):
    ui, database = site
    run = ui.run("ask", prompt="Hello", to=["walrus", "narwhal"])["run_id"]
    sql = "select min(e.id) from exchanges e join trials t on t.id = trial_id where run_id = ?"
    assert re.search("walrus|narwhal", ui.client.get(f"/-/exchange/{rows(database, sql, run)[0][0]}{part}").text)
    pair = ui.client.get(f"/-/api/pair?run={run}").json()["pair"]
    assert ui.client.post("/-/api/rating", json={"pair": pair["key"], "choice": "a"}).json()["blind"] is False


@pytest.mark.parametrize("path", ["/-/run/{}", "/-/run/{}?failed=1", "/-/api/run/{}/report"])
def test_a_report_that_tells_two_answers_apart_makes_that_raters_vote_on_them_not_blind(site, path):
    ui, database = site
    with opened(database) as db:
        both_text = capture(db, {"messages": [{"role": "user", "content": "Hello"}]})
    run = ui.run("replay", to=["walrus", "narwhal"], exchanges=[1, both_text])["run_id"]
    ui.client.get(path.format(run))
    blind = {}
    for query in ("", "&rater=kim") * 2:
        pair = ui.client.get(f"/-/api/pair?run={run}{query}").json()["pair"]
        voted = ui.client.post(f"/-/api/rating?{query}", json={"pair": pair["key"], "choice": "a"}).json()
        blind[pair["prompt"] + query] = voted["blind"]
    assert blind == {"Weather?": False, "Hello": True, "Weather?&rater=kim": True, "Hello&rater=kim": True}


def test_a_get_starts_nothing_and_an_unknown_route_answers_in_json(site):
    ui, _ = site
    assert ui.client.get("/-/api/ask").status_code == 405
    assert ui.client.get("/-/api/nothing").json() == {"error": "the API has no such route."}


def test_a_run_ends_cleanly_when_it_is_stopped_and_when_the_ui_is(db, database, tmp_path):
    capture(db, REQUEST)
    release = threading.Event()
    with Upstream(lambda seen: release.wait() and chat_reply("late")) as slow:
        with Ui(database, "--config", write_targets(tmp_path / "t.toml", slow=slow.url)) as ui:
            for _ in range(2):
                assert ui.client.post("/-/api/replay", json={"to": ["slow"]}).json()["status"] == "running"
            wait_until(lambda: len(slow.seen) == 2)
            stopped = ui.client.post("/-/api/run/1/stop").json()
            assert (stopped["status"], stopped["error"]) == ("interrupted", "it was told to stop.")
        release.set()
    assert rows(database, "select status from runs union all select status from trials") == [("interrupted",)] * 4


AGENT = """
import json, os, signal, sys, time
blocked, ignored = signal.pthread_sigmask(signal.SIG_BLOCK, []), signal.getsignal(signal.SIGTERM) == signal.SIG_IGN
with open(sys.argv[1] + ".new", "w") as file:
    json.dump([os.getpid(), os.nice(0), len(blocked), ignored, os.environ.get("TAPBENCH_UI_TOKEN")], file)
os.rename(file.name, sys.argv[1])
time.sleep(200)
"""


def test_an_agent_started_under_serve_inherits_nothing_odd_and_ends_with_it(database, upstream, tmp_path):
    told, settings = tmp_path / "told.json", tmp_path / "t.toml"
    settings.write_text(f"[targets.a]\ncommand = {json.dumps([sys.executable, '-c', AGENT, str(told)])}", "utf-8")
    environment = os.environ | {"TAPBENCH_UI_TOKEN": TOKEN}
    with Proxy(database, upstream.url, ui=True, flags=["--config", settings], env=environment) as proxy:
        body, headers = {"prompt": "Hi", "to": ["a"]}, {"authorization": f"Bearer {TOKEN}"}
        assert proxy.client.post(f"{proxy.ui_url}/-/api/ask", json=body, headers=headers).status_code == 202
        wait_until(told.exists)
    pid, *inherited = json.loads(told.read_text(encoding="utf-8"))
    assert inherited == [os.nice(0), 0, False, None]
    assert not psutil.pid_exists(pid)
    assert rows(database, "select status from runs union all select status from trials") == [("interrupted",)] * 2


def test_rating_while_traffic_is_recorded_never_meets_a_locked_database(site):
    ui, database = site
    run = ui.run("ask", prompt="Busy", to=["walrus", "narwhal"])["run_id"]
    key = ui.client.get(f"/-/api/pair?run={run}").json()["pair"]["key"]

    def recorded():
        return rows(database, "select count(*) from exchanges where client = 'busy'")[0][0]

    def rate(rater):
        statuses = set()
        while not statuses or recorded() < 60:
            for body in ({"pair": key, "choice": "tie"}, {"exchange": 1, "score": 3}):
                statuses.add(ui.client.post("/-/api/rating", json=body | {"rater": rater}).status_code)
        return statuses

    with Upstream() as upstream, Proxy(database, upstream.url) as proxy, ThreadPoolExecutor(3) as pool:
        raters = [pool.submit(rate, name) for name in ("x", "y", "z")]
        for turn in range(60):
            proxy.chat(f"turn {turn} " * 500, client="busy")
        assert [each.result() for each in raters] == [{200}] * 3
    assert rows(database, "select count(*) from votes where choice = 'tie'") == [(3,)]
