"""Which model to ask for, and the context that one request really has."""

import contextlib
from dataclasses import replace

from tapbench.diagnose import remedies
from tapbench.diagnose.judge import words_for
from tapbench.diagnose.observation import Observation
from tapbench.doctor.report import Check, check
from tapbench.record.probes import Address
from tapbench.servers import server_named
from tapbench.servers.asking import NoAnswer, is_for_embedding
from tapbench.servers.base import Running
from tapbench.servers.identifying import find_server
from tapbench.servers.recognising import recognise
from tapbench.store.snapshots import Probed


async def described(address: Address, model: str | None, likely: str | None = None) -> Running | None:
    """Return the server's description of itself, or None if it gives none in time."""
    with contextlib.suppress(NoAnswer):
        return await find_server(address, model, likely=server_named(likely))
    return None


async def default_model(address: Address) -> str | None:
    """Return the first model that the server lists, a loaded one before others."""
    with contextlib.suppress(NoAnswer):
        if running := await described(address, None):
            return next((name for name in await running.models() if not is_for_embedding(name)), None)
    return None


async def with_limits(seen: Observation, running: Running | None) -> Observation:
    """Add to an exchange what its server has since said of its context, on which the words of a fix depend."""
    if running is None:
        return seen
    trained = None
    with contextlib.suppress(NoAnswer):
        trained = await running.trained_context()
    return recognise(replace(seen, facts=Probed(running.snapshot, training_context=trained).facts))


def context_check(running: Running | None, wanted: int | None, seen: Observation) -> Check:
    """Hold the context against the wanted one. `seen` is from `with_limits`."""
    if running is None or running.snapshot.context is None:
        unchecked = f", so {wanted:,} tokens cannot be confirmed" if wanted else ""
        return check("context", "unknown", f"The server does not say what its context is{unchecked}.")
    tokens, slots = running.snapshot.context, running.snapshot.slots
    has = f"A request has {tokens:,} tokens, by {running.context_source}"
    if wanted is None or tokens >= wanted:
        return check("context", "ok", f"{has}.")
    short = f"{has}, not {wanted:,}."
    if seen.facts and (trained := seen.facts.training_context) and trained < wanted:
        why = f"The model was trained on {trained:,}, and {running.server.title} gives it no more than that."
        fix = f"Load a model with a longer context, or tell the framework that the context is {tokens:,}."
        return check("context", "failed", f"{short} {why}", fix)
    shared = f" The server has {slots} slots." if slots and slots > 1 else ""
    return check("context", "failed", short + shared, words_for(remedies.MoreContext(wanted - 1), seen))
