"""An `ask` run: a task for each prompt, and a trial that is one user turn."""

import dataclasses
import re
from collections.abc import Sequence

from tapbench.ask import report
from tapbench.errors import UsageError
from tapbench.ratings.report import plain_tag
from tapbench.runs.agents.turns import AgentSession, send_turn
from tapbench.runs.health import cold_start_ms
from tapbench.runs.lifecycle import NewRun, RunKind
from tapbench.runs.runner import Attempt
from tapbench.store.runs import Contender, Result, Task
from tapbench.wire import jsontext


def new_run(prompts: Sequence[str], tags: Sequence[str], contenders: Sequence[Contender], repeats: int = 1) -> NewRun:
    if not prompts or not all(prompt.strip() for prompt in prompts):
        raise UsageError("there is nothing to ask: the prompt is empty.")
    if not contenders:
        raise UsageError("there is nobody to ask. List `contenders` in tapbench.toml.")
    plain = tuple(dict.fromkeys(tag for text in tags for tag in _tags_in(text)))
    tasks = [Task(str(at), str(at), jsontext.clean(prompt), plain) for at, prompt in enumerate(prompts, 1)]
    return NewRun(tasks, contenders, repeats, {})


def _tags_in(text: str) -> list[str]:
    """Read one tag or several, as in `coding, sql` or `#coding #sql`."""
    tags = list(filter(None, map(plain_tag, re.split(r",|\s(?=#)", jsontext.clean(text)))))
    if not tags:
        raise UsageError("a tag cannot be empty.")
    return tags


async def _perform(attempt: Attempt) -> Result:
    runner, target = attempt.runner, attempt.contender.target
    cold_start = await cold_start_ms(runner.transport, target, runner.options.timeout_s) if target.url else None
    turn = await send_turn(attempt, AgentSession(), attempt.task.prompt or "")
    result = dataclasses.replace(turn.result, cold_start_ms=cold_start)
    if result.status != "done":
        return result
    if not (result.answer or "").strip():
        reply = attempt.answers[-1].reply if attempt.answers else None
        why = f", and its finish reason is {reply.finish_reason}" if reply and reply.finish_reason else ""
        return dataclasses.replace(result, status="error", answer=None, error=f"the answer is empty{why}.")
    return dataclasses.replace(result, reason=turn.why_incomplete if target.client else None)


ASK = RunKind(
    "ask",
    lambda runner: runner.complete(_perform, interleaved=True),
    lambda db, run_id, viewer: report.build(db, run_id, viewer.rater, reveal=viewer.reveal),
    report.blocks,
    needs_every_key=True,
)
