"""Plants lost time in a real server, applies the printed fix, and counts what it saves."""

import re

import pytest

from tapbench.store import cache_misses, exchanges
from tests.support.llama import WITH_TOOLS, free_port, llama_server
from tests.support.product import Proxy, rows, wait_until

pytestmark = pytest.mark.live
TIMETABLE = " ".join(f"Ferry {number} leaves at dawn." for number in range(40))


def converse(proxy, database, opening):
    """Send two turns with a title call between them, and wait until they are stored."""
    [(before,)] = rows(database, "select count(*) from exchanges")
    messages = [{"role": "system", "content": f"{opening} {TIMETABLE}"}, {"role": "user", "content": opening}]
    said = proxy.chat(messages, max_tokens=2, temperature=0).json()["choices"][0]["message"]
    proxy.chat("Give this chat a title.", max_tokens=1).raise_for_status()
    proxy.chat([*messages, said, {"role": "user", "content": "And?"}], max_tokens=1).raise_for_status()
    wait_until(lambda: rows(database, "select count(end_order) from exchanges") == [(before + 3,)])


def test_the_fix_for_an_eviction_saves_the_tokens_that_it_promised(database, db):
    port = free_port()
    with Proxy(database, f"http://127.0.0.1:{port}") as proxy:
        with llama_server("135M", "-t", 1, *WITH_TOOLS, "--cache-ram", 0, port=port):
            converse(proxy, database, "Oslo.")
        miss = cache_misses.of_exchange(db, 3)
        printed = re.search(r"Restart llama-server with (\S+) (\d+)", miss.fix).groups()
        with llama_server("135M", "-t", 1, *WITH_TOOLS, *printed, port=port):
            converse(proxy, database, "Oslo!")
    assert (miss.cause, miss.evicted_by, miss.inferred) == ("evicted", 2, False)
    broken, fixed = (each.prompt_tokens - each.cached_tokens for each in (exchanges.get(db, 3), exchanges.get(db, 6)))
    print(f"promised {miss.lost_tokens} tokens, saved {broken - fixed}")
    assert broken - fixed == pytest.approx(miss.lost_tokens, rel=0.15)
    assert rows(database, "select exchange_id from cache_misses") == [(3,)]
