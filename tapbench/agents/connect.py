"""The settings that point each framework at the proxy."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

_KEY = "sk-local"


@dataclass(frozen=True, slots=True)
class Recipe:
    base_url: str
    where: str
    settings: str
    notes: tuple[str, ...]


def _as_json(value: Any) -> str:
    return json.dumps(value, indent=2)


def _hermes(url: str, model: str, context: int) -> str:
    return (
        f"model:\n  provider: custom\n  default: {json.dumps(model)}\n  base_url: {json.dumps(url)}\n"
        f"  api_key: {_KEY}\n  context_length: {context}\nauxiliary:\n  compression:\n    context_length: {context}"
    )


def _openclaw(url: str, model: str, context: int) -> str:
    models = [{"id": model, "name": model, "contextWindow": context, "maxTokens": min(4096, context // 2)}]
    provider = {"baseUrl": url, "apiKey": _KEY, "api": "openai-completions", "models": models}
    return _as_json(
        {"agents": {"defaults": {"model": {"primary": f"tap/{model}"}}}, "models": {"providers": {"tap": provider}}}
    )


def _opencode(url: str, model: str, context: int) -> str:
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": url, "apiKey": _KEY},
        "models": {model: {"limit": {"context": context, "output": min(4096, context // 2)}}},
    }
    return _as_json({"model": f"tap/{model}", "provider": {"tap": provider}})


def _openai(url: str, model: str, context: int) -> str:
    return f"export OPENAI_BASE_URL={url}\nexport OPENAI_API_BASE={url}\nexport OPENAI_API_KEY={_KEY}"


_CONTEXT = "The context here must be the server's real one for one slot; set it with --context."
_FRAMEWORKS: dict[str, tuple[str, Callable[[str, str, int], str], str]] = {
    "hermes": ("~/.hermes/config.yaml", _hermes, f"{_CONTEXT} Hermes Agent refuses one under 64,000."),
    "openclaw": ("~/.openclaw/openclaw.json", _openclaw, _CONTEXT),
    "opencode": ("~/.config/opencode/opencode.json", _opencode, _CONTEXT),
    "openai": (
        "the agent's environment",
        _openai,
        "The OpenAI SDKs read OPENAI_BASE_URL, and LlamaIndex only OPENAI_API_BASE. In code, pass the URL as base_url.",
    ),
}


def recipe(framework: str, *, client: str | None, port: int, model: str, context: int) -> Recipe:
    where, settings, note = _FRAMEWORKS[framework]
    path = f":{port}/t/{quote(client or framework, safe='')}/v1"
    url = f"http://127.0.0.1{path}"
    notes = (
        note,
        f"If the server wants a key, put it in place of {_KEY}. tapbench passes it on and never stores it.",
        f"In Docker, 127.0.0.1 is the container itself, so use http://host.docker.internal{path}\n"
        "On Linux, also start the container with --add-host=host.docker.internal:host-gateway, and the proxy on\n"
        "Docker's bridge: tapbench serve --host 172.17.0.1 (`docker network inspect bridge` gives the address).",
    )
    return Recipe(url, where, settings(url, model, context), notes)
