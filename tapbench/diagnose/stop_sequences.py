"""A stop sequence that ends a reply before its answer."""

from tapbench.diagnose import remedies
from tapbench.diagnose.excerpts import listed
from tapbench.diagnose.formats import SPECIAL_TOKEN
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.registry import Fix, Symptom
from tapbench.wire.model import Request
from tapbench.wire.shapes import as_list, as_object, as_text


def stop_sequences(seen: Observation, request: Request) -> list[str]:
    """Return the stop sequence that ended the reply or, if the server does not say, those that may have."""
    settings = request.settings
    given = settings.get("stop") or settings.get("stop_sequences") or as_object(settings.get("options")).get("stop")
    stops = [seen.reply.stop_sequence] if seen.reply.stop_sequence else as_list(given) or [given]
    return [stop for stop in map(as_text, stops) if stop and not SPECIAL_TOKEN.fullmatch(stop)]


def stopped_by(stops: list[str], seen: Observation, evidence: str, *, while_thinking: bool) -> Symptom:
    """Blame the stop sequences for what the evidence describes."""
    named, is_sure = listed([f"“{stop}”" for stop in stops]), seen.reply.stop_sequence is not None
    which = f"It stopped at the stop sequence {named}." if is_sure else f"The request stops at {named}."
    leave_out = "Have the framework leave that stop sequence out, or use a rarer one."
    fix: Fix = leave_out
    if while_thinking:
        fix = "A stop sequence also matches inside the thinking.", leave_out, "Or:", remedies.ThinkingOff()
    return Symptom(f"{evidence} {which}", fix, "stop sequence", inferred=not is_sure)
