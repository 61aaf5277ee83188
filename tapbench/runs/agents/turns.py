"""One user turn with an agent, and what a trial's turns add up to."""

import dataclasses
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field

from tapbench.runs.agents import traffic
from tapbench.runs.agents.command import run_command
from tapbench.runs.runner import Attempt, failed
from tapbench.runs.usage import total
from tapbench.store.exchanges import Exchange
from tapbench.store.runs import Result
from tapbench.wire import jsontext


@dataclass(slots=True)
class Session:
    """One conversation. Each new one is unknown to the agent; keep it in `Attempt.memory` to go on with it."""

    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    messages: list[dict[str, str]] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Turn:
    result: Result
    """The status, the answer or the error, and the time that the agent took."""
    exchanges: tuple[Exchange, ...] = ()
    """The agent's own model calls in this turn, in order, side calls and failed ones included."""
    unseen: str | None = None
    """Why `exchanges` may not be all that the agent did. Counts taken from them are then unknown, not zero."""


async def talk(attempt: Attempt, session: Session, text: str) -> Turn:
    """Give the contender a user turn. This returns once its model calls have gone quiet and are recorded."""
    db, target = attempt.runner.db, attempt.contender.target
    earlier = {call.id for call in traffic.model_calls(db, attempt.id)}
    if target.command:
        result = await run_command(target.command, text, session.id, attempt.runner.options.timeout_s)
    else:
        result = await _post(attempt, session, text)
    if result.answer is not None:
        session.messages += [{"role": "user", "content": text}, {"role": "assistant", "content": result.answer}]
    if target.client is None:
        return Turn(result, unseen=f"target {target.name} has no client label, so its model calls cannot be seen.")
    quiet = result.status == "unreachable" or await traffic.went_quiet(db, attempt.id, target.client)
    calls = tuple(call for call in traffic.model_calls(db, attempt.id) if call.id not in earlier)
    if not quiet:
        return Turn(result, calls, f"traffic under {target.client} did not end within {traffic.LONGEST_WAIT_S} s.")
    if not calls:
        advice = f"Point the agent at the proxy's /t/{target.client}/v1, with `tapbench serve` on this database."
        return Turn(result, unseen=f"no traffic arrived under the label {target.client}. {advice}")
    if result.status == "done" and not any(map(_served, calls)):  # what the agent said is then its error message
        why = calls[-1].error or f"HTTP {calls[-1].status}"
        error = f"each of the agent's model calls failed, the last with: {why}\n{result.answer}".rstrip()
        result = dataclasses.replace(result, status="error", answer=None, error=error)
    return Turn(result, calls)


def summed(turns: Sequence[Turn]) -> Result:
    """The last turn's result, with the time, tokens and cost of all.

    An agent's endpoint reports the sum over its model calls, so the two are never added. A figure that the wire does
    not give is left open, and the runner then takes the endpoint's.
    """
    seen = not any(turn.unseen for turn in turns)
    served = [call for turn in turns for call in turn.exchanges if seen and _served(call)]
    return dataclasses.replace(
        turns[-1].result,
        latency_ms=total(turn.result.latency_ms for turn in turns),
        prompt_tokens=total(call.prompt_tokens for call in served),
        completion_tokens=total(call.completion_tokens for call in served),
        cost_usd=total(call.cost_usd for call in served),
    )


def _served(call: Exchange) -> bool:
    return (call.status or 0) // 100 == 2


async def _post(attempt: Attempt, session: Session, text: str) -> Result:
    """Hermes Agent takes the history from the request, and OpenClaw keys its own by `user`, so both are sent."""
    target = attempt.contender.target
    fields = {
        "model": target.model,
        "messages": [*session.messages, {"role": "user", "content": text}],
        "user": session.id if target.client else None,
    }
    body = jsontext.dumps({name: value for name, value in fields.items() if value is not None})
    answer = await attempt.send("chat", body.encode())
    result = failed(answer) if answer.failure or answer.reply is None else Result(answer=answer.reply.content)
    return dataclasses.replace(result, latency_ms=answer.received.latency_ms)
