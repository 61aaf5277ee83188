"""`bench --agent` with the real agents that tests/agents/prepare.sh has installed, on scripted models."""

import json

import psutil
import pytest

from tests.agents.frameworks import KEY, environment
from tests.agents.scripted_model import CONTEXT, WRITERS
from tests.support.product import rows, tapbench
from tests.support.stand_ins import listing
from tests.support.upstream import Upstream, json_reply

pytestmark = [pytest.mark.agents, pytest.mark.usefixtures("only_loopback"), pytest.mark.timeout(900)]

BATTERY = """version: 1
tools:
  - name: count_seeds
    description: Count the seeds.
    parameters: {type: object, properties: {}}
    results: [{result: {seeds: forty-one}}]
tasks:
  - {name: count, conversation: seeds, user: Count seeds, expect: {calls: [{tool: count_seeds}], answer: [forty-one]}}
  - {name: recall, conversation: seeds, user: --Say that again, expect: {max_calls: 0, answer: [forty-one]}}
"""
RIGHT, WRONG = "There are forty-one.", "There are none."


def offered(tools):
    for tool in tools:
        inner = [f"{tool['name']}.{each['name']}" for each in tool.get("tools", ())]
        yield from inner or [tool.get("function", tool).get("name", "")]


def model(says):
    """Call the tool until its result is in the request, which on the second turn it is only if the session was kept."""

    def answer(seen):
        if (write := WRITERS.get(seen.path.partition("?")[0])) is None:
            return json_reply({}, 404)
        names, text, call = list(offered(seen.json.get("tools") or ())), says, None
        if names and b"forty-one" not in seen.body:
            name = next((name for name in names if name.endswith("count_seeds")), None)
            wrapped = {"id": "app__count_seeds", "args": {}}
            text, call = "", ("call_00000001", name or "tool_call", "{}" if name else json.dumps(wrapped))
        return write(seen.json, text if names else "A title", call, (len(seen.body) // 4, 10))

    return answer


@pytest.mark.parametrize(
    ("agents", "targets"),
    [
        (["claude", "codex"], ["right", "wrong"]),
        (["opencode", "hermes"], ["right"]),
        pytest.param(["openclaw"], ["right"], marks=pytest.mark.more_agents),
        pytest.param(["qwen", "pi"], ["right"], marks=pytest.mark.more_agents),
    ],
    ids="-".join,
)
def test_real_agents_run_a_conversation_on_each_target_in_one_command(tmp_path, database, agents, targets):
    home, temporary = tmp_path / "home", tmp_path / "temporary"
    for folder in (home, temporary):
        folder.mkdir()
    (tmp_path / "seeds.yaml").write_text(BATTERY, encoding="utf-8")
    flags = [*(f"--agent={name}" for name in agents), *(f"--to={name}" for name in targets), "--db", database]
    probes = listing("scripted", context=CONTEXT)

    with Upstream(model(RIGHT), probes=probes) as right, Upstream(model(WRONG), probes=probes) as wrong:
        settings = (
            f'[targets.right]\nurl = "{right.url}"\napi_key_env = "AGENT_KEY"\n[targets.wrong]\nurl = "{wrong.url}"'
        )
        (tmp_path / "tapbench.toml").write_text(settings, encoding="utf-8")
        variables = environment(home) | {"TMPDIR": str(temporary)}
        print(tapbench("bench", "seeds.yaml", *flags, env=variables, cwd=tmp_path).stdout)

    sql = "select contender, answer, passed, n_tools, json_extract(detail, '$.mcp_calls') from trials order by id"
    assert rows(database, sql) == [
        (f"{agent}@{target}", RIGHT if target == "right" else WRONG, target == "right", calls, calls)
        for target in targets
        for agent in agents
        for calls in (1, 0)
    ]
    assert {seen.header("authorization") for seen in right.seen if seen.method == "POST"} == {f"Bearer {KEY}"}
    assert rows(database, "select exchange_id, code, evidence from findings") == []
    assert [*home.iterdir(), *temporary.iterdir()] == []
    assert [each.pid for each in psutil.process_iter(["cwd"]) if str(temporary) in (each.info["cwd"] or "")] == []
