import pytest

from tapbench.wire.parse import parse_reply
from tests.wire.samples import DIALECTS, EVENTS, delta, framed, sse, streamed, whole


@pytest.mark.parametrize(
    ("body", "message", "kind"),
    [
        ({"error": {"code": 400, "message": "Too long", "type": "too_big"}}, "Too long", "too_big"),
        ({"error": "no such model"}, "no such model", None),
        ({"object": "error", "message": "Bad", "type": "BadRequestError"}, "Bad", "BadRequestError"),
        ({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}, "Busy", "overloaded_error"),
        ({"detail": [{"loc": ["body", "tools", 0], "msg": "Required"}]}, "body.tools.0: Required", None),
        ({"error": {"message": "Failed", "code": 502, "metadata": {"raw": "no GPU"}}}, "Failed: no GPU", "502"),
    ],
)
@pytest.mark.parametrize("status", [200, 400])
def test_each_servers_error_body_is_read_whatever_the_status(body, message, kind, status):
    for dialect in DIALECTS:
        reply = whole(dialect, body, status)
        assert (reply.error.message, reply.error.kind, reply.unreadable) == (message, kind, None)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"upstream timed out\n", "upstream timed out"),
        (b"<html><head><style>p{}</style></head><body><h1>Bad &amp; gone</h1>nginx</body></html>", "Bad & gone nginx"),
        (b'[{"error":{"message":"Quota"}}]', "Quota"),
        (b'"Denied"', '"Denied"'),
        (b'{"odd":1}', '{"odd":1}'),
        (b"", "HTTP 502"),
    ],
)
def test_any_body_of_a_failed_status_is_an_error(body, message):
    assert parse_reply("chat", [body], status=502).error.message == message


def test_the_errors_own_fields_are_kept():
    assert whole("chat", {"error": {"message": "Full", "n_ctx": 512}}, 400).error.fields["n_ctx"] == 512


@pytest.mark.parametrize("dialect", DIALECTS)
def test_an_error_in_mid_stream_keeps_what_came(dialect):
    reply = parse_reply(dialect, framed(dialect, [*EVENTS[dialect][:3], {"error": {"message": "Lost"}}]))
    assert (reply.content, reply.error.message, reply.finished) == ("蜂 ", "Lost", False)


@pytest.mark.parametrize(
    "ending",
    [
        b"event: error\ndata: Lost\n\n",
        b'event: error\ndata: {"message":"Lost"}\n\n',
        b'error: {"message":"Lost"}\n\n',
        b'{"error":"Lost"}',
        b'data: {"choices":[{"error":{"message":"Lost"}}]}\n\n',
    ],
)
def test_each_form_of_error_event_is_read(ending):
    reply = parse_reply("chat", [*sse(delta(content="a")), ending])
    assert (reply.content, reply.error.message) == ("a", "Lost")


def test_hermes_fails_inside_a_200():
    choice = {"message": {"content": "Too long."}, "finish_reason": "error"}
    reply = whole("chat", {"choices": [choice], "hermes": {"failed": True, "error": "Too long."}})
    assert (reply.stop, reply.error.message) == ("error", "Too long.")


def test_a_failed_response_gives_its_error():
    failed = {"status": "failed", "error": {"code": "server_error", "message": "Lost"}}
    reply = streamed("responses", {"type": "response.failed", "response": failed})
    assert (reply.stop, reply.error.message, reply.error.kind) == ("error", "Lost", "server_error")
