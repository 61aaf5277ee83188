"""What the demo does, given three servers. The recording was made by running this same story on real ones."""

import contextlib
import textwrap
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, TypeAlias

import httpx

from replay import edits, plan
from replay.engine import REPLAY
from tapbench import kinds
from tapbench.config import Config, Target
from tapbench.describe.findings import finding_lines
from tapbench.describe.line import exchange_line
from tapbench.endpoint import Endpoint
from tapbench.output.document import as_text
from tapbench.output.text import one_line, safe
from tapbench.proxy.listen import in_background
from tapbench.record.process import recording
from tapbench.runs.lifecycle import RunKind, RunRequest, claim
from tapbench.runs.runner import RunOptions
from tapbench.serve.proxy import ProxySettings, relay
from tapbench.store import exchanges, findings
from tapbench.store.database import Db, opened, timestamp
from tapbench.store.selection import Selection
from tapbench.verify import plan as verify_plan
from tapbench.verify.engine import VERIFY
from tapbench.wire.convert import chat_body
from tapbench.wire.model import Message, Reply, Tool
from tapbench.wire.parse import parse_reply

_CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
_TOOLS = (
    Tool("get_weather", "Get the current weather in a city.", _CITY),
    Tool("get_time", "Get the local time in a city.", _CITY),
)
_SYSTEM = Message("system", "You are a helpful assistant.")
_RESULTS = {
    "What is the weather in Lisbon?": "The weather in Lisbon is rainy, 14C.",
    "What time is it in Tokyo?": "The time in Tokyo is 21:40.",
}


ServerName: TypeAlias = Literal["broken", "fixed", "smaller"]
Start: TypeAlias = Callable[[ServerName], contextlib.AbstractContextManager[str]]
"""Runs one of the servers for a block, and gives its URL. Each has the same address, as after a restart."""


def play(database: Path, start: Start, say: Callable[[str], None]) -> None:
    def run_agent(url: str, questions: list[str]) -> str:
        """Ask the questions through the proxy, and return the time at which that began."""
        began, after = timestamp(), exchanges.last_end_order(db)
        with _proxy(database, url) as agent:
            for question in questions:
                _converse(agent, question)
        say("\n".join(_exchange_lines(db, after, questions)))
        return began

    def execute(kind: RunKind[Any], request: RunRequest) -> None:
        run = claim(db, kind, request)
        run.execute(RunOptions())
        say("\n" + textwrap.indent(as_text(kinds.report(db, run.id).blocks), "  "))

    with opened(database, create=True) as db:
        questions = list(_RESULTS)
        say("\n== 1. SmolLM2-360M, started with --chat-template chatml")
        with start("broken") as url:
            run_agent(url, questions[:1])
        say("\n== 2. The server is restarted with a template that has tools. Did that fix it? `verify` checks")
        with start("fixed") as url:
            execute(VERIFY, verify_plan.new_run(db, (), None, Config()))
            say("\n== 3. The agent again, on the fixed server")
            healthy = Selection(origins=("proxy",), since=run_agent(url, questions))
        say("\n== 4. Would the smaller SmolLM2-135M do? The same traffic, replayed on it")
        with start("smaller") as url:
            work = plan.choose(db, healthy, repeats=1, follow=False)
            execute(REPLAY, plan.request(db, work, [edits.contender(Target("smollm2-135m", url))]))


@contextlib.contextmanager
def _proxy(database: Path, upstream: str) -> Iterator[httpx.Client]:
    settings = ProxySettings({"llama": Endpoint.parse(upstream)})
    with (
        recording(database) as journal,
        in_background(lambda listener, stop: relay(settings, journal, listener, stop)) as url,
        httpx.Client(base_url=f"{url}/t/agent/v1", trust_env=False, timeout=None) as agent,
    ):
        yield agent


def _converse(agent: httpx.Client, question: str) -> None:
    """Act as a minimal agent: ask the question, and answer the model's tool call if there is one."""

    def ask(*messages: Message) -> Reply:
        body = chat_body("local", messages, _TOOLS, stream=True, temperature=0, max_tokens=40)
        answer = agent.post("/chat/completions", content=body, headers={"content-type": "application/json"})
        return parse_reply("chat", [answer.content], status=answer.status_code)

    opening = (_SYSTEM, Message("user", question))
    if (reply := ask(*opening)).calls:
        result = f"{_RESULTS[question]} Now answer the user in one plain sentence."
        ask(*opening, reply.as_message(), *(Message("tool", result, call_id=call.id) for call in reply.calls))


def _exchange_lines(db: Db, after: int, questions: list[str]) -> Iterator[str]:
    (ended := threading.Event()).set()
    asked = iter(questions)
    for exchange in exchanges.follow(db, Selection(), ended, after):
        if exchange.messages_count == 2:  # the system prompt and the question
            yield f"\nUser: {next(asked)}"
        yield exchange_line(exchange)
        if exchange.content:
            yield safe(f"Model: {one_line(exchange.content, 160)}")
        yield from (finding_lines(finding, exchange.id) for finding in findings.of_exchange(db, exchange.id))
