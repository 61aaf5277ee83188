"""A model that takes a real agent through one task: a command, a sub-agent, a second command, and the answer.

It counts a token for every four bytes, and writes such long notes that the agent must compact before the answer. An
agent that was not told the context does not. It knows each agent's tools, and none of their prompts.
"""

import itertools
import json
import random
import threading
from collections.abc import Callable
from dataclasses import dataclass

from tests.support.upstream import Scripted, chat_reply, json_reply

MODEL = "scripted"
CONTEXT = 131_072
TASK = "Count the packets in the seed drawer"
SUBTASK = "Find the sowing month of the beans"
SUBANSWER = "The beans are sown in May."
SUMMARY = "The drawer was listed, and the month of the beans was found. The count is still to be reported."
ANSWER = "The drawer holds three packets."
_LAST_NOTES = 10_000
_WORDS = "bean pea leek kale chard onion radish turnip carrot beet squash melon basil dill sage thyme"


@dataclass(frozen=True)
class Toolkit:
    """An agent's own calls, each a tool's name and its arguments. A namespace goes before a dot."""

    shell: Callable | None = None
    """Makes the call that runs a command."""
    delegate: tuple | None = None
    collect: Callable | None = None
    """For a sub-agent that runs in the background: makes the next call from the request that reports its start."""
    compacts_at: int = 0
    """A little above the number of tokens at which the agent compacts."""
    summary_tag: str = "summary"


class ScriptedModel:
    """An `Upstream.answer`. `steps` names each generation that it was asked for."""

    def __init__(self, toolkit):
        self.steps = []
        self._toolkit = toolkit
        self._ids = itertools.count()
        self._main = self._main_turns()
        next(self._main)
        self._subagent_done = threading.Event()
        self._is_full = False

    def __call__(self, seen):
        path = seen.path.partition("?")[0]
        if path.endswith("/count_tokens"):
            return json_reply({"input_tokens": _tokens(seen)})
        if path not in WRITERS:
            return json_reply({"error": {"message": "no such route"}}, 404)
        step, text, call = self._reply(seen)
        self.steps.append(step)
        if text == SUBANSWER:
            self._subagent_done.set()
        call = call and (f"call_{next(self._ids):08}", call[0], json.dumps(call[1]))
        return WRITERS[path](seen.json, text, call, (_tokens(seen), len(text) // 4 + 20))

    def _reply(self, seen):
        body, shell = seen.json, self._toolkit.shell
        last_message = json.dumps((body.get("messages") or body["input"])[-1])
        if self._is_full and "compaction" not in self.steps and (not body.get("tools") or "summar" in last_message):
            return "compaction", f"<{self._toolkit.summary_tag}>{SUMMARY}</{self._toolkit.summary_tag}>", None
        if shell and not body.get("tools"):
            return "side", "Seed count", None
        if _was_asked(body, SUBTASK):
            return ("subagent", SUBANSWER, None) if "subagent" in self.steps else ("subagent", "", shell("echo May"))
        return self._main.send(seen)

    def _main_turns(self):
        """Agents keep their first and last turns out of a summary, so the bulk of the notes comes in the middle."""
        toolkit, shell = self._toolkit, self._toolkit.shell
        seen = yield
        if shell:
            seen = yield "command", "", shell("echo beans peas leeks")
            notes = _notes(toolkit.compacts_at - _LAST_NOTES - _tokens(seen))
            seen = yield ("delegate", notes, toolkit.delegate) if toolkit.delegate else ("command", notes, shell("pwd"))
            if toolkit.collect:
                assert self._subagent_done.wait(120)
                seen = yield "collect", "", toolkit.collect(seen.body.decode())
            self._is_full = toolkit.compacts_at > 0
            yield "command", _notes(toolkit.compacts_at - _tokens(seen)), shell("echo 3")
        while True:
            yield "answer", ANSWER, None


def _tokens(seen):
    return len(seen.body) // 4


def _was_asked(body, task):
    """Say whether this is the sub-agent's conversation: its task came from the user, and the main task did not."""
    asked = json.dumps([item for item in body.get("messages") or body["input"] if item.get("role") == "user"][:2])
    return task in asked and TASK not in asked


def _notes(tokens):
    return " ".join(random.Random(tokens).choices(_WORDS.split(), k=max(tokens, 0)))[: tokens * 4]


def _events(events):
    chunks = [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events]
    return Scripted(chunks, headers={"Content-Type": "text/event-stream"})


def _chat(body, text, call, usage):
    calls = [{"id": call[0], "type": "function", "function": {"name": call[1], "arguments": call[2]}}] if call else []
    return chat_reply(text or None, calls, stream=bool(body.get("stream")), model=MODEL, usage=usage)


def _messages(body, text, call, usage):
    blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": text})] if text else []
    if call:
        opened = {"type": "tool_use", "id": call[0], "name": call[1], "input": {}}
        blocks.append((opened, {"type": "input_json_delta", "partial_json": call[2]}))
    counts = {"input_tokens": usage[0], "output_tokens": usage[1]}
    message = {"id": f"msg_{usage[0]}", "type": "message", "role": "assistant", "model": MODEL, "content": []}
    events = [{"type": "message_start", "message": message | {"usage": counts}}]
    for index, (opened, delta) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": opened})
        events.append({"type": "content_block_delta", "index": index, "delta": delta})
        events.append({"type": "content_block_stop", "index": index})
    stop = {"stop_reason": "tool_use" if call else "end_turn"}
    return _events([*events, {"type": "message_delta", "delta": stop, "usage": counts}, {"type": "message_stop"}])


def _responses(body, text, call, usage):
    content = [{"type": "output_text", "text": text}]
    items = [{"type": "message", "id": f"msg_{usage[0]}", "role": "assistant", "content": content}] if text else []
    if call:
        namespace, _, name = call[1].rpartition(".")
        item = {"type": "function_call", "id": f"fc_{call[0]}", "call_id": call[0], "name": name, "arguments": call[2]}
        items.append(item | ({"namespace": namespace} if namespace else {}))
    counts = {"input_tokens": usage[0], "output_tokens": usage[1], "total_tokens": sum(usage)}
    response = {"id": f"resp_{usage[0]}", "object": "response", "model": MODEL}
    events = [{"type": "response.created", "response": response | {"status": "in_progress", "output": []}}]
    events += [{"type": "response.output_item.done", "output_index": at, "item": item} for at, item in enumerate(items)]
    done = response | {"status": "completed", "output": items, "usage": counts}
    return _events([*events, {"type": "response.completed", "response": done}])


WRITERS = {"/v1/chat/completions": _chat, "/v1/messages": _messages, "/v1/responses": _responses}
