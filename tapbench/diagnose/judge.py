"""Run every rule on one exchange."""

import logging
from collections.abc import Callable
from itertools import islice

from tapbench.diagnose import rules  # noqa: F401 (importing it registers the rules)
from tapbench.diagnose.excerpts import printable
from tapbench.diagnose.observation import Finding, Observation
from tapbench.diagnose.registry import RULES, Fix, Rule, Symptom, Trait, codes_with
from tapbench.diagnose.traits import advice_for
from tapbench.wire.model import Request

__all__ = ["RULES", "Trait", "codes_with", "judge", "words_for"]

_SYMPTOMS_PER_RULE = 20


def _log(code: str, error: Exception) -> None:
    logging.getLogger(__name__).error("the rule %s failed", code, exc_info=error)


def judge(observation: Observation, on_error: Callable[[str, Exception], None] = _log) -> list[Finding]:
    """Return the findings of an exchange, lowest layer first and one for each code and cause.

    A rule that raises does not stop the others: `on_error` gets its code and the exception.
    """
    request = observation.request or Request("chat")
    findings: dict[tuple[str, str], Finding] = {}
    for rule in RULES.values():
        try:
            for symptom in islice(rule.detect(observation, request), _SYMPTOMS_PER_RULE):
                findings.setdefault((rule.code, symptom.cause), _finding(rule, symptom, observation))
        except Exception as error:  # noqa: BLE001
            on_error(rule.code, error)
    raised = [RULES[code] for code, _ in findings]
    kept = (finding for finding in findings.values() if not any(map(RULES[finding.code].gives_way_to, raised)))
    return sorted(kept, key=lambda finding: finding.layer)


def words_for(fix: Fix, seen: Observation) -> str:
    """Write a fix in the terms of the programs that took part in an exchange."""
    steps = fix if isinstance(fix, tuple) else (fix,)
    return " ".join(step if isinstance(step, str) else advice_for(step, seen).words for step in steps)


def _finding(rule: Rule, symptom: Symptom, seen: Observation) -> Finding:
    evidence = printable(symptom.evidence + (" This is inferred, not proved." if symptom.inferred else ""))
    fix, cause = printable(words_for(symptom.fix, seen)), printable(symptom.cause[:80])
    return Finding(rule.layer, rule.code, rule.severity, evidence, fix, symptom.inferred, cause)
