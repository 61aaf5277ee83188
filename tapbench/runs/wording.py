"""Formats calls, replies, rates and long tables for the reports of all kinds of run."""

from collections.abc import Iterator

from tapbench.output.document import Block, Table
from tapbench.output.text import UNKNOWN, number, percent
from tapbench.runs.stats import Rate
from tapbench.wire.model import Reply, ToolCall


def call_name(call: ToolCall) -> str:
    return call.full_name or "(no name)"


def format_call(call: ToolCall) -> str:
    return f"{call_name(call)}({call.arguments.strip()})"


def format_answer(reply: Reply) -> str:
    """Format a reply for a person to rate: its text, then a line for each call."""
    return "\n".join(filter(None, [reply.content.strip(), *(f"→ {format_call(call)}" for call in reply.calls)]))


def format_rate(rate: Rate | None) -> str:
    """Format a rate, as in `90% (73% to 98%)`."""
    return f"{percent(rate.value)} ({percent(rate.low)} to {percent(rate.high)})" if rate else UNKNOWN


def format_counted_rate(rate: Rate | None) -> str:
    """Format a rate with its counts, as in `27/30 90% (73% to 98%)`."""
    return f"{rate.successes:.0f}/{rate.trials} {format_rate(rate)}" if rate else UNKNOWN


def first_rows(table: Table, most: int) -> Iterator[Block]:
    yield Table(table.columns, table.rows[:most])
    if len(table.rows) > most:
        yield f"And {number(len(table.rows) - most)} more, which --json lists."
