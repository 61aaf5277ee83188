"""Finding a server with no --upstream. These run beside the real agents, where the usual ports are theirs alone."""

import re

import pytest

from tests.support.product import rows, tapbench
from tests.support.stand_ins import CHATS, listing
from tests.support.upstream import Upstream, json_reply

pytestmark = [pytest.mark.agents, pytest.mark.usefixtures("only_loopback"), pytest.mark.xdist_group("ports")]


def test_with_no_server_it_says_where_it_looked():
    said = tapbench("launch", "--", "true", status=1).stderr
    assert said.startswith("Error: no model server was found. Looked at 127.0.0.1:")
    assert said.endswith(". Start one and let it load its model, or give its address with --upstream URL.\n")
    assert set(re.findall(r"127\.0\.0\.1:(\d+)", said)) >= {
        "1234",
        "4000",
        "5001",
        "8000",
        "8080",
        "9931",
        "11434",
        "30000",
    }


def test_the_one_model_server_is_found_beside_a_web_application(database):
    with (
        Upstream(probes=listing("qwen"), port=9931),
        Upstream(probes={"": lambda _: json_reply({"page": 1})}, port=8080),
    ):
        tapbench("launch", "--no-ui", "--db", database, "--", *CHATS)
    assert rows(database, "select upstream, model from exchanges") == [("127.0.0.1:9931", "qwen")]


def test_of_two_servers_the_model_picks_one(database):
    with Upstream(probes=listing("qwen"), port=8000), Upstream(probes=listing("llama"), port=1234):
        refused = tapbench("launch", "--", "true", status=2)
        tapbench("launch", "--no-ui", "--model", "qwen", "--db", database, "--", *CHATS)
    assert refused.stderr.splitlines() == [
        "Error: there are 2 models. Choose one:",
        "  --upstream http://127.0.0.1:1234 --model llama",
        "  --upstream http://127.0.0.1:8000 --model qwen",
    ]
    assert rows(database, "select upstream, model from exchanges") == [("127.0.0.1:8000", "qwen")]
