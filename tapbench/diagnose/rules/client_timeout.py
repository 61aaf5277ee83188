"""Layer 4: does the client give up before the server has begun to answer?"""

from collections.abc import Iterator

from tapbench.diagnose.cache_remedies import LongerTimeout
from tapbench.diagnose.chances import Feature
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.registry import Symptom, Trait, rule
from tapbench.output.text import duration
from tapbench.wire.model import Request

_SHORTEST_MS = 400
_JITTER_MS = 150
_JITTER_SHARE = 0.02


@rule(
    "client-timeout",
    4,
    "error",
    Trait.COMPARES_REQUESTS,
    needs=Feature.AS_LARGE,
    expected="The client waits until the first token comes.",
)
def client_timeout(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The client left more than once after the same wait, before the first token. Not for one cancelled request."""
    waited = seen.latency_ms or 0
    if not seen.left_unanswered or waited < _SHORTEST_MS:
        return
    alike = sum(abs(earlier - waited) <= max(_JITTER_MS, _JITTER_SHARE * waited) for earlier in seen.earlier_waits)
    if alike:
        awaited = "the first token" if request.stream else "the reply, which it had not asked to be streamed"
        yield Symptom(
            f"The client left after {duration(waited)}, before {awaited}. It has now done so {alike + 1} times after "
            "the same wait, so that is its timeout.",
            (LongerTimeout(), "Or shorten the wait: `tapbench profile` shows where the time goes."),
        )
