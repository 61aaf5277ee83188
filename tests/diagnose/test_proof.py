import html
import json
import random

import pytest

from tapbench.diagnose.prompt_parts import parts_of
from tapbench.diagnose.proof import Rendering, prove
from tapbench.wire.model import Message, Request, Tool, ToolCall

SYSTEM, ASK = Message("system", "Be brief."), Message("user", "Weather in Oslo?")
CALL = Message("assistant", calls=(ToolCall("c1", "get_weather", '{"city": "Oslo"}'),))
WEATHER = Tool("get_weather", "Tell the weather in a city.")
AWKWARD = 'Tromsø: "sleet" & <hail>\n\tC:\\new\\table 😀 日本語 it\'s 2°'


def result(text):
    return Message("tool", text, call_id="c1")


def missing(prompt, *messages, tools=(), **rendered):
    parts = parts_of(Request("chat", messages=messages, tools=tools))
    proof = prove(parts, Rendering(prompt, **rendered))
    labels = {part.key: part.label for part in parts}
    return [labels[key] for key in proof.dropped] + [f"cut: {labels[key]}" for key in proof.cut]


def chatml(*messages):
    calls = (" ".join(f"<call>{call.name}{call.arguments}</call>" for call in each.calls) for each in messages)
    return "".join(f"<|im_start|>{m.role}\n{m.text}{c}<|im_end|>\n" for m, c in zip(messages, calls, strict=True))


@pytest.mark.parametrize(
    "escape",
    [
        str,
        repr,
        ascii,
        html.escape,
        json.dumps,
        lambda text: json.dumps(json.dumps(text)),
        lambda text: json.dumps(text, ensure_ascii=False).replace("<", "\\u003c").replace("&", "\\u0026"),
        lambda text: "\n    ".join(text.split()),
    ],
)
def test_a_result_is_found_however_the_template_escapes_it(escape):
    assert missing(chatml(ASK, CALL, result(escape(AWKWARD))), ASK, CALL, result(AWKWARD)) == []


def test_system_text_that_was_moved_into_a_user_message_arrived():
    later = Message("user", "And in Bergen?")
    prompt = "[INST] Weather in Oslo? [/INST] Sun. [INST] Be brief.\n\nAnd in Bergen? [/INST]"
    assert missing(prompt, SYSTEM, ASK, Message("assistant", "Sun."), later) == []


def test_a_result_that_the_server_put_after_the_users_text_arrived():
    sent = (ASK, CALL, result("ok"), Message("user", "Now answer in French, please."))
    assert missing(chatml(*sent[:2], sent[3], sent[2]), *sent) == []


def test_a_result_that_the_template_put_before_the_assistants_text_arrived():
    saying = Message("assistant", "Let me look that up for you.", calls=CALL.calls)
    assert missing(chatml(ASK, CALL) + "Sleet. Let me look that up for you.", ASK, saying, result("Sleet")) == []


@pytest.mark.parametrize("text", ["Oslo", "4", "Weather in Oslo?", "Sleet. " * 5000])
def test_a_lost_result_is_named_even_if_its_text_stands_elsewhere(text):
    before = (ASK, Message("assistant", "In Oslo, for 4 days?"), Message("user", "Yes, do."))
    call = Message("assistant", calls=(ToolCall("c1", "get_weather", "{}"),))
    assert missing(chatml(*before, call), *before, call, result(text)) == ["the result of get_weather (message 5)"]


@pytest.mark.parametrize("command", ["echo beans and peas", "beans and peas"])
def test_a_result_that_echoes_an_argument_is_not_taken_for_it(command):
    call = Message("assistant", calls=(ToolCall("c1", "run", json.dumps({"command": command})),))
    sent = (ASK, call, result("beans and peas"))
    assert missing(chatml(*sent), *sent) == []
    assert missing(chatml(*sent[:2]), *sent) == ["the result of run (message 3)"]


