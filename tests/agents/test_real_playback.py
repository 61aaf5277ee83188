"""A recording of a real agent plays back on another date, in another folder and with another home."""

import subprocess
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tapbench.agents.interface import Surroundings
from tapbench.agents.registry import agent_named
from tests.agents.frameworks import environment
from tests.agents.scripted_model import ANSWER, CONTEXT, MODEL, TASK, ScriptedModel
from tests.agents.test_real_agents import OFFLINE
from tests.agents.toolkits import TOOLKITS
from tests.support.product import tapbench
from tests.support.stand_ins import listing
from tests.support.upstream import Upstream

pytestmark = [pytest.mark.agents, pytest.mark.usefixtures("only_loopback")]

WEST, EAST = "Etc/GMT+12", "Etc/GMT-14"  # 26 hours apart, so never on the same date


class TwoCommands(ScriptedModel):
    def __init__(self, toolkit, folder):
        self._commands = [f"touch {folder}/made && pwd", "ls"]
        super().__init__(toolkit)

    def _main_turns(self):
        yield
        for command in self._commands:
            yield "command", "", self._toolkit.shell(command)
        while True:
            yield "answer", ANSWER, None


@pytest.mark.parametrize("name", ["codex", "claude"])
def test_a_real_agent_plays_back_on_another_date_and_in_another_folder(tmp_path, database, name):
    def launch(place, zone, *flags):
        home, work = tmp_path / place / "home", tmp_path / place / "work"
        home.mkdir(parents=True)
        work.mkdir()
        command = [name, *agent_named(name).one_shot(TASK, Surroundings(home, {}))]
        options = {"env": environment(home) | OFFLINE | {"TZ": zone}, "cwd": work, "stdin": subprocess.DEVNULL}
        return tapbench("launch", *flags, "--context", CONTEXT, "--no-ui", "--db", database, "--", *command, **options)

    dates = {datetime.now(ZoneInfo(WEST)).date().isoformat()}
    with Upstream(TwoCommands(TOOLKITS[name], tmp_path / "a/work"), probes=listing(MODEL, context=CONTEXT)) as server:
        launch("a", WEST, "--upstream", server.url)
    dates.add(datetime.now(ZoneInfo(WEST)).date().isoformat())
    assert any(date.encode() in server.seen[-1].body for date in dates), "the agent does not take its date from TZ"
    (tmp_path / "a/work/made").unlink()

    played = launch("somewhere-else", EAST, "--playback")

    assert ANSWER in played.stdout
    assert "miss  " not in played.stderr
    assert list(tmp_path.glob("*/work/made")) == [tmp_path / "somewhere-else/work/made"]
