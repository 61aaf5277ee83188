"""Layer 1: does the model stay loaded from one request to the next?"""

from collections.abc import Iterator

from tapbench.diagnose.chances import Feature
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.registry import Symptom, Trait, rule
from tapbench.diagnose.reloads import reload_of
from tapbench.wire.model import Request


@rule(
    "model-reloaded",
    1,
    "warning",
    Trait.CALLS_STILL_RUN,
    Trait.COMPARES_REQUESTS,
    needs=Feature.TURN,
    expected="The model stays loaded between requests.",
)
def model_reloaded(seen: Observation, request: Request) -> Iterator[Symptom]:
    """A request waited seconds for a model that had been loaded before. Not for the first load."""
    if found := reload_of(seen, request):
        yield found
