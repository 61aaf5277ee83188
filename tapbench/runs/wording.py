"""What every kind of run says alike: a reply as an answer to rate, a rate, and a table that is too long."""

from collections.abc import Iterator

from tapbench.output.document import Block, Table
from tapbench.output.text import UNKNOWN, number, percent
from tapbench.runs.stats import Rate
from tapbench.wire.model import Reply, ToolCall


def name_of(call: ToolCall) -> str:
    return call.name or "(no name)"


def spelled(call: ToolCall) -> str:
    return f"{name_of(call)}({call.arguments.strip()})"


def answer_of(reply: Reply) -> str:
    """The reply as a person rates it: its text, then a line for each call."""
    return "\n".join(filter(None, [reply.content.strip(), *(f"→ {spelled(call)}" for call in reply.calls)]))


def share(rate: Rate | None) -> str:
    """Such as `90% (73% to 98%)`."""
    return f"{percent(rate.value)} ({percent(rate.low)} to {percent(rate.high)})" if rate else UNKNOWN


def tally(rate: Rate | None) -> str:
    """Such as `27/30 90% (73% to 98%)`."""
    return f"{rate.successes:.0f}/{rate.trials} {share(rate)}" if rate else UNKNOWN


def first_rows(table: Table, most: int) -> Iterator[Block]:
    yield Table(table.columns, table.rows[:most])
    if len(table.rows) > most:
        yield f"And {number(len(table.rows) - most)} more, which --json lists."
