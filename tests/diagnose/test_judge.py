import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tapbench
from tapbench.assess import findings_of
from tapbench.diagnose.formats import FORMATS
from tapbench.diagnose.judge import RULES, Trait
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.registry import rule
from tapbench.wire.model import Reply, Request, Tool, ToolCall
from tests.support.dialects import Answer, call, user
from tests.support.judging import TOOLS, Conversation, Refusal

KEYWORDS = "type properties items enum anyOf $ref pattern patternProperties required not maxLength nullable city"
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["string", "#", "(", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYWORDS.split()), inner, max_size=3),
    max_leaves=8,
)
PIECES = [form.marker for form in FORMATS] + [
    "get_weather",
    "```",
    '{"name": "',
    "</think>",
    "I'll call ",
    "\x1b",
    "\n",
]


def test_a_rule_that_raises_is_reported_and_the_others_still_speak():
    request = Request("chat", tools=(Tool("get_time", description=None),))
    reply = Reply(calls=(ToolCall("a", "nap", "{}"), ToolCall("b", "get_time", None)), finished=True)
    failed = {}
    findings = findings_of(Observation(request, reply), failed.__setitem__)
    assert [finding.code for finding in findings] == ["unknown-tool"]
    assert isinstance(failed["bad-arguments"], AttributeError)


def test_repeats_of_one_cause_in_a_reply_are_one_finding(chat):
    calls = (call("nap", id="a"), call("nap", id="b"), call("doze", id="c"))
    assert [finding.cause for finding in chat.findings(Answer(calls=calls))] == ["nap", "doze"]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), JSON, JSON)
def test_no_input_breaks_a_rule_or_reaches_the_terminal_raw(text, schema, arguments):
    tools = (*TOOLS, {"name": "odd", "parameters": schema})
    answers = (Answer(text, text, prompt_tokens=9), Answer(calls=(call("odd", {"city": arguments}),)))
    for answer in (*answers, Refusal(400, f"failed to parse grammar {text}")):
        for finding in Conversation().findings(answer, [user(text)], tools):
            assert (finding.evidence + finding.fix).isprintable()


def test_a_rule_gives_way_only_to_codes_that_exist():
    assert {code for rule in RULES.values() for code in rule.unless} <= {*RULES, *Trait}


def test_two_rules_cannot_share_a_code():
    with pytest.raises(ValueError, match="two rules have the code tool-loop"):
        rule("tool-loop", 2, "note")


NEW_RULE = """
from tapbench.diagnose.registry import Symptom, Trait, rule

@rule("made-up", 3, "error", Trait.EXPLAINS_FAILURE)
def made_up(seen, request):
    if seen.status == 499:
        yield Symptom("It answered 499.", "Ask again.")
"""


def test_a_new_file_in_the_rules_folder_is_a_new_finding(tmp_path):
    shutil.copytree(Path(tapbench.__file__).parent, tmp_path / "tapbench")
    (tmp_path / "tapbench/diagnose/rules/a_made_up_rule.py").write_text(NEW_RULE)
    script = (
        "import tapbench.diagnose.rules.layer4_framework\n"
        "from tapbench.diagnose.judge import RULES\n"
        "from tapbench.assess import Observation, findings_of\n"
        "print(next(iter(RULES)), [[f.code for f in findings_of(Observation(None, status=s))] for s in (499, 500)])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed == "made-up [['made-up'], ['upstream-error']]\n"


def test_judging_imports_no_database_no_network_and_no_jsonschema():
    script = "import sys, tapbench.assess as a; a.findings_of(a.Observation(None)); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"jsonschema", "sqlite3", "httpx", "ssl", "tapbench.transport", "tapbench.store"} & set(loaded) == set()
