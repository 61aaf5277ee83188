import pytest

from tapbench.diagnose.observation import ServerFacts
from tests.support.dialects import Answer, assistant, call, result, system, user
from tests.support.judging import ASKED, FINE, TOOLS, Refusal, tool

OFFER = "You plan trips.\nYou have access to the following tools:\n- get_weather: the forecast\n- bookHotel: a room"
GO_BOOL = "json: cannot unmarshal bool into Go struct field ToolFunctionParameters.tools.function.parameters.properties"
GRAMMAR = "Failed to initialize samplers: failed to parse grammar"


def test_tools_offered_only_in_the_prompt_were_not_sent(talk):
    finding = talk.only(FINE, [system(OFFER), user("Oslo?")], ())
    assert (finding.code, finding.layer, finding.inferred) == ("tools-not-sent", 1, True)
    assert "offers get_weather, bookHotel" in finding.evidence


def test_a_client_with_its_own_protocol_need_not_send_tools(talk):
    prompt = f"{OFFER}\nUse this format:\nAction: the tool\nAction Input: its input"
    assert talk.codes(Answer("Action: get_weather\nAction Input: Oslo"), [system(prompt), user("Oslo?")], ()) == []


@pytest.mark.parametrize(
    "prompt",
    [
        "Available tools: get_weather, book_hotel. Use them when needed.",
        "You can call the following functions:\n1. `get_weather(city)` - the forecast\n2. `book_hotel(city)` - a room",
        "# Tools\n\n## get_weather\nThe forecast.\n\n## book_hotel\nA room.",
        "Always use the get_weather tool for forecasts.",
        "You have these tools:\n\n- **search**: the web\n- **read**: a file\n\nAnswer in one short line.",
        "## Tooling\nTool availability (filtered by policy):\n- read: Read files\n- web_search: Search the web",
        "Available tools:\n- search: the web\n- read: a file\nCall a tool whenever you need live data.",
        "Tools you can call: get_weather, book_hotel.",
        "You have access to the get_weather and book_hotel tools.",
        "You help with writing and editing code. Batch your tool calls. Save facts using the memory tool.",
        pytest.param(f"{OFFER}\n\n{'Be kind. ' * 600}\nWith nothing to say, reply exactly SILENT.", id="long"),
        "You have tools: get_weather and book_hotel. Never guess when a tool can tell you.",
    ],
)
def test_tools_can_be_offered_in_many_words(chat, prompt):
    assert chat.codes(FINE, [system(prompt), user("Oslo?")], ()) == ["tools-not-sent"]


@pytest.mark.parametrize(
    "prompt",
    [
        "You advise in a hardware shop.\n## Tools\n- hammer: aisle 3\n- saw: aisle 4",
        "You have no tools. Do not use the get_weather tool.",
        "You review Python. Prefer the functions in itertools, and use the zip_longest function.",
        "You write documentation for these functions:\n- parse_date: reads a date",
        f'{OFFER}\nTo call one, reply with only a JSON object such as {{"tool": "get_weather"}}.',
        f"{OFFER}\nCall one like this:\n<get_weather>\n<city>Oslo</city>\n</get_weather>",
        f"{OFFER}\nWhen you need one, write CALL get_weather(Oslo) on a line of its own and stop.",
        "You teach photo editing. Have the pupil use the lasso tool.",
        f"{OFFER}\nSend commands as:\n@@get_weather Oslo",
        f"{OFFER}\nTools are disabled for this turn.",
    ],
)
def test_a_prompt_may_speak_of_tools_without_needing_the_field(chat, prompt):
    assert chat.codes(FINE, [system(prompt), user("Oslo?")], ()) == []


def test_a_summary_call_may_leave_the_tools_out(chat):
    assert chat.codes(FINE, [system(OFFER), user("Summarize the conversation so far.")], ()) == []


def test_a_tiny_token_count_shows_dropped_tools(talk):
    finding = talk.only(Answer("Sunny, I guess.", prompt_tokens=24))
    assert (finding.code, finding.inferred) == ("tools-dropped", True)
    assert "only 24 prompt tokens" in finding.evidence
    assert finding.evidence.endswith("This is inferred, not proved.")


def test_a_terse_template_has_not_dropped_the_tools(talk):
    assert talk.codes(Answer("Sunny.", prompt_tokens=110)) == []


@pytest.mark.parametrize(
    ("facts", "proof"),
    [(ServerFacts(same_prompt_without_tools=True), "the same prompt"), (ServerFacts(supports_tools=False), "/props")],
)
def test_probes_prove_dropped_tools_whatever_the_count(talk, facts, proof):
    finding = talk.only(Answer("Sunny.", prompt_tokens=400), facts=facts)
    assert (finding.code, finding.inferred) == ("tools-dropped", False)
    assert proof in finding.evidence


