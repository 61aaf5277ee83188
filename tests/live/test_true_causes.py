"""Real servers fail in ways that are easy to misread. Each printed fix is then applied, and cures the fault."""

import re

import pytest

from tests.support.llama import WEATHER, WITH_TOOLS, llama_server
from tests.support.product import Proxy, rows
from tests.support.real_servers import go_template, ollama

pytestmark = pytest.mark.live
ASKED = {"role": "user", "content": "What is the weather in Paris?"}
CALL = {"id": "call_1", "type": "function", "function": {"name": "get_weather", "arguments": '{"city": "Paris"}'}}
CALLED = [ASKED, {"role": "assistant", "content": "", "tool_calls": [CALL]}]
STRICT = """\
{%- for m in messages -%}
{%- if m.role == 'system' and not loop.first %}{{ raise_exception('System message must be at the beginning.') }}
{%- elif m.role == 'user' and not loop.first and messages[loop.index0 - 1].role == 'tool' %}
{{- raise_exception('Conversation roles must alternate.') }}{% endif -%}
<|im_start|>{{ m.role }}
{{ m.content }}{% for c in m.tool_calls or [] %}{{ c.function.name }} {{ c.function.arguments }}{% endfor %}<|im_end|>
{% endfor %}<|im_start|>assistant
"""


def found(database):
    """Each error, as its exchange, its code, and its evidence and fix."""
    return rows(database, "select exchange_id, code, evidence || ' ' || fix from findings where severity = 'error'")


def said(role, text):
    return {"role": role, "content": text}


def test_a_wrong_base_url_and_a_prefixed_model_are_named_on_ollama(database):
    body = {"messages": [ASKED], "max_tokens": 2}
    with ollama(go_template()) as url, Proxy(database, url) as proxy:
        for path, model in (("", "ollama/m"), ("/v1", "ollama/m"), ("/v1", "m")):
            reply = proxy.client.post(f"{path}/chat/completions", json=body | {"model": model})
    (first, _, no_v1), (second, _, prefixed) = found(database)
    assert (first, second, reply.status_code) == (1, 2, 200)
    assert ("Add /v1" in no_v1, "Send the model's name as m:" in prefixed) == (True, True)


def test_the_message_that_a_real_template_refuses_is_named(database, tmp_path):
    (tmp_path / "strict.jinja").write_text(STRICT)
    result = {"role": "tool", "tool_call_id": "call_1", "content": "Sunny."}
    histories = (
        [said("system", "Be brief."), ASKED, said("system", "It is noon.")],
        [said("system", "Be brief. It is noon."), ASKED],
        [*CALLED, result, said("user", "Be brief.")],
        [*CALLED, result | {"content": "Sunny. Be brief."}],
    )
    with llama_server("135M", "--chat-template-file", tmp_path / "strict.jinja") as url, Proxy(database, url) as proxy:
        for messages in histories:
            proxy.chat(messages, max_tokens=2)
    assert [
        (number, code, re.search(r"Message \d is a \w+ \w+", words)[0]) for number, code, words in found(database)
    ] == [
        (1, "template-error", "Message 3 is a second system"),
        (3, "template-error", "Message 4 is a user turn"),
    ]


def test_a_context_that_fills_inside_a_call_is_told_to_grow(database):
    def ask(context, padding):
        with llama_server("360M", *WITH_TOOLS, context=context) as url, Proxy(database, url) as proxy:
            messages = [said("system", "You are a helpful assistant." + " ok" * padding), ASKED]
            return proxy.chat(messages, tools=[WEATHER], tool_choice="required", temperature=0, max_tokens=200).json()

    usage = ask(512, 0)["usage"]
    padding = 256 - usage["total_tokens"] + 9  # The call's last tokens then do not fit.
    assert ask(256, padding)["choices"][0]["finish_reason"] == "length"
    assert ask(512, padding)["choices"][0]["finish_reason"] == "tool_calls"
    assert [(number, code, "-c 512" in words, "max_tokens" in words) for number, code, words in found(database)] == [
        (2, "context-overflow", True, False),
        (2, "bad-arguments", True, False),
    ]
