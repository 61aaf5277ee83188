"""Which model to ask for, and the context that one request really has.

Only a figure for the running model counts. Ollama and LM Studio also list what a model could take, which is often many
times what they loaded it with.
"""

import contextlib

from tapbench.diagnose.observation import Observation, ServerKind
from tapbench.diagnose.servers import MORE_CONTEXT, server_kind
from tapbench.doctor.report import Check, check
from tapbench.record.probes import Address, Llama, Silent
from tapbench.wire.shapes import Object, as_object, as_objects, as_text, first_count

_LISTINGS = (
    ("/api/ps", "models", ("context_length",)),  # Ollama
    ("/api/v0/models", "data", ("loaded_context_length",)),  # LM Studio
    ("/v1/models", "data", ("max_model_len", "context_length", "context_window")),  # vLLM, and hosted servers
)
_SERVER_BY_ROUTE: dict[str, ServerKind] = {"/api/ps": "ollama", "/api/v0/models": "lm-studio"}


async def _listed(address: Address, path: str, key: str) -> list[Object]:
    try:
        return as_objects((await address.ask(path))[1].get(key))
    except Silent:
        return []


async def default_model(address: Address) -> str | None:
    """Return the first model that the server lists, or a router's first loaded one."""
    models = [each for each in await _listed(address, "/v1/models", "data") if "embed" not in as_text(each.get("id"))]
    loaded = [each for each in models if as_object(each.get("status")).get("value") == "loaded"]
    return next(filter(None, (as_text(each.get("id")) for each in loaded or models)), None)


async def real_context(address: Address, llama: Llama | None, model: str | None) -> tuple[int, str] | None:
    """Return the context's size in tokens, and the route that gave it."""
    if llama and llama.snapshot.context:
        return llama.snapshot.context, "/props"
    for path, key, fields in _LISTINGS:
        for entry in await _listed(address, path, key):
            named = as_text(entry.get("id") or entry.get("name")) in (model, f"{model}:latest")
            if named and (tokens := first_count(*map(entry.get, fields))):
                return tokens, path
    return None


async def context_check(
    found: tuple[int, str] | None, wanted: int | None, llama: Llama | None, seen: Observation
) -> Check:
    if found is None:
        unchecked = f", so {wanted:,} tokens cannot be confirmed" if wanted else ""
        return check("context", "unknown", f"The server does not say what its context is{unchecked}.")
    tokens, source = found
    has = f"A request has {tokens:,} tokens, by {source}"
    if wanted is None or tokens >= wanted:
        return check("context", "ok", f"{has}.")
    trained, slots = None, llama.snapshot.slots if llama else None
    if llama:
        with contextlib.suppress(Silent):
            trained = await llama.training_context()
    short = f"{has}, not {wanted:,}."
    if trained and trained < wanted:
        why = f"The model was trained on {trained:,}, and llama-server cuts any larger -c down to that."
        fix = f"Load a model with a longer context, or tell the framework that the context is {tokens:,}."
        return check("context", "failed", f"{short} {why}", fix)
    shared = f" The server has {slots} slots." if slots and slots > 1 else ""
    return check("context", "failed", short + shared, MORE_CONTEXT[_SERVER_BY_ROUTE.get(source) or server_kind(seen)])
