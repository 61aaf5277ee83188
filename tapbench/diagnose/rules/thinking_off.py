"""Layer 3: does the server turn thinking off when the request says so?"""

from collections.abc import Iterator

from tapbench.diagnose.chances import Feature
from tapbench.diagnose.excerpts import quote
from tapbench.diagnose.observation import Observation, system_text
from tapbench.diagnose.prose import last_user_text
from tapbench.diagnose.quoting import split_thinking
from tapbench.diagnose.registry import Fix, Symptom, Trait, rule
from tapbench.diagnose.remedies import ThinkingOff
from tapbench.wire.jsontext import dumps
from tapbench.wire.model import Request
from tapbench.wire.switches import thinking_off_switches

_FEWEST_CHARS = 20
_SOFT_SWITCH = "/no_think"


@rule(
    "thinking-off-ignored",
    3,
    "warning",
    Trait.CALLS_STILL_RUN,
    unless=("empty-reply",),
    needs=Feature.THINKING_OFF,
    expected="No reasoning comes, since the request turns thinking off.",
)
def thinking_off_ignored(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The request turns thinking off, and reasoning comes. Not when the effort is only low."""
    thought = seen.reply.reasoning.strip() or split_thinking(seen.reply.content)[0].strip()
    if len(thought) < _FEWEST_CHARS:
        return
    switches = {name: f"{name}: {dumps(value)}" for name, value in thinking_off_switches(request).items()}
    if not switches and _ends_with_soft_switch(request):
        switches = {_SOFT_SWITCH: f"{_SOFT_SWITCH} in its prompt"}
    if switches:
        yield Symptom(
            f"The request turns thinking off with {' and '.join(switches.values())}, but {len(thought):,} characters "
            f"of reasoning came: {quote(thought, 80)}.",
            _fix(seen, request),
            next(iter(switches)),
        )


def _ends_with_soft_switch(request: Request) -> bool:
    asked = last_user_text(request).strip()
    texts = (asked, system_text(request).strip())
    return "/think" not in asked and any(text.endswith(_SOFT_SWITCH) or text.startswith(_SOFT_SWITCH) for text in texts)


def _fix(seen: Observation, request: Request) -> Fix:
    """Name the server's own switch, unless the request has already used it."""
    own = seen.server.advise(ThinkingOff(), seen)
    if own and own.fields and all(request.settings.get(name) == value for name, value in own.fields.items()):
        return (
            "That is this server's own switch, so this model or its chat template does not obey it. Update the server "
            "and the template, or use a model that can answer without thinking, or ask for the lowest effort."
        )
    return ThinkingOff()
