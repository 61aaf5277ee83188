"""Performs a bench trial: one task of a conversation, given to a model or to an agent.

A task builds on those before it. So once one has ended in a timeout or an error, the rest of its conversation is not
run: their failures would be the server's, and would look like wrong answers.
"""

from tapbench.bench import plan, report
from tapbench.bench.agent import AgentConversation
from tapbench.bench.scenario import Scenario
from tapbench.bench.tool_loop import ModelConversation
from tapbench.runs.lifecycle import RunKind
from tapbench.runs.runner import Attempt
from tapbench.store.runs import Result, typed


async def _perform(attempt: Attempt) -> Result:
    memory, spec = attempt.memory, typed(attempt.task.spec, plan.BenchTaskSpec)
    if "scenario" in spec:
        begin = AgentConversation if attempt.contender.target.is_agent else ModelConversation
        settings = typed(attempt.runner.run.settings, plan.BenchSettings)
        memory["conversation"] = begin(Scenario.from_json(spec["scenario"]), settings["max_turns"])
    if "broken_by" in memory:
        return Result("skipped", reason=f"{memory['broken_by']}, earlier in the conversation, got no answer")
    conversation: AgentConversation | ModelConversation = memory["conversation"]
    result = await conversation.perform(attempt, conversation.scenario.tasks[spec["position"]])
    if result.status not in ("done", "skipped"):
        memory["broken_by"] = attempt.task.key
    return result


BENCH = RunKind(
    plan.KIND,
    lambda runner: runner.complete(_perform, stateful=True),
    lambda db, run_id, viewer: report.build(db, run_id, viewer.mute),
    report.blocks,
    shows_verdicts=True,
)
