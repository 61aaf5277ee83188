"""An exchange in one line, for `serve` and `log`."""

from collections.abc import Sequence
from datetime import datetime

from tapbench.diagnose.observation import Finding
from tapbench.output.text import counted, duration, number, one_line, safe
from tapbench.store.exchanges import Exchange
from tapbench.wire.model import ToolCall

_NAMED_CALLS = 3


def local_time(stamp: str, undated: bool = False) -> str:
    """Write a time in the local zone, or a word in the place of a stand-in."""
    if undated:
        return "undated"
    moment = datetime.fromisoformat(stamp).astimezone()
    return f"{moment:%H:%M:%S}" if moment.date() == datetime.now().astimezone().date() else f"{moment:%Y-%m-%d %H:%M}"


def exchange_line(exchange: Exchange, findings: Sequence[Finding] = (), *, with_session: bool = False) -> str:
    parts = [f"#{exchange.id}", local_time(exchange.started_at, exchange.undated), exchange.client]
    if with_session and exchange.session_id:
        parts.append(f"session {exchange.session_id}")
    if exchange.messages_count is None:
        parts.append(f"{exchange.method} {exchange.path}")
    else:
        parts += [
            exchange.served_model or exchange.model or "no model",
            f"system {number(exchange.system_chars)} chars",
            counted(exchange.tools_count or 0, "tool"),
        ]
    if exchange.compaction == "summary":
        parts.append("compaction")
    if exchange.tool_calls_count is not None:
        parts.append(_calls(exchange.calls))
    if exchange.prompt_tokens is not None or exchange.completion_tokens is not None:
        parts.append(f"tokens {number(exchange.prompt_tokens)} in, {number(exchange.completion_tokens)} out")
    if exchange.latency_ms is not None:
        parts.append(duration(exchange.latency_ms))
    line = "  ".join(one_line(part, 100) for part in parts)
    if findings:
        line += f"  [{', '.join(dict.fromkeys(finding.code for finding in findings))}]"
    return safe(f"{line}  {one_line(state(exchange), 200)}".rstrip())


def blind_line(exchange: Exchange) -> str:
    """Describe an exchange whose answer waits for a blind vote. Its names and figures would give the answer away."""
    return f"#{exchange.id}  {local_time(exchange.started_at)}  (hidden for a blind vote)"


def state(exchange: Exchange) -> str:
    """Say what went wrong with an exchange, or return "" for a whole reply with status 200."""
    words = [] if exchange.outcome == "complete" else [str(exchange.outcome)]
    if exchange.status is not None and (exchange.status != 200 or exchange.dialect is None):
        words.append(f"HTTP {exchange.status}")
    cause = exchange.error or exchange.parse_error
    return ": ".join(filter(None, (", ".join(words), cause)))


def _calls(calls: Sequence[ToolCall]) -> str:
    names = ", ".join(call.full_name or "(no name)" for call in calls[:_NAMED_CALLS])
    more = ", …" if len(calls) > _NAMED_CALLS else ""
    return counted(len(calls), "call") + (f" ({names}{more})" if calls else "")
