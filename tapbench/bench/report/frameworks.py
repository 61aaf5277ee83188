"""Finds, in the recorded requests, which model answered behind each contender and what its framework sent."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tapbench.bench.report.figures import pass_rate
from tapbench.config import Target
from tapbench.runs.stats import Rate
from tapbench.store import bodies
from tapbench.store.bench import TrialRequest
from tapbench.store.database import Db
from tapbench.store.runs import Trial
from tapbench.wire.convert import chat_settings
from tapbench.wire.model import Json

_SAMPLING = (
    "temperature top_p top_k min_p typical_p seed repeat_penalty repetition_penalty presence_penalty frequency_penalty "
    "max_tokens max_completion_tokens reasoning_effort reasoning chat_template_kwargs parallel_tool_calls"
)


@dataclass(frozen=True, slots=True)
class Pairing:
    """One contender on one model. The sizes and settings are those of the request that opened its first task."""

    contender: str
    framework: str | None
    """The name from `--agent`, or else an agent's client label. None for a model in tapbench's own loop."""
    model: str | None
    pass_rate: Rate | None
    exchange_id: int
    prompt_tokens: int | None
    system_chars: int | None
    tools_count: int | None
    tools_chars: int | None
    sampling: Mapping[str, Json]


def pairings(
    db: Db, target: Target, trials: Sequence[Trial], traffic: Mapping[int, Sequence[TrialRequest]]
) -> Iterator[Pairing]:
    by_model: dict[str | None, list[tuple[Trial, TrialRequest]]] = defaultdict(list)
    for trial in trials:
        sent = [each for each in traffic.get(trial.id, ()) if (each.origin == "proxy") == target.is_agent]
        turns = [each for each in sent if each.tools_count] or sent  # a side call may go to another model
        if turns and trial.result.passed is not None:
            by_model[turns[-1].model].append((trial, turns[0]))
    for model, found in by_model.items():
        first = found[0][1]
        yield Pairing(
            contender=target.name,
            framework=target.agent or target.client,
            model=model,
            pass_rate=pass_rate(trial for trial, _ in found),
            exchange_id=first.id,
            prompt_tokens=first.prompt_tokens,
            system_chars=first.system_chars,
            tools_count=first.tools_count,
            tools_chars=first.tools_chars,
            sampling=_sampling(db, first.id),
        )


def _sampling(db: Db, exchange_id: int) -> dict[str, Json]:
    try:
        request = bodies.load_sent(db, exchange_id).parse()
    except ValueError:
        return {}
    if request is None:
        return {}
    settings = chat_settings(request.dialect, request.settings)
    return {name: settings[name] for name in _SAMPLING.split() if settings.get(name) is not None}
