"""A database with the first release's tables gets the later finding codes from `findings --recheck`."""

from tests.support.captures import capture
from tests.support.histories import ASKED, RULES, TOOLS, looked, looks, send, system, user
from tests.support.product import rows, tapbench
from tests.support.upstream import json_reply

JSON = {"response_format": {"type": "json_object"}}
XML_TOOLS = system("Use one tool a message.\n## read_file\n<read_file>\n<path>File</path>\n</read_file>")


def reply(content, finish="stop", **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish}
    return json_reply({"system_fingerprint": "fp_ollama", "choices": [choice]})


def record_each_fault(db):
    hello = [user("Hello")]
    faults = [
        ({"reasoning_effort": "low"}, json_reply({"error": {"message": '"m" does not support thinking'}}, 400)),
        (JSON, reply("Hello.")),
        (JSON | {"tools": TOOLS}, reply("{}")),
        ({"think": False}, reply("Hello.", reasoning="The user greets me, so I greet back.")),
        ({"max_tokens": 200}, reply("Hello there. " * 60, "length")),
        ({"max_tokens": 200}, reply(" ".join(map(str, range(200))), "length")),
        ({"messages": [XML_TOOLS, *hello]}, reply('{"name": "read_file", "arguments": {"path": "a"}}')),
    ]
    for number, (fields, answer) in enumerate(faults):
        capture(db, {"messages": hello} | fields, answer, client=f"client-{number}")
    history = ASKED
    for step in range(3):
        summary = f"The list was looked for {step + 1} times, and is not sorted yet."
        send(db, history, looks(step))
        send(db, [*history, *looked(step), user("Summarise the work so far.")], summary, tools=[])
        history = [RULES, user(f"Earlier: {summary}")]


def test_recheck_brings_the_later_codes_to_an_old_database(db, migrate):
    record_each_fault(db)
    path = migrate()
    tapbench("findings", "--recheck", "--db", path)
    assert rows(path, "select exchange_id, code from findings order by exchange_id") == [
        (1, "request-rejected"),
        (2, "format-ignored"),
        (3, "format-blocks-tools"),
        (4, "thinking-off-ignored"),
        (5, "repetition-loop"),
        (6, "answer-cut"),
        (7, "protocol-mismatch"),
        (12, "compaction-loop"),
    ]
