"""The tutorial's agent, which has one tool. `tapbench launch` gives it OPENAI_BASE_URL and OPENAI_MODEL."""

import json
import os
import sys
import urllib.request
from typing import Any

TOOL = {
    "name": "get_weather",
    "description": "Get the current weather in a city.",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}
MAX_TURNS = 4


def get_weather(city: str) -> str:
    """Return made-up weather. A very small model needs the second sentence, or it calls the tool again."""
    return f"The weather in {city} is sunny, 21C. Now answer the user in one plain sentence."


def ask_model(messages: list[Any]) -> Any:
    """Send the conversation to the model, and return its next message."""
    body = {
        "model": os.environ["OPENAI_MODEL"],
        "messages": messages,
        "tools": [{"type": "function", "function": TOOL}],
        "temperature": 0,
        "max_tokens": 40,
    }
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
    request = urllib.request.Request(url, json.dumps(body).encode(), {"content-type": "application/json"})
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)["choices"][0]["message"]


def answer(question: str) -> str:
    """Run the model's tool calls until it answers in words."""
    messages = [{"role": "system", "content": "You are a helpful assistant."}, {"role": "user", "content": question}]
    for _ in range(MAX_TURNS):
        message = ask_model(messages)
        if not message.get("tool_calls"):
            return str(message["content"])
        messages.append(message)
        for call in message["tool_calls"]:
            result = get_weather(**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return f"The model gave no answer in {MAX_TURNS} turns."


if __name__ == "__main__":
    print(answer(sys.argv[1]))
