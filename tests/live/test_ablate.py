import json

import pytest

from tests.support.llama import llama_server
from tests.support.product import Proxy, tapbench

pytestmark = pytest.mark.live

SYSTEM = ["You are a helpful assistant.", "The user's cat is called Biscuit.", "Answer briefly.", "Today is Monday."]


def test_the_paragraph_that_tells_a_real_model_a_fact_is_found(database):
    messages = [
        {"role": "system", "content": "\n\n".join(SYSTEM)},
        {"role": "user", "content": "What is my cat called?"},
    ]
    with llama_server("360M") as url:
        with Proxy(database, url) as proxy:
            assert "Biscuit" in proxy.chat(messages, temperature=0, max_tokens=12).text
        done = tapbench("ablate", 1, "--to", f"smol={url}", "--says", "Biscuit", "--json", "--db", database)
    found = json.loads(done.stdout)
    assert SYSTEM[1] in [part["text"] for part in found["kept"]]
    assert len(found["kept"]) < len(SYSTEM)
    assert found["confirmed"]
