"""Starts the bot, and stops it on a signal or when Telegram refuses it."""

import asyncio
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from tapbench.bot.loops import Bot, BotSettings
from tapbench.bot.telegram_client import TelegramClient, TelegramRefusal, take_token
from tapbench.certificates import check_certificates
from tapbench.config import Config, TelegramSettings
from tapbench.errors import TapbenchError, UsageError
from tapbench.output.text import counted
from tapbench.output.warning import warn
from tapbench.record import locks
from tapbench.store.database import Db, opened
from tapbench.store.runs import Contender
from tapbench.transport import Transport

_ADVICE = {
    401: "Check the token in ${token_env}.",
    404: "Check the token in ${token_env}, and telegram.url.",
    409: "Stop the other program that uses this bot, or delete its webhook.",
}


def serve(database: Path, config: Config, contenders: Sequence[Contender], timeout_s: float) -> None:
    settings = config.telegram
    if not settings.allowed_chats:
        raise UsageError("anyone can write to a bot, so list your chat ids as telegram.allowed_chats in tapbench.toml.")
    if not contenders:
        raise UsageError("there is nobody to ask. List `contenders` in tapbench.toml, or give --to.")
    token = take_token(settings)
    check_certificates([settings.url])
    with opened(database, create=True) as db, locks.holding(database, "telegram") as taken:
        if not taken:
            raise TapbenchError(f"another `tapbench telegram` is using {database}.")
        bot_settings = BotSettings(database, settings.allowed_chats, contenders, timeout_s, config)
        try:
            asyncio.run(_until_stopped(db, settings, token, bot_settings))
        except asyncio.CancelledError:
            return
        except TelegramRefusal as refusal:
            advice = _ADVICE.get(refusal.status, "").format(token_env=settings.token_env)
            raise TapbenchError(f"{refusal} {advice}".strip()) from None


async def _until_stopped(db: Db, settings: TelegramSettings, token: str, bot_settings: BotSettings) -> None:
    loop, main = asyncio.get_running_loop(), asyncio.current_task()
    assert main
    hang_up = [signal.SIGHUP] if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL else []
    for number in (signal.SIGINT, signal.SIGTERM, *hang_up):  # under nohup, a hang-up stays ignored
        signal.signal(number, lambda *_: loop.is_closed() or loop.call_soon_threadsafe(main.cancel))
    async with Transport() as transport:
        api = TelegramClient(transport, settings.url, token)
        me = await api.call("getMe")
        warn(f"@{me['username']} is listening to {counted(len(bot_settings.allowed_chats), 'chat')}. Ctrl-C stops it.")
        bot = Bot(api, db, bot_settings)
        loops = [asyncio.create_task(bot.listen()), asyncio.create_task(bot.answer())]
        try:
            await asyncio.gather(*loops)
        finally:
            for task in loops:
                task.cancel()
            await asyncio.wait(loops)
