"""The Telegram Bot API. The token is part of each request's path, so no path is ever logged or put in an error."""

import asyncio
import contextlib
import os
import re
from typing import Any

import httpx

from tapbench.config import TelegramSettings
from tapbench.endpoint import Endpoint
from tapbench.errors import TapbenchError, UsageError
from tapbench.output.text import one_line, with_full_stop
from tapbench.output.warning import warn
from tapbench.transport import Transport, explain
from tapbench.wire import jsontext
from tapbench.wire.model import Json

POLL_S = 50
_TIMEOUT_S = POLL_S + 20
_FIRST_PAUSE_S = 0.5
_LONGEST_PAUSE_S = 30


class TelegramRefusal(TapbenchError):
    """The request is at fault, so sending it again would not help."""

    def __init__(self, status: int, description: str) -> None:
        super().__init__(with_full_stop(f"Telegram answered {status}: {description}"))
        self.status = status


def take_token(settings: TelegramSettings) -> str:
    """Read the bot's token and remove it from the environment, which agent commands inherit and may print."""
    token = os.environ.pop(settings.token_env, "").strip()
    if not re.fullmatch(r"[\w:-]+", token, re.ASCII):
        raise UsageError(f"${settings.token_env} is not set to a bot token. Use the one that @BotFather gave you.")
    return token


class TelegramClient:
    def __init__(self, transport: Transport, url: str, token: str) -> None:
        self._transport = transport
        self._endpoint = Endpoint.parse(url)
        self._token = token

    def hide_token(self, text: str) -> str:
        """Mask the token's secret. The part before its colon is the bot's public id."""
        return text.replace(self._token.rpartition(":")[2], "[token]")

    async def call(self, method: str, **parameters: Any) -> Json:
        """Call a method and return its result. Rate limits, server errors and lost connections are retried forever."""
        pause_s, warned = _FIRST_PAUSE_S, None
        while True:
            retry_after_s = None
            try:
                status, reply = await self._post(method, jsontext.dumps(parameters).encode())
            except TimeoutError:
                why = f"Telegram did not answer within {_TIMEOUT_S} s."
            except httpx.TransportError as error:
                why = self.hide_token(explain(self._endpoint, error))
            else:
                if reply.get("ok") is True:
                    return reply.get("result")
                description = self.hide_token(str(reply.get("description", "no reason")))
                refusal = TelegramRefusal(status, one_line(description, 200))
                if 300 <= status < 500 and status != 429:
                    raise refusal
                why, retry_after_s = str(refusal), _retry_after_s(reply)
            if why != warned:
                warn(f"{(warned := why)} Trying again.")
            await asyncio.sleep(retry_after_s or pause_s)
            pause_s = min(pause_s * 2, _LONGEST_PAUSE_S)

    async def _post(self, method: str, body: bytes) -> tuple[int, dict[str, Json]]:
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        path = f"{self._endpoint.prefix}{'/v1' * self._endpoint.has_v1}/bot{self._token}/{method}"
        async with asyncio.timeout(_TIMEOUT_S):
            response = await self._transport.send(self._endpoint, "POST", path, headers, body)
            async with contextlib.aclosing(response):
                data = b"".join([chunk async for chunk in response.aiter_raw()])
        try:
            reply = jsontext.loads_clean(data)
        except ValueError:
            reply = None
        return response.status_code, reply if isinstance(reply, dict) else {"description": "not the Bot API's JSON"}


def _retry_after_s(reply: dict[str, Json]) -> float | None:
    match reply:
        case {"parameters": {"retry_after": int(seconds)}} if seconds > 0:
            return seconds
    return None
