"""Chooses the requests that `verify` sends for each fault, and where they go."""

import dataclasses
from collections.abc import Sequence

from replay import edits
from replay.captures import Unsendable
from tapbench.config import Config, Target
from tapbench.diagnose.judge import RULES, Trait
from tapbench.diagnose.known_codes import muted
from tapbench.output.commands import pasteable
from tapbench.runs.lifecycle import NewRun
from tapbench.store import exchanges, faults
from tapbench.store.database import Db
from tapbench.store.faults import Fault
from tapbench.store.runs import Contender, Task
from tapbench.verify.recorded import JudgedCapture, load_original
from tapbench.verify.stored import FAULT_UNIT, HEALTHY_UNIT, FaultSpec, RequestSpec, VerifySettings
from tapbench.wire.dialects import DIALECTS

DEFAULT_MAX_REQUESTS = 200
_OWN_REQUESTS = 3
_CANDIDATES = 20
_HEALTHY_REQUESTS = 5
_AGENTS_TRAITS = {Trait.AGENT_CURES, Trait.ABOUT_HISTORY, Trait.ABOUT_EARLIER_CALLS}
_AGENTS_CAUSES = {("image-dropped", "replaced by the client"), ("upstream-error", "status 401")}
_WRONG_PATH_CAUSES = ("status 404", "status 405", "unreadable")
_RUN_AGAIN = "Then run the agent again, and its traffic will show whether the fault is gone."


def new_run(
    db: Db,
    fault_ids: Sequence[int],
    target: Target | None,
    config: Config,
    max_requests: int = DEFAULT_MAX_REQUESTS,
    max_tries: int = 0,
) -> NewRun:
    """Plan a run for these faults, or for the open ones. With no target, each goes to its own upstream."""
    chosen = [faults.get(db, fault_id) for fault_id in dict.fromkeys(fault_ids)]
    chosen = chosen or [fault for fault in faults.listed(db, muted(config)) if fault.state == "open"]
    given = edits.contender(target) if target else None
    contenders = {given.name: given} if given else {}
    tasks: dict[str, Task] = {}
    for fault in chosen:
        ids = faults.own_exchanges(db, fault, _CANDIDATES, local=given is None)
        contender = given or (_own_contender(db, ids[0], config, contenders) if ids else None)
        sendable, not_sent = _sendable(db, fault, ids, contender)
        is_own = bool(contender and sendable and (not given or _is_own_upstream(db, fault, ids, contender.target)))
        names = (fault.id, fault.code, fault.cause, fault.client, fault.upstream)
        spec = FaultSpec(*names, faults.clean_needed(db, fault), is_own, not_sent)
        name, unit = contender.name if contender else "", f"{FAULT_UNIT}{fault.id}"
        planned = [_task(unit, each, RequestSpec(name, spec)) for each in sendable or [fault.last_exchange_id]]
        if contender and sendable:
            contenders[name] = contender
            healthy = faults.healthy_exchanges(db, fault, _HEALTHY_REQUESTS, local=given is None)
            planned += [_task(f"{HEALTHY_UNIT}requests", each, RequestSpec(name)) for each in healthy]
        tasks = tasks | {task.key: task for task in planned if task.key not in tasks}
    settings = dataclasses.asdict(VerifySettings(max_requests, max_tries))
    return NewRun([*tasks.values()], [*contenders.values()], 1, settings)


def _task(unit: str, exchange_id: int, spec: RequestSpec) -> Task:
    return Task(f"{unit}-exchange-{exchange_id}", unit, source_exchange_id=exchange_id, spec=dataclasses.asdict(spec))


def _own_contender(db: Db, exchange_id: int, config: Config, taken: dict[str, Contender]) -> Contender:
    """Make a contender of an exchange's address, under a name that no other address has taken."""
    exchange = exchanges.get(db, exchange_id)
    name, url = exchange.upstream, exchange.upstream_url
    if name in taken and taken[name].target.url != url:
        name = url
    return Contender(config.recorded_upstream(name, url))


def _is_own_upstream(db: Db, fault: Fault, ids: Sequence[int], target: Target) -> bool:
    """Return whether a --to is where the fault's traffic goes. A started target has no fixed address, only a name."""
    recorded = exchanges.get(db, ids[0])
    if target.model not in (None, recorded.model) or target.dialect not in (None, recorded.dialect):
        return False
    if target.start:
        return target.name == fault.upstream and not exchanges.is_imported(db, recorded.id)
    return target.endpoint.root == recorded.upstream_url


def _sendable(db: Db, fault: Fault, ids: Sequence[int], contender: Contender | None) -> tuple[list[int], str | None]:
    """Return the exchanges whose requests can show the fault again, or else the reason why there are none."""
    rule = RULES.get(fault.code)
    if rule is None:
        return [], f"This version has no such code. Run: {pasteable('findings', '--recheck')}"
    agent_only = f"Only the agent can cure this, so nothing was sent. {fault.fix} {_RUN_AGAIN}"
    needs_others = f"No single request shows this, so nothing was sent. {fault.fix} {_RUN_AGAIN}"
    if rule.layer == 4 or _AGENTS_TRAITS & {*rule.traits} or (fault.code, fault.cause) in _AGENTS_CAUSES:
        return [], agent_only
    if Trait.COMPARES_REQUESTS in rule.traits or (fault.code, fault.cause) == ("upstream-error", "too large"):
        return [], needs_others
    if contender is None:
        return [], "It is in imported traffic, whose address came from a file. Say where to send it, with --to."
    if contender.target.is_agent:
        return [], "Its upstream is an agent, which would run tools. Name the model's own server, with --to."
    sendable, why = list[int](), needs_others
    for exchange_id in ids:
        try:
            original = load_original(db, exchange_id)
            edits.outgoing(original.capture, contender)
        except Unsendable as error:
            why = f"Exchange {exchange_id} cannot be sent: {str(error).rstrip('.')}."
            continue
        if _went_to_wrong_path(fault, original):
            why = agent_only
        elif any(finding.code == fault.code for finding in original.findings):
            sendable.append(exchange_id)
            if len(sendable) == _OWN_REQUESTS:
                break
    return sendable, None if sendable else why


def _went_to_wrong_path(fault: Fault, original: JudgedCapture) -> bool:
    """Tell whether the fault comes from a wrong base URL."""
    # A run sends to the API's usual path, which would make a wrong base URL look cured.
    capture = original.capture
    is_unusual = capture.sent.path.rstrip("/") != DIALECTS[capture.request.dialect].path
    return is_unusual and fault.code == "upstream-error" and fault.cause in _WRONG_PATH_CAUSES
