"""The fixes: in whose words they come, and the ones that are known not to work."""

import ast
import json
import re
from pathlib import Path

import pytest

import tapbench
from tapbench.agents.registry import known_agents
from tapbench.assess import diagnoses_of, findings_of, with_agent
from tapbench.diagnose import remedies
from tapbench.diagnose.judge import words_for
from tapbench.diagnose.observation import Observation, ServerFacts
from tapbench.record.ingest import stored_diagnoses
from tapbench.servers import known_servers, server_named
from tapbench.servers.recognising import recognise
from tapbench.wire.model import Message, Reply, Request, ServerError, Usage
from tapbench.wire.parse import parse_request
from tests.support.product import Proxy
from tests.support.upstream import json_reply

REMEDIES = [
    remedies.MoreContext(),
    remedies.MoreContext(15_225),
    remedies.MoreOutput(),
    remedies.ToolTemplate(),
    remedies.OtherTemplate(),
    remedies.TurnToolsOn(),
    remedies.CallParser(),
    remedies.CallParser("hermes"),
    remedies.ReasoningParser(),
    remedies.ThinkingOff(),
    remedies.ForcedCalls(),
    remedies.PromptCacheOn(),
    remedies.ContentAsString(),
    remedies.VisionModel(),
]
PROGRAMS = "|".join(re.escape(each.title) for each in (*known_servers().values(), *known_agents().values()))
QUESTION = Request("chat", messages=(Message("user", "Hello."),))


def fixes(server, among=REMEDIES, request=QUESTION, **facts):
    role = "gateway" if server_named(server).is_gateway else "kind"
    seen = recognise(Observation(request, facts=ServerFacts(**{role: server}, **facts)))
    return " ".join(words_for(remedy, seen) for remedy in among)


def overflow(prompt, context, request=QUESTION, **facts):
    error = ServerError(f"request ({prompt} tokens) exceeds the available context size ({context} tokens)")
    return Observation(request, Reply(error=error), 400, facts=ServerFacts(**facts))


@pytest.mark.parametrize(
    ("slots", "fix"),
    [
        (1, "Restart llama-server with -c 16384 or more."),
        (2, "Restart llama-server with -c 32768 or more, since its 2 slots (-np) split the context."),
        (
            4,
            "Restart llama-server with -c 16384 or more. If it is given -np, add -kvu, or the slots split the context.",
        ),
    ],
)
def test_an_overflow_gets_the_figure_and_never_fewer_slots(slots, fix):
    assert [finding.fix for finding in findings_of(overflow(15_225, 4096, slots=slots))] == [fix]


def test_the_figure_leaves_room_for_the_reply():
    assert "-c 32768 or more" in findings_of(overflow(16_380, 4096, slots=1))[0].fix


def test_the_figure_counts_an_output_limit_that_the_server_set_aside():
    request = Request("chat", max_output_tokens=32_000)
    assert "--max-model-len 65536 or more" in findings_of(overflow(3000, 4096, request, kind="vllm"))[0].fix


def test_no_figure_is_made_up_where_the_server_gives_none():
    [finding] = findings_of(Observation(QUESTION, Reply(error=ServerError("The prompt is too long.")), 400))
    assert finding.fix == "Give the server a larger context, or send less."


@pytest.mark.parametrize(("slots", "fix"), [(4, "with -np 1, so that they wait"), (1, "-c 8192 or more")])
def test_one_slot_is_advised_only_where_parallel_requests_filled_a_shared_context(slots, fix):
    reply, facts = Reply(error=ServerError("Context size has been exceeded.")), ServerFacts(context=4096, slots=slots)
    assert fix in findings_of(Observation(QUESTION, reply, 500, facts=facts))[0].fix


@pytest.mark.parametrize("default", ["--jinja", "--reasoning-format deepseek"])
def test_llama_servers_defaults_are_not_advised(default):
    assert default not in fixes("llama-server")


@pytest.mark.parametrize(("dialect", "is_advised"), [("chat", False), ("responses", False), ("ollama", True)])
def test_think_is_advised_only_on_ollamas_own_api(dialect, is_advised):
    assert bool(re.search(r"\bthink\b(?! tags)", fixes("ollama", request=Request(dialect)))) == is_advised


