"""Layer 4: does the framework summarise its history again before it has done any work?"""

from collections.abc import Iterator

from tapbench.diagnose.chances import Feature
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.registry import Fix, Symptom, Trait, rule
from tapbench.diagnose.remedies import DeclareContext, MoreContext, Remedy
from tapbench.diagnose.tokens import context_of, estimate_request
from tapbench.output.text import counted
from tapbench.wire.model import Request

_FEW_STEPS = 3
_LITTLE_ROOM = 0.6
"""A prompt that takes this share of the context straight after a summary soon needs another."""


class CompactLater(Remedy, frozen=True):
    agent_setting = "compaction"

    def general_words(self) -> str:
        return (
            "Give it an output limit well below that window: a framework keeps the limit free, and may assume a large "
            "one. Or raise its compaction threshold."
        )


@rule(
    "compaction-loop",
    4,
    "error",
    Trait.COMPARES_REQUESTS,
    Trait.CALLS_STILL_RUN,
    unless=("overflow-spiral",),
    needs=Feature.FOLLOW_UP | Feature.AS_LARGE,
    expected="A summary leaves room for several more steps.",
)
def compaction_loop(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The framework replaces its history with a summary again, at most three steps after it last did."""
    resumed = [at for at, each in enumerate(seen.earlier) if each.compaction == "resumed"]
    if seen.compaction != "resumed" or not resumed:
        return
    steps = sum(each.status == 200 and each.compaction != "summary" for each in seen.earlier[resumed[-1] :])
    if not 0 < steps <= _FEW_STEPS:
        return
    counted_tokens, context = seen.reply.usage.prompt_tokens, context_of(seen)
    tokens = counted_tokens or round(estimate_request(request))
    room = f", of a context of {context:,}" if context else ""
    limit = f" The request keeps {request.max_output_tokens:,} for the reply." if request.max_output_tokens else ""
    yield Symptom(
        f"The framework summarised its history again after only {counted(steps, 'step')}. Straight after the summary, "
        f"the prompt takes {'' if counted_tokens else 'about '}{tokens:,} tokens{room}.{limit}",
        _fix(tokens, context),
    )


def _fix(tokens: int, context: int | None) -> Fix:
    if context and tokens >= _LITTLE_ROOM * context:
        return MoreContext(2 * tokens), "Then raise the framework's context window to match."
    return DeclareContext(context), CompactLater()
