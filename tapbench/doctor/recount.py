"""Real token counts for a stored exchange, if the server that answered it still runs as it did then."""

import asyncio
import contextlib
import dataclasses

from tapbench.config import Config
from tapbench.describe.budget import LiveCounts
from tapbench.diagnose.budget import budget_of
from tapbench.endpoint import Endpoint
from tapbench.errors import UsageError
from tapbench.record import ingest, probes
from tapbench.record.probes import Address, Llama, Silent
from tapbench.store import bodies, snapshots
from tapbench.store.database import Db
from tapbench.store.snapshots import Probed
from tapbench.transport import Headers, Transport
from tapbench.wire.convert import to_chat
from tapbench.wire.encoding import decode
from tapbench.wire.exchange import Sent, header
from tapbench.wire.model import Request

_ALL_COUNTS_S = 10


def recount(db: Db, exchange_id: int, config: Config) -> LiveCounts | None:
    """Ask the exchange's server for real counts. Return None if it was never probed, or has changed since."""
    probed = snapshots.of_exchange(db, exchange_id)
    parsed = ingest.parse_sent(bodies.load_sent(db, exchange_id))
    if probed is None or parsed.request is None:
        return None
    with contextlib.suppress(Silent, TimeoutError, UsageError):
        return asyncio.run(_ask(parsed.sent, parsed.request, probed, _key_header(config, parsed.sent.upstream_url)))
    return None


def _key_header(config: Config, url: str) -> Headers:
    targets = (each for each in config.targets.values() if each.url and each.api_key_env and each.endpoint.root == url)
    return [(b"authorization", f"Bearer {target.api_key()}".encode()) for target in list(targets)[:1]]


async def _ask(sent: Sent, request: Request, probed: Probed, key: Headers) -> LiveCounts | None:
    async with Transport() as transport, asyncio.timeout(_ALL_COUNTS_S):
        llama = await probes.find(Address(transport, Endpoint.parse(sent.upstream_url), key), request.model)
        if not isinstance(llama, Llama) or llama.snapshot != probed.snapshot:
            return None
        counts: dict[str, int] = {}
        budget_of(request, count=lambda text: counts.setdefault(text, 0))  # to learn which texts it counts
        for text in counts:
            if (tokens := await llama.count(text)) is None:
                return None
            counts[text] = tokens
        if request.tools and probed.tokens_with_tools is None:
            same, full, bare = await llama.tools(request.tools)
            probed = dataclasses.replace(
                probed, same_prompt_without_tools=same, tokens_with_tools=full, tokens_without_tools=bare
            )
        return LiveCounts(probed.facts, await _count_prompt(llama, sent, request), counts.__getitem__)


async def _count_prompt(llama: Llama, sent: Sent, request: Request) -> int | None:
    """Count the whole rendered prompt. Return None if it has an image, whose tokens are not in the text."""
    if any(message.attachments for message in request.messages):
        return None
    try:
        body = to_chat(request.dialect, decode(sent.body, header(sent.headers, "content-encoding")))
    except ValueError:
        return None
    prompt = await llama.render(body)
    return await llama.count(prompt) if prompt else None
