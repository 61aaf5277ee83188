"""Real token counts for a stored exchange, if the server that answered it still runs as it did then."""

import asyncio
import contextlib

from tapbench.config import Config
from tapbench.describe.budget import LiveCounts
from tapbench.diagnose.budget import budget_of
from tapbench.doctor.revisit import server_now
from tapbench.record import ingest
from tapbench.record.ingest import Parsed
from tapbench.servers.asking import NoAnswer
from tapbench.servers.proving import examine_prompt
from tapbench.store.database import Db
from tapbench.transport import Transport

_ALL_COUNTS_S = 10


def recount(db: Db, exchange_id: int, config: Config) -> LiveCounts | None:
    """Ask the exchange's server for real counts. Return None if it was never probed, or has changed since."""
    parsed = ingest.load(db, exchange_id)
    if parsed.probed and parsed.request:
        with contextlib.suppress(NoAnswer, TimeoutError):
            return asyncio.run(_ask(db, parsed, config))
    return None


async def _ask(db: Db, parsed: Parsed, config: Config) -> LiveCounts | None:
    request, probed = parsed.request, parsed.probed
    assert request and probed
    async with Transport() as transport, asyncio.timeout(_ALL_COUNTS_S):
        running = await server_now(db, parsed, transport, config.targets)
        if running is None or running.snapshot != probed.snapshot:
            return None
        counts: dict[str, int] = {}
        budget_of(
            request, facts=probed.facts, count=lambda text: counts.setdefault(text, 0)
        )  # to learn which texts it counts
        for text in counts:
            if (tokens := await running.count_text(text)) is None:
                return None
            counts[text] = tokens
        # An image's tokens are not in the rendered text.
        is_counted = (parsed.reply and parsed.reply.usage.prompt_tokens) or any(m.attachments for m in request.messages)
        examined = None if is_counted else await examine_prompt(running, request, None)
        return LiveCounts(probed.facts, examined.rendering.tokens if examined else None, counts.__getitem__)
