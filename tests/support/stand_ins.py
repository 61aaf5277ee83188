"""A program and a server that stand in for an agent and its model in the tests of `launch`."""

import sys

from tests.support.upstream import chat_reply, json_reply

_CHAT = """
import json, os, signal, sys, urllib.request

def chat(text="Hello"):
    body = json.dumps({"model": os.environ["OPENAI_MODEL"], "messages": [{"role": "user", "content": text}]})
    headers = {"Content-Type": "application/json", "Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body.encode(), headers)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
"""


def program(code):
    """The command line of a Python program, in which `chat()` asks the model."""
    return [sys.executable, "-uSc", _CHAT + code]


CHATS = program("print(chat())")


def listing(*models, context=8192):
    """Return the `Upstream.probes` of a server that lists these models."""
    return {"/v1/models": lambda _: json_reply({"data": [{"id": name, "max_model_len": context} for name in models]})}


def greeting(seen):
    return chat_reply("Hello to you", usage=(12, 3))
