import pytest

from tests.support.dialects import Answer, assistant, call, result, user
from tests.support.judging import Conversation

ARGS = '{"city": "Oslo"}'
JSON = f'{{"name": "get_weather", "arguments": {ARGS}}}'
HERMES = f"<tool_call>\n{JSON}\n</tool_call>"
QWEN = "<function=get_weather>\n<parameter=city>\nOslo\n</parameter>\n</function>"
DSML = '<｜DSML｜invoke name="get_weather">\n<｜DSML｜parameter name="city" string="true">Oslo</｜DSML｜parameter>'
NATIVE = [
    ("Hermes or Qwen JSON", HERMES),
    ("Qwen XML", f"<tool_call>\n{QWEN}\n</tool_call>"),
    ("Qwen XML", f"{QWEN}\n</tool_call>"),
    ("Llama 3", f'<|python_tag|>{{"name": "get_weather", "parameters": {ARGS}}}<|eom_id|>'),
    ("Llama 3", '<|python_tag|>get_weather.call(city="Oslo")'),
    ("Llama 3", f"<function=get_weather>{ARGS}</function>"),
    ("Llama 4", '<|python_start|>[get_weather(city="Oslo")]<|python_end|>'),
    ("Mistral", f"[TOOL_CALLS] [{JSON}]"),
    ("Mistral", f"[TOOL_CALLS]get_weather[CALL_ID]a1b2c3d4e[ARGS]{ARGS}"),
    ("Mistral", f"[TOOL_CALLS]get_weather[ARGS]{ARGS}"),
    ("gpt-oss Harmony", f"<|channel|>commentary to=functions.get_weather <|constrain|>json<|message|>{ARGS}<|call|>"),
    ("gpt-oss Harmony", f"<|start|>assistant to=functions.get_weather<|channel|>commentary json<|message|>{ARGS}"),
    ("gpt-oss Harmony", f"assistantcommentary to=functions.get_weather json{ARGS}"),
    ("Gemma 3", '```tool_code\nprint(get_weather(city="Oslo"))\n```'),
    ("FunctionGemma", "<start_function_call>call:get_weather{city:<escape>Oslo<escape>}<end_function_call>"),
    ("Gemma 4", '<|tool_call>call:get_weather{city:<|"|>Oslo<|"|>}<tool_call|>'),
    ("GLM", "<tool_call>get_weather\n<arg_key>city</arg_key>\n<arg_value>Oslo</arg_value>\n</tool_call>"),
    ("GLM", "<tool_call>get_weather<arg_key>city</arg_key><arg_value>Oslo</arg_value></tool_call>"),
    (
        "DeepSeek V3 or R1",
        f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>get_weather\n```json\n{ARGS}\n```",
    ),
    ("DeepSeek V3.1", f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>get_weather<｜tool▁sep｜>{ARGS}<｜tool▁call▁end｜>"),
    ("DeepSeek V3.2", f"<｜DSML｜function_calls>\n{DSML}"),
    ("DeepSeek V3 or R1", f"<｜tool▁call▁begin｜>function<｜tool▁sep｜>get_weather\n```json\n{ARGS}\n```"),
    ("DeepSeek", DSML),
    ("DeepSeek V4.1", f"<｜DSML｜ calls>\n{DSML.replace('DSML｜', 'DSML｜ ')}"),
    ("DeepSeek V4", f"<｜DSML｜tool_calls>\n{DSML}"),
    (
        "Kimi K2",
        f"<|tool_calls_section_begin|><|tool_call_begin|>functions.get_weather:0<|tool_call_argument_begin|>{ARGS}",
    ),
    ("Kimi K3", '<|open|>tools<|sep|><|open|>call tool="get_weather" index="1"<|sep|><|close|>call<|sep|>'),
    ("MiniMax M1", f"<tool_calls>\n{JSON}\n</tool_calls>"),
    ("MiniMax M2", '<minimax:tool_call>\n<invoke name="get_weather">\n<parameter name="city">Oslo</parameter>'),
    ("MiniMax M3", ']<]minimax[>[<tool_call>\n]<]minimax[>[<invoke name="get_weather">]<]minimax[>[<city>Oslo'),
    ("LFM", '<|tool_call_start|>[get_weather(city="Oslo")]<|tool_call_end|>'),
    ("ATEM", '<atem:function_calls>\n<atem:invoke name="get_weather">\n<atem:parameter name="city">Oslo'),
]
LEAK = ["unparsed-tool-call"]
PARSES_CUT_CALLS = {"server": "llama.cpp"}


@pytest.mark.parametrize(("family", "markup"), NATIVE)
@pytest.mark.parametrize("field", ["content", "reasoning"])
@pytest.mark.parametrize("lead_in", ["", "I need the forecast.\n\n"])
def test_each_familys_markup_is_known(chat, family, markup, field, lead_in):
    finding = chat.only(Answer(**{field: lead_in + markup}))
    assert (finding.code, finding.cause) == ("unparsed-tool-call", family)
    assert "a call to get_weather" in finding.evidence


@pytest.mark.parametrize("markup", [markup for _, markup in NATIVE])
def test_markup_is_known_wherever_it_is_cut_after_the_name_begins(markup):
    for end in range(markup.index("get_weather") + 1, len(markup)):
        cut = Answer(markup[:end], stop="length")
        assert Conversation().codes(cut, headers=PARSES_CUT_CALLS) == ["budget-exhausted", *LEAK], markup[:end]


@pytest.mark.parametrize("markup", [markup for _, markup in NATIVE if "Oslo" in markup])
def test_a_call_that_the_limit_cut_in_its_arguments_is_only_the_limits_fault(chat, markup):
    assert chat.codes(Answer(markup[: markup.index("Oslo") + 2], stop="length")) == ["budget-exhausted"]


@pytest.mark.parametrize("markup", [HERMES, QWEN, JSON])
def test_a_whole_call_is_unparsed_although_the_limit_came_later(talk, markup):
    assert talk.codes(Answer(f"{markup}\nNow I wait for the", stop="length")) == LEAK


def test_a_cut_call_is_unparsed_once_the_server_has_left_a_whole_one(chat):
    assert chat.codes(Answer(HERMES)) == LEAK
    assert chat.codes(Answer(HERMES[:40], stop="length")) == ["budget-exhausted", *LEAK]


@pytest.mark.parametrize(
    ("text", "family"),
    [
        ("<tool_call>\n<func", "native"),
        ("<｜DSML｜tool_ca", "native"),
        ("<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>funct", "DeepSeek"),
        ("<|tool_call>ca", "Gemma 4"),
    ],
)
def test_markup_cut_before_it_shows_its_version_is_given_none(chat, text, family):
    causes = {
        finding.code: finding.cause for finding in chat.findings(Answer(text, stop="length"), headers=PARSES_CUT_CALLS)
    }
    assert causes["unparsed-tool-call"] == family


@pytest.mark.parametrize(
    ("text", "parser"),
    [
        ("<tool_call>get_weather\n<arg_key>city</arg_key>", "glm45"),
        ("<tool_call>get_weather<arg_key>city</arg_key>", "glm47"),
        ('<｜DSML｜ calls>\n<｜DSML｜ invoke name="get_weather">', "deepseek_v41"),
        ('<atem:function_calls>\n<atem:invoke name="get_weather">', "muse_glimmer"),
        (f'{{"name": "get_weather", "parameters": {ARGS}}}', "llama3_json"),
    ],
)
def test_the_fix_names_vllms_parser_for_that_version(chat, text, parser):
    assert chat.only(Answer(text), fingerprint="vllm-0.30").fix.endswith(f"--tool-call-parser {parser}.")


@pytest.mark.parametrize("markup", [markup for _, markup in NATIVE])
def test_markup_shown_as_an_example_is_no_call(chat, markup):
    assert chat.codes(Answer(f"It looks like this:\n\n````\n{markup}\n````\n\nThe server takes the tags away.")) == []


@pytest.mark.parametrize(
    "text",
    [
        JSON,
        f"[{JSON}]",
        f"```json\n{JSON}\n```",
        f"```xml\n{HERMES}\n```",
        f"I'll look that up.\n```json\n{JSON}\n```",
        f"Here is the function call:\n```json\n{JSON}\n```",
        f"To get the weather, I will use this call:\n\n```json\n{JSON}\n```\n\nPlease wait a moment.",
        f"Let me check. {JSON}",
        f'{{"arguments": {ARGS}, "name": "get_weather"}}',
        '{"name": "get_time"}',
        '{"tool": "get_weather", "city": "Oslo"}',
        f'{{"tool_calls": [{{"type": "function", "function": {JSON}}}]}}',
        f'{{"get_weather": {ARGS}}}',
        '{"name": "get_weather", "argum',
        '[get_weather(city="Oslo"), get_time()]',
        "get_time()",
        f"get_weather{ARGS}",
        f"get_weather\n{ARGS}",
        'Thought: I need it.\nAction: get_weather\nAction Input: {"city": "Oslo"}',
        "<get_weather>\n<city>Oslo</city>\n</get_weather>",
        '<get_weather city="Oslo"/>',
        "<search><query>Oslo</query></search>",
        '<zeta:run target="get_weather"><zeta:arg key="city">Oslo</zeta:arg></zeta:run>',
        '<function_calls>\n<invoke name="get_time">\n</invoke>\n</function_calls>',
        "<use_tool><name>get_weather</name><city>Oslo</city></use_tool>",
        f"<|act|>get_weather<|with|>{ARGS}<|done|>",
        "<|do|>get_time<|done|>",
        "⟦call get_weather city=Oslo⟧",
        "[[invoke: get_weather | city=Oslo]]",
        f"[TOOL_REQUEST]{JSON}[END_TOOL_REQUEST]",
        '@@tool get_weather(city="Oslo")',
        "<<<CALL get_weather>>>\ncity: Oslo\n<<<END>>>",
        f"✿FUNCTION✿: get_weather\n✿ARGS✿: {ARGS}",
        f"[Calling tool: get_weather({ARGS})]",
        "call:get_weather{city:Oslo}",
        "get_weather\n<arg_key>city</arg_key>\n<arg_value>Oslo</arg_value>",
        'Sure. [get_weather(city="Oslo")]',
        f"The forecast contains what we need.\n{JSON}",
        f'{{"arguments": {{"city": "{"Oslo " * 200}"}}, "name": "get_weather"}}',
        f"I will check.functions.get_weather:0{ARGS}",
        '[TOOL_CALL]\n{tool => "get_weather", args => {--city "Oslo"}}\n[/TOOL_CALL]',
        "§call§get_weather§city=Oslo§end§",
        '{{tool:get_weather city="Oslo"}}',
        "<|begin_action|>\nname: get_weather\ncity: Oslo\n<|end_action|>",
        'TOOL_CALL: get_weather(city="Oslo")',
        f"The script so far:\n```python\nimport trips\n{HERMES}",
        "One moment.\n<tool_call>",
        '<tool_call>{"name": "no_such_tool", "arguments": {}}</tool_call>',
        f"{HERMES}\nIt is sunny in Oslo today.",
        f"I would like to check the forecast first.\n{HERMES}\nThat will tell us more.",
        f"The docs show:\n```\nls\n```\n{HERMES}",
        f"<think>I need the forecast.\n{HERMES}</think>",
        f"<think>For example, use ``` here.</think>\n{HERMES}",
    ],
)
def test_any_call_to_an_offered_tool_is_found(chat, text):
    assert chat.codes(Answer(text)) == LEAK


@pytest.mark.parametrize(
    "text",
    [
        "Hermes wraps a call in <tool_call> tags.",
        "The tag is <tool_call>.",
        "The token is [TOOL_CALLS].",
        "| Qwen | <tool_call> |\n| Mistral | [TOOL_CALLS] |",
        "Its tags:\n- <tool_call>\n- <tool_response>",
        "Qwen uses <tool_call> and </tool_call>, and Mistral uses [TOOL_CALLS] instead.",
        f"A call is written `{JSON}`, as you see.",
        f"For example:\n```json\n{JSON}\n```",
        f"A call looks like this:\n{HERMES}\nThe server takes the tags away.",
        f"The log has this line:\n> {JSON}",
        'Here is a script:\n```python\nimport trips\nget_weather(city="Oslo")\n```',
        'I\'ll write the script:\n```python\nfrom trips import *\nget_weather(city="Oslo")\n```',
        "```python\ndef get_weather(city):\n    return fetch(city)\n\nget_weather(city='Oslo')\n```",
        "My tools:\n- get_weather(city): the forecast\n- search(query): the web",
        "My tools:\nget_weather(city: str, days: int)\nget_time()",
        "<ul><li>get_weather</li><li>city: Oslo</li></ul>",
        "<search><form><input name=q></form></search>",
        "See [get_weather](https://example.org/get_weather?city=Oslo).",
        "## get_weather\ncity: the name of a city",
        '{"name": "Oslo", "arguments": ["fjords", "museums"]}',
        '{"name": "get_weather", "description": "Forecast", "parameters": {"type": "object", "properties": {}}}',
        '{"tool": "get_weather", "city": "Oslo", "sky": "clear"}',
        '{"answer": "sunny", "source": "get_weather", "city": "Oslo"}',
        '{"name": "get_weather_v2", "arguments": {}}',
        'I called get_weather(city="Oslo"), and it is sunny.',
        "It is sunny [source: get_weather].",
        f'```python\nFIXTURE = """{HERMES}"""\n```',
        f"Hermes models do this:\n\n    <tool_call>\n    {JSON}\n    </tool_call>",
        "| tool | get_weather |\n| takes | city: a name |",
        "It is sunny. [tool: get_weather]",
        'Use <search><form><input name="query"></form></search> in the page.',
        'Here is the setting:\n```json\n{"name": "search", "args": ["-y", "search-server"]}\n```',
    ],
)
def test_talk_about_tools_is_no_call(chat, text):
    assert chat.codes(Answer(text)) == []


def test_a_draft_in_a_think_block_is_no_call(chat):
    text = f"[THINK]I could send {JSON}, but I know it already.[/THINK]It is sunny."
    assert chat.codes(Answer(text)) == ["template-leak"]


@pytest.mark.parametrize("text", [f"```json\n{JSON}\n```", JSON, f"Sure:\n```\n{HERMES}\n```", f"Sure:\n{HERMES}"])
def test_a_call_that_the_user_asked_to_see_is_an_example(chat, text):
    assert chat.codes(Answer(text), [user("Show me the JSON of a get_weather call, without running it.")]) == []


def test_a_request_that_merely_holds_such_words_still_gets_its_call_judged(chat):
    assert chat.codes(Answer(JSON), [user("Call get_weather for Oslo, and format the answer as a table.")]) == LEAK
    assert chat.codes(Answer(JSON), [user("Use get_weather for the city in example.txt.")]) == LEAK


def test_markup_read_from_a_file_is_a_quotation(chat):
    read = call("search", {"query": "log"})
    history = [user("What is in the log?"), assistant("", read), result(read, f"12:00 {HERMES}")]
    assert chat.codes(Answer(f"Its last entry:\n{HERMES}"), history) == []


@pytest.mark.parametrize(
    "unit", ["<tool_call>", "<", "```", "{", "<think>", "<|", "get_weather ", " ", "a", "I'll use "]
)
def test_ten_megabytes_of_unclosed_markup_are_judged(chat, unit):
    codes = chat.codes(Answer(unit * (10_000_000 // len(unit)) + f".</think>\n{HERMES}"))
    assert codes == LEAK or unit == "```"
