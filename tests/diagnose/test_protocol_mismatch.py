import pytest

from tests.support.dialects import Answer, call, system, user

XML = "Use one tool a message.\n## read_file\nUsage:\n<read_file>\n<path>File</path>\n</read_file>"
REACT = "You have these tools:\nread_file: Reads a file.\nWrite:\nAction: the tool\nAction Input: its input"
HERMES = 'Tools: {"name": "read_file"}. Write each call in <tool_call></tool_call>.'
JSON = 'Tools:\n- read_file: Reads a file.\nTo call one, reply with JSON: {"tool": "NAME", "input": {}}'
HARMONY = '<|channel|>commentary to=read_file <|constrain|>json<|message|>{"path":"a.py"}'
AS_JSON = '{"name": "read_file", "arguments": {"path": "a.py"}}'
QWEN = "<tool_call>\n<function=read_file>\n<parameter=path>a.py</parameter>\n</function>\n</tool_call>"


def asked(prompt):
    return (system(prompt), user("What is in a.py?"))


@pytest.mark.parametrize(
    ("prompt", "answer"),
    [
        (XML, Answer(HARMONY)),
        (XML, Answer(f"```json\n{AS_JSON}\n```")),
        (XML, Answer(QWEN)),
        (XML, Answer(reasoning=QWEN)),
        (XML, Answer(calls=(call("read_file", {"path": "a.py"}),))),
        (REACT, Answer(QWEN)),
        (HERMES, Answer(HARMONY)),
        (JSON, Answer(HARMONY)),
    ],
)
def test_a_call_in_another_format_than_the_prompt_teaches_is_reported(talk, prompt, answer):
    finding = talk.only(answer, asked(prompt), ())
    assert (finding.code, "called read_file" in finding.evidence) == ("protocol-mismatch", True)


@pytest.mark.parametrize(
    ("prompt", "text"),
    [
        (XML, "<read_file>\n<path>a.py</path>\n</read_file>"),
        (XML, "It adds two numbers."),
        (XML, f"For example, other programs write `{AS_JSON}` for that. This one does not."),
        (REACT, 'Action: read_file\nAction Input: {"path": "a.py"}'),
        (HERMES, f"<tool_call>{AS_JSON}</tool_call>"),
        (JSON, AS_JSON),
        ("You review build tools.\n<rules>\n<rule>Be brief.</rule>\n</rules>", '{"name": "rules", "arguments": {}}'),
    ],
)
def test_a_reply_that_follows_the_protocol_or_calls_nothing_is_fine(chat, prompt, text):
    assert chat.codes(Answer(text), asked(prompt), ()) == []
