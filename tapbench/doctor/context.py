"""The check of the context that one request really has."""

import contextlib
import dataclasses

from tapbench.diagnose.judge import words_for
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.remedies import MoreContext
from tapbench.doctor.report import Check, check
from tapbench.servers.asking import NoAnswer
from tapbench.servers.base import Running
from tapbench.servers.recognising import recognise
from tapbench.store.snapshots import Probed


async def context_check(running: Running | None, wanted: int | None, seen: Observation) -> Check:
    if running is None or (tokens := running.snapshot.context) is None:
        unchecked = f", so {wanted:,} tokens cannot be confirmed" if wanted else ""
        return check("context", "unknown", f"The server does not say what its context is{unchecked}.")
    has = f"A request has {tokens:,} tokens, by {running.context_source}"
    if wanted is None or tokens >= wanted:
        return check("context", "ok", f"{has}.")
    trained, slots = None, running.snapshot.slots
    with contextlib.suppress(NoAnswer):
        trained = await running.trained_context()
    short = f"{has}, not {wanted:,}."
    if trained and trained < wanted:
        why = f"The model was trained on {trained:,}, and {running.server.title} gives it no more than that."
        fix = f"Load a model with a longer context, or tell the framework that the context is {tokens:,}."
        return check("context", "failed", f"{short} {why}", fix)
    shared = f" The server has {slots} slots." if slots and slots > 1 else ""
    seen = recognise(dataclasses.replace(seen, facts=Probed(running.snapshot, training_context=trained).facts))
    return check("context", "failed", short + shared, words_for(MoreContext(wanted - 1), seen))
