"""Sends conversations as traces, over OTLP/HTTP, through the official SDK.

A conversation is a trace, with a root span and a span for each exchange. Their ids are hashes of uids, so a span that
is sent twice is the same span. The bookmark follows `end_order`, and moves only once the receiver has taken a batch.
"""

import contextlib
import dataclasses
import hashlib
import logging.handlers
import os
import re
import sqlite3
import threading
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from tapbench.certificates import check_certificate_file
from tapbench.endpoint import Endpoint
from tapbench.errors import MissingExtra, TapbenchError, UsageError
from tapbench.output.text import one_line
from tapbench.output.warning import warn
from tapbench.store import bodies, conversations, exchanges, traces
from tapbench.store.database import Db, opened, reading
from tapbench.store.selection import Selection, pinned_to_ids
from tapbench.transfer import genai, scrub

try:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import ReadableSpan
    from opentelemetry.sdk.trace.export import SpanExportResult
    from opentelemetry.sdk.util.instrumentation import InstrumentationScope
    from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags
except ImportError:
    raise MissingExtra("--otlp needs OpenTelemetry's SDK", "otel") from None

_BATCH_EXCHANGES = 100
_BATCH_BYTES = 2**21
_POLL_S = 0.5
_RETRY_S = 5
# The SDK trusts the certificates in the first of these that is set.
_CA_VARIABLES = ("OTEL_EXPORTER_OTLP_TRACES_CERTIFICATE", "OTEL_EXPORTER_OTLP_CERTIFICATE", "REQUESTS_CA_BUNDLE")


class _SendFailed(TapbenchError):
    """The receiver did not take a batch."""


class TraceSender:
    """Sends one selection to one receiver. `sent` counts exchanges, and `damaged` names those with a damaged body."""

    def __init__(self, url: str, selection: Selection, *, scrubbed: bool = False) -> None:
        endpoint = Endpoint.parse(url)
        self.url = endpoint.root.removesuffix("/v1/traces") + "/v1/traces"
        self.sent = 0
        self.damaged: set[int] = set()
        self._selection = selection
        self._scrubbed = scrubbed
        self._resource = Resource.create()
        if str(self._resource.attributes["service.name"]).startswith("unknown_service"):
            self._resource = Resource.create({"service.name": "tapbench"})

    def send(self, database: Path) -> None:
        """Send what has ended since the last time."""
        with opened(database) as db, _exporter(self.url) as exporter:
            self._catch_up(db, exporter, threading.Event())

    def follow(self, database: Path, stop: threading.Event, warn: Callable[[str], None]) -> None:
        """Keep sending until `stop` is set. Retry while the receiver is down or the database is locked."""
        if self._selection.limit or self._selection.sample:
            raise UsageError("--follow has no end, so it cannot take --limit or --sample.")
        failing = False
        with opened(database) as db, _exporter(self.url) as exporter:
            while not stop.is_set():
                try:
                    self._catch_up(db, exporter, stop)
                    failing = False
                except (_SendFailed, sqlite3.OperationalError) as error:
                    if not failing:
                        warn(f"{str(error).rstrip('.')}. Trying again.")
                    failing = True
                stop.wait(_RETRY_S if failing else _POLL_S)

    def _catch_up(self, db: Db, export: Callable[[list[ReadableSpan]], None], stop: threading.Event) -> None:
        selection = pinned_to_ids(db, self._selection)
        # An age such as `--since 2h` is another moment each time, so it is kept beside the bookmark, not in its name.
        filters = sorted(dataclasses.replace(selection, since=None).filters().items())
        name = hashlib.sha256(repr((self.url, filters)).encode()).hexdigest()
        after, last = traces.bookmark(db, name, selection.since), exchanges.last_end_order(db)
        while after < last and not stop.is_set():
            spans: list[ReadableSpan] = []
            count = size = 0
            with reading(db):
                ended = traces.ended_between(db, selection, after, last, _BATCH_EXCHANGES)
                reached = last
                for exchange_id, end_order in ended:
                    exchange = exchanges.get(db, exchange_id)
                    spans += self._spans(db, selection, exchange)
                    count, size, reached = count + 1, size + exchange.request_bytes, end_order
                    if size > _BATCH_BYTES:
                        break
            if spans:
                export(spans)
            traces.set_bookmark(db, name, selection.since, after := reached)
            self.sent += count

    def _spans(self, db: Db, selection: Selection, exchange: exchanges.Exchange) -> Iterator[ReadableSpan]:
        conversation = conversations.uid_of(db, exchange.conversation_id) or exchange.uid
        root, own = _context(conversation, "root"), _context(conversation, exchange.uid)
        shared = {"gen_ai.conversation.id": conversation, "gen_ai.provider.name": genai.provider(exchange)}
        if times := traces.root_span_times(db, selection, exchange.id):
            agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": exchange.client}
            mark = {"tapbench.undated": True} if exchange.undated else {}
            yield self._span(f"invoke_agent {exchange.client}", root, None, shared | agent | mark, times, None)
        request = reply = None
        with _without_damaged_body(self.damaged), contextlib.suppress(ValueError):
            request = bodies.load_sent(db, exchange.id).parse()
        with _without_damaged_body(self.damaged):
            reply = bodies.load_received(db, exchange.id).parse(exchange.dialect)
        described = genai.attributes(exchange, request, reply)
        failure = genai.error_type(exchange) and (exchange.error or exchange.outcome)
        times = (exchange.started_at, exchange.started_at, exchange.latency_ms or 0)
        yield self._span(f"chat {exchange.model or ''}".strip(), own, root, shared | described, times, failure)

    def _span(
        self,
        name: str,
        context: SpanContext,
        parent: SpanContext | None,
        attributes: dict[str, Any],
        times: tuple[str, str, float],
        failure: str | None,
    ) -> ReadableSpan:
        if self._scrubbed:
            name, attributes, failure = scrub.value([name, attributes, failure])
        first_start, last_start, last_ms = times
        return ReadableSpan(
            name,
            context,
            parent,
            self._resource,
            attributes,
            kind=SpanKind.CLIENT if parent else SpanKind.INTERNAL,
            status=Status(StatusCode.ERROR, failure) if failure else Status(StatusCode.UNSET),
            start_time=_nanoseconds(first_start),
            end_time=_nanoseconds(last_start) + round(last_ms * 1e6),
            instrumentation_scope=InstrumentationScope("tapbench"),
        )


