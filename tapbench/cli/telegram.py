from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapbench.cli import _options as options
from tapbench.cli import _running as running

if TYPE_CHECKING:
    from tapbench.config import Config


@click.command("telegram")
@running.to
@running.timeout()
@options.database
@options.config
def command(to: tuple[str, ...], timeout: float, database: Path, config: "Config") -> None:
    """Ask and vote from your phone, through a Telegram bot.

    It needs `allowed_chats` under [telegram] in tapbench.toml, and ignores every other chat. The default for --to is
    `contenders` there.

    \b
    Example:
      TELEGRAM_BOT_TOKEN=... tapbench telegram
    """
    from tapbench.bot.service import serve
    from tapbench.store.runs import Contender

    contenders = [Contender(target) for target in running.targets(config, to or config.default_contenders())]
    serve(database, config, contenders, timeout)
