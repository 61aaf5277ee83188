import dataclasses
import json
import subprocess
import sys

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tapbench.errors import TapbenchError
from tapbench.record import ingest
from tapbench.store import bodies
from tapbench.store.selection import Selection
from tapbench.transfer.otlp import TraceSender
from tapbench.wire.exchange import UNDATED, Received
from tests.support.captures import capture
from tests.support.product import Process, tapbench, wait_until
from tests.support.recordings import TOOLS, converse, user
from tests.support.upstream import Scripted, call, chat_reply


@pytest.fixture
def receiver(upstream):
    upstream.answer = lambda seen: Scripted([], headers={"Content-Type": "application/x-protobuf"})
    return upstream


@pytest.fixture
def send(database, receiver):
    def send(path="", scrubbed=False, **filters):
        tracing = TraceSender(receiver.url + path, Selection(**filters), scrubbed=scrubbed)
        tracing.send(database)
        return tracing.sent

    return send


def spans(receiver):
    requests = (ExportTraceServiceRequest.FromString(seen.body) for seen in receiver.seen)
    return [span for each in requests for group in each.resource_spans for s in group.scope_spans for span in s.spans]


def attributes(span):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in span.attributes}


def test_an_exchange_is_a_span_with_the_genai_attributes(db, receiver, send):
    request = {"model": "m", "messages": [user("ann@x.io")], "tools": TOOLS, "temperature": 1}
    reply = chat_reply(calls=[call("weather", {"city": "Oslo"}, "c1")], usage=(9, 4))
    capture(db, request, reply, started_at="2026-01-01T00:00:00.000Z")
    send(scrubbed=True)
    root, span = spans(receiver)
    assert (receiver.seen[0].path, root.name, span.name) == ("/v1/traces", "invoke_agent test", "chat m")
    assert (span.start_time_unix_nano, span.end_time_unix_nano) == (1767225600_000_000_000, 1767225600_100_000_000)
    found = attributes(span)
    wanted = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.response.model": "scripted",
        "gen_ai.request.temperature": 1.0,
        "gen_ai.usage.input_tokens": 9,
        "gen_ai.usage.output_tokens": 4,
        "server.port": 9,
    }
    assert {name: found[name] for name in wanted} == wanted
    assert json.loads(found["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": "REDACTED"}]}
    ]
    part = {"type": "tool_call", "id": "c1", "name": "weather", "arguments": {"city": "Oslo"}}
    assert json.loads(found["gen_ai.output.messages"]) == [
        {"role": "assistant", "parts": [part], "finish_reason": "tool_call"}
    ]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/messages", {"system": "Be brief.", "messages": [user("x")]}),
        ("/v1/responses", {"instructions": "Be brief.", "input": "x"}),
    ],
)
def test_system_text_that_was_sent_apart_stays_apart(db, receiver, send, path, body):
    capture(db, body, path=path)
    send()
    found = attributes(spans(receiver)[1])
    assert json.loads(found["gen_ai.system_instructions"]) == [{"type": "text", "content": "Be brief."}]
    assert [message["role"] for message in json.loads(found["gen_ai.input.messages"])] == ["user"]


def test_a_damaged_body_is_named_and_holds_up_no_trace(db, send, capsys):
    converse(db, "one", "two")
    db.execute("update requests set rest = x'00' where exchange_id = 1")
    assert send() == 2
    assert "request of exchange 1 is damaged" in capsys.readouterr().err


def test_traces_that_met_damage_are_sent_and_the_command_exits_1(db, database, receiver):
    converse(db, "one", "two")
    db.execute("update requests set rest = x'00' where exchange_id = 1")
    assert "Sent 2 exchanges" in tapbench("export", "--otlp", receiver.url, "--db", database, status=1).stderr


def test_the_spans_of_an_undated_exchange_are_marked(db, receiver, send):
    capture(db, {"messages": [user("hi")]}, writer=UNDATED)
    send()
    assert [attributes(span)["tapbench.undated"] for span in spans(receiver)] == [True, True]


def test_a_conversation_is_one_trace_whose_ids_are_the_same_for_each_receiver(db, receiver, send):
    converse(db, "one", "two")
    assert (send(), send("/v1/traces"), send("/other")) == (2, 0, 2)
    ids = [(span.trace_id, span.span_id, span.parent_span_id) for span in spans(receiver)]
    assert ids[:3] == ids[3:]
    assert [(trace, parent) for trace, _, parent in ids[:3]] == [(ids[0][0], b""), ids[0][:2], ids[0][:2]]


def test_it_picks_up_where_it_stopped_and_misses_no_row_that_ends_late(db, receiver, send):
    slow = ingest.parse_sent(dataclasses.replace(bodies.load_sent(db, converse(db, "one")[0]), uid="slow"))
    ingest.store(db, slow)
    converse(db, "quick")
    assert (send(), send()) == (2, 0)
    ingest.store(db, ingest.parse_received(slow, Received("unreachable", error="refused")))
    assert send() == 1
    assert (attributes(spans(receiver)[-1])["error.type"], spans(receiver)[-1].status.message) == (
        "unreachable",
        "refused",
    )


def test_each_selection_has_its_own_place_and_a_moving_since_keeps_it(db, send):
    converse(db, "one", client="a")
    converse(db, "two", client="b")
    assert [send(clients=(name,)) for name in "aab"] == [1, 0, 1]
    assert [send(since=year) for year in ("2020", "2021", "2019")] == [2, 0, 2]


def test_a_failed_send_does_not_advance(db, receiver, send):
    converse(db, "one")
    accepting, receiver.answer = receiver.answer, lambda seen: Scripted([b"no"], 401)
    with pytest.raises(TapbenchError, match=r"cannot send traces to .*401"):
        send()
    receiver.answer = accepting
    assert send() == 1


def test_follow_sends_what_ends_later_and_stops_cleanly(db, database, receiver):
    converse(db, "one")
    with Process("export", "--otlp", receiver.url, "--follow", "--db", database) as following:
        wait_until(lambda: spans(receiver))
        converse(db, "two")
        wait_until(lambda: len(spans(receiver)) == 4)
    assert following.output.startswith("Sent 2 exchanges")


def test_without_the_sdk_the_message_names_the_extra(db, database, receiver):
    program = "import sys; sys.modules['opentelemetry'] = None; from tapbench.cli import main; main()"
    command = [sys.executable, "-c", program, "export", "--otlp", receiver.url, "--db", database]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.split(": ")[-1]) == (1, "pip install '.[otel]'\n")
