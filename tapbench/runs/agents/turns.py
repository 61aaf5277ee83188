"""Sends one user turn to an agent, and collects its answer and its model calls."""

import dataclasses
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tapbench.runs.agents import traffic
from tapbench.runs.agents.command import run_command
from tapbench.runs.agents.scratch import CannotStart, ScratchAgent, scratch_agent
from tapbench.runs.runner import Attempt, failure_result
from tapbench.runs.usage import total
from tapbench.store.exchanges import Exchange
from tapbench.store.runs import Result
from tapbench.wire import jsontext
from tapbench.wire.write import present


@dataclass(slots=True)
class AgentSession:
    """One conversation with an agent. Keep it in `Attempt.memory` to continue it in a later task."""

    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    messages: list[dict[str, str]] = field(default_factory=list)
    mcp_servers: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For an agent that tapbench sets up: the command line of each MCP server to give it, by its name."""
    scratch: ScratchAgent | None = None


@dataclass(frozen=True, slots=True)
class AgentTurn:
    result: Result
    """The status, the answer or the error, and the time, tokens and cost."""
    exchanges: tuple[Exchange, ...] = ()
    """The agent's own model calls in this turn, in order, side calls and failed ones included."""
    why_incomplete: str | None = None
    """Why `exchanges` may not be all that the agent did. Counts taken from them are then unknown, not zero."""


async def send_turn(attempt: Attempt, session: AgentSession, text: str) -> AgentTurn:
    """Give the contender a user turn, and wait until its model calls have ended and are recorded."""
    db, target = attempt.runner.db, attempt.contender.target
    earlier = {call.id for call in traffic.model_calls(db, attempt.id)}
    if target.agent:
        result = await _run_in_scratch(attempt, session, text)
    elif target.command:
        result = await run_command(
            target.command, text, session.id, attempt.runner.options.timeout_s, target.env, target.cwd
        )
    else:
        result = await _post(attempt, session, text)
    if result.answer is not None:
        session.messages += [{"role": "user", "content": text}, {"role": "assistant", "content": result.answer}]
    if target.client is None:
        return AgentTurn(result, (), f"target {target.name} has no client label, so its model calls cannot be seen.")
    quiet = result.status == "unreachable" or await traffic.wait_until_quiet(db, attempt.id, target.client)
    calls = tuple(call for call in traffic.model_calls(db, attempt.id) if call.id not in earlier)
    if not quiet:
        return AgentTurn(result, calls, f"traffic under {target.client} did not end within {traffic.MAX_WAIT_S} s.")
    if not calls and target.agent:
        if result.status == "done":  # what it printed is then no model's answer
            error = f"{target.agent} ended without asking its model.\n{result.answer}".rstrip()
            result = dataclasses.replace(result, status="error", answer=None, error=error)
        return AgentTurn(result, why_incomplete="the agent made no model call.")
    if not calls:
        # This is stored and exported, so it names no file.
        advice = f"Point the agent at the proxy's /t/{target.client}/v1, with `serve` running on this database."
        return AgentTurn(result, why_incomplete=f"no traffic arrived under the label {target.client}. {advice}")
    served = [call for call in calls if (call.status or 0) // 100 == 2]
    if result.status == "done" and not served:  # what the agent said is then its error message
        why = calls[-1].error or f"HTTP {calls[-1].status}"
        error = f"each of the agent's model calls failed, the last with: {why}\n{result.answer}".rstrip()
        result = dataclasses.replace(result, status="error", answer=None, error=error)
    # An agent's endpoint reports the sum over its model calls, so the runner uses it only for a figure left None here.
    result = dataclasses.replace(
        result,
        prompt_tokens=total(call.prompt_tokens for call in served),
        completion_tokens=total(call.completion_tokens for call in served),
        cost_usd=total(call.cost_usd for call in served),
    )
    return AgentTurn(result, calls)


async def _run_in_scratch(attempt: Attempt, session: AgentSession, text: str) -> Result:
    if session.scratch is None:
        setting_up = scratch_agent(attempt.runner, attempt.contender.target, session.mcp_servers)
        try:
            session.scratch = await attempt.until_unit_ends.enter_async_context(setting_up)
        except CannotStart as error:
            return Result("unreachable", error=str(error))
    return await session.scratch.answer(text, attempt.runner.options.timeout_s)


async def _post(attempt: Attempt, session: AgentSession, text: str) -> Result:
    """Send the turn with the history, which Hermes Agent reads, and with `user`, by which OpenClaw finds its own."""
    target = attempt.contender.target
    messages = [*session.messages, {"role": "user", "content": text}]
    body = present(model=target.model, messages=messages, user=session.id if target.client else None)
    answer = await attempt.send("chat", jsontext.dumps(body).encode())
    result = failure_result(answer) if answer.failure or answer.reply is None else Result(answer=answer.reply.content)
    return dataclasses.replace(result, latency_ms=answer.received.latency_ms)
