"""Judges the answers to a run's own requests at once, with the probes that the recorder would make later."""

import contextlib
import dataclasses

from tapbench.config import Target
from tapbench.diagnose.observation import Observation
from tapbench.record.judging import observation
from tapbench.record.probes import Address
from tapbench.record.prompt_probes import PromptProbes
from tapbench.runs.sender import Answer, key_headers
from tapbench.servers.asking import NoAnswer
from tapbench.servers.base import Running
from tapbench.servers.identifying import find_server
from tapbench.transport import Transport
from tapbench.wire.dialects import DIALECTS
from tapbench.wire.exchange import HeaderPairs, header
from tapbench.wire.model import Dialect
from tapbench.wire.parse import parse_request


class AnswerJudge:
    """Make a new one whenever the target's server is started again, since it keeps what the server said."""

    def __init__(self, transport: Transport, target: Target) -> None:
        self._transport = transport
        self._target = target
        self._servers: dict[str | None, Running | None] = {}
        self._probes = PromptProbes()

    async def observe(self, dialect: Dialect, body: bytes, headers: HeaderPairs, answer: Answer) -> Observation:
        """Describe a request and its answer, ready for `tapbench.assess`."""
        request = parse_request(dialect, body, header(headers, "content-encoding"))
        running = await self.server(request.model) if answer.reply else None
        probed = await self._probes.probe(running, request, answer.reply) if running else None
        seen = observation(self._target.endpoint.root, request, answer.received, answer.reply, probed)
        return dataclasses.replace(seen, path=DIALECTS[dialect].path, request_bytes=len(body))

    async def server(self, model: str | None) -> Running | None:
        """Return the server's description of itself. One that does not answer is not asked again."""
        if model not in self._servers:
            self._servers[model] = None
            with contextlib.suppress(NoAnswer):
                address = Address(self._transport, self._target.endpoint, key_headers(self._target))
                self._servers[model] = await find_server(address, model)
        return self._servers[model]
