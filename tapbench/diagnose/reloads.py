"""Says whether a request waited for its model to be loaded again, and what made the server do that."""

from tapbench.diagnose.cache_remedies import KeepBothLoaded, KeepLoaded, SteadySetting
from tapbench.diagnose.differences import setting_change
from tapbench.diagnose.excerpts import clip
from tapbench.diagnose.lookback import Lookback
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.registry import Symptom
from tapbench.output.text import duration
from tapbench.wire.model import Request

_LEAST_LOAD_MS = 1000
_LEAST_UNEXPLAINED_MS = 2000
_IDLE_MS = 300_000
"""Servers commonly unload a model after this long. Other work that comes later starts with a first load."""


def waited_to_load(seen: Observation) -> float | None:
    """Return the server's own time for a load or else the time that its clock leaves out, if that is long."""
    if not seen.answered:
        return None
    if (load_ms := seen.server.load_ms(seen.reply)) is not None:
        return load_ms if load_ms >= _LEAST_LOAD_MS else None
    timings = seen.reply.timings
    if seen.latency_ms is None or timings.prompt_ms is None or timings.generation_ms is None:
        return None
    waited = seen.latency_ms - timings.prompt_ms - timings.generation_ms
    return waited if waited >= _LEAST_UNEXPLAINED_MS else None


def reload_of(seen: Observation, request: Request) -> Symptom | None:
    """Explain a load that was not the model's first. Return None if there was none, or it could have been a queue."""
    waited, last = waited_to_load(seen), seen.last_use
    if waited is None or last is None or last.start.overlapped:
        return None
    idle_ms = last.start.idle_ms or 0
    if idle_ms > _IDLE_MS and not last.start.same_session:
        return None
    is_told = seen.server.load_ms(seen.reply) is not None
    is_shown = is_told or "loading_banner" in seen.reply.timings.raw
    if not is_shown and any(other.overlapped for other in last.since):
        return None
    took = (
        f"The server took {duration(waited)} to load the model again."
        if is_told
        else f"The request waited {duration(waited)} before the server began on it, which fits a load of the model."
    )
    if found := _cause(seen, request, last):
        return Symptom(f"{took} {found.evidence}", found.fix, found.cause, inferred=not is_shown)
    if not (is_shown and last.start.same_session) or waited < _LEAST_UNEXPLAINED_MS:
        return None
    unused = f"It had been unused for {duration(idle_ms)}, since exchange {last.start.exchange_id}."
    if idle_ms > _IDLE_MS or seen.server.idle_limit(last.request):
        return Symptom(f"{took} {unused}", KeepLoaded(), "idle", inferred=True)
    left = "What is left: a short idle limit, a restart or crash, or a request that did not come through tapbench."
    return Symptom(f"{took} {unused} {left}", (KeepLoaded(), "Its log says why it unloaded."), "unexplained", True)


def _cause(seen: Observation, request: Request, last: Lookback) -> Symptom | None:
    earlier = f"exchange {last.start.exchange_id}"
    if (limit := seen.server.idle_limit(last.request)) and limit[1] == 0:
        words = f"The request before it, {earlier}, has {limit[0]} 0, which unloads the model after each reply."
        return Symptom(words, KeepLoaded(), limit[0])
    old, new = map(seen.server.loading_settings, (last.request, request))
    if name := next((name for name in old | new if old.get(name) != new.get(name)), None):
        change = setting_change(name, old.get(name), new.get(name))
        words = f"A setting that it loads the model with has changed since {earlier}: {change}."
        return Symptom(words, SteadySetting(name), name)
    if other := next((each for each in reversed(last.since) if not each.same_model), None):
        model = clip(other.model or "another model", 80)
        words = f"Since {earlier}, exchange {other.exchange_id} asked it for {model}."
        return Symptom(words, KeepBothLoaded(), "another model")
    return None
