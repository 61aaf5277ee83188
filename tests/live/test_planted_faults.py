"""Faults are planted in real servers, named in each API, and cured by the fix that is printed."""

import json
import re
from pathlib import Path

import httpx
import pytest

from tapbench.wire.dialects import DIALECTS
from tapbench.wire.model import Message, ToolCall
from tests.support.llama import WEATHER, WITH_TOOLS, free_port, llama_server
from tests.support.product import Proxy, rows, tapbench, wait_until
from tests.support.real_servers import go_template, ollama, vllm

GOOD = WITH_TOOLS[1]
ROUND = (
    Message("user", 'Weather in "Tromsø" & <Oslo>?'),
    Message("assistant", calls=(ToolCall("call_1", "get_weather", '{"city": "Tromsø"}'),)),
    Message("tool", '{"sky": "sleet",\n"degrees": 2}', call_id="call_1"),
)
NOTE = "The ferry leaves the north pier at nine and is back by noon. " * 4
NOTES = tuple(
    each for n in range(15) for each in (Message("user", f"Note {n}. {NOTE}"), Message("assistant", "Noted."))
)
LONG = (*NOTES, Message("user", "When does it leave?"))
FUNCTION = WEATHER["function"]
TOOL = {
    "responses": {"type": "function", **FUNCTION},
    "messages": {"name": "get_weather", "description": FUNCTION["description"], "input_schema": FUNCTION["parameters"]},
}
LIMIT = {"responses": {"max_output_tokens": 1}, "ollama": {"options": {"num_predict": 1}, "stream": False}}
FOUND = """select code, inferred, evidence, fix from findings join exchanges on exchanges.id = exchange_id
           where client = ? and layer = 1 and code != 'prompt-bloat' order by code"""


class Agent:
    def __init__(self, proxy, database):
        self.proxy, self.database, self.sent = proxy, database, 0

    def send(self, dialect, messages, more_tools=(), **fields):
        """Gives the layer 1 findings of one request, by code."""
        spec, system = DIALECTS[dialect], Message("system", "Be brief.")
        opening = {spec.system_key: system.text} if spec.system_key else {}
        items = spec.write_items([*([] if opening else [system]), *messages], 0)
        body = {"model": "m", **opening, spec.items_key: items, "tools": [TOOL.get(dialect, WEATHER), *more_tools]}
        self.sent += 1
        client = f"request-{self.sent}"
        self.proxy.client.post(f"/t/{client}{spec.path}", json=body | LIMIT.get(dialect, {"max_tokens": 1}) | fields)
        wait_until(lambda: rows(self.database, "select count(end_order) from exchanges") == [(self.sent,)], 60)
        return {code: (inferred, evidence, fix) for code, inferred, evidence, fix in rows(self.database, FOUND, client)}

    def finds_both_losses(self, dialects):
        """Gives the two fixes."""
        for dialect in dialects:
            found = self.send(dialect, ROUND)
            assert {code: each[0] for code, each in found.items()} == {"message-dropped": 0, "tools-dropped": 0}, (
                dialect
            )
            assert "never reached the prompt: get_weather." in found["tools-dropped"][1]
            assert "never saw the result of get_weather (message 4)." in found["message-dropped"][1]
        return found["tools-dropped"][2], found["message-dropped"][2]

    def finds_nothing(self, dialects):
        assert [self.send(dialect, ROUND) for dialect in dialects] == [{}] * len(dialects)
        assert self.send("chat", LONG) == {}
        proved = "select count(*) from probes where json_extract(proof, '$.confirmed') and exchange_id > ?"
        assert rows(self.database, proved, self.sent - len(dialects) - 1) == [(len(dialects) + 1,)]

    def prompt(self):
        return tapbench("show", self.sent, "--prompt", "--db", self.database).stdout


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def agent(database, port):
    with Proxy(database, f"http://127.0.0.1:{port}") as proxy:
        yield Agent(proxy, database)


@pytest.fixture
def broken(tmp_path):
    """A template that shows neither the tools nor what they return."""
    text = (
        Path(GOOD)
        .read_text()
        .replace("if tools", "if false")
        .replace("' + message.content + '<|im_end|>", "<|im_end|>")
    )
    (path := tmp_path / "broken.jinja").write_text(text)
    return path


