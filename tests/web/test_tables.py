import json
import re
import sqlite3
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tapbench.files import bundled
from tapbench.store.database import opened
from tests.support.captures import capture
from tests.support.ui import Ui
from tests.support.upstream import call, chat_reply, json_reply, tool

METADATA = bundled("datasette-metadata.json")
DESCRIBED = json.loads(METADATA.read_text(encoding="utf-8"))["databases"]["tapbench"]
TABLES = "/my+~23traffic"


def fill(path):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "long " * 100}]
    with opened(path, create=True) as db:
        tools = [tool("used"), tool("idle")]
        capture(db, {"messages": messages, "tools": tools}, chat_reply(None, [call("used")]), latency_ms=900)
        capture(db, {"messages": messages[1:]}, json_reply({"error": {"message": "boom"}}, 500), client="other")
    return path


@pytest.fixture(scope="module")
def ui(tmp_path_factory):
    with Ui(fill(tmp_path_factory.mktemp("tables") / "my #traffic.sqlite")) as started:
        yield started


@pytest.fixture(scope="module")
def tied(tmp_path_factory):
    path, names = tmp_path_factory.mktemp("tied") / "tied.db", "abcde"
    with opened(path, create=True) as db:
        for client in names:
            messages = [{"role": "user", "content": name} for name in names]
            request = {"messages": messages, "tools": [tool("same"), tool(client)]}
            capture(db, request, chat_reply(None, [call(name, {}, name) for name in names]), client=client)
    with Ui(path) as started:
        yield started


def plain_datasette(path, *files):
    command = [sys.executable, "-m", "datasette", *map(str, files), "-m", str(METADATA), "--get", path]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


@pytest.mark.parametrize("name", DESCRIBED["queries"])
def test_each_canned_query_runs_and_is_titled_with_a_question(ui, name):
    title = DESCRIBED["queries"][name]["title"]
    assert title.endswith("?")
    assert ui.client.get(f"{TABLES}/{name}.json").json()["ok"]
    assert title.replace("'", "&#39;") in ui.client.get(f"{TABLES}/{name}").text


@pytest.mark.parametrize(
    ("name", "columns", "expected"),
    [
        ("prompt_size_by_client", ("client", "system_chars", "tools"), [("test", 9, 2), ("other", 0, 0)]),
        ("with_and_without_tools", ("client", "kind"), [("other", "without tools"), ("test", "with tools")]),
        ("calls_by_tool", ("tool", "calls"), [("used", 1)]),
        ("slowest_requests", ("exchange_id", "latency_ms"), [(1, 900), (2, 100)]),
        ("errors", ("exchange_id", "status", "error"), [(2, 500, "boom")]),
        ("unused_tools", ("client", "tool"), [("test", "idle")]),
    ],
)
def test_the_canned_queries_answer_their_questions(ui, name, columns, expected):
    rows = ui.client.get(f"{TABLES}/{name}.json?_shape=array").json()
    assert [tuple(row[column] for column in columns) for row in rows] == expected


@pytest.mark.parametrize("table", [name for name, about in DESCRIBED["tables"].items() if not about.get("hidden")])
def test_each_described_table_opens_with_its_facets(ui, table):
    assert ui.client.get(f"{TABLES}/{table}").status_code == 200
    facets = ui.client.get(f"{TABLES}/{table}.json").json()["facet_results"]
    assert set(facets) == set(DESCRIBED["tables"][table].get("facets", ()))


@pytest.mark.parametrize(
    "query",
    ["tool_calls?", "messages?_sort_desc=role", "search_uses?_sort_desc=exchange_id", "tools?_sort_desc=name"],
)
def test_paging_gives_each_row_once_however_many_tie(tied, query):
    address = f"/tied/{query.replace('?', '.json?')}"
    whole, paged, url = tied.client.get(address).json()["rows"], [], f"{address}&_size=2"
    while url:
        page = tied.client.get(url).json()
        paged, url = paged + page["rows"], page["next_url"]
    assert (len(whole) > 4, paged) == (True, whole)


