"""An exchange as a page to read in a terminal: its figures, its findings, its messages and its reply."""

import textwrap
from collections.abc import Collection, Iterator
from dataclasses import asdict

from tapbench.describe.findings import explanation, is_told_by, miss_title, title
from tapbench.describe.line import local_time, state
from tapbench.output.commands import pasteable
from tapbench.output.document import Block, Heading
from tapbench.output.text import counted, duration, number, size
from tapbench.servers.base import Snapshot
from tapbench.store import cache_misses, exchanges, findings, prompts, snapshots
from tapbench.store.database import Db
from tapbench.store.exchanges import Exchange
from tapbench.wire.exchange import BodyNotKept
from tapbench.wire.model import Json, Message

_FOLD_AT = 600


def exchange_report(db: Db, exchange_id: int, mute: Collection[str], *, full: bool) -> tuple[Json, list[Block]]:
    """Return all that is stored about an exchange, as JSON and as a page."""
    exchange = exchanges.get(db, exchange_id)
    messages, tools = prompts.load_messages(db, exchange_id), prompts.load_tools(db, exchange.tool_list_id)
    found, probed = findings.of_exchange(db, exchange_id, mute), snapshots.of_exchange(db, exchange_id)
    server = probed.snapshot if probed else None
    blocks: list[Block] = [
        Heading(f"Exchange {exchange.id}: {exchange.method} {exchange.path}"),
        "\n".join(f"{label:14}{value}" for label, value in _summary_rows(exchange, server) if value),
    ]
    if miss := cache_misses.of_exchange(db, exchange_id):
        blocks += [Heading(miss_title(miss)), *([] if is_told_by(miss, found) else [explanation(miss)])]
    for finding in found:
        blocks += [Heading(title(finding)), explanation(finding, exchange.id)]
    if tools:
        blocks += [
            Heading(f"{counted(len(tools), 'tool')}, {number(exchange.tools_chars)} characters"),
            textwrap.fill(", ".join(tool.full_name for tool in tools), 100),
        ]
    if messages:
        blocks += [Heading(counted(len(messages), "message")), *(message_text(message, full) for message in messages)]
    if exchange.content or exchange.reasoning or exchange.calls:
        reply = Message("assistant", exchange.content or "", exchange.reasoning or "", exchange.calls)
        blocks += [Heading("Reply"), message_text(reply, full=True)]
    elif exchange.response_bytes and not exchange.response_sha256:
        blocks.append(f"For the reply's bytes: {pasteable('show', exchange.id, '--raw', 'response')}")
    about_server = {"server": server, "server_name": exchange.server, "cache_miss": miss}
    return asdict(exchange) | about_server | {"findings": found, "messages": messages, "tools": tools}, blocks


def _summary_rows(e: Exchange, server: Snapshot | None) -> Iterator[tuple[str, str | None]]:
    yield "started", ("not in the imported file; filed under " if e.undated else "") + local_time(e.started_at)
    yield "client", f"{e.client} ({e.origin}, trial {e.trial_id})" if e.trial_id else e.client
    yield "upstream", e.upstream_url if e.upstream in e.upstream_url else f"{e.upstream}, {e.upstream_url or 'unknown'}"
    server = server or Snapshot()
    context = server.context and f"context {number(server.context)}"
    template = server.template_hash and f"template {server.template_hash}"
    behind = f"behind {server.gateway}" if server.gateway not in (None, e.server) else None
    yield (
        "program",
        ", ".join(filter(None, (e.server, behind, server.build, server.model_file, context or None, template))),
    )
    yield "outcome", state(e) or "complete, HTTP 200"
    yield "size", f"{size(e.request_bytes)} sent" + (f", {size(e.response_bytes)} back" if e.response_bytes else "")
    yield "request", _not_kept(e.request_bytes, e.request_sha256, e.request_not_kept)
    yield "reply", _not_kept(e.response_bytes or 0, e.response_sha256, e.response_not_kept)
    if e.latency_ms is not None:
        first = f", first token after {duration(e.ttft_ms)}" if e.ttft_ms is not None else ""
        yield "latency", duration(e.latency_ms) + first
    if e.prompt_ms is not None:
        waiting = f"{duration(e.wait_ms)} waiting, " if e.wait_ms else ""
        yield "server", f"{waiting}{duration(e.prompt_ms)} on the prompt, {duration(e.generation_ms)} generating"
    if e.dialect:
        renamed = f" (the request said {e.model})" if e.served_model and e.model not in (None, e.served_model) else ""
        yield "dialect", e.dialect + (", streamed" if e.stream else "")
        yield "model", (e.served_model or e.model or "") + renamed
        yield "session", f"{e.session_id}" + (f", compaction: {e.compaction}" if e.compaction else "")
        yield "conversation", f"{e.conversation_id}" + (f", after exchange {e.previous_id}" if e.previous_id else "")
        yield "system", f"{number(e.system_chars)} characters"
        cached = f" ({number(e.cached_tokens)} cached)" if e.cached_tokens else ""
        yield "tokens", f"{number(e.prompt_tokens)} in{cached}, {number(e.completion_tokens)} out"
        yield "finish", e.finish_reason


def _not_kept(count: int, sha256: str | None, reason: str | None) -> str | None:
    return reason and str(BodyNotKept(count, sha256, reason))


def message_text(message: Message, full: bool) -> str:
    """Format a message under its role. Unless `full`, a long text is cut short."""

    def folded(text: str) -> str:
        hidden = len(text) - _FOLD_AT
        return text if full or hidden < 100 else f"{text[:_FOLD_AT]}… [{hidden:,} more characters; --full shows them]"

    lines = [f"(reasoning) {folded(message.reasoning)}"] if message.reasoning else []
    lines += [folded(message.text)] if message.text else []
    lines += [f"[{kind}]" for kind in message.attachments]
    lines += [
        f"-> {call.full_name or '(no name)'}({folded(call.arguments)})  {call.id or ''}".rstrip()
        for call in message.calls
    ]
    about = " ".join(filter(None, (message.role, message.name, message.call_id)))
    return f"[{about}]\n" + textwrap.indent("\n".join(lines) or "(empty)", "  ")
