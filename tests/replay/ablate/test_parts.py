import json

import pytest

from replay.ablate.parts import SplitPrompt
from tapbench.wire.parse import parse_request
from tests.support.dialects import DIALECTS, assistant, call, request_body, result, system, user

A, B, C = call("a", {"n": 1}, "call_a"), call("b", {}, "call_b"), call("a", {"n": 2}, "call_c")
TOOLS = [{"name": name, "description": f"Does {name}.", "parameters": {"type": "object"}} for name in "ab"]
HISTORY = [
    system("One.\n\nTwo,\nin two lines.\r\n \r\nThree."),
    user("first"),
    assistant("", A, B),
    result(A, "from a"),
    result(B, "from b"),
    assistant("done"),
    user("second"),
    assistant("", C),
    result(C, "again"),
]


def prompt_of(dialect, body):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return SplitPrompt(parse_request(dialect, data), data)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_calls_go_with_their_results_and_the_last_question_and_turn_always_stay(dialect):
    body = request_body(dialect, HISTORY, TOOLS)
    prompt = prompt_of(dialect, body)
    assert [(part.kind, part.number, part.name, part.text.replace('": ', '":')) for part in prompt.parts] == [
        ("paragraph", 1, None, "One."),
        ("paragraph", 2, None, "Two,\nin two lines."),
        ("paragraph", 3, None, "Three."),
        ("tool", 1, "a", "Does a."),
        ("tool", 2, "b", "Does b."),
        ("turn", 1, "user", "first"),
        ("turn", 2, "assistant", 'call: a {"n":1}\ncall: b {}\nresult: from a\nresult: from b'),
        ("turn", 3, "assistant", "done"),
    ]
    assert prompt.keeping(range(8)) == body
    some, none = (parse_request(dialect, prompt.keeping(kept)) for kept in ({0, 2, 4, 6}, ()))
    assert [m.text for m in some.messages] == ["One.\r\n \r\nThree.", "", "from a", "from b", "second", "", "again"]
    assert [tool.name for tool in some.tools] == ["b"]
    assert ([m.role for m in none.messages], none.tools) == (["user", "assistant", "tool"], ())


def test_system_messages_keep_their_places_roles_and_other_fields():
    messages = [
        {"role": "system", "content": "a\n\nb"},
        {"role": "user", "content": "hi"},
        {"role": "developer", "content": [{"type": "text", "text": "c\n\nd", "x": 1}, {"type": "text", "text": "e"}]},
    ]
    prompt = prompt_of("chat", {"seed": 10**30, "messages": messages})
    later = {"role": "developer", "content": [{"type": "text", "text": "d", "x": 1}]}
    assert json.loads(prompt.keeping({3})) == {"seed": 10**30, "messages": [messages[1], later]}


def test_top_level_system_blocks_are_paragraphs_of_their_own():
    blocks = [{"type": "text", "text": "a"}, {"type": "text", "text": "b", "cache_control": {"type": "ephemeral"}}]
    asked = {"messages": [{"role": "user", "content": "hi"}]}
    prompt = prompt_of("messages", {"system": blocks} | asked)
    assert [json.loads(prompt.keeping(kept)) for kept in ({1}, ())] == [{"system": blocks[1:]} | asked, asked]