def test_a_query_of_the_users_own_is_run_as_typed_after_a_table(tied):
    tied.client.get("/tied/tool_calls")
    assert tied.client.get("/tied.json", params={"sql": "select 7 order by 1 limit 1"}).json()["rows"] == [[7]]


def test_each_table_is_described_or_hidden(ui):
    tables = ui.client.get(f"{TABLES}.json").json()["tables"]
    assert [table["name"] for table in tables if not table["hidden"] and table["name"] not in DESCRIBED["tables"]] == []


def test_rows_link_to_pages_and_long_cells_are_folded(ui):
    exchanges = ui.client.get(f"{TABLES}/exchanges").text
    assert '<a href="/-/exchange/2">2</a>' in exchanges
    assert '<a href="/-/conversation/1">1</a>' in exchanges
    assert ui.client.get(f"{TABLES}/messages").text.count('<details class="cell">') == 1


@pytest.mark.parametrize("name", ["tapbench", "another"])
def test_plain_datasette_has_the_queries_whatever_the_file_is_called(tmp_path, name):
    rows = plain_datasette(f"/{name}/calls_by_tool.json?_shape=array", fill(tmp_path / f"{name}.db"))
    assert [(row["tool"], row["calls"]) for row in rows] == [("used", 1)]


def test_plain_datasette_leaves_other_databases_alone(tmp_path):
    other = sqlite3.connect(tmp_path / "other.db")
    other.execute("create table exchanges (rate)")
    other.close()
    assert plain_datasette("/other.json", fill(tmp_path / "ours.db"), tmp_path / "other.db")["queries"] == []


def test_plain_datasette_serves_another_database_as_it_does_with_no_plugin(tmp_path):
    other = sqlite3.connect(tmp_path / "other.db")
    other.executescript("create table exchanges (id integer primary key, run_id); insert into exchanges values (1, 2)")
    other.close()

    def page(before):
        command = [sys.executable, "-c", f"{before}; from datasette.cli import cli; cli()", tmp_path / "other.db"]
        done = subprocess.run([*command, "--get", "/other/exchanges"], capture_output=True, text=True, check=True)
        return re.sub(r"[\d.]+ms", "", done.stdout)

    # With this attribute set, Datasette loads no installed plugin.
    assert page("pass") == page("import sys; sys._called_from_test = True")


def test_the_installed_plugin_gives_plain_datasette_no_routes_templates_or_static_files():
    listed = subprocess.run([sys.executable, "-m", "datasette", "plugins"], capture_output=True, check=True).stdout
    [ours] = [plugin for plugin in json.loads(listed) if plugin["name"] == "tapbench-proxy"]
    assert (sorted(ours["hooks"]), ours["static"], ours["templates"]) == (["get_metadata", "startup"], False, False)
    folder = Path(find_spec("tapbench.web.naming").origin).parent
    # From Python 3.12, Datasette looks for these in the folder of a plugin that is a plain module.
    assert [path.name for path in folder.iterdir() if path.name in ("static", "templates")] == []


def test_on_a_large_table_facets_say_what_they_count_and_the_listing_gives_no_count(tmp_path):
    with opened(tmp_path / "large.db", create=True) as db:
        db.execute(
            """with recursive n (i) as (select 1 union all select i + 1 from n where i < 50001)
               insert into conversations (client, started_at, exchanges_count, latest_exchange_id)
               select iif(i <= 7, 'old', 'new'), '', 1, 1 from n"""
        )

    def facet(query):
        found = ui.client.get(f"/large/conversations.json{query}").json()["facet_results"]["client"]
        return found["type"], [(each["value"], each["count"]) for each in found["results"]]

    with Ui(tmp_path / "large.db") as ui:
        assert facet("") == ("latest 20,000 rows", [("new", 20_000)])
        assert facet("?client=old") == ("column", [("old", 7)])
        counts = {table["name"]: table["count"] for table in ui.client.get("/large.json").json()["tables"]}
        assert (counts["conversations"], counts["exchanges"]) == (None, 0)
