"""A scripted model for an upstream: it finds the task in the request, and plays that task's script a call a turn."""

import json

from tapbench.bench.loading import bundled_names, load_battery
from tests.support.upstream import call, chat_reply, json_reply

TASKS = {task.user: (name, task.name) for name in bundled_names() for task in load_battery(name).tasks}


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def playing(table, usage=None):
    """An `Upstream.answer` that plays the first script of each task in RIGHT or WRONG."""

    def answer(seen):
        if not seen.path.endswith("/chat/completions"):
            return json_reply({}, 404)
        body = seen.json
        messages, how = body["messages"], {"stream": bool(body.get("stream")), "usage": usage}
        asked = [
            (at, TASKS[user])
            for at, message in enumerate(messages)
            for user in TASKS
            if message["role"] == "user" and user in text_of(message)
        ]
        if not (asked and body.get("tools")):
            return chat_reply("A title", **how)
        at, (battery, task) = asked[-1]
        script = table[battery][task][0]
        made = sum(message["role"] == "tool" for message in messages[at:])
        if made == len(script.calls):
            return chat_reply(script.answer, **how)
        return chat_reply(None, [_as_offered(script.calls[made], body["tools"], f"call{len(messages):05}")], **how)

    return answer


def _as_offered(wanted, tools, id):
    names = [tool["function"]["name"] for tool in tools]
    renamed = next((name for name in names if name.endswith(f"__{wanted.name}")), wanted.name)
    if renamed not in names and "tool_call" in names:
        return call("tool_call", {"id": f"fitness-tracker__{wanted.name}", "args": json.loads(wanted.arguments)}, id)
    return call(renamed, wanted.arguments, id)


def outcomes(standing):
    """Those that a contender's JSON counts at least once."""
    return {name: count for name, count in standing["outcomes"].items() if count}
