import pytest

from tests.support.dialects import assistant, call, result, system, user
from tests.support.judging import ASKED, FINE, Conversation, Refusal

OSLO, TIME = call("get_weather", {"city": "Oslo"}, "a1b2c3d4e"), call("get_time", id="call_2")
CALLED = [*ASKED, assistant("", OSLO), result(OSLO, "Sunny.")]
ALTERNATE = "Jinja Exception: After the optional system message, conversation roles must alternate user and assistant."
SOURCE = "While executing CallExpression at line 9, column 3 in source:\n...if role == 'system' %}\nError: "
REFUSED = [
    ("Unexpected role 'user' after role 'tool'", [*CALLED, user("Be brief.")], "Message 5 is a user turn straight"),
    (SOURCE + ALTERNATE, [*CALLED, user("Be brief.")], "Message 5 is a user turn straight"),
    (ALTERNATE, [*ASKED, user("Well?")], "Message 3 has the same role as the one before it"),
    (ALTERNATE, [ASKED[0], assistant("Hello."), ASKED[1]], "Message 2 opens the conversation"),
    (ALTERNATE, CALLED, "Message 4 is a tool's result"),
    ("System role not supported", ASKED, "Message 1 is a system message, for which"),
    (
        "This model only supports single tool-calls at once!",
        [*ASKED, assistant("", OSLO, TIME), result(OSLO, "Sunny."), result(TIME, "Noon.")],
        "Message 3 has more than one call",
    ),
]


@pytest.mark.parametrize(("error", "messages", "evidence"), REFUSED)
def test_the_message_that_a_template_refuses_is_named(talk, error, messages, evidence):
    finding = talk.only(Refusal(500, error), messages)
    assert (finding.code, evidence in finding.evidence) == ("template-error", True)


@pytest.mark.parametrize("messages", [messages for _, messages, _ in REFUSED])
def test_the_same_messages_raise_nothing_where_they_are_taken(talk, messages):
    assert talk.codes(FINE, messages) == []


@pytest.mark.parametrize("dialect", ["chat", "responses", "ollama"])
@pytest.mark.parametrize(
    "error",
    [
        "System message must be at the beginning.",
        SOURCE + "Jinja Exception: Only user, assistant and tool roles are supported, got system.",
        'Error rendering prompt with jinja template: "Unexpected message role."\n\nTry another model.',
        "Unexpected role 'system' after role 'user'",
        ALTERNATE,
    ],
)
def test_a_second_system_message_is_named_in_any_templates_words(dialect, error):
    finding = Conversation(dialect).only(Refusal(400, error), [*ASKED, system("It is noon.")])
    assert "Message 3 is a second system message" in finding.evidence
    assert finding.fix.startswith("Have the framework merge its system text into one system message, first.")


def test_the_id_that_is_too_long_is_named(with_choice):
    messages = [*CALLED, assistant("", TIME), result(TIME, "Noon.")]
    finding = with_choice.only(Refusal(400, "Tool call IDs should be alphanumeric strings with length 9!"), messages)
    assert "Message 5 has a call whose id is not 9 letters or digits" in finding.evidence


def test_an_error_about_something_else_blames_no_message(chat):
    error = Refusal(500, SOURCE + "Unknown filter 'shout'")
    assert chat.only(error, [*ASKED, system("It is noon.")]).evidence.endswith("were: system, user, system.")


@pytest.mark.parametrize(("parameters", "named"), [({}, True), ({"type": "object", "properties": {}}, False)])
def test_a_refused_tool_with_empty_parameters_is_told_what_it_lacks(chat, parameters, named):
    finding = chat.only(Refusal(400, "Invalid input (tools.0)"), tools=[{"name": "ping", "parameters": parameters}])
    assert (finding.code, finding.fix.startswith('Give ping parameters with "type"')) == ("tools-rejected", named)
