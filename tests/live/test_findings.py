import json

import pytest

from tests.support.llama import WEATHER, WITH_TOOLS, free_port, llama_server
from tests.support.product import Proxy, rows, tapbench, wait_until

pytestmark = pytest.mark.live
QUESTION = [
    {"role": "system", "content": "You are a helpful assistant."},
    {"role": "user", "content": "What is the weather in Paris?"},
]
FOUND = "select code, inferred from findings where exchange_id in (select id from exchanges where origin = 'proxy')"


def ask(proxy, messages=QUESTION, **fields):
    return proxy.chat(messages, **{"tools": [WEATHER], "temperature": 0, "max_tokens": 128} | fields)


def doctor(database, url, *flags, status=1):
    """The checks that are not ok."""
    report = json.loads(tapbench("doctor", url, "--json", "--db", database, *flags, status=status).stdout)
    return [checked for checked in report["checks"] if checked["status"] not in ("ok", "not checked")]


@pytest.mark.parametrize(
    ("size", "flags", "layer", "code"),
    [
        ("135M", ["--chat-template", "chatml"], 1, "tools-dropped"),
        ("135M", ["--no-jinja"], 1, "tools-rejected"),
        ("360M", [*WITH_TOOLS, "--skip-chat-parsing"], 3, "unparsed-tool-call"),
    ],
)
def test_a_broken_server_is_named_by_its_traffic_and_by_the_doctor(database, size, flags, layer, code):
    with llama_server(size, *flags) as url, Proxy(database, url) as proxy:
        ask(proxy, max_tokens=128 if layer == 3 else 8)
        failed = doctor(database, url)
    assert rows(database, FOUND) == [(code, 0)]
    assert [(checked["status"], checked["layer"], checked["code"]) for checked in failed] == [("failed", layer, code)]


def test_the_doctor_reports_a_context_that_was_cut(database):
    with llama_server("135M", *WITH_TOOLS, context=65536) as url:
        [failed] = doctor(database, url, "--context", 65536)
    assert failed["evidence"].startswith(
        "A request has 8,192 tokens, by /props, not 65,536. The model was trained on 8,192"
    )


def test_the_finding_stops_when_the_server_is_restarted_with_the_good_template(database):
    port = free_port()
    with Proxy(database, f"http://127.0.0.1:{port}") as proxy:
        with llama_server("135M", "--chat-template", "chatml", "--api-key", "sk-live-secret", port=port):
            proxy.client.headers["authorization"] = "Bearer sk-live-secret"
            ask(proxy, max_tokens=8)
            wait_until(lambda: rows(database, FOUND))
        with llama_server("360M", *WITH_TOOLS, port=port) as url:
            assert ask(proxy).json()["choices"][0]["finish_reason"] == "tool_calls"
            assert doctor(database, url, "--context", 4096, status=0) == []
    sql = "select origin, code, inferred, evidence like '%sent as namespace%' from findings join exchanges e"
    assert rows(database, f"{sql} on e.id = exchange_id order by e.id") == [
        ("proxy", "tools-dropped", 0, 0),
        ("doctor", "tools-dropped", 0, 1),  # its trial of Codex's namespaces, which llama-server skips
    ]


def test_the_budget_is_within_two_percent_of_the_servers_own_count(database, db):
    tools = [WEATHER | {"function": WEATHER["function"] | {"name": f"weather_{n}"}} for n in range(4)]
    system = "# Rules\n" + "Answer in one short line. " * 20 + "\n# Memory\n" + "The user lives in Lyon. " * 20
    call = {"id": "call_1", "type": "function", "function": {"name": "weather_0", "arguments": '{"city": "Paris"}'}}
    messages = [
        {"role": "system", "content": system},
        QUESTION[1],
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_1", "content": "17 degrees and hazy. " * 10},
    ]

    def budget():
        return json.loads(tapbench("show", 1, "--budget", "--json", "--db", database).stdout)

    with llama_server("135M", *WITH_TOOLS) as url:
        with Proxy(database, url) as proxy:
            counted = ask(proxy, messages, tools=tools, max_tokens=1).json()["usage"]["prompt_tokens"]
        reported = budget()
        db.execute("delete from responses")  # so that the total cannot come from the reply
        recounted = budget()
    print(f"the server counted {counted}; the budget says {reported['total']}, and {recounted['total']} by probes")
    for report in (reported, recounted):
        assert report["total"] == sum(group["tokens"] for group in report["groups"]) == pytest.approx(counted, rel=0.02)
        assert (report["total_estimated"], report["fixed_estimated"], report["context"]) == (False, False, 4096)