@contextlib.contextmanager
def _without_damaged_body(damaged: set[int]) -> Iterator[None]:
    try:
        yield
    except bodies.DamagedBody as damage:
        damaged.add(damage.exchange_id)
        warn(f"{damage} Its span is sent without it.")


@contextlib.contextmanager
def _exporter(url: str) -> Iterator[Callable[[list[ReadableSpan]], None]]:
    variable = next((name for name in _CA_VARIABLES if os.environ.get(name)), None)
    if variable and url.startswith("https:") and not Path(os.environ[variable]).is_dir():
        check_certificate_file(variable, os.environ[variable])
    exporter, log = OTLPSpanExporter(url), logging.getLogger("opentelemetry")
    warnings = logging.handlers.BufferingHandler(capacity=1000)  # the SDK says why an export failed only in its log
    warnings.setLevel(logging.WARNING)

    def export(spans: list[ReadableSpan]) -> None:
        warnings.flush()
        try:
            if exporter.export(spans) is SpanExportResult.SUCCESS:
                return
        except OSError as error:  # older releases let a connection's failure through
            warnings.emit(logging.makeLogRecord({"msg": error}))
        said = warnings.buffer[0].getMessage() if warnings.buffer else "it was refused"
        system_error = re.search(r"\[(?:Errno|WinError) -?\d+\] ([\w ]+)", said)
        cause = system_error[1].lower() if system_error else one_line(said, 300).rstrip(".")
        raise _SendFailed(f"cannot send traces to {url}: {cause}. Nothing is skipped: the next try starts here.")

    log.addHandler(warnings)
    try:
        yield export
    finally:
        exporter.shutdown()  # type: ignore[no-untyped-call]
        log.removeHandler(warnings)


def _context(conversation: str, span: str) -> SpanContext:
    trace_id = int.from_bytes(hashlib.sha256(conversation.encode()).digest()[:16])
    span_id = int.from_bytes(hashlib.sha256(f"{conversation}/{span}".encode()).digest()[:8])
    return SpanContext(trace_id, span_id, is_remote=False, trace_flags=TraceFlags(TraceFlags.SAMPLED))


def _nanoseconds(moment: str) -> int:
    return round(datetime.fromisoformat(moment).timestamp() * 1000) * 10**6
