"""A program that stands in for pi: it reads pi's settings, starts their MCP servers, and keeps its session at home.

It leaves a daemon behind, and notes that and its surroundings in the file NOTES, which `install` defines.
"""

import json
import os
import re
import subprocess
import sys
import threading
import urllib.request
from pathlib import Path


def install(folder):
    """Write the program as `pi` in a folder for PATH, and return the file of its notes."""
    notes, program = folder / "notes.jsonl", folder / "pi"
    source = Path(__file__).read_text(encoding="utf-8")
    program.write_text(f"#!{sys.executable} -S\n{source}\nmain(Path({str(notes)!r}))\n", encoding="utf-8")
    program.chmod(0o755)
    return notes


def _registered(kind):
    settings = Path(sys.argv[2]).read_text(encoding="utf-8")
    return [json.loads(f"[{arguments}]") for arguments in re.findall(rf"pi\.register{kind}\((.*)\);", settings)]


def _connect(server):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen([server["command"], *server["args"]], text=True, bufsize=1, **pipes)

    def ask(method, **params):
        print(json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}), file=process.stdin)
        return json.loads(process.stdout.readline())["result"]

    ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "pi", "version": "1"})
    print(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}), file=process.stdin)
    return ask


def main(notes):
    daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
    note = {"pids": [os.getpid(), daemon.pid], "cwd": str(Path.cwd()), "environment": dict(os.environ)}
    with notes.open("a", encoding="utf-8") as file:
        print(json.dumps(note), file=file)
    prompt, session = sys.argv[-1], Path.home() / "session.json"
    if prompt == "Hang":
        threading.Event().wait()
    if prompt == "Ask nobody":
        print("pi needs a login")
        return
    [(_, provider)], tools = _registered("Provider"), []
    for name, server in _registered("McpServer"):
        ask = _connect(server)
        listed = ask("tools/list")["tools"]
        tools = [{"type": "function", "function": {"name": f"mcp__{name}__{tool['name']}"}} for tool in listed]
    messages = json.loads(session.read_bytes()) if "--continue" in sys.argv else []
    messages.append({"role": "user", "content": prompt})
    headers = {"Content-Type": "application/json", "Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    while messages[-1]["role"] != "assistant":
        body = json.dumps({"model": provider["models"][0]["id"], "messages": messages, "tools": tools}).encode()
        request = urllib.request.Request(provider["baseUrl"] + "/chat/completions", body, headers)
        messages.append(json.load(urllib.request.urlopen(request))["choices"][0]["message"])
        for call in messages[-1].get("tool_calls") or ():
            name, arguments = call["function"]["name"].split("__")[-1], json.loads(call["function"]["arguments"])
            text = ask("tools/call", name=name, arguments=arguments)["content"][0]["text"]
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": text})
    session.write_text(json.dumps(messages), encoding="utf-8")
    print(messages[-1]["content"])