def test_one_copy_of_a_repeated_text_does_not_stand_for_the_others():
    rounds = [ASK, CALL, result("ok"), CALL, result("ok"), CALL, result("ok")]
    assert missing(chatml(*rounds[:-1]), *rounds) == ["the result of get_weather (message 7)"]


def test_a_tool_that_is_only_called_or_only_spoken_of_did_not_arrive():
    system = Message("system", "You may use get_weather. Tell the weather in a city.")
    sent = (system, ASK, CALL, result("Sleet"))
    assert missing(chatml(*sent), *sent, tools=(WEATHER,)) == ["the tool get_weather"]


def test_a_call_is_not_taken_from_the_tools_definition():
    sent = (Message("user", "Hi"), CALL, result("Sleet"))
    prompt = "get_weather: Tell the weather in a city.\n" + chatml(sent[0], sent[2])
    assert missing(prompt, *sent, tools=(WEATHER,))[0] == "the call to get_weather (message 2)"


@pytest.mark.parametrize("form", ['{{"name": "{0}", "description": "{1}"}}', "// {1}\ntype {0} = () => any;"])
def test_only_the_missing_tools_are_named(form):
    tools = (
        Tool("read", "Read something."),
        Tool("read_file", "Open a file and read it."),
        Tool("find", "Find a file.", namespace="disk"),
        Tool("find", "Find a page.", namespace="web"),
        Tool("later", "Not yet loaded.", deferred=True),
    )
    prompt = "\n".join(form.format(tool.name, tool.description) for tool in tools[1:3]) + chatml(ASK)
    assert missing(prompt, ASK, tools=tools) == ["the tool read", "the tool web.find"]


def test_text_that_the_server_changed_a_little_arrived():
    system = "x-anthropic-billing-header: cc_version=2.1; cch=a5145;You keep the books of a small bakery. /no_think"
    thought = Message("assistant", "<think>Long thoughts about the weather.</think>Sun.")
    prompt = "You keep the books of a small bakery.\nWeather in Oslo?\nSun."
    assert missing(prompt, Message("system", system), ASK, thought) == []


def test_a_cut_is_told_from_what_the_template_leaves_out():
    sent = (SYSTEM, Message("user", "An old question."), Message("assistant", "No."), ASK, CALL, result("Sleet"))
    assert missing(chatml(SYSTEM, ASK, CALL), *sent, uncut=chatml(*sent[:-1])) == [
        "the result of get_weather (message 6)",
        "cut: the user's text (message 2)",
        "cut: the assistant's text (message 3)",
    ]


@pytest.mark.parametrize("seed", range(25))
def test_a_cut_of_any_length_is_found_among_repeated_texts(seed):
    chance = random.Random(seed)
    asks = ["Go on.", "Next one, please.", "Look at the harbour again and tell me what you see there."]
    turns = [(chance.choice(asks), "Noted.") for _ in range(chance.randrange(2, 200))]
    sent = [Message(role, text) for turn in turns for role, text in zip(("user", "assistant"), turn, strict=True)]
    gone = chance.randrange(1, len(sent) - 1)
    found = missing(chatml(SYSTEM, *sent[gone:]), SYSTEM, *sent, uncut=chatml(SYSTEM, *sent))
    assert [each.rpartition(" ")[2] for each in found] == [f"{number})" for number in range(2, gone + 2)]


def test_without_text_a_sort_of_part_that_adds_no_tokens_is_missing():
    counts = {"user ": 45, "result ": 40}
    found = missing(None, ASK, CALL, result("Sleet"), tokens=40, padded_tokens=counts)
    assert found == ["the result of get_weather (message 3)"]


def test_an_image_without_a_place_in_the_prompt_is_taken_to_be_the_one_in_a_result():
    sent = (
        Message("user", "Look.", attachments=("image",)),
        CALL,
        Message("tool", call_id="c1", attachments=("image",)),
    )
    assert missing(chatml(*sent), *sent, images=1) == ["the image (message 3)"]
    assert missing(chatml(*sent), *sent, images=2) == []
