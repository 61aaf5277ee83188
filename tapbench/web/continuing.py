"""Decides whether a page or an API request may go on with a stored run, whose contenders may hold commands."""

from collections.abc import Sequence

from tapbench.config import Config, Target
from tapbench.errors import UsageError
from tapbench.runs.started.variants import variants_of
from tapbench.store.runs import Contender


def needs_terminal(config: Config, contenders: Sequence[Contender]) -> str | None:
    """Say why only the terminal may go on with these contenders: the UI runs no command that its settings lack."""
    for contender in contenders:
        stored = contender.target
        if contender.edits.get("allow_destructive"):
            return f"{stored.name} may be given destructive tasks"
        if stored.agent:
            return f"{stored.name} starts an agent"
        if (stored.command or stored.start) and not _is_configured(config, stored):
            return f"the command of {stored.name} is not in this UI's settings"
    return None


def servers_to_start(contenders: Sequence[Contender]) -> list[str]:
    """List the targets that start a server, which the user must name again."""
    return list(dict.fromkeys(_configured_name(each) for each in contenders if each.target.start))


def _is_configured(config: Config, stored: Target) -> bool:
    try:
        variants = variants_of([config.target(stored.name)])
    except UsageError:
        return False
    return any((each.command, each.start, each.cwd) == (stored.command, stored.start, stored.cwd) for each in variants)


def _configured_name(contender: Contender) -> str:
    return contender.name.partition("[")[0] if contender.target.variant else contender.name