@pytest.mark.parametrize(
    ("facts", "codes"),
    [
        (ServerFacts(same_prompt_without_tools=True), ["tools-dropped"]),
        (ServerFacts(same_prompt_without_tools=False), []),
        (ServerFacts(supports_tools=False), []),
    ],
)
def test_an_answer_that_the_user_stopped_shows_dropped_tools_only_by_the_rendering(streamed, facts, codes):
    assert streamed.codes(Answer("Paris is known for", cut=True), outcome="client-left", facts=facts) == codes


def test_a_rendered_prompt_outweighs_the_capability_flag(chat):
    assert chat.codes(facts=ServerFacts(supports_tools=False, same_prompt_without_tools=False)) == []


def test_tool_choice_none_may_leave_the_tools_out(with_choice):
    assert with_choice.codes(Answer("Sunny.", prompt_tokens=24), choice="none") == []


def test_a_count_that_leaves_out_the_cache_is_no_sign_of_dropped_tools(talk):
    talk.findings(Answer("Sunny.", prompt_tokens=200))
    assert talk.codes(Answer("Rain.", prompt_tokens=14), [*ASKED, assistant("Sunny."), user("And in Bergen?")]) == []


def test_dropped_tools_are_reported_on_later_turns_too(talk):
    talk.findings(Answer("Sunny.", prompt_tokens=24))
    later = [*ASKED, assistant("Sunny."), user("And in Bergen?")]
    assert talk.codes(Answer("Rain.", prompt_tokens=38), later) == ["tools-dropped"]


def test_a_model_that_calls_has_seen_the_tools(talk):
    assert talk.codes(Answer(calls=(call("get_weather", {"city": "Oslo"}),), prompt_tokens=24)) == []


@pytest.mark.parametrize(
    ("message", "fix"),
    [
        ("tools param requires --jinja flag", "without --no-jinja"),
        ('"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set', "Restart vLLM"),
        ("registry.ollama.ai/library/gemma2:2b does not support tools", "ollama show"),
    ],
)
def test_a_server_that_refuses_tools_gets_its_own_fix(with_choice, message, fix):
    finding = with_choice.only(Refusal(400, message))
    assert finding.code == "tools-rejected"
    assert fix in finding.fix


def test_a_refusal_for_another_reason_is_not_about_tools(talk):
    assert talk.codes(Refusal(404, "model 'tools-7b' not found")) == ["upstream-error"]


@pytest.mark.parametrize(
    ("message", "schema", "field"),
    [
        (GRAMMAR, {"type": "string", "maxLength": 5000}, "note.maxLength"),
        (GRAMMAR, {"type": "array", "items": {"anyOf": [{"maxItems": 2000}]}}, "note.items.anyOf[0].maxItems"),
        (GRAMMAR, {"type": "string", "pattern": r"^\d+$"}, "note.pattern"),
        (
            "JSON schema conversion failed:\nPattern must start with '^' and end with '$'",
            {"pattern": "^/"},
            "note.pattern",
        ),
        ("JSON schema conversion failed:\nUnrecognized schema: {}", {"type": "dict"}, "note.type"),
        (
            "json: cannot unmarshal array into Go struct field .tools.function",
            {"type": ["string", "null"]},
            "note.type",
        ),
        (f"{GO_BOOL}.required of type []string", {"type": "string", "required": True}, "note.required"),
        (f"{GO_BOOL}.properties of type api.ToolProperty", {"properties": {"any": True}}, "note.properties"),
        ("Invalid schema for function 'save_note': array schema missing items", {"type": "array"}, "note.type"),
    ],
)
def test_a_refused_schema_is_traced_to_its_tool_and_field(talk, message, schema, field):
    innocent = tool("find", pattern={"type": "string", "maxLength": 1999, "pattern": "^[a-z]+$"})
    finding = talk.only(Refusal(400, message), ASKED, (*TOOLS, innocent, tool("save_note", note=schema)))
    assert (finding.code, finding.cause) == ("tools-rejected", "save_note")
    assert f"parameters.properties.{field}" in finding.evidence


def test_no_tool_is_blamed_without_a_suspect(chat):
    finding = chat.only(Refusal(400, GRAMMAR))
    assert (finding.code, finding.cause) == ("tools-rejected", "")


def test_a_grammar_error_without_tools_is_not_about_tools(chat):
    assert chat.codes(Refusal(400, GRAMMAR), ASKED, ()) == ["upstream-error"]


@pytest.mark.parametrize(
    "message",
    [
        "Unable to generate parser for this template.\nJinja Exception: System message must be at the beginning.",
        'Error rendering prompt with jinja template: "Cannot apply filter to an undefined value"',
        "Conversation roles must alternate user/assistant/user/assistant/...",
        'template: :12:7: executing "" at <.ToolCalls>: nil pointer',
        "Unknown method: items at row 40, column 12:\n{%- for k, v in call.arguments.items() %}",
    ],
)
def test_a_template_that_raises_is_named(talk, message):
    earlier = call("get_time")
    assert talk.codes(Refusal(500, message), [*ASKED, assistant("", earlier), result(earlier, "9")]) == [
        "template-error"
    ]


def test_an_answer_about_jinja_is_no_template_error(talk):
    assert talk.codes(Answer("Jinja Exception means that the template raised.")) == []
