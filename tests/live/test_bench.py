import json

import pytest

from tests.support.llama import WITH_TOOLS, llama_server
from tests.support.product import rows, tapbench

pytestmark = pytest.mark.live


def test_smoke_runs_on_a_real_model_and_its_calls_get_results(database):
    with llama_server("360M", *WITH_TOOLS, "--temp", 0, "--n-predict", 160) as url:
        done = tapbench("bench", "smoke", "--to", f"smol={url}", "--max-turns", 4, "--json", "--db", database)
    trials = json.loads(done.stdout)["trials"]
    print(*(f"{t['task']}: {t['outcome']}, {t['n_tools']} calls, {t['reason']}" for t in trials), sep="\n")
    assert [trial["outcome"] in ("passed", "failed") for trial in trials] == [True] * 6
    assert [(sum(trial["n_tools"] for trial in trials),)] == rows(database, "select count(*) from tool_calls")
    assert rows(database, "select 1 from messages where role = 'tool' and text not like 'Error%'")
    assert rows(database, "select count(*) from findings where layer in (1, 4)") == [(0,)]
