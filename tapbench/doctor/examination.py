"""The doctor's four requests on one API: without a tool, with one, the same streamed, and the call's result sent back.

They are recorded like any other traffic. They are also judged here, at once, by the recorder's own rules.
"""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from tapbench.agents.interface import Agent
from tapbench.assess import findings_of
from tapbench.config import Target
from tapbench.diagnose.observation import Finding, Observation
from tapbench.doctor import layers
from tapbench.doctor.layers import JudgedAnswer
from tapbench.doctor.report import CHECKS, Check, check
from tapbench.record.journal import Source
from tapbench.record.judging import observation
from tapbench.record.probes import Address
from tapbench.record.prompt_probes import PromptProbes
from tapbench.runs.sender import Sender
from tapbench.servers.asking import NoAnswer
from tapbench.servers.base import Running
from tapbench.servers.proving import cost_of_tools
from tapbench.wire.convert import new_request
from tapbench.wire.jsontext import dumps
from tapbench.wire.model import Dialect, Message, Request, Tool
from tapbench.wire.parse import parse_request
from tapbench.wire.shapes import Object

_WEATHER = Tool(
    "get_weather",
    "Get the current weather in a city.",
    {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)
_SYSTEM = Message("system", "You are a helpful assistant.")
_QUESTION = (_SYSTEM, Message("user", "What is the weather in Paris?"))
_OTHER_QUESTION = (_SYSTEM, Message("user", "What is the weather in London?"))  # A conversation of its own.
_RESULT_MARKER = "17"
_RESULT = f'{{"temperature_celsius": {_RESULT_MARKER}, "sky": "hazy"}}'
_OUTPUT_LIMIT = 2048


@dataclass(frozen=True, slots=True)
class ExaminedServer:
    """The server under examination, and the ways to reach it."""

    target: Target
    sender: Sender
    address: Address
    model: str | None
    running: Running | None = None
    probes: PromptProbes = field(default_factory=PromptProbes)

    @property
    def context(self) -> int | None:
        return self.running.snapshot.context if self.running else None


class Examination:
    def __init__(self, examined: ExaminedServer, api: Dialect, like: "Examination | None" = None) -> None:
        """`like` is an earlier examination, from which this one takes what was learnt of the model."""
        self.examined = examined
        self._api = api
        self._takes_few_settings: bool = like._takes_few_settings if like else False
        """OpenAI's reasoning models take neither max_tokens nor a temperature, and fail on a limit of one token."""
        self._answers: list[JudgedAnswer] = []
        self._checks = {name: check(name, "not checked") for name in CHECKS}

    @property
    def checks(self) -> tuple[Check, ...]:
        return tuple(self._checks.values())

    @property
    def plain(self) -> Observation:
        """The exchange that had no tool."""
        return self._answers[0].seen

    @property
    def timed_out(self) -> bool:
        return any(turn.answer.timed_out for turn in self._answers)

    def add(self, checks: Iterable[Check]) -> bool:
        """Keep these checks, and tell whether none has failed so far."""
        self._checks |= {checked.name: checked for checked in checks}
        return all(checked.status != "failed" for checked in self._checks.values())

    async def check_server(self) -> bool:
        plain = await self._ask(self._body(_OTHER_QUESTION, (), 1))
        failure = plain.answer.failure or ""
        if plain.seen.status == 400 and ("max_completion_tokens" in failure or "max_output_tokens" in failure):
            self._takes_few_settings |= "max_completion_tokens" in failure
            self._answers = []
            plain = await self._ask(self._body(_OTHER_QUESTION, (), _OUTPUT_LIMIT))
        return self.add([layers.server_check(plain)])

    async def check_layers(self) -> bool:
        # One token will do if the tool is known to be dropped.
        body = self._body(_QUESTION, [_WEATHER], self._limit)
        first = await self._ask(self._body(_QUESTION, [_WEATHER], 1) if await self._drops_tools(body) else body)
        if not (self.add(layers.first_call_checks(self._answers[0], first)) and self._checks["call"].status == "ok"):
            return False
        streamed = await self._ask(body | {"stream": True})
        if not (self.add([layers.streamed_call_check(streamed)]) and self._checks["parse"].status == "ok"):
            return False
        reply = first.seen.reply
        results = [Message("tool", _RESULT, call_id=call.id, name=call.name) for call in reply.calls]
        last = await self._ask(self._body([*_QUESTION, reply.as_message(), *results], [_WEATHER], self._limit))
        return self.add([layers.result_check(last, _RESULT_MARKER)])

    async def ask_as(self, agent: Agent) -> JudgedAnswer | None:
        """Ask the question in the form that an agent gives its requests. Return None if that is the usual one."""
        body = agent.in_own_form(self._body(_QUESTION, [_WEATHER], self._limit))
        return await self._ask(body) if body else None

    def warnings(self, ok: bool) -> tuple[Finding, ...]:
        """Return a finding for each code that no check reports."""
        reported = {checked.code for checked in self.checks} | {"narrated-call"}
        found = (finding for turn in self._answers for finding in turn.findings if finding.code not in reported)
        return tuple({finding.code: finding for finding in found if ok or finding.severity != "error"}.values())

    @property
    def _limit(self) -> int:
        """vLLM refuses a limit that does not fit the context."""
        return min(_OUTPUT_LIMIT, self.examined.context // 2 if self.examined.context else _OUTPUT_LIMIT)

    def _body(self, messages: Sequence[Message], tools: Sequence[Tool], limit: int) -> Object:
        sampling = {} if self._takes_few_settings else {"temperature": 0}
        body = new_request(self._api, self.examined.model, messages, tools, limit, sampling)
        if self._takes_few_settings and "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")
        return body

    def _parsed(self, body: Object) -> Request:
        return parse_request(self._api, dumps(body).encode())

    async def _drops_tools(self, body: Object) -> bool:
        with contextlib.suppress(NoAnswer):
            if self.examined.running and (cost := await cost_of_tools(self.examined.running, self._parsed(body))):
                return cost.same_prompt
        return False

    async def _ask(self, body: Object) -> JudgedAnswer:
        examined, request = self.examined, self._parsed(body)
        url = examined.address.endpoint.root
        source = Source("tapbench-doctor", examined.target.name, url, "doctor")
        answer = await examined.sender.send(examined.target, source, self._api, dumps(body).encode())
        probed = await examined.probes.probe(examined.running, request, answer.reply) if examined.running else None
        seen = observation(url, request, answer.received, answer.reply, probed)
        self._answers.append(JudgedAnswer(answer, seen, tuple(findings_of(seen))))
        return self._answers[-1]
