"""`tapbench launch` with the real agents that tests/agents/prepare.sh has installed, on a scripted model."""

import json
import subprocess

import pytest

from tapbench.agents.interface import Surroundings
from tapbench.agents.registry import agent_named
from tests.agents.frameworks import environment
from tests.agents.scripted_model import ANSWER, CONTEXT, MODEL, TASK, ScriptedModel
from tests.agents.toolkits import TOOLKITS
from tests.support.product import rows, tapbench
from tests.support.stand_ins import listing
from tests.support.upstream import Upstream

pytestmark = [pytest.mark.agents, pytest.mark.usefixtures("only_loopback")]

KEY = "sk-the-users-own-key"
ELSEWHERE = "http://127.0.0.1:9/v1"
# Each user's own settings, as far as they concern the model. All of them name a server that is not there.
USERS_FILES = {
    "claude": {".claude/settings.json": {"env": {"ANTHROPIC_BASE_URL": ELSEWHERE, "ANTHROPIC_AUTH_TOKEN": KEY}}},
    "codex": {
        ".codex/config.toml": f'model = "other"\nmodel_provider = "tap"\n'
        f'[model_providers.tap]\nname = "tap"\nbase_url = "{ELSEWHERE}"\n'
    },
    "opencode": {
        ".config/opencode/opencode.json": {
            "$schema": "https://opencode.ai/config.json",
            "permission": "allow",
            "agent": {"build": {"model": "other/m"}},
            "provider": {"tap": {"options": {"baseURL": ELSEWHERE}}},
        }
    },
    "hermes": {
        ".hermes/.env": f"CUSTOM_BASE_URL={ELSEWHERE}\n",
        ".hermes/config.yaml": {
            "model": {"provider": "custom", "base_url": ELSEWHERE, "api_key": KEY, "context_length": 1_000_000},
            "model_catalog": {"enabled": False},
            "security": {"tirith_enabled": False, "allow_lazy_installs": False},
        },
    },
    "qwen": {
        ".qwen/settings.json": {
            "$version": 4,
            "modelProviders": {"openai": [{"id": MODEL, "baseUrl": ELSEWHERE, "envKey": "OPENAI_API_KEY"}]},
        }
    },
    "pi": {".pi/agent/models.json": {"providers": {"tap": {"baseUrl": ELSEWHERE}}}},
    "aider": {".aider.conf.yml": {"openai-api-base": ELSEWHERE}, ".env": f"OPENAI_BASE_URL={ELSEWHERE}\n"},
    "openclaw": {
        ".openclaw/openclaw.json": {
            "agents": {"defaults": {"model": {"primary": "tap/other"}}},
            "models": {
                "catalogRefresh": {"enabled": False},
                "providers": {"tap": {"baseUrl": ELSEWHERE, "models": [{"id": "other", "name": "other"}]}},
            },
        }
    },
}
# Without these an agent waits for a network that it does not have.
OFFLINE = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    **{f"OPENCODE_DISABLE_{name}": "1" for name in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")},
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "PI_OFFLINE": "1",
}
WHOLE_TASK = {"command", "delegate", "subagent", "compaction", "answer"}


def more(*values):
    return pytest.param(*values, marks=pytest.mark.more_agents)


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("claude", WHOLE_TASK),
        ("codex", WHOLE_TASK),
        ("opencode", WHOLE_TASK),
        ("hermes", WHOLE_TASK),
        more("qwen", WHOLE_TASK),
        more("pi", {"command", "compaction", "answer"}),
        more("openclaw", {"command", "answer"}),
        more("aider", {"answer"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "task",
)
def test_a_real_agent_does_its_task_as_one_session_with_no_finding(tmp_path, database, name, steps):
    home, work = tmp_path / "home", tmp_path / "work"
    files = {
        home / path: text if isinstance(text, str) else json.dumps(text) for path, text in USERS_FILES[name].items()
    }
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    work.mkdir()
    variables = environment(home) | OFFLINE | ({} if name in ("claude", "hermes") else {"OPENAI_API_KEY": KEY})
    command = [name, *agent_named(name).one_shot(TASK, Surroundings(home, {}))]

    with Upstream(model := ScriptedModel(TOOLKITS[name]), probes=listing(MODEL, context=CONTEXT)) as server:
        flags = ("--upstream", server.url, "--no-ui", "--db", database)
        done = tapbench("launch", *flags, "--", *command, env=variables, cwd=work, stdin=subprocess.DEVNULL)

    assert ANSWER in done.stdout
    assert set(model.steps) - {"side", "collect"} == steps
    generations = [seen for seen in server.seen if seen.method == "POST" and b'"model"' in seen.body]
    assert {(seen.json["model"], seen.header("authorization")) for seen in generations} == {(MODEL, f"Bearer {KEY}")}
    assert {path: path.read_text(encoding="utf-8") for path in files} == files
    assert rows(database, "select distinct client from exchanges") == [(name,)]
    assert len(rows(database, "select id from exchanges where compaction = 'resumed'")) == ("compaction" in steps)
    assert rows(database, "select exchange_id, code, evidence from findings") == []
    assert rows(database, "select client, title from sessions") == [(name, TASK)]
    kinds = rows(database, "select kind from conversations where kind != 'side' order by id")
    assert kinds == [("main",), ("subagent",)][: 1 + ("subagent" in steps)]
