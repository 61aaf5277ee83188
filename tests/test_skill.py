import json
import re
import shlex
import sys

from tapbench.files import bundled
from tests.support.fake_llama import FakeLlama
from tests.support.product import tapbench
from tests.support.upstream import tool

BODY = {"model": "m", "messages": [{"role": "user", "content": "Weather in Paris?"}], "tools": [tool("weather")]}
AGENT = f"import os, httpx; httpx.post(os.environ['OPENAI_BASE_URL'] + '/chat/completions', json={BODY}, timeout=60)"


def test_every_command_of_the_skill_runs_and_gives_the_fields_that_it_names():
    skill = bundled("SKILL.md").read_text(encoding="utf-8")
    commands = iter(re.findall(r"^ +tapbench (.*)", skill, re.MULTILINE))

    def run_next(**values):
        words = (part for word in shlex.split(next(commands)) for part in values.get(word.lstrip("$"), [word]))
        return tapbench(*words).stdout

    with FakeLlama("chatml") as server:
        run_next(SERVER=[server.url], AGENT=[sys.executable, "-c", AGENT])
        [cause] = json.loads(run_next())
        assert (cause["code"], cause["inferred"]) == ("tools-dropped", False)
        assert {"evidence", "fix"} <= cause.keys()
        assert "Weather in Paris?" in run_next(EXCHANGE=[cause["last_exchange_id"]])
        server.template = "tools"
        verified = json.loads(run_next(FAULT=[cause["faults"][0]["id"]]))
    assert [(fault["result"], "why" in fault) for fault in verified["faults"]] == [("fixed", True)]
    assert verified["newly_broken"] == []
    assert {"parts", "wall_ms", "savings"} <= json.loads(run_next()).keys()
    assert list(commands) == []
