"""A battery's simulated tools as an MCP server, on standard streams or on loopback HTTP.

While a run has given an agent a task of this battery, calls are answered from that trial's state. At any other time
they are answered from a state of the server's own, which starts fresh and which no run sees.
"""

import signal
import threading
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from tapbench.bench import tool_state
from tapbench.bench.scenario import Battery
from tapbench.bench.simulator import Simulator
from tapbench.errors import TapbenchError, UsageError
from tapbench.proxy import listen
from tapbench.wire.jsontext import dumps
from tapbench.wire.model import Tool, ToolCall
from tapbench.wire.shapes import as_object

_HOST = "127.0.0.1"


def server_for(battery: Battery, database: Path, client: str | None) -> Server[Any]:
    if not battery.tools:
        raise UsageError(f"{battery.name} has no tools to serve.")
    own = Simulator(battery.shared)

    async def list_tools(_context: Any, _params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(map(_as_mcp_tool, battery.tools)))

    async def call_tool(_context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        # A simulated failure is plain text, as for a bare model. Hermes Agent stops calling a server that flags three.
        arguments = dumps(params.arguments or {})
        try:
            text = tool_state.answer(database, battery.name, client, params.name, arguments)
        except (TapbenchError, OSError) as error:
            return types.CallToolResult(content=[types.TextContent(text=f"Error: {error}")], is_error=True)
        text = own.answer(ToolCall(None, params.name, arguments)) if text is None else text
        return types.CallToolResult(content=[types.TextContent(text=text)])

    return Server(battery.name, version=version("tapbench-proxy"), on_list_tools=list_tools, on_call_tool=call_tool)


def _as_mcp_tool(tool: Tool) -> types.Tool:
    schema = as_object(tool.parameters) | {"type": "object"}  # MCP requires the type
    return types.Tool(name=tool.name, description=tool.description or None, input_schema=schema)


def serve_stdio(server: Server[Any]) -> None:
    async def main() -> None:
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    # The SDK reads standard input in a thread that cannot be cancelled, so Ctrl-C would wait for the next line.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    listen.run(main())


def serve_http(server: Server[Any], port: int, on_ready: Callable[[str], None]) -> None:
    """Serve on loopback, without sessions, so that agents survive a restart. The SDK checks Host and Origin."""
    app = server.streamable_http_app(host=_HOST, stateless_http=True, json_response=True)

    async def main(stop: threading.Event) -> None:
        async with server.session_manager.run():
            on_ready(f"{listen.url_of(listener)}/mcp")
            await listen.serve_until(app, listener, stop)

    with listen.listen(_HOST, port, "--port") as listener, listen.stop_signal() as stop:
        listen.run(main(stop))
