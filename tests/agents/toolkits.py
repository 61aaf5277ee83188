"""The calls with which the scripted model drives each real agent."""

import re

from tests.agents.scripted_model import SUBTASK, Toolkit


def _shell(tool, field="command", **rest):
    return lambda command: (tool, {field: command, **rest})


def _wait_for_codex(request):
    return "multi_agent_v1.wait_agent", {"targets": re.findall(r"agent_id\W+([\da-f-]{36})", request)[:1]}


_BRIEF = {"description": "Beans", "prompt": SUBTASK}
TOOLKITS = {
    "claude": Toolkit(
        _shell("Bash", description="Look"),
        ("Agent", _BRIEF | {"subagent_type": "general-purpose", "run_in_background": False}),
        compacts_at=103_000,
    ),
    "codex": Toolkit(
        _shell("exec_command", "cmd"), ("multi_agent_v1.spawn_agent", {"message": SUBTASK}), _wait_for_codex, 120_000
    ),
    "opencode": Toolkit(
        _shell("bash", description="Look"), ("task", _BRIEF | {"subagent_type": "general"}), compacts_at=124_000
    ),
    "hermes": Toolkit(
        _shell("terminal"), ("delegate_task", {"goal": SUBTASK}), lambda _: ("terminal", {"command": "pwd"}), 103_000
    ),
    "qwen": Toolkit(
        _shell("run_shell_command", is_background=False),
        ("agent", _BRIEF | {"subagent_type": "general-purpose", "run_in_background": False}),
        compacts_at=115_000,
        summary_tag="state_snapshot",
    ),
    "pi": Toolkit(_shell("bash"), compacts_at=120_000),
    "openclaw": Toolkit(_shell("exec")),
    "aider": Toolkit(),
}
