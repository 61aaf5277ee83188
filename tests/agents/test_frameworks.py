"""Real Hermes Agent and real OpenClaw run `fitness`. The scripted model calls only the simulated tracker."""

import json
import re

import pytest

from tests.agents.frameworks import KEY, environment, gateway, set_up_hermes, set_up_openclaw, stdio_tools
from tests.bench.model import playing, text_of
from tests.bench.scripts import RIGHT
from tests.support.llama import free_port
from tests.support.product import Process, Proxy, rows, tapbench

pytestmark = [
    pytest.mark.agents,
    pytest.mark.more_agents,
    pytest.mark.usefixtures("only_loopback"),
    pytest.mark.timeout(1800),
]


@pytest.fixture
def proxy(database, upstream):
    upstream.answer = playing(RIGHT, usage=(100, 10))
    with Proxy(database, upstream.url) as running:
        yield running


def run_fitness(home, database, name, repeats, **target):
    lines = [f"{key} = {json.dumps(value)}" for key, value in (target | {"client": f"{name}-bench"}).items()]
    (home / "tapbench.toml").write_text("\n".join([f"[targets.{name}]", *lines]), encoding="utf-8")
    flags = ("--to", name, "--allow-destructive", "--repeat", repeats, "--db", database)
    with Process("bench", "fitness", *flags, env=environment(home)) as bench:
        assert bench.process.wait() == 0, bench.output
        print(bench.output)
    sql = """select reason, n_tools, duplicate_calls, parse_ok, hit_cap, json_extract(detail, '$.mcp_calls')
             from trials order by id"""
    assert rows(database, sql) == [("every check passed", n, 0, 1, 0, n) for n in (1, 4, 0, 1, 2)] * repeats
    answers = [(scripts[0].answer,) for scripts in RIGHT["fitness"].values()]
    assert rows(database, "select answer from trials order by id") == answers * repeats
    report = json.loads(tapbench("bench", "--resume", 1, "--json", "--db", database, env=environment(home)).stdout)
    sql = "select count(*), sum(has_tools) from exchanges where origin = 'proxy' and dialect is not null and trial_id"
    [(model_calls, turns)] = rows(database, sql)
    assert turns == 13 * repeats
    assert report["contenders"][0]["completion_tokens"] == 10 * model_calls
    assert [(pairing["framework"], pairing["model"]) for pairing in report["matrix"]] == [(f"{name}-bench", "scripted")]


def imported_by_each_sync(upstream):
    """As the model was told it. A tracker that was not reset would import nothing the second time."""
    requests = [seen.json["messages"] for seen in upstream.seen if seen.path.endswith("/chat/completions")]
    results = [[text_of(message) for message in messages if message["role"] == "tool"] for messages in requests]
    return [count for texts in results if texts for count in re.findall(r"imported\W+(\d+)", texts[-1])[:1]]


def test_hermes_agent_through_its_endpoint_with_tools_on_stdio(tmp_path, database, upstream, proxy):
    set_up_hermes(tmp_path, proxy, stdio_tools(database))
    port = free_port()
    variables = {"API_SERVER_ENABLED": "true", "API_SERVER_KEY": KEY, "API_SERVER_PORT": str(port)}
    with gateway("hermes", tmp_path, port, **variables) as url:
        run_fitness(tmp_path, database, "hermes", 2, url=url, model="hermes-agent", api_key_env="AGENT_KEY")
    assert imported_by_each_sync(upstream) == ["2", "2"]


def test_hermes_agent_as_a_command_with_tools_on_http(tmp_path, database, proxy):
    with Process("mcp", "fitness", "--port", 0, "--db", database) as tools:
        set_up_hermes(tmp_path, proxy, {"url": tools.wait_for(r"http://\S+/mcp")[0]})
        run_fitness(tmp_path, database, "hermes", 1, command=["hermes", "chat", "-Q", "-q", "{prompt}"])


def test_openclaw_through_its_endpoint_with_tools_on_stdio(tmp_path, database, upstream, proxy):
    port = free_port()
    set_up_openclaw(tmp_path, proxy, stdio_tools(database), port)
    with gateway("openclaw", tmp_path, port) as url:
        run_fitness(tmp_path, database, "openclaw", 2, url=url, model="openclaw/default", api_key_env="AGENT_KEY")
    assert imported_by_each_sync(upstream) == ["2", "2"]


def test_openclaw_as_a_command_with_tools_on_http(tmp_path, database, upstream, proxy):
    with Process("mcp", "fitness", "--port", 0, "--db", database) as tools:
        server = {"url": tools.wait_for(r"http://\S+/mcp")[0], "transport": "streamable-http"}
        set_up_openclaw(tmp_path, proxy, server, free_port())
        command = ["openclaw", "agent", "--local", "--session-id", "{session}", "-m", "{prompt}"]
        run_fitness(tmp_path, database, "openclaw", 1, command=command)
    assert imported_by_each_sync(upstream) == ["2"]
