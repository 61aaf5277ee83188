"""Run every rule on one exchange."""

import logging
from collections.abc import Callable
from itertools import islice

from tapbench.diagnose import layer1_context, layer1_tools, layer2_model, layer3_server, layer4_framework
from tapbench.diagnose.excerpts import printable
from tapbench.diagnose.observation import Finding, Observation
from tapbench.diagnose.registry import RULES, Fault, Rule
from tapbench.wire.model import Request

__all__ = ["RULES", "judge"]

_REGISTERED_BY_IMPORT = (layer1_context, layer1_tools, layer2_model, layer3_server, layer4_framework)
_FAULTS_PER_RULE = 20
_BLANK = Request("chat")


def _log(code: str, error: Exception) -> None:
    logging.getLogger(__name__).error("the rule %s failed", code, exc_info=error)


def judge(observation: Observation, on_error: Callable[[str, Exception], None] = _log) -> list[Finding]:
    """The findings, lowest layer first and one for each code and cause.

    A rule that raises does not stop the others: `on_error` gets its code and the exception.
    """
    request = observation.request or _BLANK
    findings: dict[tuple[str, str], Finding] = {}
    for rule in RULES.values():
        try:
            for fault in islice(rule.check(observation, request), _FAULTS_PER_RULE):
                findings.setdefault((rule.code, fault.cause), _finding(rule, fault))
        except Exception as error:  # noqa: BLE001
            on_error(rule.code, error)
    raised = {code for code, _ in findings}
    kept = (finding for finding in findings.values() if raised.isdisjoint(RULES[finding.code].unless))
    return sorted(kept, key=lambda finding: finding.layer)


def _finding(rule: Rule, fault: Fault) -> Finding:
    evidence = f"{fault.evidence} This is inferred, not proved." if fault.inferred else fault.evidence
    return Finding(
        layer=rule.layer,
        code=rule.code,
        severity=rule.severity,
        evidence=printable(evidence),
        fix=printable(fault.fix),
        inferred=fault.inferred,
        cause=printable(fault.cause[:80]),
    )
