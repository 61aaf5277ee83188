import pytest

from tests.support.llama import llama_server
from tests.support.product import rows, tapbench

pytestmark = pytest.mark.live


def test_a_real_server_passes_the_health_check_and_its_answers_can_be_rated(database):
    with llama_server("135M", "-n", 12, context=512) as url:
        asked = tapbench("ask", "Name a colour.", "--to", f"left={url}", "--to", f"right={url}/v1", "--db", database)
    [(answers,)] = rows(database, "select count(distinct trim(answer, ' ' || char(9, 10, 13))) from trials")
    assert {1: "0 pairs to rate", 2: "1 pair to rate"}[answers] in asked.stdout
    sql = "select status, cold_start_ms > 0, prompt_tokens > 0, completion_tokens > 0, cost_usd from trials"
    assert rows(database, sql) == [("done", 1, 1, 1, None)] * 2
    tapbench("rate", "--db", database, input="t")
    assert rows(database, "select count(*) from votes") == [(answers - 1,)]
