"""The recipes as data. test_real_agents.py shows that the agents take them."""

import json
from pathlib import Path

import pytest

from tapbench.agents.interface import Connection, Surroundings
from tapbench.agents.prepare import prepare, write_files
from tapbench.agents.registry import agent_named, known_agents
from tapbench.agents.writing import take_option
from tapbench.diagnose.cache_remedies import LongerTimeout
from tapbench.diagnose.observation import Observation
from tapbench.errors import UsageError

URL = "http://127.0.0.1:7/t/x"
KEY = "sk-the-users-own"
every_agent = pytest.mark.parametrize("name", known_agents())


@pytest.fixture
def prepared(tmp_path):
    def call(name, *arguments, variables=(), context=50_000, scratch=False, tools=(), key=None, **options):
        environment = {"HOME": str(tmp_path / "home"), **dict(variables)}
        around = Surroundings(tmp_path / "own", environment, scratch, dict(tools))
        return prepare(
            agent_named(name), Connection(URL, "org/m:8b", context, key), around, [name, *arguments], **options
        )

    return call


def all_text(invocation):
    return "\n".join([*invocation.arguments, *invocation.environment.values(), *invocation.files.values()])


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


@every_agent
def test_an_agent_is_told_the_url_the_model_and_the_context_and_keeps_its_own_arguments(prepared, name):
    invocation = prepared(name, "--mine", "a b")
    assert [each in all_text(invocation) for each in (URL, "org/m:8b", "50000")] == [True, True, True]
    assert (invocation.arguments[0], invocation.arguments[-2:]) == (name, ["--mine", "a b"])


@every_agent
def test_an_unknown_context_is_left_out(prepared, name):
    text = all_text(prepared(name, context=None))
    assert [word for word in ("None", "null") if word in text] == []


@every_agent
@pytest.mark.parametrize("source", ["environment", "target"])
def test_a_key_travels_only_in_the_environment(prepared, name, source):
    variable = agent_named(name).key_variables[0]
    invocation = prepared(name, variables={variable: KEY}) if source == "environment" else prepared(name, key=KEY)
    assert invocation.environment[variable] == KEY
    assert KEY not in "".join([*invocation.arguments, *invocation.files.values()])


@every_agent
@pytest.mark.parametrize("scratch", [False, True])
def test_files_are_written_only_in_the_private_folder(prepared, tmp_path, name, scratch):
    write_files(prepared(name, scratch=scratch, prompt="Dig"))
    assert {path.name for path in tmp_path.iterdir()} <= {"own"}


@pytest.mark.parametrize("name", [name for name, agent in known_agents().items() if agent.takes_mcp])
def test_a_scratch_run_has_its_tools_and_its_prompt_and_nothing_of_the_users(prepared, tmp_path, name):
    variables, tools = {"PATH": "/bin", "OPENAI_API_KEY": KEY}, {"tracker": ["serve-tools", "--quick"]}
    invocation = prepared(name, variables=variables, scratch=True, tools=tools, prompt="--dig")
    assert (invocation.environment["HOME"], invocation.environment["PATH"]) == (str(tmp_path / "own"), "/bin")
    assert [each in all_text(invocation) for each in ("serve-tools", KEY)] == [True, False]
    assert invocation.arguments[-2:] == ["--", "--dig"] or invocation.arguments[-1].endswith("=--dig")


def test_tools_for_an_agent_that_takes_none_are_refused(prepared):
    with pytest.raises(UsageError, match="aider cannot use the tools of an MCP server"):
        prepared("aider", tools={"tracker": ["serve-tools"]})


def test_any_other_program_gets_the_sdks_variables_in_place_of_the_users(prepared):
    environment = prepared("my-agent", variables={"OPENAI_BASE_URL": "http://elsewhere"}).environment
    names = ("OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL", "OLLAMA_HOST", "ANTHROPIC_API_KEY")
    assert [environment[name] for name in names] == [f"{URL}/v1", f"{URL}/v1", URL, URL, "sk-local"]