@pytest.mark.live
def test_llama_servers_faults_are_proved_and_its_fixes_cure_them(agent, port, broken, database):
    apis = ("chat", "responses", "messages")
    with llama_server("135M", "-t", 1, "--chat-template-file", broken, port=port, context=512):
        fixes = agent.finds_both_losses(apis)
        assert '⟦MISSING, left out: the result of get_weather (message 4) “{"sky": "sleet",' in agent.prompt()
        size = re.search(r"with -c (\d+) or more", agent.send("chat", LONG)["context-overflow"][2])[1]
    assert all("--chat-template-file" in fix for fix in fixes)
    with llama_server("135M", "-t", 1, "--chat-template-file", GOOD, port=port, context=size):
        agent.finds_nothing(apis)
        tide = {"type": "function", "name": "high_tide", "description": "When the tide is high.", "parameters": {}}
        grouped = agent.send("responses", ROUND, [{"type": "namespace", "name": "mcp__sea", "tools": [tide]}])
        inferred, evidence, fix = grouped["tools-dropped"]
        assert (inferred, "of which 1 never reached the prompt: mcp__sea.high_tide." in evidence) == (0, True)
        assert "as plain function tools" in fix
        assert agent.send("responses", ROUND, [tide]) == {}
        assert (
            "has changed since: its template and context." in tapbench("show", 1, "--prompt", "--db", database).stdout
        )
    assert rows(database, "select distinct server from exchanges") == [("llama-server",)]


@pytest.mark.live
def test_ollamas_faults_are_proved_and_its_fixes_cure_them(agent, port, database):
    with ollama(go_template(tools=False, results=False), port=port, OLLAMA_CONTEXT_LENGTH="512") as url:
        fixes = agent.finds_both_losses(DIALECTS)
        for dialect in DIALECTS:
            found = agent.send(dialect, LONG, stream=True)
            inferred, evidence, fix = found["prompt-truncated"]
            assert (inferred, sorted(found)) == (0, ["prompt-truncated", "tools-dropped"]), dialect
            assert re.search(r"messages 2 to \d+ of 32, from “Note 0\..* The context holds 512 tokens", evidence)
        assert "⟦MISSING, cut to fit: the user's text (message 2) “Note 0." in agent.prompt()
        agent.send("ollama", ROUND, keep_alive=0)
        wait_until(lambda: httpx.get(f"{url}/api/ps", trust_env=False).json() == {"models": []})
        tapbench("show", agent.sent, "--prompt", "--db", database, status=1)
        assert httpx.get(f"{url}/api/ps", trust_env=False).json() == {"models": []}
    assert all("a Modelfile with a TEMPLATE that renders" in fix for fix in fixes)
    name, size = re.search(r"Set (\w+) to (\d+) or more", fix).groups()
    with ollama(go_template(), port=port, **{name: size}):
        agent.finds_nothing(DIALECTS)
    assert rows(database, "select distinct server from exchanges") == [("ollama",)]
    assert rows(database, "select distinct cached_tokens from exchanges where dialect = 'responses'") == [(None,)]


@pytest.mark.vllm
@pytest.mark.timeout(900)
def test_vllms_faults_are_proved_and_its_fixes_cure_them(agent, port, broken, database):
    apis = ("chat", "responses", "messages")
    with vllm("--chat-template", broken, "--max-model-len", 512, port=port):
        fixes = agent.finds_both_losses(apis)
        context = re.search(r"with (\S+) (\d+) or more", agent.send("chat", LONG)["context-overflow"][2]).groups()
    assert all("--chat-template set to" in fix for fix in fixes)
    with vllm("--chat-template", GOOD, *context, "--enable-per-request-metrics", port=port):
        agent.finds_nothing(apis)
        inferred, evidence, _ = agent.send("chat", LONG, truncate_prompt_tokens=200)["prompt-truncated"]
        assert (inferred, "truncate_prompt_tokens keeps 200 tokens" in evidence) == (0, True)
    assert rows(database, "select distinct server from exchanges") == [("vllm",)]
    [(prompt_ms, timings)] = rows(database, "select prompt_ms, server_timings from exchanges where id = ?", agent.sent)
    assert prompt_ms == json.loads(timings)["metrics"]["time_to_first_token_ms"] > 0
