"""Layer 2: does the model repeat itself until something stops it?"""

from collections.abc import Iterator

from tapbench.diagnose.cycles import Cycle, closing_cycle
from tapbench.diagnose.excerpts import clip
from tapbench.diagnose.formats import SPECIAL_TOKEN
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.registry import Fix, Symptom, Trait, rule
from tapbench.diagnose.remedies import RemoveSetting, SendSetting
from tapbench.diagnose.reply_remedies import SaferBackend
from tapbench.output.text import counted
from tapbench.wire.model import Request
from tapbench.wire.switches import asked_format, sampling_field, sampling_of

_SHORTEST_AT_LIMIT = 200
_SHORTEST_BROKEN_OFF = 1500
"""A reply that was broken off may have been about to end."""
_SHORTEST_WHOLE_REPLY = 30
"""Some servers give up after this many equal tokens."""
_NEUTRAL = {"repeat_penalty": 1, "repetition_penalty": 1, "frequency_penalty": 0, "presence_penalty": 0}
_GREEDY_TEMPERATURE = 0.3
_MODEL_CARD = (
    "Best are the values on the model's card, in the server's defaults too. A higher limit only lengthens the loop."
)


@rule(
    "repetition-loop",
    2,
    "error",
    Trait.EXPLAINS_FAILURE,
    Trait.SHOWN_BY_START,
    expected="The reply ends without repeating itself.",
)
def repetition_loop(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The text, the reasoning or a call ends in a long cycle, at a limit or where it was broken off. The finding names
    the sampling setting; one repeated character points to the backend."""
    reply = seen.reply
    at_limit = seen.hit_output_limit or reply.finish_reason == "repetition"
    if seen.answered and not at_limit:
        return
    arguments = reply.calls[-1].arguments if reply.calls else ""
    texts = (("last call", arguments), ("answer", reply.content), ("reasoning", reply.reasoning))
    where, text = next(((where, text) for where, text in texts if text.strip()), texts[1])
    if not (cycle := closing_cycle(text)):
        return
    is_all_of_it = _is_one_token(cycle) and cycle.chars >= max(_SHORTEST_WHOLE_REPLY, len(text) - 2)
    until = "the limit" if at_limit else "tapbench stopped parsing it" if reply.past_limit else "it was broken off"
    if is_all_of_it or cycle.chars >= (_SHORTEST_AT_LIMIT if at_limit else _SHORTEST_BROKEN_OFF):
        sampling = ", ".join(f"{name} {value}" for name, value in sampling_of(request).items())
        cause, why, fix = _cause_of(cycle, request)
        yield Symptom(
            f"The {where} ends in “{clip(cycle.unit, 120)}”, repeated {counted(cycle.repeats, 'time')} or more, until "
            f"{until}. "
            f"The request {f'has {sampling}' if sampling else 'leaves sampling to the server'}.{why}",
            fix,
            cause,
        )


def _is_one_token(cycle: Cycle) -> bool:
    return len(cycle.unit.strip()) == 1 or bool(SPECIAL_TOKEN.fullmatch(cycle.unit.strip()))


def _cause_of(cycle: Cycle, request: Request) -> tuple[str, str, Fix]:
    """Return the likeliest cause, a sentence on it, and its fix."""
    sampling = sampling_of(request)
    penalties = {
        name: sampling[name] - neutral for name, neutral in _NEUTRAL.items() if sampling.get(name, neutral) != neutral
    }
    if rewarding := next((name for name, above in penalties.items() if above < 0), None):
        why = f" A {rewarding} below {_NEUTRAL[rewarding]} rewards repetition."
        return rewarding, why, SendSetting(sampling_field(request, rewarding), _NEUTRAL[rewarding])
    if cycle.unit.isspace() and (asked := asked_format(request)):
        fix = ("Ask for JSON in the prompt too, and describe its fields there.", "Or:", RemoveSetting(asked.field))
        return asked.field, f" {asked.field} allows endless white space where the model wants to write other text.", fix
    if _is_one_token(cycle):
        return "backend", " One token over and over points to a numerical fault, not to sampling.", SaferBackend()
    if sampling.get("top_k") == 1:
        return (
            "top_k",
            " Greedy sampling cannot leave a loop.",
            (SendSetting(sampling_field(request, "top_k"), 40), _MODEL_CARD),
        )
    # Some models loop because of a penalty, which turns them away from the words that would end the passage.
    lift = [part for name in penalties for part in ("Or:", RemoveSetting(sampling_field(request, name)))]
    if sampling.get("temperature", 1) <= _GREEDY_TEMPERATURE:
        warmer = SendSetting(sampling_field(request, "temperature"), 0.7)
        return "temperature", " So low a temperature seldom leaves a loop.", (warmer, *lift, _MODEL_CARD)
    if penalties:
        name = next(iter(penalties))
        return name, f" Some models loop because of a {name}.", (*lift[1:], _MODEL_CARD)
    penalty = SendSetting(sampling_field(request, "presence_penalty"), 1.0)
    return "sampling", "", ("Check the temperature and the repeat penalty that the server uses.", penalty, _MODEL_CARD)
