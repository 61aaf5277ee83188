"""Asks a server whether it is ready: one that tapbench has just started, and any before a trial of `ask`."""

import asyncio
import contextlib
import re
import time

import httpx

from tapbench.config import Target
from tapbench.runs.sender import key_headers
from tapbench.transport import Transport

_PATHS = ("/health", "/v1/models")  # llama-server and vLLM have the first; Ollama and LM Studio only the second
_STARTING = re.compile(rb"\b(loading|starting|initiali[sz]ing|warming)", re.IGNORECASE)
_PAUSE_S = 0.25
_ASK_LIMIT_S = 5
_MAX_BODY_BYTES = 4096


async def is_up(transport: Transport, target: Target) -> bool:
    """Check for any reply but a 5xx. llama-server says 503 while it loads; others listen only afterwards."""
    with contextlib.suppress(TimeoutError, httpx.TransportError):
        async with asyncio.timeout(_ASK_LIMIT_S):
            status = await _check(transport, target, _PATHS[0])
            return status is not None and status < 500
    return False


async def cold_start_ms(transport: Transport, target: Target, timeout_s: float | None) -> float | None:
    """Time the wait until the server is healthy, to keep it out of the latency. Return None if it never is."""
    started = time.perf_counter()
    with contextlib.suppress(TimeoutError, httpx.TransportError):
        async with asyncio.timeout(timeout_s):
            for path in _PATHS:
                while (status := await _check(transport, target, path)) is None:
                    await asyncio.sleep(_PAUSE_S)
                if status // 100 == 2:
                    return round((time.perf_counter() - started) * 1000, 2)
    return None


async def _check(transport: Transport, target: Target, path: str) -> int | None:
    """Return the HTTP status, or None while the server says that it is starting."""
    response = await transport.send(target.endpoint, "GET", target.endpoint.path_for(path), key_headers(target))
    body = b""
    async with contextlib.aclosing(response):
        async for chunk in response.aiter_raw():
            if len(body := body + chunk) > _MAX_BODY_BYTES:
                break
    return None if response.status_code == 503 and _STARTING.search(body) else response.status_code
