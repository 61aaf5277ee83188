"""The smallest agent: `small_agent.py BASE_URL MCP_URL SESSION PROMPT`. It prefixes its tools as Hermes Agent does,
keeps its history in a file, asks for a title after it has answered, and prints its model's failure as an answer."""

import json
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

base_url, mcp_url, session, prompt = sys.argv[1:]
PREFIX = "mcp__tracker__"


def post(url, body):
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    return json.load(build_opener(ProxyHandler({})).open(Request(url, json.dumps(body).encode(), headers)))


def mcp(method, **params):
    return post(mcp_url, {"jsonrpc": "2.0", "id": 1, "method": method, "params": params})["result"]


def ask(**body):
    return post(f"{base_url}/chat/completions", {"model": "local", **body})["choices"][0]["message"]


tools = [
    {"type": "function", "function": {"name": PREFIX + tool["name"], "parameters": tool["inputSchema"]}}
    for tool in mcp("tools/list")["tools"]
]
file = Path(f"{session}.json")
history = [*json.loads(file.read_bytes() if file.exists() else "[]"), {"role": "user", "content": prompt}]
try:
    for _ in range(5):
        history.append(reply := ask(messages=history, tools=tools, temperature=0.3))
        for call in reply.get("tool_calls", ()):
            name, arguments = call["function"]["name"].removeprefix(PREFIX), json.loads(call["function"]["arguments"])
            text = mcp("tools/call", name=name, arguments=arguments)["content"][0]["text"]
            history.append({"role": "tool", "tool_call_id": call["id"], "content": text})
        if "tool_calls" not in reply:
            break
    print(reply["content"])
    ask(messages=[{"role": "user", "content": "Give this a title."}])
except HTTPError as error:
    error.read()  # as SDKs do; one that left at the head could be gone before the server's words were recorded
    print(error)
file.write_text(json.dumps(history), encoding="utf-8")
