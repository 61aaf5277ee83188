from tapbench.store import exchanges, findings, prompts
from tapbench.wire.parse import parse_request
from tests.support.captures import capture
from tests.support.upstream import json_reply
from tests.wire.samples import encoded

CALL = {"type": "function_call", "call_id": "a", "namespace": "notes", "name": "search", "arguments": "{}"}
TOOLS = [
    {"type": "namespace", "name": "notes", "tools": [{"type": "function", "name": "search"}]},
    {"type": "namespace", "name": "seeds", "tools": [{"type": "custom", "name": "search", "defer_loading": True}]},
]


def test_tools_and_calls_are_stored_with_their_namespaces(db):
    body = encoded({"input": [CALL], "tools": TOOLS})
    stored = exchanges.get(db, capture(db, body, json_reply({"output": [CALL]}), path="/v1/responses"))
    sent = parse_request("responses", body)
    assert prompts.load_tools(db, stored.tool_list_id) == sent.tools
    assert stored.calls == prompts.load_messages(db, stored.id)[0].calls == sent.messages[0].calls
    assert list(map(tuple, db.execute("select namespace, name from tools"))) == [
        ("notes", "search"),
        ("seeds", "search"),
    ]
    assert findings.tool_use(db, "test") == (1, {"notes.search", "seeds.search"}, {"notes.search"})
