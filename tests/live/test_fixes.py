"""Applies the edits behind a printed fix to a real llama-server's command line, and sends the request again."""

import pytest

from tapbench.record.ingest import stored_diagnoses
from tests.support.llama import WEATHER, WITH_TOOLS, free_port, llama_server
from tests.support.product import Proxy, rows, wait_until

pytestmark = pytest.mark.live
LONG = " ".join(f"Ferry {number} leaves at dawn." for number in range(70))
QUESTION = [
    {"role": "system", "content": "You are a helpful assistant."},
    {"role": "user", "content": "What is the weather in Paris?"},
]


def before_and_after(database, db, code, size, flags, messages, **fields):
    """Return a request's finding of this code, and the reply to it once the finding's first remedy is applied."""
    port = free_port()
    with Proxy(database, f"http://127.0.0.1:{port}") as proxy:
        with llama_server(size, "-t", 1, *flags, port=port):
            proxy.chat(messages, **fields)
            wait_until(lambda: rows(database, "select 1 from findings"))
        [diagnosis] = [each for each in stored_diagnoses(db, 1) if each.finding.code == code]
        with llama_server(size, "-t", 1, *diagnosis.remedies[0][1].applied_to(flags), port=port):
            return diagnosis.finding, proxy.chat(messages, **fields)


@pytest.mark.parametrize(
    ("flags", "figure"),
    [
        (["-c", "512", "-np", "-1"], "-c 1024 or more."),
        (["-c", "1024", "-np", "2"], "-c 2048 or more, since its 2 slots"),
        (["-c", "1024", "-np", "4"], "-c 1024 or more. If it is given -np, add -kvu"),
    ],
)
def test_the_context_that_is_advised_holds_the_request(database, db, flags, figure):
    finding, reply = before_and_after(database, db, "context-overflow", "135M", flags, LONG, max_tokens=1)
    assert (figure in finding.fix, reply.status_code) == (True, 200), finding


@pytest.mark.parametrize(
    ("flag", "code"), [("--skip-chat-parsing", "unparsed-tool-call"), ("--no-jinja", "tools-rejected")]
)
def test_the_call_is_parsed_once_the_flag_that_the_fix_names_is_gone(database, db, flag, code):
    fields = {"tools": [WEATHER], "temperature": 0, "max_tokens": 64}
    finding, reply = before_and_after(database, db, code, "360M", ["--jinja", *WITH_TOOLS, flag], QUESTION, **fields)
    assert f"without {flag}" in finding.fix
    assert reply.json()["choices"][0]["finish_reason"] == "tool_calls"