def test_a_web_proxy_is_not_used_for_tapbench(prepared):
    environment = prepared("codex", variables={"https_proxy": "http://office", "no_proxy": "wiki"}).environment
    assert (environment["NO_PROXY"], environment["no_proxy"]) == ("wiki,127.0.0.1", "wiki,127.0.0.1")


@pytest.mark.parametrize(
    ("name", "path", "text"),
    [
        ("claude", ".claude/settings.json", '{"apiKeyHelper": "vault"}'),
        ("claude", ".claude/settings.json", '\ufeff{"env": {"ANTHROPIC_API_KEY": "k"}}'),
        ("hermes", ".hermes/config.yaml", "model:\r\n  default: m\r\n\r\n# mine\r\n  api_key: k\r\n"),
        ("hermes", ".hermes/config.yaml", "model: {default: m, api_key: 'k'}"),
        ("qwen", ".qwen/.env", "OPENAI_API_KEY=k"),
    ],
)
def test_no_placeholder_hides_a_key_in_the_users_settings(prepared, tmp_path, name, path, text):
    assert "sk-local" in all_text(prepared(name))
    save(tmp_path / "home" / path, text)
    assert "sk-local" not in all_text(prepared(name))


def test_a_targets_key_replaces_the_one_in_hermes_settings(prepared, tmp_path):
    save(tmp_path / "home/.hermes/config.yaml", "model: {api_key: old}")
    assert "api_key" not in all_text(prepared("hermes", variables={"OPENAI_API_KEY": "for-another-server"}))
    assert 'api_key: "${OPENAI_API_KEY}"' in all_text(prepared("hermes", key=KEY))


def test_claudes_own_settings_flag_is_merged_into_a_file(prepared):
    given = json.dumps({"theme": "dark", "env": {"ANTHROPIC_BASE_URL": "http://elsewhere", "ANTHROPIC_API_KEY": KEY}})
    invocation = prepared("claude", f"--settings={given}")
    [(path, text)] = invocation.files.items()
    settings = json.loads(text)
    assert invocation.arguments == ["claude", "--settings", str(path), "--model", "org/m:8b"]
    assert (settings["theme"], settings["env"]["ANTHROPIC_BASE_URL"]) == ("dark", URL)
    with pytest.raises(UsageError, match="claude's --settings is not valid JSON"):
        prepared("claude", "--settings", "{theme")


@pytest.mark.parametrize(
    ("name", "variable"), [("hermes", "HERMES_MANAGED_DIR"), ("qwen", "QWEN_CODE_SYSTEM_SETTINGS_PATH")]
)
def test_an_administrators_settings_stay_in_force(prepared, tmp_path, name, variable):
    invocation = prepared(name, variables={variable: str(tmp_path)})
    assert (Path(invocation.environment[variable]), invocation.files) == (tmp_path, {})
    assert f"{URL}/v1" in invocation.environment.values()


def test_an_option_is_taken_out_in_either_spelling_but_not_after_two_dashes():
    arguments = ["-m", "a", "run", "--model=b", "--", "-m", "c"]
    assert take_option(arguments, ["--model", "-m"]) == ("b", ["run", "--", "-m", "c"])


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("CLAUDE_CODE_USE_BEDROCK", "0"),
        ("CLAUDE_CODE_USE_MANTLE", "0"),
        ("CLAUDE_CODE_USE_ANTHROPIC_AWS", "0"),
        ("CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD", "0"),
        ("ANTHROPIC_DEFAULT_FABLE_MODEL", "org/m:8b"),
    ],
)
def test_no_cloud_or_model_of_the_users_own_takes_claude_past_the_proxy(prepared, variable, value):
    assert prepared("claude", variables={variable: "1"}).environment[variable] == value


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("claude", "CLAUDE_STREAM_IDLE_TIMEOUT_MS"),
        ("opencode", "headerTimeout, chunkTimeout"),
        ("qwen", "QWEN_STREAM_IDLE_TIMEOUT_MS"),
        ("openclaw", "agents.defaults.timeoutSeconds"),
    ],
)
def test_the_fix_for_a_timeout_names_the_limit_that_ends_a_silent_stream(name, setting):
    assert setting in agent_named(name).advise(LongerTimeout(), Observation(None)).words
