"""Gives a task to an agent. Its answer is what it prints; everything else is counted from its recorded requests.

Requests with no tools, such as for a title or a compaction, cost tokens but do not count as turns. An agent cannot be
stopped at the cap on turns, so it counts as having hit the cap once that many of its model's replies have made a call.
"""

from dataclasses import replace

from tapbench.bench import scoring, tool_state
from tapbench.bench.outcome import lost_call, with_score
from tapbench.bench.plan import AgentDetail, battery_of
from tapbench.bench.scenario import Scenario, ScenarioTask
from tapbench.bench.tool_names import scenario_call
from tapbench.runs.agents.turns import AgentSession, AgentTurn, send_turn
from tapbench.runs.runner import Attempt
from tapbench.runs.usage import total
from tapbench.store import bodies, prompts
from tapbench.store.database import Db, path_of
from tapbench.store.exchanges import Exchange
from tapbench.store.runs import Result
from tapbench.wire.model import ToolCall
from tapbench.wire.plain_tools import plain_call, plain_name

MCP_SERVER = "app"
"""Agents put this name before each tool's. A battery's own name may have characters that their settings refuse."""


class AgentConversation:
    def __init__(self, scenario: Scenario, max_turns: int) -> None:
        self.scenario = scenario
        self._max_turns = max_turns
        self._session = AgentSession()
        self._mcp_calls: list[ToolCall] = []
        """The calls that reached `tapbench mcp`."""

    async def perform(self, attempt: Attempt, task: ScenarioTask) -> Result:
        if not task.runs_tools:
            return Result("skipped", reason="a BFCL task brings its own tools, which an agent cannot be given")
        if task.destructive and not attempt.contender.edits.get("allow_destructive"):
            return Result("skipped", reason="an agent gets a destructive task only with --allow-destructive")
        db, client, before = attempt.runner.db, attempt.contender.target.client, len(self._mcp_calls)
        battery = battery_of(attempt.task)
        if client and self.scenario.tools:
            self._session.mcp_servers = {MCP_SERVER: tool_state.mcp_command(path_of(db), battery, client)}
        with tool_state.sharing(path_of(db), attempt.runner.run.id, battery, client, self.scenario, self._mcp_calls):
            turn = await send_turn(attempt, self._session, task.user)
        if turn.why_incomplete:
            return replace(turn.result, reason=turn.why_incomplete)
        return self._scored(db, task, turn, mcp_calls=len(self._mcp_calls) - before)

    def _scored(self, db: Db, task: ScenarioTask, turn: AgentTurn, mcp_calls: int) -> Result:
        result, turns = turn.result, [exchange for exchange in turn.exchanges if exchange.has_tools] or turn.exchanges
        replies = list(filter(_was_answered, turns))
        hit_cap = sum(bool(reply.calls) for reply in replies) >= self._max_turns
        if hit_cap:  # however the agent ended after that, the task had been failed
            result = replace(result, status="done")
        elif result.status == "done" and not _was_answered(last := turns[-1]):
            # Frameworks print their model's failure as if it were an answer.
            why = last.error or (f"HTTP {last.status}" if last.outcome == "complete" else last.outcome)
            result = replace(result, status="error", error=f"the agent's last model call, #{last.id}, failed: {why}")
        lists = {exchange.tool_list_id for exchange in turns}
        offered = tuple(plain_name(tool) for each in lists for tool in prompts.load_tools(db, each))
        calls = tuple(plain_call(call) for reply in replies for call in reply.calls)
        tokens = total(reply.completion_tokens for reply in replies)
        performance = scoring.Performance(calls, result.answer or "", tokens, hit_cap, offered)
        score = scoring.score(task, performance, tool_state.simulator_after(self.scenario, self._mcp_calls))
        lost = next(filter(None, (_lost_call(db, turn) for turn in turns)), None)
        battery_calls = sum(scenario_call(call, self.scenario.tools, offered) is not None for call in calls)
        detail = AgentDetail(mcp_calls=mcp_calls, battery_calls=battery_calls)
        return replace(with_score(result, score, lost), detail=detail)


def _was_answered(exchange: Exchange) -> bool:
    """Say whether the model gave a whole reply. A client may close a stream once it has the finish reason."""
    whole = exchange.outcome == "complete" or exchange.finish_reason is not None
    failed = exchange.finish_reason == "error" or (exchange.outcome == "complete" and exchange.error is not None)
    return (exchange.status or 0) // 100 == 2 and whole and not failed


def _lost_call(db: Db, exchange: Exchange) -> str | None:
    """Look for a lost call now, since the stored findings may still be waiting for a probe of the server."""
    if exchange.parse_error:
        return None
    received = bodies.load_received(db, exchange.id)
    return lost_call(bodies.load_sent(db, exchange.id).parse(), received, received.parse(exchange.dialect))
