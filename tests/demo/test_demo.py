import re
from pathlib import Path

import httpx

from tests.support.product import Process, rows, tapbench

README = Path(__file__).parents[2] / "README.md"


def test_the_demo_shows_the_dropped_tools_the_verified_fix_and_a_replay(database):
    done = tapbench("demo", "--no-ui", "--db", database)
    assert done.stdout.startswith("This is a recording of a real llama-server")
    assert ("error: tools-dropped (layer 1)" in done.stdout, done.stderr) == (True, "")
    assert "User: What is the weather in Lisbon?" in done.stdout
    assert re.search(r"Fix: .*", README.read_text(encoding="utf-8"))[0] in done.stdout
    asked = """select client, served_model, tool_calls_count,
                      (select group_concat(code) from findings where exchange_id = e.id)
               from exchanges e where id in (1, 4, 5, 6) order by id"""
    assert rows(database, asked) == [
        ("agent", "SmolLM2-360M.gguf", 0, "tools-dropped"),
        ("tapbench-verify", "SmolLM2-360M.gguf", 1, None),
        ("agent", "SmolLM2-360M.gguf", 1, None),
        ("agent", "SmolLM2-360M.gguf", 0, None),
    ]
    assert "== fault 1, tools-dropped: fixed" in done.stdout
    assert rows(database, "select code, state from faults") == [("tools-dropped", "fixed")]
    assert rows(database, "select inferred from findings where code = 'tools-dropped'") == [(0,)]
    assert rows(database, "select count(distinct sha256) from requests where exchange_id <= 5") == [(1,)]
    replayed = (
        "select count(*), served_model, t.status from trials t join exchanges e on e.trial_id = t.id group by 2, 3"
    )
    assert rows(database, replayed) == [(4, "SmolLM2-135M.gguf", "done"), (3, "SmolLM2-360M.gguf", "done")]


def test_the_demo_serves_its_result_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with Process("demo", "--ui-port", 0) as demo:
        url = demo.wait_for(r"Browse +(\S+)")[1]
        page = httpx.get(url, trust_env=False, follow_redirects=True, timeout=60).text
        assert ("tools-dropped, is fixed" in page, page.count("No open fault")) == (True, 5)
    assert list(tmp_path.iterdir()) == []


def test_the_demo_keeps_out_of_an_existing_database(db, database):
    assert "would mix its traffic with yours" in tapbench("demo", "--db", database, status=2).stderr