def test_a_template_that_a_renderer_overrides_is_not_to_be_edited():
    assert "TEMPLATE" not in fixes("ollama", renderer="qwen3.5")
    assert "RENDERER ignores it" in fixes("ollama", [remedies.ToolTemplate()])


@pytest.mark.parametrize("server", ["llama-server", "ollama"])
def test_a_need_past_the_models_own_length_is_said_to_be_out_of_reach(server):
    assert "trained on" in fixes(server, [remedies.MoreContext(64_000)], context=4096, training_context=8192)
    assert "trained on" not in fixes(server, [remedies.MoreContext(5000)], context=4096, training_context=8192)


def test_a_need_that_may_be_an_estimate_does_not_rule_out_the_largest_context():
    fix = fixes("ollama", [remedies.MoreContext(8500)], context=4096, training_context=8192)
    assert fix.endswith("That is all the model was trained on. If it is too little, send less or use another model.")


def test_sglang_gets_none_of_vllms_flags_or_parser_names():
    assert not re.search("vLLM|--max-model-len|--enable-|hermes|content-format", fixes("sglang"))
    assert "--context-length 16384 or more" in fixes("sglang")


def test_no_page_of_the_manual_shows_a_fix_that_is_known_to_be_wrong():
    root = Path(__file__).parents[1]
    wrong = re.compile(r"fewer slots|(with|add|pass) `?--jinja|--reasoning-format deepseek")
    pages = [root / "README.md", *root.glob("docs/*.md")]
    assert [page.name for page in pages if wrong.search(page.read_text(encoding="utf-8"))] == []


def test_an_unknown_server_gets_no_programs_name_or_flag():
    assert re.findall(rf"\b(?:{PROGRAMS})\b| --?[a-z]+|[A-Z]+_[A-Z]+", fixes(None)) == []


@pytest.mark.parametrize("name", known_servers())
def test_no_server_is_given_anothers_fix(name):
    assert set(re.findall(rf"\b(?:{PROGRAMS})\b", fixes(name))) <= {known_servers()[name].title}


def test_no_rule_names_a_program():
    def texts_in(path):
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
        return [str(node.value) for node in nodes if isinstance(node, ast.Constant) and id(node) not in docstrings]

    texts = [text for path in Path(tapbench.__file__).parent.glob("diagnose/rules/*.py") for text in texts_in(path)]
    assert "context-overflow" in texts
    assert [text for text in texts if re.search(rf"\b({PROGRAMS})\b", text, re.IGNORECASE)] == []


@pytest.mark.parametrize(
    ("client", "own"), [("claude", " In Claude Code, set CLAUDE_CODE_MAX_OUTPUT_TOKENS."), ("x", "")]
)
def test_a_setting_of_the_agent_is_given_its_own_name(client, own):
    request = parse_request("messages", b'{"max_tokens": 64, "messages": [{"role": "user", "content": "Hi."}]}')
    reply = Reply(stop="length", finished=True, usage=Usage(completion_tokens=64))
    [diagnosis] = diagnoses_of(with_agent(Observation(request, reply), client, {}))
    assert diagnosis.finding.fix == f"Raise max_tokens above 64 in the framework's model settings.{own}"
    assert [advice.fields for _, advice in diagnosis.remedies] == [{"max_tokens": 256}]


def test_a_limit_inside_a_group_of_settings_is_raised_there():
    request = parse_request("ollama", json.dumps({"options": {"num_predict": 8, "seed": 1}}).encode())
    edits = remedies.RaiseRequestLimit("num_predict", 8).request_edits(request)
    assert edits == {"options": {"num_predict": 32, "seed": 1}}


def test_a_stored_finding_gives_its_remedy_and_the_edit_that_tries_it(database, db, upstream):
    said = "The decoder prompt (length 15225) is longer than the maximum model length of 4096."
    upstream.answer = lambda seen: json_reply({"error": {"message": said}}, 400)
    with Proxy(database, upstream.url, flags=["--no-probe"]) as proxy:
        proxy.chat("Hello.")
    [diagnosis] = stored_diagnoses(db, 1)
    [(remedy, advice)] = diagnosis.remedies
    assert diagnosis.finding.fix == db.execute("select fix from findings").fetchone()[0]
    assert remedy == remedies.MoreContext(15_737)
    assert advice.applied_to(["vllm", "--max-model-len=4096"]) == ["vllm", "--max-model-len", "16384"]
