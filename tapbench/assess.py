"""Turns an exchange into worded findings. It is the one way into the rules, and uses no database and no network.

`diagnose/` knows no program. This module first finds which server, gateway and agent took part, so that their files can
read the server's errors and word the fixes.
"""

import dataclasses

from tapbench.agents import registry
from tapbench.agents.interface import Headers
from tapbench.diagnose.judge import Diagnosis, ErrorHandler, judge, log_failed_rule
from tapbench.diagnose.observation import Finding, Observation
from tapbench.servers import recognising


def findings_of(seen: Observation, on_error: ErrorHandler = log_failed_rule) -> list[Finding]:
    """Return an exchange's findings, lowest layer first. `Observation(request, reply)` is enough to go on."""
    return [diagnosis.finding for diagnosis in diagnoses_of(seen, on_error)]


def diagnoses_of(seen: Observation, on_error: ErrorHandler = log_failed_rule) -> list[Diagnosis]:
    """Return an exchange's findings, each with its remedies and the edits that would try them."""
    seen = seen if seen.known_errors else recognising.recognise(seen)
    return judge(seen if seen.agent else with_agent(seen, "", {}), on_error)


def with_agent(seen: Observation, client: str, request_headers: Headers) -> Observation:
    """Fill in the agent, by the client's label and headers as well as by the request."""
    agent = registry.recognise(client, request_headers, seen.request)
    return dataclasses.replace(seen, agent=agent, habits=agent)
