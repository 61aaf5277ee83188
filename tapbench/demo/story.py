"""What the demo does, given three servers. The recording was made by running this same story on real ones."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import httpx

from replay import edits, engine, plan, report
from tapbench.config import Target
from tapbench.describe.findings import finding_lines
from tapbench.describe.line import exchange_line
from tapbench.endpoint import Endpoint
from tapbench.output.document import as_text
from tapbench.output.text import one_line, safe
from tapbench.proxy.listen import in_background
from tapbench.record.process import recording
from tapbench.runs.lifecycle import claim
from tapbench.runs.runner import RunOptions
from tapbench.serve.proxy import ProxySettings, relay
from tapbench.store import exchanges, findings
from tapbench.store.database import Db, opened
from tapbench.store.selection import Selection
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


class Servers(NamedTuple):
    broken: str
    fixed: str
    smaller: str


def play(database: Path, servers: Servers, say: Callable[[str], None]) -> None:
    def scene(title: str, client: str, url: str, questions: list[str]) -> None:
        say(f"\n== {title}")
        after = exchanges.last_end_order(db)
        with _proxy(database, client, url) as agent:
            for question in questions:
                _converse(agent, question)
        say("\n".join(_exchange_lines(db, after, questions)))

    with opened(database, create=True) as db:
        questions = list(_RESULTS)
        scene("1. SmolLM2-360M, started with --chat-template chatml", "before", servers.broken, questions[:1])
        scene("2. The same request and more, after the fix: a template with tools", "after", servers.fixed, questions)
        say("\n== 3. Would the smaller SmolLM2-135M do? The same traffic, replayed on it")
        contender = edits.contender(Target("smollm2-135m", servers.smaller))
        work = plan.choose(db, Selection(clients=("after",)), repeats=1, follow=False)
        run = claim(db, engine.REPLAY, plan.request(db, work, [contender]))
        run.execute(RunOptions())
        say("\n" + as_text(report.blocks(report.build(db, run.id))))


@contextlib.contextmanager
def _proxy(database: Path, client: str, upstream: str) -> Iterator[httpx.Client]:
    settings = ProxySettings({f"llama-{client}": Endpoint.parse(upstream)})
    with (
        recording(database) as journal,
        in_background(lambda listener, stop: relay(settings, journal, listener, stop)) as url,
        httpx.Client(base_url=f"{url}/t/{client}/v1", trust_env=False, timeout=None) as agent,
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
        if exchange.previous_id is None:
            yield f"\nUser: {next(asked)}"
        yield exchange_line(exchange)
        if exchange.content:
            yield safe(f"Model: {one_line(exchange.content, 160)}")
        yield from map(finding_lines, findings.of_exchange(db, exchange.id))
