"""How each agent's requests read. The headers and fields are as the agents send them; the text is invented."""

import json

import pytest
from click.testing import CliRunner

from tapbench.agents.interface import Marks
from tapbench.agents.registry import agent_named, id_headers, known_agents, label_headers, program_name, recognise
from tapbench.cli import main
from tapbench.wire.model import Request, Tool
from tests.support.dialects import assistant, call, system, user

TOOLS = (Tool("read"),)


def request(*messages, tools=TOOLS, **settings):
    return Request("chat", messages=messages or (user("Sort the seeds"),), tools=tools, settings=settings)


def codex_turn(**fields):
    return request(client_metadata={"x-codex-turn-metadata": json.dumps({"session_id": "s", **fields})})


def test_the_help_of_launch_names_every_agent_that_has_a_file():
    listed = CliRunner().invoke(main, ["launch", "--help"]).output.partition("Known agents:")[2]
    assert listed.replace(",", "").split() == sorted(known_agents())


def test_each_agents_file_is_found_by_its_programs_name():
    assert known_agents().keys() >= {"aider", "claude", "codex", "hermes", "openclaw", "opencode", "pi", "qwen"}
    names = [program_name(each) for each in ("/opt/bin/claude", "codex.CMD", "./agent.py")]
    assert [agent_named(name).name for name in names] == ["claude", "codex", "openai"]


@pytest.mark.parametrize(
    ("client", "user_agent", "opening", "name"),
    [
        ("codex", "claude-cli/2.1.358 (external, cli)", "", "claude"),
        ("mine", "codex_exec/0.177.3 (Debian 12.0.0; x86_64)", "", "codex"),
        ("mine", "opencode/1.19.5 ai-sdk/provider-utils/4.0.23", "", "opencode"),
        ("mine", "QwenCode/0.24.4 (linux; x64)", "", "qwen"),
        ("mine", "pi/1.11.0 (linux; node/v24.16.0; x64)", "", "pi"),
        ("mine", "OpenAI/Python 2.24.0", "You are Hermes Agent, a gardener.", "hermes"),
        ("mine", "OpenAI/JS 7.15.0", "You are a gardener running inside OpenClaw.", "openclaw"),
        ("aider", "OpenAI/Python 2.20.0", "You are a gardener.", "aider"),
        ("mine", "pip/24.0", "You are a gardener.", "openai"),
    ],
)
def test_an_agent_is_known_by_its_user_agent_then_its_prompt_then_its_label(client, user_agent, opening, name):
    assert recognise(client, {"user-agent": user_agent}, request(system(opening))).name == name


def test_an_agent_behind_a_gateway_is_known_by_its_marks():
    sent = [({"x-claude-code-session-id": "s"}, None), ({"x-opencode-session-id": "s"}, None), ({}, codex_turn())]
    assert [recognise("mine", *each).name for each in sent] == ["claude", "opencode", "codex"]


CLAUDE = {"x-claude-code-session-id": "s"}
RUNTIME = "Sort\n\nRuntime: agent=main | session=agent:main:{}:1 | sessionId=s | host=shed"


