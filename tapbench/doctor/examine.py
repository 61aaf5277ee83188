"""Runs the doctor: the server and its context, then the four layers on each API that it offers, then each agent."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tapbench.agents.registry import known_agents
from tapbench.config import Target
from tapbench.doctor.agent_fit import judge_fit
from tapbench.doctor.context import context_check, default_model, described, with_limits
from tapbench.doctor.examination import Examination, ExaminedServer
from tapbench.doctor.report import ApiReport, DoctorReport, api_report
from tapbench.output.progress import working
from tapbench.record.journal import Journal
from tapbench.record.probes import Address
from tapbench.record.process import journal_upkeep, recording
from tapbench.runs.sender import Sender, key_headers
from tapbench.servers.asking import NoAnswer
from tapbench.transport import Transport
from tapbench.wire.dialects import DIALECTS
from tapbench.wire.model import Dialect
from tapbench.wire.write import present

_MAIN_API = "chat"
_NO_SUCH_ROUTE = (404, 405, 501)
_PROBE_S = 5


def examine(database: Path, target: Target, *, context: int | None = None, timeout_s: float = 180) -> DoctorReport:
    """Run the checks on a target. `context` is the number of tokens that the user expects a request to have."""
    endpoint = target.endpoint

    async def main(journal: Journal) -> DoctorReport:
        async with Transport() as transport:
            with journal_upkeep(journal):
                address = Address(transport, endpoint, key_headers(target), min(timeout_s, _PROBE_S))
                model = target.model or await default_model(address)
                examined = ExaminedServer(target, Sender(journal, transport, timeout_s), address, model)
                with working("Waiting for the server's first answer") as now_doing:
                    return await _examine(examined, context, now_doing)

    with recording(database) as journal:
        return asyncio.run(main(journal))


async def _examine(
    examined: ExaminedServer, wanted_context: int | None, now_doing: Callable[[str], None]
) -> DoctorReport:
    main = Examination(examined, _MAIN_API)
    answers, ok, limits = await main.check_server(), False, main.plain
    if answers:
        now_doing(f"Checking tool calls on {DIALECTS[_MAIN_API].path}")
        # Many servers know their context only once the model is loaded.
        running = await described(examined.address, examined.model, main.plain.server_name)
        main.examined = examined = replace(examined, running=running)
        limits = await with_limits(main.plain, running)
        ok = main.add([context_check(running, wanted_context, limits)]) and await main.check_layers()
    # Another API would fare no better on a server that is down, locked, stuck or too small.
    lacks_route = main.plain.status in _NO_SUCH_ROUTE
    goes_on = lacks_route or all(checked.status != "failed" for checked in main.checks if checked.layer is None)
    examinations, apis = {_MAIN_API: main}, {_MAIN_API: api_report(_MAIN_API, ok, main.checks)}
    for name in _other_apis(examined) if goes_on else ():
        now_doing(f"Checking tool calls on {DIALECTS[name].path}")
        examinations[name] = Examination(examined, name, like=main)
        apis[name] = await _check_api(examinations[name], name)
    if lacks_route and all(api.status == "not offered" for name, api in apis.items() if name != _MAIN_API):
        apis, goes_on = {_MAIN_API: apis[_MAIN_API]}, False  # A wrong path or model gets a 404 on every route too.
    agents = []
    for agent in known_agents().values() if goes_on else ():
        now_doing(f"Checking a request in the form that {agent.title} sends")
        api = apis.get(agent.api) or ApiReport(agent.api, DIALECTS[agent.api].path, "not offered")
        own_request = await examinations[agent.api].ask_as(agent) if api.status == "works" else None
        agents.append(judge_fit(agent, api, own_request, examined.context, limits))
    return DoctorReport(
        examined.target.name,
        examined.address.endpoint.root,
        examined.model,
        examined.context,
        ok,
        main.checks,
        main.warnings(ok),
        tuple(apis.values()),
        tuple(agents),
    )


def _other_apis(examined: ExaminedServer) -> list[Dialect]:
    server = examined.running.server.name if examined.running else None
    return [name for name, spec in DIALECTS.items() if name != _MAIN_API and spec.only_server in (None, server)]


async def _check_api(examination: Examination, name: Dialect) -> ApiReport:
    """Check an API, if the server has its route. That is asked off the record, since a missing route is no fault."""
    examined, path = examination.examined, DIALECTS[name].path
    with contextlib.suppress(NoAnswer):
        status, fields = await examined.address.ask(path, present(model=examined.model))
        # LM Studio answers an unknown route with a 200 and an error.
        if status in _NO_SUCH_ROUTE or fields.get("error"):
            return ApiReport(name, path, "not offered")
    ok = await examination.check_server() and await examination.check_layers()
    report = api_report(name, ok, [checked for checked in examination.checks if checked.name != "context"])
    return replace(report, status="unknown") if examination.timed_out else report
