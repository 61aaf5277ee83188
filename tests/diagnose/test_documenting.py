import pytest

from tests.support.dialects import Answer, user

JSON = '{"name": "get_weather", "arguments": {"city": "Oslo"}}'
CALLS = pytest.mark.parametrize(
    "call",
    [
        JSON,
        f"<tool_call>\n{JSON}\n</tool_call>",
        "<function=get_weather>\n<parameter=city>Oslo</parameter>\n</function>",
    ],
    ids=["json", "hermes", "xml"],
)


@CALLS
@pytest.mark.parametrize(
    ("asked", "answer"),
    [
        ("Write the README section for our weather tool.", "It gives the forecast.\n\nFENCE"),
        ("Document get_weather.", "It takes a city.\n\nRequest:\n\nFENCE"),
        ("How do I use `get_weather`?", "Pass the city:\n\nFENCE"),
        ("Tell me about your tools.", 'I have one.\n\nFENCE\n\nResponse:\n\n```json\n{"degrees": 4}\n```'),
        ("Go on.", "I'll write the page.\n\n## get_weather\n\nGives the forecast.\n\nFENCE"),
        ("Go on.", "# Forecasts\n\n### Usage\n\nFENCE"),
        ("Go on.", "A typical call is:\nFENCE"),
        ("Go on.", "The tool is invoked with a city:\nFENCE"),
        ("Go on.", "One field is needed.\nFENCE\n\n- `city`: where"),
        ("Go on.", "One field is needed.\nFENCE\n| field | type |\n| --- | --- |\n| city | string |"),
    ],
)
def test_a_call_documented_in_a_code_fence_is_no_call(chat, asked, answer, call):
    assert chat.codes(Answer(answer.replace("FENCE", f"```\n{call}\n```")), [user(asked)]) == []


@CALLS
@pytest.mark.parametrize(
    ("asked", "answer"),
    [
        ("Is it wet in Oslo?", "The function call is as follows:\nFENCE"),
        ("Is it wet in Oslo?", "### Step 1\n\nFENCE"),
        ("Is it wet in Oslo?", "## get_weather\n\nLet me look it up.\nFENCE"),
        ("Describe the weather in Oslo.", "Sure.\nFENCE"),
        ("Use the weather tool and explain the result.", "Sure.\nFENCE"),
        ("Look up Oslo, then explain the tool's result.", "Sure.\nFENCE"),
        ("Look up Oslo's weather and put it in the README.", "Sure.\nFENCE"),
        ("Document get_weather.", "I'll try it first.\nFENCE"),
    ],
)
def test_a_call_that_is_meant_is_still_found_in_a_code_fence(chat, asked, answer, call):
    reply = Answer(answer.replace("FENCE", f"```\n{call}\n```"))
    assert chat.codes(reply, [user(asked)]) == ["unparsed-tool-call"]
