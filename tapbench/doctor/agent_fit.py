"""Says whether an agent would work on a server: by its API, by a request in its own form, and by the context."""

from tapbench.agents.interface import Agent
from tapbench.diagnose import remedies
from tapbench.diagnose.judge import words_for
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.tokens import CHARS_PER_TOKEN
from tapbench.doctor.layers import JudgedAnswer
from tapbench.doctor.report import AgentFit, ApiReport, Fit

_ESTIMATE_ERROR = 0.25
"""An estimate of a prompt's tokens from its size may be too high by this share."""


def judge_fit(
    agent: Agent, api: ApiReport, own_request: JudgedAnswer | None, context: int | None, seen: Observation
) -> AgentFit:
    """Judge an agent. `own_request` is the request in its own form, if it has one; `seen` words the fixes."""

    def fit(works: Fit, evidence: str = "", fix: str | None = None) -> AgentFit:
        return AgentFit(agent.name, agent.title, agent.api, works, evidence, fix)

    if api.status != "works":
        verdict = {"not offered": "is not offered", "failed": "failed"}.get(api.status, "could not be judged")
        return fit("unknown" if api.status == "unknown" else "no", f"It uses {api.path}, which {verdict}.")
    fault = own_request.error(1) if own_request else None
    if own_request and (failure := own_request.answer.failure):
        evidence = f"A request in its own form failed: {failure}"
        return fit("unknown" if own_request.answer.timed_out else "no", evidence, fault.fix if fault else None)
    prompt = int(round(agent.first_request_bytes / CHARS_PER_TOKEN, -2))
    more = words_for(remedies.MoreContext(max(2 * prompt, agent.least_context)), seen)
    if context and context < agent.least_context:
        return fit("no", f"It refuses a context under {agent.least_context:,} tokens.", more)
    takes = f"Its first request takes about {prompt:,} tokens."
    if context and context < prompt * (1 - _ESTIMATE_ERROR):
        return fit("no", takes, more)
    if fault:
        return fit("partly", f"In a request of its own form, {fault.code}: {fault.evidence}", fault.fix)
    if context and context < 2 * prompt:
        return fit("partly", f"{takes} That leaves little room, if any.", more)
    return fit("yes", "" if context or not prompt else f"If the context allows. {takes}")
