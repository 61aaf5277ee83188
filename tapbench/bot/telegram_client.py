"""The Telegram Bot API. The token is part of each request's path, so no path is ever logged or put in an error."""

import asyncio
import os
import re
from typing import Any

import httpx

from tapbench.config import TelegramSettings
from tapbench.endpoint import Endpoint
from tapbench.errors import TapbenchError, UsageError
from tapbench.output.text import one_line
from tapbench.output.warning import warn
from tapbench.transport import Transport, explain
from tapbench.wire import jsontext
from tapbench.wire.model import Json

POLL_S = 50
_PATIENCE_S = POLL_S + 20
_FIRST_PAUSE_S = 0.5
_LONGEST_PAUSE_S = 30


class Refused(TapbenchError):
    """The request is at fault, so sending it again would not help."""

    def __init__(self, status: int, description: str) -> None:
        super().__init__(f"Telegram answered {status}: {description.rstrip('.')}.")
        self.status = status


def take_token(settings: TelegramSettings) -> str:
    """It is taken out of the environment, which agent commands inherit and may print into an answer."""
    token = os.environ.pop(settings.token_env, "").strip()
    if not re.fullmatch(r"[\w:-]+", token, re.ASCII):
        raise UsageError(f"${settings.token_env} holds no bot token. Set it to the one that @BotFather gave you.")
    return token


class Api:
    def __init__(self, transport: Transport, url: str, token: str) -> None:
        self._transport = transport
        self._endpoint = Endpoint.parse(url)
        self._token = token

    def scrubbed(self, text: str) -> str:
        """What stands before the token's colon is the bot's public id."""
        return text.replace(self._token.rpartition(":")[2], "[token]")

    async def call(self, method: str, **parameters: Any) -> Json:
        """The result. Flood control, a server's error and a lost connection are waited out, however long they last."""
        pause_s, warned = _FIRST_PAUSE_S, None
        while True:
            asked_s = None
            try:
                status, reply = await self._post(method, jsontext.dumps(parameters).encode())
            except TimeoutError:
                why = f"Telegram did not answer within {_PATIENCE_S} s."
            except httpx.TransportError as error:
                why = self.scrubbed(explain(self._endpoint, error))
            else:
                if reply.get("ok") is True:
                    return reply.get("result")
                refusal = Refused(status, one_line(self.scrubbed(str(reply.get("description", "no reason"))), 200))
                if 300 <= status < 500 and status != 429:
                    raise refusal
                why, asked_s = str(refusal), _retry_after_s(reply)
            if why != warned:
                warn(f"{(warned := why)} Trying again.")
            await asyncio.sleep(asked_s or pause_s)
            pause_s = min(pause_s * 2, _LONGEST_PAUSE_S)

    async def _post(self, method: str, body: bytes) -> tuple[int, dict[str, Json]]:
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        path = f"{self._endpoint.prefix}{'/v1' * self._endpoint.has_v1}/bot{self._token}/{method}"
        async with asyncio.timeout(_PATIENCE_S):
            response = await self._transport.send(self._endpoint, "POST", path, headers, body)
            try:
                data = b"".join([chunk async for chunk in response.aiter_raw()])
            finally:
                await response.aclose()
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
