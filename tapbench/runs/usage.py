"""Adds up a trial's time, tokens and cost. A sum with an unknown part is unknown."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import TypeVar

from tapbench.config import Target
from tapbench.runs.sender import Answer
from tapbench.store.runs import Result
from tapbench.wire.model import Usage

_N = TypeVar("_N", int, float)


def total(values: Iterable[_N | None]) -> _N | None:
    listed = list(values)
    known = [value for value in listed if value is not None]
    return sum(known) if listed and len(known) == len(listed) else None


def with_usage(result: Result, answers: Sequence[Answer], target: Target) -> Result:
    """Fill in the figures that the result lacks from the trial's requests."""
    usages = [answer.reply.usage if answer.reply else Usage() for answer in answers]
    figures = {
        "latency_ms": total(answer.received.latency_ms for answer in answers),
        "ttft_ms": answers[0].received.ttft_ms(answers[0].reply) if answers else None,
        "prompt_tokens": total(usage.prompt_tokens for usage in usages),
        "completion_tokens": total(usage.completion_tokens for usage in usages),
        "cost_usd": total(usage.cost_usd for usage in usages),
    }
    unset = {name: value for name, value in figures.items() if getattr(result, name) is None}
    result = dataclasses.replace(result, **unset)  # type: ignore[arg-type]
    return (
        result
        if result.cost_usd is not None
        else dataclasses.replace(result, cost_usd=_cost_from_prices(result, target))
    )


def _cost_from_prices(result: Result, target: Target) -> float | None:
    """Work out the cost from the target's token prices, or else from its hourly rate."""
    sides = (
        (result.prompt_tokens, target.usd_per_million_input),
        (result.completion_tokens, target.usd_per_million_output),
    )
    by_tokens = total(None if tokens is None or price is None else tokens * price / 1e6 for tokens, price in sides)
    if by_tokens is not None or target.usd_per_hour is None or result.latency_ms is None:
        return by_tokens
    return target.usd_per_hour * result.latency_ms / 3_600_000
