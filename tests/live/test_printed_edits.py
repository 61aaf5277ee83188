"""Requests that real servers refuse or disobey are named, and cured by the edit that comes with the printed fix."""

import pytest

from tapbench.record.ingest import stored_diagnoses
from tapbench.store.database import opened
from tests.support.diagnosing import edited
from tests.support.dialects import PATHS
from tests.support.llama import WEATHER, llama_server
from tests.support.product import Proxy, rows, wait_until
from tests.support.real_servers import go_template, ollama

pytestmark = pytest.mark.live

ASK = {"role": "user", "content": "Name a fruit."}
SAID = {"role": "assistant", "content": "Apple."}
TEXT = {"type": "text", "text": "Name a fruit."}
SCHEMA = {
    "type": "object",
    "properties": {"ok": {"type": "boolean"}},
    "required": ["ok"],
    "additionalProperties": False,
}
AS_SCHEMA = {"type": "json_schema", "json_schema": {"name": "fruit", "schema": SCHEMA}}
STORY = [{"role": "user", "content": "Explain in five sentences why the sky is blue."}]
THINKING_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if enable_thinking is defined and not enable_thinking %}<think></think>{% else %}<think>{% endif %}{% endif %}"
)


def chat(*messages, **fields):
    return "chat", {"messages": messages or [ASK], "max_tokens": 30, "temperature": 0} | fields


def responses(*items, **fields):
    return "responses", {"input": items or [ASK], "max_output_tokens": 30, "temperature": 0} | fields


def native(*messages, **fields):
    options = {"num_predict": 30, "temperature": 0}
    return "ollama", {"messages": messages or [ASK], "stream": False, "options": options} | fields


NULL_IMAGE = {"role": "user", "content": [TEXT, {"type": "image_url", "image_url": None}]}
ON_BOTH = [
    ("request-rejected", chat(ASK, {"role": "assistant"}, ASK)),
    ("request-rejected", chat(NULL_IMAGE)),
    ("request-rejected", chat({"role": "user", "content": {"fruit": "?"}})),
    ("request-rejected", chat({"role": "user", "content": [TEXT | {"type": "input_text"}]})),
    ("request-rejected", responses(ASK, {"type": "web_search_call", "id": "w"}, ASK)),
    ("format-ignored", chat(response_format={"type": "json_schema", "schema": SCHEMA}, max_tokens=200)),
    ("format-ignored", chat(format=SCHEMA, max_tokens=200)),
    ("answer-cut", chat(*STORY, max_tokens=70)),
]
ON_LLAMA_SERVER = [
    ("request-rejected", chat(ASK, SAID, SAID)),
    ("request-rejected", chat(response_format={"type": "json"})),
    ("request-rejected", responses(ASK, SAID, ASK)),
    ("request-rejected", responses(ASK, {"type": "reasoning", "summary": [], "content": None}, ASK)),
    ("format-ignored", responses(text={"format": {"type": "json_schema", "schema": SCHEMA}}, max_output_tokens=200)),
    ("format-ignored", chat(response_format={"type": "json_object"}, max_tokens=200)),
    ("repetition-loop", chat(frequency_penalty=-1, max_tokens=100, stream=True)),
]
ON_OLLAMA = [
    ("request-rejected", chat(ASK, SAID | {"content": None}, ASK, stream=True)),
    ("request-rejected", chat(reasoning_effort="high")),
    ("request-rejected", responses(reasoning={"effort": "high"})),
    ("request-rejected", native(think=True)),
    ("request-rejected", native({"role": "user", "content": [TEXT]})),
    ("request-rejected", native(format=AS_SCHEMA)),
    ("format-ignored", native(response_format=AS_SCHEMA, options={"temperature": 0, "num_predict": 200})),
    ("format-blocks-tools", native(format=SCHEMA, tools=[WEATHER])),
]


def outcomes(url, database, faults):
    """For each fault: whether it was named, and whether its first edit got a 200 without it."""
    with Proxy(database, url) as proxy:

        def send(dialect, body):
            [(number,)] = rows(database, "select count(*) + 1 from exchanges")
            status = proxy.client.post(f"/t/request-{number}{PATHS[dialect]}", json={"model": "m"} | body).status_code
            wait_until(lambda: rows(database, "select count(end_order) from exchanges") == [(number,)], 60)
            with opened(database) as db:
                return status, {each.finding.code: each for each in stored_diagnoses(db, number)}

        for code, (dialect, body) in faults:
            if not (found := send(dialect, body)[1].get(code)):
                yield "missed"
                continue
            status, after = send(dialect, edited(body, next(advice for _, advice in found.remedies if advice.fields)))
            yield "cured" if status == 200 and code not in after else f"still there after: {found.finding.fix}"


def test_each_fault_on_llama_server_is_cured_by_its_edit(database):
    faults = ON_BOTH + ON_LLAMA_SERVER
    with llama_server("135M", "-t", 1) as url:
        assert list(outcomes(url, database, faults)) == ["cured"] * len(faults)


def test_each_fault_on_ollama_is_cured_by_its_edit(database):
    faults = ON_BOTH + ON_OLLAMA
    with ollama(go_template()) as url:
        assert list(outcomes(url, database, faults)) == ["cured"] * len(faults)


def test_llama_servers_own_switch_turns_thinking_off(database, tmp_path):
    (template := tmp_path / "thinking.jinja").write_text(THINKING_TEMPLATE)
    faults = [("thinking-off-ignored", chat(*STORY, think=False, max_tokens=12))]
    with llama_server("135M", "-t", 1, "--chat-template-file", template) as url:
        assert list(outcomes(url, database, faults)) == ["cured"]
