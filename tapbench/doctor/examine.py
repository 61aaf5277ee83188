"""The doctor's four requests: without a tool, with one, the same streamed, and the call's result sent back.

They are recorded like any other traffic. They are also judged here, at once, by the recorder's own rules.
"""

import asyncio
import contextlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tapbench.assess import findings_of
from tapbench.config import Target
from tapbench.diagnose.observation import Finding
from tapbench.doctor import layers
from tapbench.doctor.context import context_check
from tapbench.doctor.layers import JudgedAnswer
from tapbench.doctor.report import CHECKS, Check, DoctorReport, check
from tapbench.record.journal import Journal, Source
from tapbench.record.judging import observation
from tapbench.record.probes import Address
from tapbench.record.process import journal_upkeep, recording
from tapbench.record.prompt_probes import PromptProbes
from tapbench.runs.sender import Sender, key_headers
from tapbench.servers import server_named
from tapbench.servers.asking import NoAnswer
from tapbench.servers.base import Running
from tapbench.servers.finding import find_server
from tapbench.servers.proving import cost_of_tools
from tapbench.transport import Transport
from tapbench.wire.convert import chat_body
from tapbench.wire.model import Message, Tool
from tapbench.wire.parse import parse_request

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
_PROBE_S = 5


def examine(database: Path, target: Target, *, context: int | None = None, timeout_s: float = 180) -> DoctorReport:
    """Run the checks on a target. `context` is the number of tokens that the user expects a request to have."""
    endpoint = target.endpoint

    async def main(journal: Journal) -> DoctorReport:
        async with Transport() as transport:
            with journal_upkeep(journal):
                address = Address(transport, endpoint, key_headers(target), min(timeout_s, _PROBE_S))
                examination = _Examination(target, Sender(journal, transport, timeout_s), address)
                ok = await examination.check_server(context) and await examination.check_layers()
                return examination.report(ok)

    with recording(database) as journal:
        return asyncio.run(main(journal))


class _Examination:
    def __init__(self, target: Target, sender: Sender, address: Address) -> None:
        self._target = target
        self._sender = sender
        self._address = address
        self._model = target.model
        self._limit_name = "max_tokens"
        self._sampling: dict[str, Any] = {"temperature": 0}
        self._running: Running | None = None
        self._probes = PromptProbes()
        self._context: int | None = None
        self._answers: list[JudgedAnswer] = []
        self._checks = {name: check(name, "not checked") for name in CHECKS}

    async def check_server(self, wanted: int | None) -> bool:
        """Check that the server answers, then its context, which many know only once the model is loaded."""
        self._model = self._model or await self._default_model()
        plain = await self._ask(_OTHER_QUESTION, (), 1)
        if plain.seen.status == 400 and "max_completion_tokens" in (plain.answer.failure or ""):
            # OpenAI's reasoning models take neither max_tokens nor a temperature, and fail on a limit of one token.
            self._limit_name, self._sampling, self._answers = "max_completion_tokens", {}, []
            plain = await self._ask(_OTHER_QUESTION, (), _OUTPUT_LIMIT)
        if not self._add([layers.server_check(plain)]):
            return False
        with contextlib.suppress(NoAnswer):
            likely = server_named(plain.seen.server_name)
            self._running = await find_server(self._address, self._model, likely=likely)
        self._context = self._running.snapshot.context if self._running else None
        return self._add([await context_check(self._running, wanted, plain.seen)])

    async def check_layers(self) -> bool:
        # vLLM refuses a limit that does not fit the context. One token will do if the tool is known to be dropped.
        limit = min(_OUTPUT_LIMIT, self._context // 2 if self._context else _OUTPUT_LIMIT)
        first = await self._ask(_QUESTION, [_WEATHER], 1 if await self._drops_tools() else limit)
        if not (self._add(layers.first_call_checks(self._answers[0], first)) and self._checks["call"].status == "ok"):
            return False
        streamed = await self._ask(_QUESTION, [_WEATHER], limit, stream=True)
        if not (self._add([layers.streamed_call_check(streamed)]) and self._checks["parse"].status == "ok"):
            return False
        reply = first.seen.reply
        results = [Message("tool", _RESULT, call_id=call.id) for call in reply.calls]
        history = [*_QUESTION, reply.as_message(), *results]
        last = await self._ask(history, [_WEATHER], limit)
        return self._add([layers.result_check(last, _RESULT_MARKER)])

    def report(self, ok: bool) -> DoctorReport:
        checks = tuple(self._checks.values())
        reported = {checked.code for checked in checks} | {"narrated-call"}
        warnings: dict[str, Finding] = {
            finding.code: finding
            for turn in self._answers
            for finding in turn.findings
            if finding.code not in reported and (ok or finding.severity != "error")
        }
        url = self._address.endpoint.root
        return DoctorReport(self._target.name, url, self._model, self._context, ok, checks, tuple(warnings.values()))

    def _add(self, checks: Iterable[Check]) -> bool:
        """Keep these checks, and tell whether none has failed so far."""
        self._checks |= {checked.name: checked for checked in checks}
        return all(checked.status != "failed" for checked in self._checks.values())

    async def _ask(
        self, messages: Sequence[Message], tools: Sequence[Tool], limit: int, **settings: Any
    ) -> JudgedAnswer:
        body = chat_body(self._model, messages, tools, **{self._limit_name: limit}, **self._sampling, **settings)
        url = self._address.endpoint.root
        source = Source("tapbench-doctor", self._target.name, url, "doctor")
        answer = await self._sender.send(self._target, source, "chat", body)
        request = parse_request("chat", body)
        probed = await self._probes.probe(self._running, request, answer.reply) if self._running else None
        seen = observation(url, request, answer.received, answer.reply, probed)
        self._answers.append(JudgedAnswer(answer, seen, tuple(findings_of(seen))))
        return self._answers[-1]

    async def _default_model(self) -> str | None:
        """Return the first model that the server lists, or a router's first loaded one."""
        with contextlib.suppress(NoAnswer):
            running = await find_server(self._address, None)
            return next((name for name in await running.models() if "embed" not in name), None)
        return None

    async def _drops_tools(self) -> bool:
        request = parse_request("chat", chat_body(self._model, _QUESTION, [_WEATHER]))
        with contextlib.suppress(NoAnswer):
            cost = await cost_of_tools(self._running, request) if self._running else None
            return bool(cost and cost.same_prompt)
        return False
