"""Runs the tool loop for a model without an agent: sends the history and answers its calls until it gives an answer.

A turn is one reply. The cap is hit when the last reply allowed still makes a call. No sampling setting is sent, so a
model runs as its server is set up.
"""

from dataclasses import replace

from tapbench.bench import scoring
from tapbench.bench.outcome import lost_call, with_score
from tapbench.bench.scenario import Scenario, ScenarioTask
from tapbench.bench.schemas import BadArguments, parsed_arguments
from tapbench.bench.simulator import Simulator
from tapbench.runs.runner import Attempt, failure_result
from tapbench.runs.usage import total
from tapbench.runs.wording import format_answer
from tapbench.store.runs import Result
from tapbench.wire.convert import chat_body
from tapbench.wire.model import Message, Reply, Request, ToolCall

# Some chat templates refuse a user's message straight after a tool's result.
_AFTER_THE_CAP = Message("assistant", "I ran out of turns before I could answer.")


class ModelConversation:
    def __init__(self, scenario: Scenario, max_turns: int) -> None:
        self.scenario = scenario
        self._max_turns = max_turns
        self._simulator = Simulator(scenario)
        self._history = list(scenario.opening)

    async def perform(self, attempt: Attempt, task: ScenarioTask) -> Result:
        self._history.append(Message("user", task.user))
        replies: list[Reply] = []
        result, lost, hit_cap = Result(), None, False
        for _ in range(self._max_turns):
            request = Request("chat", messages=tuple(self._history), tools=self.scenario.tools)
            answer = await attempt.send(
                "chat", chat_body(attempt.contender.target.model, request.messages, request.tools)
            )
            lost = lost or lost_call(request, answer.received, answer.reply)
            if answer.failure or answer.reply is None:
                result = failure_result(answer)
                break
            replies.append(reply := answer.reply)
            self._history.append(replace(reply.as_message(), calls=tuple(map(_sendable, reply.calls))))
            if not (reply.calls and task.runs_tools):
                result = Result(answer=reply.content if task.runs_tools else format_answer(reply))
                break
            self._history += [Message("tool", self._simulator.answer(call), call_id=call.id) for call in reply.calls]
        else:
            result, hit_cap = Result(answer=replies[-1].content), True
            self._history.append(_AFTER_THE_CAP)
        if not (replies or lost):
            return result
        calls = tuple(call for reply in replies for call in reply.calls)
        tokens = total(reply.usage.completion_tokens for reply in replies)
        performance = scoring.Performance(calls, result.answer or "", tokens, hit_cap)
        return with_score(result, scoring.score(task, performance, self._simulator), lost)


def _sendable(call: ToolCall) -> ToolCall:
    """Empty a call's broken arguments. Servers refuse them in a history, which would look like the server's fault."""
    try:
        parsed_arguments(call)
    except BadArguments:
        return replace(call, arguments="{}")
    return call
