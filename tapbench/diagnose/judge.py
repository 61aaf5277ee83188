"""Runs every rule on one exchange. Call it through `tapbench.assess`, which first finds the server and the agent."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice
from typing import TypeAlias

from tapbench.diagnose import rules  # noqa: F401 (importing it registers the rules)
from tapbench.diagnose.advice import Advice
from tapbench.diagnose.cache_miss import CacheMiss, Explained
from tapbench.diagnose.excerpts import printable
from tapbench.diagnose.miss_causes import explain_miss
from tapbench.diagnose.observation import Finding, Observation
from tapbench.diagnose.registry import RULES, Fix, Rule, Symptom, Trait, codes_with
from tapbench.diagnose.remedies import Remedy
from tapbench.diagnose.traits import advice_for
from tapbench.wire.model import Request

__all__ = [
    "RULES",
    "Diagnosis",
    "ErrorHandler",
    "Trait",
    "codes_with",
    "judge",
    "log_failed_rule",
    "miss_of",
    "with_miss",
    "words_for",
]

_SYMPTOMS_PER_RULE = 20


ErrorHandler: TypeAlias = Callable[[str, Exception], None]


@dataclass(frozen=True, slots=True)
class Diagnosis:
    finding: Finding
    remedies: tuple[tuple[Remedy, Advice], ...]
    """Each remedy of its fix, in the order printed, with the words and the edits for this server or agent."""


def log_failed_rule(code: str, error: Exception) -> None:
    logging.getLogger(__name__).error("the rule %s failed", code, exc_info=error)


def judge(observation: Observation, on_error: ErrorHandler = log_failed_rule) -> list[Diagnosis]:
    """Return the findings of an exchange, lowest layer first and one for each code and cause.

    A rule that raises does not stop the others: `on_error` gets its code and the exception. Few rules run on a
    reply that was not parsed to its end, since it would pass for one that the server had cut.
    """
    observation, request = with_miss(observation, on_error), observation.request or Request("chat")
    found: dict[tuple[str, str], Diagnosis] = {}
    for rule in RULES.values():
        if observation.reply.past_limit and Trait.SHOWN_BY_START not in rule.traits:
            continue
        try:
            for symptom in islice(rule.detect(observation, request), _SYMPTOMS_PER_RULE):
                found.setdefault((rule.code, symptom.cause), _diagnosis(rule, symptom, observation))
        except Exception as error:  # noqa: BLE001
            on_error(rule.code, error)
    raised = [RULES[code] for code, _ in found]
    kept = (each for (code, _), each in found.items() if not any(map(RULES[code].gives_way_to, raised)))
    return sorted(kept, key=lambda each: each.finding.layer)


def with_miss(seen: Observation, on_error: ErrorHandler = log_failed_rule) -> Observation:
    """Explain the exchange's cache miss, if it has one that is not yet explained."""
    try:
        return replace(seen, miss=explain_miss(seen)) if seen.last_turn and not seen.miss else seen
    except Exception as error:  # noqa: BLE001
        on_error("cache-miss", error)
        return replace(seen, last_turn=None)


def miss_of(seen: Observation) -> CacheMiss | None:
    """Return what `with_miss` found, with its fix in the terms of the programs that took part."""
    if (miss := seen.miss) is None:
        return None
    evidence, fix = _evidence(miss), printable(words_for(miss.fix, seen))
    return CacheMiss(miss.cause, evidence, fix, miss.lost_tokens, miss.lost_ms, miss.inferred, miss.evicted_by)


def words_for(fix: Fix, seen: Observation) -> str:
    """Write a fix in the terms of the programs that took part in an exchange."""
    words = (step if isinstance(step, str) else advice_for(step, seen).words for step in _steps(fix))
    return " ".join(filter(None, words))


def _steps(fix: Fix) -> tuple[str | Remedy, ...]:
    return fix if isinstance(fix, tuple) else (fix,)


def _evidence(symptom: Symptom | Explained) -> str:
    return printable(symptom.evidence + (" This is inferred, not proved." if symptom.inferred else ""))


def _diagnosis(rule: Rule, symptom: Symptom, seen: Observation) -> Diagnosis:
    evidence = _evidence(symptom)
    fix, cause = printable(words_for(symptom.fix, seen)), printable(symptom.cause[:80])
    remedies = tuple((step, advice_for(step, seen)) for step in _steps(symptom.fix) if isinstance(step, Remedy))
    return Diagnosis(Finding(rule.layer, rule.code, rule.severity, evidence, fix, symptom.inferred, cause), remedies)
