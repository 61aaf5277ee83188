import asyncio
import json
import os
import signal
import subprocess
import sys

import httpx
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from tests.support.product import Process, tapbench


def test_alone_on_stdio_it_serves_a_fresh_state_and_keeps_it(database):
    server = StdioServerParameters(
        command=sys.executable, args=["-m", "tapbench", "mcp", "fitness", "--db", str(database)]
    )

    async def use():
        async with stdio_client(server, sys.__stderr__) as streams, ClientSession(*streams) as session:
            await session.initialize()
            results = [await session.call_tool(name) for name in ("sync_peloton", "sync_peloton", "get_workout")]
            return (await session.list_tools()).tools, [result.content[0].text for result in results]

    tools, (first, second, refused) = asyncio.run(use())
    assert len(tools) == 10
    assert [json.loads(text)["imported"] for text in (first, second)] == [2, 0]
    assert refused == "Error: 'id' is a required property"
    assert not database.exists()


def test_on_stdio_ctrl_c_ends_it_while_its_input_is_open(database):
    with Process("mcp", "smoke", "--db", database, stdin=subprocess.PIPE) as server, server.process.stdin as requests:
        requests.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        requests.flush()
        server.wait_for('"id":1')
        assert server.stop(signal.SIGINT) == -signal.SIGINT
    assert "Traceback" not in server.output


def test_on_http_an_unknown_host_or_origin_is_refused(database):
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    with Process("mcp", "smoke", "--port", 0, "--db", database) as server:
        url = server.wait_for(r"http://127\.0\.0\.1:\d+/mcp")[0]
        statuses = [
            httpx.post(url, json=listing, headers={"Accept": "application/json"} | extra, trust_env=False).status_code
            for extra in ({}, {"Host": "elsewhere.example"}, {"Origin": "http://elsewhere.example"})
        ]
    assert statuses == [200, 421, 403]


def test_without_the_sdk_it_says_what_to_install(tmp_path):
    (tmp_path / "hidden").mkdir()
    (tmp_path / "hidden/mcp.py").write_text("raise ImportError('not installed')", encoding="utf-8")
    done = tapbench("mcp", "smoke", status=1, env=os.environ | {"PYTHONPATH": str(tmp_path / "hidden")})
    assert "pipx install --force '.[mcp]', or in a venv: pip install '.[mcp]'" in done.stderr