@pytest.mark.parametrize(
    ("name", "headers", "sent", "marks"),
    [
        ("claude", CLAUDE, request(), Marks("s", "s")),
        ("claude", {}, request(metadata={"user_id": '{"session_id": "s"}'}), Marks("s", "s")),
        ("claude", CLAUDE | {"x-claude-code-agent-id": "a"}, request(), Marks("s", "a", "s", "subagent")),
        (
            "claude",
            CLAUDE | {"x-claude-code-request-class": "compaction"},
            request(),
            Marks("s", "s", None, "compaction"),
        ),
        ("claude", CLAUDE | {"x-claude-code-request-class": "auxiliary"}, request(), Marks("s", "s", None, "side")),
        ("claude", CLAUDE | {"x-claude-code-context-compacted": "auto"}, request(), Marks("s", "s", compacted=True)),
        ("codex", {"session-id": "s", "thread-id": "s"}, request(), Marks("s", "s")),
        (
            "codex",
            {},
            codex_turn(thread_id="s", request_kind="turn", window_number=1),
            Marks("s", "s", None, "main", True),
        ),
        ("codex", {}, codex_turn(thread_id="s", request_kind="compaction"), Marks("s", "s", None, "compaction")),
        ("codex", {}, codex_turn(thread_id="s", request_kind="prewarm"), Marks("s", "s", None, "side")),
        ("codex", {"x-codex-parent-thread-id": "s"}, codex_turn(thread_id="t"), Marks("s", "t", "s", "subagent")),
        ("opencode", {"x-session-id": "t", "x-parent-session-id": "s"}, request(), Marks("s", "t", "s", "subagent")),
        (
            "opencode",
            {"x-session-id": "s"},
            request(system("You are a title generator."), tools=()),
            Marks("s", "s", None, "side"),
        ),
        ("opencode", {"x-session-id": "s"}, request(user("What did we do so far?")), Marks("s", "s", compacted=True)),
        ("hermes", {}, request(system("Be kind. You are a focused subagent.")), Marks(kind="subagent")),
        ("hermes", {}, request(user("Sort"), assistant("[CONTEXT COMPACTION] Sorted.")), Marks(compacted=True)),
        ("qwen", {}, request(system("You are the managed memory keeper.")), Marks(kind="side")),
        ("pi", {"x-session-affinity": "s"}, request(), Marks("s", "s")),
        ("openclaw", {}, request(user(RUNTIME.format("explicit"))), Marks("s", "s")),
        ("openclaw", {}, request(user(RUNTIME.format("subagent"))), Marks(thread="s", kind="subagent")),
        ("goose", {"agent-session-id": "s"}, request(), Marks("s")),
    ],
)
def test_a_request_says_where_it_belongs(name, headers, sent, marks):
    assert agent_named(name).marks(headers, sent) == marks
    assert headers.keys() <= id_headers() | label_headers()


@pytest.mark.parametrize(
    "odd",
    [None, 7, "{", "[" * 100_000, [1], {"user_id": 7, "x-codex-turn-metadata": '{"thread_id": 7}'}],
    ids=lambda odd: type(odd).__name__,
)
def test_fields_of_another_shape_are_no_marks(odd):
    sent = Request("chat", settings={"metadata": odd, "client_metadata": odd})
    assert {agent.marks({}, sent) for agent in known_agents().values()} == {Marks()}


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("claude", ["<system-reminder>\nIt rains.\n</system-reminder>\n\nSort the seeds"]),
        ("qwen", ["<system-reminder>a</system-reminder>\n<system-reminder>b</system-reminder>\nSort the seeds"]),
        (
            "codex",
            [
                "# AGENTS.md instructions\n<INSTRUCTIONS>Dig.</INSTRUCTIONS>",
                "<environment_context>a</environment_context>",
                "Sort the seeds",
            ],
        ),
        ("opencode", ['"Sort the seeds"']),
        ("openclaw", ["[Tue 2026-12-29 08:46 UTC] Sort the seeds\n\nRuntime: agent=main | host=shed"]),
        ("aider", ["An example task", "Sort the seeds\n\nTo suggest changes to a file you MUST dig."]),
        ("another", ["Sort the seeds", "Go on"]),
    ],
)
def test_what_the_user_typed_comes_without_the_agents_wrappers(name, texts):
    assert agent_named(name).first_typed(request(*map(user, texts))) == "Sort the seeds"


def test_two_results_of_one_codex_command_differ_only_where_its_output_does():
    result = "Chunk ID: 4352f4\nWall time: 0.0130 seconds\nProcess exited with code 0\nOutput:\nbeans\n"
    assert agent_named("codex").stable_result(result) == "Process exited with code 0\nOutput:\nbeans\n"


@pytest.mark.parametrize(
    ("name", "dated"),
    [
        ("claude", "Today's date is 2026-12-29"),
        ("codex", "<current_date>2026-12-29</current_date>"),
        ("opencode", "Today's date: Tue Dec 29 2026"),
        ("hermes", "Conversation started: Tuesday, December 29, 2026"),
        ("openclaw", "[Tue 2026-12-29 08:46 UTC]"),
    ],
)
def test_a_prompt_is_stable_without_its_date(name, dated):
    assert agent_named(name).stable_prompt(f"Dig.\n{dated}\nSow.") == "Dig.\n\nSow."


def test_an_edit_changes_something_and_a_command_is_not_known_to():
    patch = call("exec_command", {"cmd": "apply_patch <<'END'\n*** Begin Patch\nEND"})
    calls = [("claude", call("Edit")), ("claude", call("Bash")), ("codex", patch), ("codex", call("exec_command"))]
    assert [agent_named(name).changes_something(made) for name, made in calls] == [True, False, True, False]
