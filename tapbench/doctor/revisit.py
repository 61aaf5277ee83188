"""Goes back to the server that answered a stored exchange, to ask it what was not asked at the time."""

import dataclasses
from collections.abc import Mapping

from tapbench.config import Target
from tapbench.endpoint import Endpoint
from tapbench.errors import TapbenchError
from tapbench.record import ingest
from tapbench.record.ingest import Parsed
from tapbench.record.probes import Address
from tapbench.servers import server_named
from tapbench.servers.asking import NoAnswer
from tapbench.servers.base import Running, Snapshot
from tapbench.servers.identifying import find_server
from tapbench.store import exchanges
from tapbench.store.database import Db
from tapbench.transport import Transport
from tapbench.wire.exchange import Received
from tapbench.wire.from_pages import was_refused_from_page

_SHOWN_AS = {"model_file": "model", "template_hash": "template"}


async def server_now(db: Db, parsed: Parsed, transport: Transport, targets: Mapping[str, Target]) -> Running | None:
    """Ask how an exchange's server runs now. Return None if it does not answer.

    An address that came with an import is asked only if it is also a target's. No server is asked about a request
    that it did not accept from a web page.
    """
    assert parsed.request
    url, probed = parsed.sent.upstream_url, parsed.probed
    own = [each for each in targets.values() if each.url and each.endpoint.root == url]
    if not url or (not own and came_from_file(db, parsed)) or is_refused_page(parsed):
        return None
    try:
        key = [(b"authorization", f"Bearer {each.api_key()}".encode()) for each in own if each.api_key_env][:1]
        likely = server_named(probed.snapshot.gateway or probed.snapshot.server if probed else None)
        running = await find_server(Address(transport, Endpoint.parse(url), key), parsed.request.model, likely=likely)
    except (NoAnswer, TapbenchError):
        return None
    return running if _is_loaded_for(db, parsed, running) else dataclasses.replace(running, ready=False)


def is_refused_page(parsed: Parsed) -> bool:
    return was_refused_from_page(parsed.sent.headers, parsed.received or Received("running"))


def came_from_file(db: Db, parsed: Parsed) -> bool:
    found = exchanges.find(db, parsed.sent.uid)
    return found is not None and exchanges.is_imported(db, found[0])


def changes_since(then: Snapshot, now: Snapshot) -> list[str]:
    """Name what is known to differ between two snapshots. Support for tools only follows from the template."""
    before, after = dataclasses.asdict(then), dataclasses.asdict(now)
    differing = (name for name in before if None not in (before[name], after[name]) and before[name] != after[name])
    return [_SHOWN_AS.get(name, name) for name in differing if name != "supports_tools"]


def _is_loaded_for(db: Db, parsed: Parsed, running: Running) -> bool:
    """Tell whether the model still runs as the latest request loaded it, and this request would load it alike."""
    assert parsed.request
    if (key := running.server.load_key(parsed.request)) is None:
        return True
    latest_id = exchanges.latest_post_to(db, parsed.sent.upstream_url)
    latest = ingest.load(db, latest_id) if latest_id else None
    if not (latest and latest.request and latest.probed):
        return False
    return running.server.load_key(latest.request) == key and latest.probed.snapshot.context == running.snapshot.context
