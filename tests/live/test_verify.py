"""A fault of a real llama-server is verified before and after its fix, and is not called fixed on another model."""

import json

import pytest

from tests.support.llama import WEATHER, WITH_TOOLS, free_port, llama_server
from tests.support.product import Proxy, rows, tapbench

pytestmark = pytest.mark.live


def test_dropped_tools_are_fixed_only_by_the_same_model_with_a_template_that_has_them(database):
    def verified(status):
        [fault] = json.loads(tapbench("verify", "--json", "--db", database, status=status).stdout)["faults"]
        return fault["result"], rows(database, "select state from faults")[0][0]

    port = free_port()
    with llama_server("135M", "-t", 1, "--chat-template", "chatml", port=port) as url:
        with Proxy(database, url) as proxy:
            proxy.chat("Say hello.", tools=[WEATHER], max_tokens=4, temperature=0)
        assert verified(1) == ("still-there", "open")
    assert verified(1) == ("unclear", "open")
    with llama_server("360M", "-t", 1, *WITH_TOOLS, port=port):
        assert verified(1) == ("unclear", "open")
    with llama_server("135M", "-t", 1, *WITH_TOOLS, port=port):
        assert verified(0) == ("fixed", "fixed")
