"""The original model as a contender, to measure how often it agrees with itself.

That means nothing if the server has since loaded another model, and clients send a name such as `local` whatever is
loaded. So the server is first asked what it has loaded, and then the model's name in each reply is checked.
"""

import asyncio
import dataclasses
from collections.abc import Sequence

from tapbench.config import Config, Target
from tapbench.endpoint import Endpoint
from tapbench.errors import TapbenchError, UsageError
from tapbench.record.probes import Address
from tapbench.runs.runner import Attempt, Perform
from tapbench.runs.sender import key_headers
from tapbench.servers.asking import NoAnswer
from tapbench.servers.identifying import find_server
from tapbench.store import exchanges, snapshots
from tapbench.store import replay as stored
from tapbench.store.database import Db
from tapbench.store.replay import CapturedServer
from tapbench.store.runs import Contender, Result
from tapbench.transport import Transport
from tapbench.wire.dialects import DIALECTS

NAME = "baseline"


def is_baseline(contender: Contender) -> bool:
    return bool(contender.edits.get(NAME))


def joined(db: Db, config: Config, exchange_ids: Sequence[int], others: Sequence[Contender]) -> list[Contender]:
    """Return the baseline for these captures, and then the others. Refuse a server that now has another model."""
    if any(other.name == NAME for other in others):
        raise UsageError(f"--baseline needs the name {NAME}. Give that target another one.")
    answerers = stored.captured_servers(db, exchange_ids)
    own = {target.endpoint.root for target in config.targets.values() if target.url}
    if any(
        exchanges.is_imported(db, each.exchange_id) and not (each.upstream_url and _url(each) in own)
        for each in answerers
    ):
        raise UsageError(
            "--baseline would send imported captures to an address that came from a file. "
            "If that server is yours, make it a target in tapbench.toml. Otherwise leave out --baseline."
        )
    urls = sorted(set(map(_url, answerers)))
    if len(urls) != 1:
        raise UsageError(
            f"--baseline needs captures from one server, and these are from {', '.join(urls) or 'none'}. "
            "Narrow the selection, as with --from-model."
        )
    known = (t for t in config.targets.values() if t.url and not t.client and t.endpoint.root == urls[0])
    configured = max(known, key=lambda target: target.api_key_env is not None, default=Target(NAME))
    target = dataclasses.replace(configured, name=NAME, url=urls[0], model=None, dialect=None)

    async def check() -> None:
        async with Transport() as transport:
            for answerer in answerers:
                if change := (await _inspect(db, transport, target, answerer)).change:
                    raise TapbenchError(f"no baseline: {change} Load the original model, or leave out --baseline.")

    asyncio.run(check())
    return [Contender(target, {NAME: True}), *others]


def guarded(perform: Perform) -> Perform:
    """Wrap `perform` to count the baseline as unreachable once another model answers. The run can be resumed."""
    inspected: dict[CapturedServer, _Inspection] = {}

    async def checked(attempt: Attempt) -> Result:
        runner, target, source = attempt.runner, attempt.contender.target, attempt.task.source_exchange_id
        answerers = stored.captured_servers(runner.db, [source]) if source and is_baseline(attempt.contender) else []
        if not answerers:
            return await perform(attempt)
        [then] = answerers
        if then not in inspected:
            inspected[then] = await _inspect(runner.db, runner.transport, target, then)
        if change := inspected[then].change:
            return Result("unreachable", error=change)
        result = await perform(attempt)
        reply = attempt.answers[0].reply if attempt.answers else None
        if reply and reply.model and then.served_model:
            # With the same file loaded, another name is only another alias. A later change of name is a change.
            name = inspected[then].name or (reply.model if inspected[then].same_file else then.served_model)
            inspected[then] = dataclasses.replace(inspected[then], name=name)
            if reply.model != name:
                return Result("unreachable", error=_model_changed(target, reply.model, then.served_model))
        return result

    return checked


@dataclasses.dataclass(frozen=True, slots=True)
class _Inspection:
    change: str | None = None
    same_file: bool = False
    name: str | None = None
    """The model name that its replies must have, once the first has come."""


async def _inspect(db: Db, transport: Transport, target: Target, then: CapturedServer) -> _Inspection:
    probed, headers = snapshots.of_exchange(db, then.exchange_id), key_headers(target)
    before = probed.snapshot if probed else None
    # A name that only echoes the request's may never have been in the list.
    is_echo = then.served_model in (None, then.model)
    if is_echo and not before:
        return _Inspection()
    try:
        running = await find_server(Address(transport, target.endpoint, headers), then.model)
        names = [] if is_echo else await running.models()
    except NoAnswer:
        return _Inspection()
    now = running.snapshot
    if before and before.model_file and now.model_file:
        if before.model_file != now.model_file:
            return _Inspection(_model_changed(target, now.model_file, before.model_file))
        if before.template_hash != now.template_hash:
            return _Inspection(f"{target.endpoint.root} now has another chat template than in the captures.")
        return _Inspection(same_file=True)
    replaced = len(names) == 1 and names[0] not in (then.model, then.served_model)
    return _Inspection(_model_changed(target, names[0], then.served_model) if replaced else None)


def _model_changed(target: Target, now: str, before: str | None) -> str:
    return f"{target.endpoint.root} now serves another model, {now}, and the captures are of {before}."


def _url(answerer: CapturedServer) -> str:
    """Return the server's base URL, with any prefix before the API's path, as in /api/v1/chat/completions."""
    path = DIALECTS[answerer.dialect].path
    prefix = answerer.path.removesuffix(path) if answerer.path.endswith(path) else ""
    return Endpoint.parse(answerer.upstream_url + prefix).root
