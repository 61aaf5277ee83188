import json
import os
import shutil
import socket
import subprocess

import pytest
from ruamel.yaml import YAML

from tests.support.captures import capture
from tests.support.faulty import unparsed
from tests.support.histories import whole_session
from tests.support.product import Process, tapbench
from tests.support.upstream import call, chat_reply, json_reply, tool

REQUEST = {
    "model": "local",
    "messages": [{"role": "system", "content": "Rule. " * 500}, {"role": "user", "content": "It's $HOME, \x1b[31mné?"}],
    "tools": [tool("look", q="string")],
}


def test_log_filters_and_prints_json(db, database):
    for client in ("one", "two", "one"):
        capture(db, REQUEST, client=client)
    listed = json.loads(tapbench("log", "--client", "one", "--json", "--db", database).stdout)
    assert [(row["id"], row["system_chars"], row["content"]) for row in listed] == [
        (1, 3000, "hello"),
        (3, 3000, "hello"),
    ]


def test_log_is_not_crowded_by_token_counting_and_discovery(db, database):
    capture(db, REQUEST)
    capture(db, {"input": "Embed this."}, path="/v1/embeddings")
    for _ in range(10):
        capture(db, REQUEST, path="/v1/messages/count_tokens", client="asker")
        capture(db, b"", json_reply({}, 404), method="GET", path="/api/tags", client="asker")
    lines = tapbench("log", "--db", database).stdout.splitlines()
    assert [(line.split()[0], "session 1" in line) for line in lines] == [("#1", True), ("#2", False)]
    assert len(json.loads(tapbench("log", "--json", "--limit", 99, "--db", database).stdout)) == 22
    assert len(tapbench("log", "--failed", "--db", database).stdout.splitlines()) == 10
    only = "Only token-counting and discovery requests match. --json lists them.\n"
    assert tapbench("log", "--client", "asker", "--db", database).stderr == only


@pytest.mark.parametrize(
    ("filters", "ids"),
    [("--session 1", [1, 2, 3, 4, 5, 6]), ("--upstream far", [7]), ("--session 1,2 --upstream http://far:1", [7])],
)
def test_log_filters_by_session_and_upstream(db, database, filters, ids):
    whole_session(db)
    capture(db, REQUEST, upstream="far", upstream_url="http://far:1")
    listed = json.loads(tapbench("log", *filters.split(), "--json", "--db", database).stdout)
    assert [row["id"] for row in listed] == ids


def test_log_follow_prints_what_is_there_and_then_what_comes(db, database):
    capture(db, b"", method="GET", path="/one", client="mine")
    with Process("log", "--follow", "--client", "mine", "--db", database) as log:
        log.wait_for("/one")
        capture(db, b"", method="GET", path="/other", client="theirs")
        capture(db, b"", method="GET", path="/two", client="mine")
        log.wait_for("/two")
        assert log.stop(2) == 0
    assert [line.split()[0] for line in log.output.splitlines()] == ["#1", "#3"]


def test_show_is_readable_folds_long_text_and_disarms_escapes(db, database):
    capture(db, REQUEST, chat_reply(calls=[call("look", {"q": "x"})]))
    page = tapbench("show", 1, "--db", database).stdout
    for part in ("[2,400 more characters; --full shows them]", "It's $HOME, \\x1b[31mné?", '-> look({"q": "x"})'):
        assert part in page
    assert tapbench("show", 1, "--full", "--db", database).stdout.count("Rule.") == 500


def test_show_names_a_missing_exchange(db, database):
    assert tapbench("show", 7, "--db", database, status=1).stderr.startswith("Error: there is no exchange 7.")


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize(
    "body", [json.dumps(REQUEST, ensure_ascii=False).encode() + b" " * 200_000, b"\xff\x00'"], ids=len
)
def test_the_curl_command_sends_the_same_bytes_with_a_key_from_the_environment(db, database, upstream, body):
    headers = [("authorization", "REDACTED"), ("content-type", "application/json"), ("cookie", "REDACTED")]
    capture(db, body, upstream_url=upstream.url, headers=headers, query="q=[1]")
    command = tapbench("show", 1, "--curl", "--db", database).stdout
    subprocess.run(["sh"], input=command.encode(), env=os.environ | {"API_KEY": "k"}, check=True, capture_output=True)
    [seen] = upstream.seen
    assert (seen.path, seen.body) == ("/v1/chat/completions?q=[1]", body)
    assert (seen.header("authorization"), seen.header("cookie")) == ("Bearer k", None)


def test_status_says_what_is_stored_and_which_targets_answer(db, database, upstream, tmp_path):
    upstream.probes = {
        "/locked/v1/models": lambda _: json_reply({"error": "no key"}, 401),
        "/v1/models": lambda _: json_reply({"data": [{"id": "qwen"}]}),
    }
    capture(db, REQUEST, client="hermes")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        (tmp_path / "tapbench.toml").write_text(
            f"""targets.up.url = "{upstream.url}"
            targets.locked.url = "{upstream.url}/locked"
            targets.down.url = "http://127.0.0.1:{deaf.getsockname()[1]}"
            targets.keyless = {{url = "{upstream.url}", api_key_env = "NOT_SET"}}
            targets.agent.command = ["no-such-program"]"""
        )
        status = json.loads(tapbench("status", "--json", "--db", database).stdout)
        page = tapbench("status", "--db", database).stdout
    assert (status["database"], status["holds"]["exchanges"], status["clients"]) == (str(database), 1, {"hermes": 1})
    assert {target["name"]: target["answers"] for target in status["targets"]} == {
        "up": True,
        "locked": False,
        "down": False,
        "keyless": False,
        "agent": False,
    }
    assert page.startswith("No answer from locked, down, keyless, agent. No fault is open.\n")
    for part in ("qwen", "HTTP 401", "cannot reach", "$NOT_SET", "no-such-program is not on PATH"):
        assert part in page


def test_status_leads_with_the_open_faults(db, database, upstream):
    unparsed(db)
    first = tapbench("status", "--to", upstream.url, "--db", database).stdout.splitlines()[0]
    assert first == f"Every target answers. 1 fault is open: tapbench findings --db {database}"


def test_status_works_before_there_is_a_database(database, upstream):
    assert "not made yet" in tapbench("status", "--to", upstream.url, "--db", database).stdout
    assert not database.exists()


@pytest.mark.parametrize(
    ("framework", "keys"),
    [
        ("hermes", ["model", "base_url"]),
        ("openclaw", ["models", "providers", "tap", "baseUrl"]),
        ("opencode", ["provider", "tap", "options", "baseURL"]),
    ],
)
def test_connect_prints_settings_that_parse_and_hold_the_labelled_url(framework, keys):
    value = YAML(typ="safe").load(
        json.loads(tapbench("connect", framework, "--port", 9000, "--json").stdout)["settings"]
    )
    for key in keys:
        value = value[key]
    assert value == f"http://127.0.0.1:9000/t/{framework}/v1"


def test_connect_says_what_to_change_in_docker():
    page = tapbench("connect", "openai", "--client", "my agent").stdout
    assert "export OPENAI_BASE_URL=http://127.0.0.1:8484/t/my%20agent/v1" in page
    assert "export OPENAI_API_BASE=http://127.0.0.1:8484/t/my%20agent/v1" in page
    assert "http://host.docker.internal:8484/t/my%20agent/v1" in page
